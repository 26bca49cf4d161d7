/* Private to the bundled rewards: turns texts into numbers, the same number for the same word.
 *
 * For each row: forget_words, then read_words for each text, then number_words.
 */
#ifndef REWARDS_WORDS_H
#define REWARDS_WORDS_H

#include <time.h>

#include "_normalize.h"

/* A word of up to 16 bytes is its own key. A longer one has a zero byte, its hash, and where it is. */
typedef struct key {
    uint64_t low, high;
} key;

typedef struct word {
    uint32_t start, end;
} word;

typedef struct lexicon {
    rh_writer text, words, table; /* memory that is reused from row to row */
    size_t count;                 /* words read */
    uint32_t *numbers;            /* one for each of them, below `distinct` */
    uint32_t distinct;
    key *keys;       /* by number */
    uint32_t *slots; /* a hash table of numbers plus one */
    unsigned slot_bits;
    key seed; /* unknown to whoever writes the text, who so cannot make words collide; no result depends on it */
} lexicon;

static inline uint64_t mix(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Takes the instance's state, which must start with a lexicon. */
static inline void release_lexicon(void *state) {
    lexicon *self = state;
    free(self->text.data);
    free(self->words.data);
    free(self->table.data);
}

static inline void *new_state_with_lexicon(rh_plugin *plugin, size_t size) {
    lexicon *self = rh_new_state(plugin, size, release_lexicon);
    self->seed.low = mix((uintptr_t)self ^ 0x9e3779b97f4a7c15u, (uint64_t)clock() ^ 0xbf58476d1ce4e5b9u);
    self->seed.high = mix(self->seed.low, 0x94d049bb133111ebu);
    return self;
}

/* Reads the option `words`. */
static inline bool takes_letters(rh_plugin *plugin) {
    rh_text words = rh_option_text(plugin, "words", "spaces",
                                   "\"spaces\" splits at white space; \"letters\" as rouge_l does, which suits CJK.");
    if (!rh_equal(words, TEXT("letters")) && !rh_equal(words, TEXT("spaces")))
        rh_refuse(plugin, "config key 'words' should be \"spaces\" or \"letters\"");
    return rh_equal(words, TEXT("letters"));
}

/* Room for `size` more bytes, which are not yet counted as written. NULL makes the row a fault. */
static inline void *reserve(rh_row *row, rh_writer *memory, size_t size) {
    void *room = rh_extend(memory, size);
    if (room) memory->size -= size;
    else rh_fault(row, "out of memory: asked for %zu bytes", size);
    memory->failed = false;
    return room;
}

static inline void forget_words(lexicon *self) { self->text.size = self->words.size = self->count = 0; }

/* ---- Reading. */

enum { STRIDE = 64 };

/* Appends a text's normal form, which the caller may edit before it calls split_words. NULL is a fault. */
ALWAYS_INLINE char *add_text(rh_row *row, lexicon *self, rh_text text, word_rule rule, bool *symbols) {
    if (self->text.size + normal_room(text) > UINT32_MAX - 2 * STRIDE)
        return rh_fault(row, "the text is too long"), NULL;
    char *start = reserve(row, &self->text, 1 + normal_room(text) + STRIDE);
    if (!start) return NULL;
    *start++ = ' ';
    char *end = normalize(text, start, rule, symbols);
    memset(end, ' ', STRIDE);
    self->text.size += 1 + (size_t)(end - start);
    return start;
}

static inline const char *end_of_texts(const lexicon *self) { return (const char *)self->text.data + self->text.size; }

static inline bool split_words(rh_row *row, lexicon *self, const char *start) {
    const char *text = (const char *)self->text.data, *end = end_of_texts(self);
    uint32_t *first = reserve(row, &self->words, ((size_t)(end - start) + 2) * sizeof *first), *edge = first;
    if (!first) return false;
    uint64_t space_before = 1;
    for (const char *at = start; at <= end; at += STRIDE) {
        uint64_t spaces = 0;
        for (int i = 0; i < STRIDE; i += 16) spaces |= (uint64_t)bits_of(load_block(at + i) == ' ') << i;
        for (uint64_t edges = spaces ^ (spaces << 1 | space_before); edges; edges &= edges - 1)
            *edge++ = (uint32_t)(at - text) + (uint32_t)__builtin_ctzll(edges);
        space_before = spaces >> 63;
    }
    self->words.size += (size_t)(edge - first) * sizeof *first;
    self->count = self->words.size / sizeof(word);
    return true;
}

ALWAYS_INLINE bool read_words(rh_row *row, lexicon *self, rh_text text, word_rule rule) {
    bool symbols = false;
    const char *start = add_text(row, self, text, rule, &symbols);
    return start && split_words(row, self, start);
}

/* ---- Numbering. */

static inline void forget_numbers(lexicon *self) {
    memset(self->slots, 0, sizeof *self->slots << self->slot_bits);
    self->distinct = 0;
}

static inline size_t first_slot(const lexicon *self, key sought) {
    return mix(sought.low ^ self->seed.low, sought.high ^ self->seed.high) * 0x9e3779b97f4a7c15u >>
           (64 - self->slot_bits);
}

static inline size_t next_slot(const lexicon *self, size_t slot) {
    return (slot + 1) & (((size_t)1 << self->slot_bits) - 1);
}

/* Whether a key is new is too irregular for the processor to guess, so nothing branches on it: the key is stored
 * under the next number in any case, and an empty slot stands for that number. */
ALWAYS_INLINE uint32_t number_of(lexicon *self, key sought) {
    uint32_t fresh = self->distinct;
    self->keys[fresh] = sought;
    for (size_t slot = first_slot(self, sought);; slot = next_slot(self, slot)) {
        uint32_t held = self->slots[slot], number = held - 1 < fresh ? held - 1 : fresh;
        if ((self->keys[number].low ^ sought.low) | (self->keys[number].high ^ sought.high)) continue;
        self->slots[slot] = number + 1;
        self->distinct += !held;
        return number;
    }
}

/* Up to 16 bytes. A word holds no space, so XOR with spaces leaves zero for the bytes past its end alone. */
static inline key key_of(const char *start, size_t size) {
    static const int8_t ones[32] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    block bytes = (load_block(start) ^ ' ') & load_block(ones + 16 - size);
    key result;
    memcpy(&result, &bytes, sizeof result);
    return result;
}

ALWAYS_INLINE uint32_t number_of_long(lexicon *self, word it) {
    const char *text = (const char *)self->text.data;
    size_t size = it.end - it.start;
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 16) {
        key part = key_of(text + it.start + at, size - at < 16 ? size - at : 16);
        hash = mix(part.low ^ self->seed.low, part.high ^ self->seed.high ^ hash);
    }
    key sought = {hash << 8, (uint64_t)size << 32 | it.start};
    size_t slot = first_slot(self, (key){hash, 0});
    for (uint32_t held; (held = self->slots[slot]); slot = next_slot(self, slot)) {
        key other = self->keys[held - 1];
        if (other.low == sought.low && other.high >> 32 == size &&
            !memcmp(text + (uint32_t)other.high, text + it.start, size))
            return held - 1;
    }
    self->keys[self->distinct] = sought;
    self->slots[slot] = self->distinct + 1;
    return self->distinct++;
}

/* Words are numbered from 0 in the order that they first appear. */
static inline bool number_words(rh_row *row, lexicon *shared) {
    lexicon self = *shared; /* a copy, which the compiler can keep in registers */
    /* A sparse table seldom probes twice; a large one is kept denser, to stay in the cache. */
    size_t wanted = self.count * (self.count < 2048 ? 8 : 2);
    for (self.slot_bits = 4; (size_t)1 << self.slot_bits < wanted;) self.slot_bits++;
    size_t integers = self.count + ((size_t)1 << self.slot_bits);
    if (!(self.keys = reserve(row, &shared->table, self.count * sizeof(key) + integers * sizeof(uint32_t))))
        return false;
    self.table = shared->table;
    self.numbers = (uint32_t *)(self.keys + self.count);
    self.slots = self.numbers + self.count;
    forget_numbers(&self);

    const uint32_t *edges = (const uint32_t *)self.words.data;
    for (size_t i = 0; i < self.count; i++) {
        word it = {edges[2 * i], edges[2 * i + 1]};
        size_t size = it.end - it.start;
        self.numbers[i] = size <= 16 ? number_of(&self, key_of((const char *)self.text.data + it.start, size))
                                     : number_of_long(&self, it);
    }
    *shared = self;
    return true;
}

/* In this order of operations, the result equals that of rouge-score and of SQuAD's script to the last bit. */
static inline double f1(size_t shared, size_t given, size_t gold) {
    if (shared == 0) return 0;
    double precision = (double)shared / (double)given, recall = (double)shared / (double)gold;
    return 2 * precision * recall / (precision + recall);
}

#endif
