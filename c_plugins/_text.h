/* Private to the bundled rewards: a cursor for reading forwards, and searches that take 16 bytes a step. */
#ifndef REWARDS_TEXT_H
#define REWARDS_TEXT_H

#include "rewardhost.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* For what only pays once its constant arguments are folded in. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
static inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
static inline bool is_letter(char c) { return is_lower((char)(c | 0x20)); }
static inline bool is_alnum(char c) { return is_letter(c) || is_digit(c); }
static inline bool is_ascii(char c) { return !(c & 0x80); }

static inline bool is_one_of(char c, const char *set) {
    while (*set && *set != c) set++;
    return *set;
}

static inline const char *end_of(rh_text text) { return text.data + text.size; }
static inline rh_text between(const char *start, const char *end) { return rh_span(start, (size_t)(end - start)); }

ALWAYS_INLINE bool starts_with(rh_text text, rh_text prefix) {
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

ALWAYS_INLINE bool ends_with(rh_text text, rh_text suffix) {
    return text.size >= suffix.size && memcmp(end_of(text) - suffix.size, suffix.data, suffix.size) == 0;
}

/* A string literal as text. */
#define TEXT(literal) rh_span("" literal, sizeof(literal) - 1)

/* ---- Reading forwards. A `rest` is what is left of a text, and eating moves its start. */

/* The byte at `index`, or NUL outside the text. */
static inline char peek(rh_text text, size_t index) { return index < text.size ? text.data[index] : '\0'; }
static inline char last_of(rh_text text) { return peek(text, text.size - 1); }
static inline rh_text after(rh_text text, size_t count) { return rh_span(text.data + count, text.size - count); }

ALWAYS_INLINE bool eat_text(rh_text *rest, rh_text prefix) {
    if (!starts_with(*rest, prefix)) return false;
    *rest = after(*rest, prefix.size);
    return true;
}

ALWAYS_INLINE bool drop_text(rh_text *text, rh_text suffix) {
    if (!ends_with(*text, suffix)) return false;
    text->size -= suffix.size;
    return true;
}

/* Take a literal off the start, or off the end, if it is there. */
#define EAT(rest, literal) eat_text(rest, TEXT(literal))
#define DROP(text, literal) drop_text(text, TEXT(literal))

ALWAYS_INLINE rh_text eat_while(rh_text *rest, bool (*test)(char)) {
    rh_text run = rh_span(rest->data, 0);
    while (run.size < rest->size && test(run.data[run.size])) run.size++;
    *rest = after(*rest, run.size);
    return run;
}

ALWAYS_INLINE rh_text drop_while(rh_text *text, bool (*test)(char)) {
    const char *end = end_of(*text);
    while (text->size && test(text->data[text->size - 1])) text->size--;
    return between(end_of(*text), end);
}

/* Whether `word` is in a list that has a space after each entry. */
static inline bool is_listed(rh_text word, const char *list) {
    if (word.size == 0) return false;
    for (const char *end; (end = strchr(list, ' ')); list = end + 1)
        if (*list == peek(word, 0) && rh_equal(word, between(list, end))) return true;
    return false;
}

/* ---- Searching. Both GCC and Clang turn these vectors into SSE2 or NEON. */

typedef int8_t block __attribute__((vector_size(16)));

static inline block load_block(const void *at) {
    block bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static inline block block_of(char c) { return (block){0} + (int8_t)c; }

/* Bit i is set if lane i of a comparison is. */
static inline uint32_t bits_of(block lanes) {
#if defined(__SSE2__)
    return (uint32_t)_mm_movemask_epi8((__m128i)lanes);
#else
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanes are numbered from the low byte");
    uint64_t halves[2], tops = 0x8080808080808080u, gather = 0x0002040810204081u;
    memcpy(halves, &lanes, sizeof halves);
    return (uint32_t)((halves[0] & tops) * gather >> 56 | (halves[1] & tops) * gather >> 56 << 8);
#endif
}

/* Says which of 16 places are worth a closer look, from the byte at each and the byte that follows it. */
typedef block pair_test(block first, block second, rh_text sought);

ALWAYS_INLINE block test_at(const char *at, pair_test *test, rh_text sought) {
    return test(load_block(at), load_block(at + 1), sought);
}

ALWAYS_INLINE bool any_of_64(const char *at, pair_test *test, rh_text sought) {
    block low = test_at(at, test, sought) | test_at(at + 16, test, sought);
    return bits_of(low | test_at(at + 32, test, sought) | test_at(at + 48, test, sought));
}

/* The last pair of bytes that passes `test`, or NULL. */
ALWAYS_INLINE const char *find_last_pair(rh_text text, pair_test *test, rh_text sought) {
    if (text.size < 2) return NULL;
    size_t places = text.size - 1;
    uint32_t hits;
    while (places >= 64 && !any_of_64(text.data + places - 64, test, sought)) places -= 64;
    if (places < 64 && text.size > 64 && !any_of_64(text.data, test, sought)) return NULL;
    for (; places >= 16; places -= 16)
        if ((hits = bits_of(test_at(text.data + places - 16, test, sought))))
            return text.data + places - 16 + (31 - __builtin_clz(hits));
    char padded[17] = {0};
    const char *head = text.size >= sizeof padded ? text.data : memcpy(padded, text.data, text.size);
    hits = bits_of(test_at(head, test, sought)) & ((1u << places) - 1);
    return hits ? text.data + (31 - __builtin_clz(hits)) : NULL;
}

ALWAYS_INLINE block ends_sought(block first, block second, rh_text sought) {
    return (first == block_of(end_of(sought)[-2])) & (second == block_of(end_of(sought)[-1]));
}

/* Where the last `sought` starts, or NULL. It must have two bytes at least. */
ALWAYS_INLINE const char *find_last(rh_text text, rh_text sought) {
    for (const char *pair; (pair = find_last_pair(text, ends_sought, sought)); text = between(text.data, pair + 1))
        if (ends_with(between(text.data, pair + 2), sought)) return pair + 2 - sought.size;
    return NULL;
}

/* Where the first `sought` starts, or NULL. It must not be empty. */
static inline const char *find_first(rh_text text, rh_text sought) {
    for (const char *at; (at = memchr(text.data, sought.data[0], text.size)); text = between(at + 1, end_of(text)))
        if (starts_with(between(at, end_of(text)), sought)) return at;
    return NULL;
}

#endif
