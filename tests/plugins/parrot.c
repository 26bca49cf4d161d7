/* Implements the table by hand, and replies with the bytes under "reply" in its config. Macros break the table. */
#include "rewardhost.h"

#ifndef VERSION
#define VERSION RH_ABI_VERSION
#endif
#ifndef SIZE
#define SIZE sizeof(rh_table)
#endif
#ifndef CALL
#define CALL call
#endif
#ifndef TABLE
#define TABLE &table
#endif
#ifndef AFTER
#define AFTER
#endif

static int32_t create(const uint8_t *config, uint64_t size, void **instance, rh_reply *reply) {
    static const char description[] = "\x82\xa4name\xa6parrot\xa5reads\x81\xaa" "completion\xa3str";
    rh_reader reader = rh_reader_of(config, size);
    rh_text said = rh_get(rh_next(&reader), "reply").text;
    rh_writer *kept = *instance = calloc(1, sizeof *kept);
    rh_put_raw(kept, said.data, said.size);
    *reply = (rh_reply){(const uint8_t *)description, sizeof description - 1};
    return RH_OK;
}

static int32_t call(void *instance, const char *method, const uint8_t *payload, uint64_t size, rh_progress *progress,
                    rh_reply *reply) {
    rh_writer *kept = instance;
    int32_t status = RH_OK;
    *reply = (rh_reply){kept->data, kept->size};
    AFTER;
    return status;
}

static void destroy(void *instance) {
    free(((rh_writer *)instance)->data);
    free(instance);
}

#ifndef NO_SYMBOL
const rh_table *rewardhost_plugin(void) {
    static const rh_table table = {VERSION, SIZE, create, CALL, destroy};
    return TABLE;
}
#endif
