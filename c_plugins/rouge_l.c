/* ROUGE-L F1: the longest common subsequence of words, as a share of both texts. */
#include "_answers.h"
#include "_words.h"

typedef struct sequence {
    const uint32_t *words;
    size_t count;
} sequence;

/* The bit-parallel method (Allison and Dix; Hyyrö), over 64 words of `across` at a time so that memory stays linear.
 * `places` has a zero for each distinct word, and `carries` one for each word of `down`. */
static size_t common_subsequence(sequence across, sequence down, uint64_t *places, uint8_t *carries) {
    size_t length = 0;
    for (size_t start = 0; start < across.count; start += 64) {
        const uint32_t *strip = across.words + start;
        size_t width = across.count - start < 64 ? across.count - start : 64;
        for (size_t i = 0; i < width; i++) places[strip[i]] |= (uint64_t)1 << i;
        uint64_t unmatched = UINT64_MAX;
        for (size_t i = 0; i < down.count; i++) {
            uint64_t matched = unmatched & places[down.words[i]], sum = unmatched + matched + carries[i];
            carries[i] = (uint8_t)((matched | (unmatched & ~sum)) >> 63);
            unmatched = sum | (unmatched - matched);
        }
        length += (size_t)__builtin_popcountll(~unmatched);
        for (size_t i = 0; i < width; i++) places[strip[i]] = 0;
    }
    return length;
}

/* Takes off the words that both start or end with, and counts them. */
static size_t trim_shared(sequence *a, sequence *b) {
    size_t count = a->count;
    while (a->count && b->count && *a->words == *b->words) a->words++, b->words++, a->count--, b->count--;
    while (a->count && b->count && a->words[a->count - 1] == b->words[b->count - 1]) a->count--, b->count--;
    return count - a->count;
}

static double rouge_l(rh_row *row, rh_text reply, rh_text reference) {
    lexicon *words = rh_state(row);
    forget_words(words);
    if (!read_words(row, words, reference, BY_LETTERS)) return 0;
    size_t gold_count = words->count;
    if (!read_words(row, words, reply, BY_LETTERS) || !number_words(row, words)) return 0;
    size_t given_count = words->count - gold_count;

    size_t size = words->distinct * sizeof(uint64_t) + words->count;
    uint64_t *places = rh_scratch(row, size);
    if (!places) return 0;
    memset(places, 0, size);
    sequence gold = {words->numbers, gold_count}, given = {words->numbers + gold_count, given_count};
    size_t shared = trim_shared(&gold, &given);
    shared += common_subsequence(gold, given, places, (uint8_t *)(places + words->distinct));
    return f1(shared, given_count, gold_count);
}

static double score(rh_row *row) { return best_over_answers(row, rouge_l); }

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "rouge_l", "ROUGE-L F1 against the best of one or more answers, from 0 to 1.");
    reads_reply_and_answers(plugin);
    rh_scores_with(plugin, score);
    new_state_with_lexicon(plugin, sizeof(lexicon));
}
