/* Private to the bundled rewards: rewrites a text as its words in one letter case, with spaces between them. */
#ifndef REWARDS_NORMALIZE_H
#define REWARDS_NORMALIZE_H

#include "_unicode.h"

typedef enum word_rule {
    BY_SPACES,  /* Python's text.lower().split() */
    AS_SQUAD,   /* the same, with ASCII punctuation deleted */
    BY_LETTERS, /* runs of letters and digits, case folded; a CJK character is a word */
} word_rule;

/* A normal form needs this much room: a CJK character gains two spaces, and blocks are written whole. */
static inline size_t normal_room(rh_text text) { return (GROWTH + 1) * text.size + sizeof(block); }

static inline block in_range(block bytes, char low, char high) {
    return (bytes > block_of((char)(low - 1))) & (block_of((char)(high + 1)) > bytes);
}

/* Writes 16 bytes in their normal form. Returns a bit for each that this could not deal with. */
ALWAYS_INLINE uint32_t normalize_block(block bytes, char *out, word_rule rule) {
    block lower = bytes | (in_range(bytes, 'A', 'Z') & 0x20);
    block alnum = in_range(lower, 'a', 'z') | in_range(bytes, '0', '9');
    block space = rule == BY_LETTERS ? ~alnum : in_range(bytes, '\t', '\r') | in_range(bytes, '\x1c', ' ');
    block normal = (lower & ~space) | (space & ' ');
    memcpy(out, &normal, sizeof normal);
    return bits_of(rule == AS_SQUAD ? ~(alnum | space) : bytes);
}

/* Copies a space if one comes next, without a branch: it lets a run go on from one word to the next. */
static inline bool copy_space(rh_text *rest, char **out) {
    bool space = peek(*rest, 0) == ' ';
    **out = ' ';
    *out += space;
    *rest = after(*rest, space);
    return space;
}

/* The next two take a run of characters outside ASCII. `out` always has a byte before it. */
ALWAYS_INLINE char *fold_run(rh_text *rest, char *out) {
    bool apart = false; /* the last character was CJK, and a space was put after it */
    while (!is_ascii(peek(*rest, 0))) {
        uint32_t code = eat_code(rest);
        const character *it = character_of(code);
        if (it->traits & MARK) out -= apart;
        else if ((apart = it->traits & CJK)) *out++ = ' ';
        if (it->traits & ALNUM || (it->traits & MARK && out[-1] != ' ')) out = put_changed(out, code, it->folded);
        else *out++ = ' ';
        if (apart) *out++ = ' ';
        apart &= !copy_space(rest, &out);
    }
    return out;
}

ALWAYS_INLINE char *lower_run(rh_text text, rh_text *rest, char *out, bool *symbols) {
    while (!is_ascii(peek(*rest, 0))) {
        rh_text before = between(text.data, rest->data);
        uint32_t code = eat_code(rest);
        const character *it = character_of(code);
        if (it->traits & SPACE) *out++ = ' ';
        else if (code == CAPITAL_SIGMA && is_final_sigma(before, *rest)) out = put_code(out, FINAL_SIGMA);
        else out = put_changed(out, code, it->lower);
        *symbols |= !(it->traits & (ALNUM | SPACE)) || unicode_changes[it->lower][1];
        copy_space(rest, &out);
    }
    return out;
}

/* Returns the end of what it wrote. Under AS_SQUAD, sets `symbols` if a word may hold more than letters and digits. */
ALWAYS_INLINE char *normalize(rh_text text, char *out, word_rule rule, bool *symbols) {
    char tail[2 * sizeof(block)] = {0}; /* the text's end, with room to read a block from anywhere in it */
    if (text.size >= sizeof(block)) memcpy(tail, end_of(text) - sizeof(block), sizeof(block));
    else memcpy(tail + sizeof(block) - text.size, text.data, text.size);

    for (rh_text rest = text; rest.size;) {
        size_t size = rest.size < sizeof(block) ? rest.size : sizeof(block);
        const char *at = size < sizeof(block) ? tail + sizeof(block) - size : rest.data;
        uint32_t others = normalize_block(load_block(at), out, rule) & ((1u << size) - 1);
        if (others) size = (size_t)__builtin_ctz(others);
        out += size;
        rest = after(rest, size);
        if (!others) continue;
        char c = rest.data[0];
        if (!is_ascii(c)) {
            out = rule == BY_LETTERS ? fold_run(&rest, out) : lower_run(text, &rest, out, symbols);
            continue;
        }
        if (c < ' ' || c == '\x7f') *out++ = c, *symbols = true;
        rest = after(rest, 1);
    }
    return out;
}

#endif
