/* Minus the share of word n-grams that repeat an earlier one. */
#include "_words.h"

enum { COMPLETION };

typedef struct state {
    lexicon words;
    size_t n;
    bool by_letters;
} state;

/* Replaces the numbers of runs of `length` words by those of runs of `longer`, at most four times as long.
 * Four runs that may overlap cover the longer one, and their numbers fill a key. */
static void lengthen(lexicon *shared, size_t length, size_t longer) {
    lexicon words = *shared; /* a copy, which the compiler can keep in registers */
    size_t last = longer - length, second = length < last ? length : last,
           third = 2 * length < last ? 2 * length : last;
    forget_numbers(&words);
    words.count -= last;
    for (uint32_t *at = words.numbers; at < words.numbers + words.count; at++)
        *at = number_of(&words, (key){(uint64_t)at[0] << 32 | at[second], (uint64_t)at[third] << 32 | at[last]});
    *shared = words;
}

static double score(rh_row *row) {
    state *self = rh_state(row);
    lexicon *words = &self->words;
    rh_text text = rh_str(row, COMPLETION);
    forget_words(words);
    if (!(self->by_letters ? read_words(row, words, text, BY_LETTERS) : read_words(row, words, text, BY_SPACES)))
        return 0;
    if (words->count < self->n || !number_words(row, words)) return 0;
    for (size_t length = 1; length < self->n; length *= 4)
        lengthen(words, length, 4 * length < self->n ? 4 * length : self->n);
    return (double)words->distinct / (double)words->count - 1;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "repetition", "Minus the share of the completion's word n-grams that are repeats, from -1 to 0.");
    rh_reads(plugin, "completion", "str");
    rh_scores_with(plugin, score);

    state *self = new_state_with_lexicon(plugin, sizeof *self);
    double n = rh_option_number(plugin, "n", 3, "Words in an n-gram. 3 by default.");
    if (n >= 1 && n <= 1e9 && n == (double)(size_t)n) self->n = (size_t)n;
    else rh_refuse(plugin, "config key 'n' should be a whole number from 1 up, but is %g", n);
    self->by_letters = takes_letters(plugin);
}
