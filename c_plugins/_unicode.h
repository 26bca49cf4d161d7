/* Private to the bundled rewards: UTF-8, and what Unicode says of a character. No locale is involved. */
#ifndef REWARDS_UNICODE_H
#define REWARDS_UNICODE_H

#include "_text.h"

typedef struct character {
    uint8_t traits;
    uint16_t lower, folded; /* rows of unicode_changes; row 0 changes nothing */
} character;

#include "_unicode_data.h"

static inline const character *character_of(uint32_t code) {
    size_t page = unicode_index[code >> (PAGE_BITS + LINE_BITS)];
    size_t line = unicode_pages[page << PAGE_BITS | (code >> LINE_BITS & ((1 << PAGE_BITS) - 1))];
    return &unicode_characters[unicode_lines[line << LINE_BITS | (code & ((1 << LINE_BITS) - 1))]];
}

static inline bool is_continuation(char c) { return (c & 0xc0) == 0x80; }

/* `rest` must not be empty. A byte that starts no character reads as U+FFFD. */
ALWAYS_INLINE uint32_t eat_code(rh_text *rest) {
    const uint8_t *at = (const uint8_t *)rest->data;
    uint32_t code = at[0];
    size_t size = 1;
    if (code < 0x80) {
    } else if (code >= 0xc2 && code < 0xe0 && rest->size >= 2) {
        code = (code & 0x1f) << 6 | (at[1] & 0x3f), size = 2;
    } else if (code >= 0xe0 && code < 0xf0 && rest->size >= 3) {
        code = (code & 0x0f) << 12 | (at[1] & 0x3fu) << 6 | (at[2] & 0x3f), size = 3;
    } else if (code >= 0xf0 && rest->size >= 4) {
        code = (code & 0x07) << 18 | (at[1] & 0x3fu) << 12 | (at[2] & 0x3fu) << 6 | (at[3] & 0x3f), size = 4;
        if (code > 0x10ffff) code = 0xfffd;
    } else {
        code = 0xfffd;
    }
    *rest = after(*rest, size);
    return code;
}

ALWAYS_INLINE char *put_code(char *out, uint32_t code) {
    if (code < 0x80) {
        *out++ = (char)code;
        return out;
    }
    if (code < 0x800) {
        *out++ = (char)(0xc0 | code >> 6);
    } else {
        if (code < 0x10000) {
            *out++ = (char)(0xe0 | code >> 12);
        } else {
            *out++ = (char)(0xf0 | code >> 18);
            *out++ = (char)(0x80 | (code >> 12 & 0x3f));
        }
        *out++ = (char)(0x80 | (code >> 6 & 0x3f));
    }
    *out++ = (char)(0x80 | (code & 0x3f));
    return out;
}

/* Writes a character's lower or folded form, which takes at most GROWTH times its bytes. */
ALWAYS_INLINE char *put_changed(char *out, uint32_t code, uint16_t row) {
    if (row == 0) return put_code(out, code);
    const int32_t *change = unicode_changes[row];
    out = put_code(out, code + (uint32_t)change[0]);
    for (int i = 1; i < 4 && change[i]; i++) out = put_code(out, (uint32_t)change[i]);
    return out;
}

enum { CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };

/* Whether a capital sigma between these texts ends a word: the one letter whose lower case depends on its place. */
static inline bool is_final_sigma(rh_text before, rh_text rest) {
    unsigned traits = CASE_IGNORABLE;
    while (before.size && traits & CASE_IGNORABLE) {
        const char *end = end_of(before);
        do before.size--;
        while (before.size && is_continuation(*end_of(before)));
        rh_text last = between(end_of(before), end);
        traits = character_of(eat_code(&last))->traits;
    }
    if (!(traits & CASED)) return false;
    for (traits = CASE_IGNORABLE; rest.size && traits & CASE_IGNORABLE;) traits = character_of(eat_code(&rest))->traits;
    return !(traits & CASED);
}

#endif
