/* SQuAD's token F1: the words that the completion shares with a reference, in any order. */
#include "_answers.h"
#include "_squad.h"

typedef struct state {
    lexicon words;
    bool by_letters;
} state;

static bool read_text(rh_row *row, state *self, rh_text text) {
    return self->by_letters ? read_words(row, &self->words, text, BY_LETTERS) : read_tokens(row, &self->words, text);
}

/* Adds `step` to each word's tally, and counts the tallies that were above zero. */
static inline size_t tally(int32_t *tallies, const uint32_t *at, const uint32_t *end, int32_t step) {
    size_t positive = 0;
    for (; at < end; at++) {
        positive += tallies[*at] > 0;
        tallies[*at] += step;
    }
    return positive;
}

static inline size_t articles_in(const int32_t *tallies) { return (size_t)abs(tallies[0] + tallies[1] + tallies[2]); }

static double score(rh_row *row) {
    state *self = rh_state(row);
    lexicon *words = &self->words;
    rh_text completion = unmarked_reply(row), reference;
    answers golds = answers_of(row);
    size_t *ends = rh_scratch(row, (golds.left + 1) * sizeof *ends); /* of the reply's words, then each reference's */
    if (!ends || !start_with_articles(row, words) || !read_text(row, self, completion)) return 0;
    ends[0] = words->count;
    while (next_answer(&golds, &reference)) {
        if (!read_text(row, self, reference)) return 0;
        ends[golds.given] = words->count;
    }
    size_t count = golds.given;
    if (count == 0) return no_answer(row);
    if (!number_words(row, words)) return 0;

    if (!(ends = rh_scratch(row, (count + 1) * sizeof *ends + words->distinct * sizeof(int32_t)))) return 0;
    int32_t *unmatched = memset(ends + count + 1, 0, words->distinct * sizeof *unmatched);
    const uint32_t *numbers = words->numbers;
    tally(unmatched, numbers + ARTICLE_COUNT, numbers + ends[0], 1);
    size_t given = ends[0] - ARTICLE_COUNT - articles_in(unmatched);
    memset(unmatched, 0, ARTICLE_COUNT * sizeof *unmatched);

    double best = 0;
    golds = answers_of(row);
    for (size_t i = 0; next_answer(&golds, &reference); i++) {
        size_t shared = tally(unmatched, numbers + ends[i], numbers + ends[i + 1], -1);
        size_t gold = ends[i + 1] - ends[i] - articles_in(unmatched);
        if (i + 1 < count) tally(unmatched, numbers + ends[i], numbers + ends[i + 1], 1);
        double value = gold ? f1(shared, given, gold) : same_but_for_case(rh_trim(completion), reference);
        if (value > best) best = value;
    }
    return best;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "token_f1", "SQuAD's token F1 against the best of one or more answers, from 0 to 1.");
    reads_reply_and_answers(plugin);
    rh_scores_with(plugin, score);
    state *self = new_state_with_lexicon(plugin, sizeof *self);
    self->by_letters = takes_letters(plugin);
}
