/* Drives whichever reward it is linked with, through the ABI.
 *
 * The first byte says what the rest is. 0: a payload. 1: a config. Any other: a completion, an answer and a prompt,
 * parted by 0xff, which UTF-8 never holds; the byte then also picks the options and the order of the columns.
 */
#include "harness.h"

enum { PAYLOAD, CONFIG };

static void *create(const uint8_t *config, size_t size) {
    void *instance;
    rh_reply reply;
    if (rewardhost_plugin()->create(config, size, &instance, &reply) == RH_OK) return instance;
    rewardhost_plugin()->destroy(instance);
    return NULL;
}

/* Every reward's options at once: it is the host that refuses unknown ones. */
static void *create_with_options(unsigned choice) {
    rh_writer config = {0};
    rh_put_map(&config, 4);
    rh_put_cstr(&config, "normalize"), rh_put_cstr(&config, choice & 1 ? "squad" : "trim");
    rh_put_cstr(&config, "tolerance"), rh_put_float(&config, choice & 1 ? 0.015 : 0);
    rh_put_cstr(&config, "n"), rh_put_int(&config, 1 + 2 * choice * choice);
    rh_put_cstr(&config, "words"), rh_put_cstr(&config, choice & 2 ? "letters" : "spaces");
    void *instance = create(config.data, config.size);
    free(config.data);
    CHECK(instance);
    return instance;
}

/* The map that a call replies with, or nil if it refuses the payload. */
static rh_value score(void *instance, const uint8_t *payload, size_t size) {
    rh_progress progress = {-1, 0};
    rh_reply reply;
    if (rewardhost_plugin()->call(instance, "score", payload, size, &progress, &reply) != RH_OK)
        return (rh_value){.type = RH_NIL};
    rh_reader reader = rh_reader_of(reply.data, reply.size);
    rh_value result = rh_next(&reader), rewards = rh_get(result, "rewards");
    CHECK(reader.at == reader.end && rewards.type == RH_ARRAY && progress.row == -1);
    while (rewards.integer--) {
        rh_value reward = rh_next(&rewards.items);
        CHECK(reward.type == RH_NIL || (reward.type == RH_FLOAT && reward.number >= -1 && reward.number <= 1));
    }
    return result;
}

/* The characters of a text, if it is UTF-8 in shape; else -1. */
static long characters(rh_text text) {
    long count = 0;
    for (size_t at = 0; at < text.size; count++) {
        unsigned lead = (uint8_t)text.data[at++];
        if ((lead & 0xc0) == 0x80) return -1;
        for (; (lead & 0xc0) == 0xc0; lead = (lead << 1 | 0x80) & 0xff)
            if (at == text.size || (text.data[at++] & 0xc0) != 0x80) return -1;
    }
    return count;
}

/* Scores the row twice. One copy of one text ends the allocation, so that reading past it is seen. */
static void score_texts(void *instance, rh_text rest, unsigned last) {
    static const char *const names[] = {"completion", "answer", "prompt"};
    rh_text texts[3];
    for (int i = 0; i < 3; i++) {
        const char *stop = memchr(rest.data, 0xff, rest.size);
        texts[i] = rh_span(rest.data, stop ? (size_t)(stop - rest.data) : rest.size);
        rest = stop ? rh_span(stop + 1, rest.size - texts[i].size - 1) : rh_cstr(i ? "" : "1");
    }
    rh_writer out = {0};
    rh_put_map(&out, 2);
    rh_put_cstr(&out, "rows"), rh_put_int(&out, 2);
    rh_put_cstr(&out, "columns"), rh_put_map(&out, 3);
    for (unsigned i = last + 1; i <= last + 3; i++) {
        rh_put_cstr(&out, names[i % 3]), rh_put_array(&out, 2);
        for (int row = 0; row < 2; row++) {
            bool pair = last == 3 && i % 3 < 2; /* thinking and text, or two right answers */
            if (pair) rh_put_array(&out, 2), rh_put_text(&out, texts[2]);
            rh_put_text(&out, texts[i % 3]);
        }
    }
    uint8_t *payload = realloc(out.data, out.size);
    rh_value result = score(instance, payload, out.size), rewards = rh_get(result, "rewards");
    CHECK(rewards.integer == 2);
    rh_value first = rh_next(&rewards.items), second = rh_next(&rewards.items);
    CHECK(first.type == second.type && first.number == second.number);
    rh_value extracted = rh_get(rh_get(result, "columns"), "extracted");
    CHECK(characters(texts[0]) < 0 || characters(rh_next(&extracted.items).text) >= 0);
    free(payload);
}

/* Returns "scored", or nothing if the input was refused. */
rh_text exercise(const uint8_t *data, size_t size) {
    static void *instances[4];
    if (size == 0) return rh_cstr("");
    unsigned mode = *data++;
    rh_text rest = rh_span((const char *)data, --size);
    void **instance = &instances[mode >> 2 & 3];
    if (!*instance) *instance = create_with_options(mode >> 2 & 3);

    if (mode == PAYLOAD) {
        if (score(*instance, data, size).type == RH_NIL) return rh_cstr("");
    } else if (mode == CONFIG) {
        void *configured = create(data, size);
        if (!configured) return rh_cstr("");
        score_texts(configured, rest, 0);
        rewardhost_plugin()->destroy(configured);
    } else {
        score_texts(*instance, rest, mode & 3);
    }
    return rh_cstr("scored");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return exercise(data, size), 0; }
