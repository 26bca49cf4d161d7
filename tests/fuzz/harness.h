/* What a harness defines. libFuzzer drives it through the function below, and the tests through tests/c/feed.c. */
#include "rewardhost.h"

/* Runs one input, and aborts on a broken promise. What it returns is valid until the next call. */
rh_text exercise(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CHECK(promise) ((promise) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #promise), abort()))
