/* Runs a fuzzing harness on each frame of stdin, and writes each result as a frame. */
#include "../fuzz/harness.h"

int main(void) {
    for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
        uint8_t *input = malloc(size); /* of just this size, so that ASan sees a read past its end */
        CHECK(input && fread(input, 1, size, stdin) == size);
        rh_text result = exercise(input, size);
        size = (uint32_t)result.size;
        CHECK(fwrite(&size, sizeof size, 1, stdout) == 1 && fwrite(result.data, 1, size, stdout) == size);
        free(input);
    }
}
