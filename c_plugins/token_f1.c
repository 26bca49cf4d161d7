/* SQuAD's token F1: the words that the completion shares with a reference, in any order. */
#include "_words.h"

enum { COMPLETION, ANSWER };

/* Each row starts with the articles, so that they get the lowest numbers. */
#define ARTICLES "a an the "
enum { ARTICLE_COUNT = 3 };

/* SQuAD's pattern also finds an article inside a word, next to a symbol such as a dash or a curly quote. */
static void blank_articles(char *text, const char *end) {
    for (rh_text rest = between(text, end); rest.size;) {
        size_t start = (size_t)(rest.data - text), size = 0;
        while (rest.size) {
            if (is_alnum(rest.data[0])) eat_while(&rest, is_alnum);
            else if (!(character_of(eat_code(&rest))->traits & ALNUM)) break;
            size = (size_t)(rest.data - text) - start;
        }
        if (size <= strlen("the") && is_listed(rh_span(text + start, size), ARTICLES)) memset(text + start, ' ', size);
    }
}

static bool read_tokens(rh_row *row, lexicon *words, rh_text text) {
    bool symbols = false;
    char *start = add_text(row, words, text, AS_SQUAD, &symbols);
    if (start && symbols) blank_articles(start, end_of_texts(words));
    return start && split_words(row, words, start);
}

/* SQuAD's rule leaves nothing of a reference such as "A" or "?", so that any completion would match it, or none. */
static bool same_but_for_case(rh_text completion, rh_text reference) {
    if (completion.size == reference.size + 1) DROP(&completion, ".");
    for (size_t i = 0; i < reference.size && completion.size == reference.size; i++) {
        char a = completion.data[i], b = reference.data[i];
        if (a != b && !(is_letter(a) && (a ^ b) == 0x20)) return false;
    }
    return completion.size == reference.size;
}

static rh_text next_reference(rh_value *column) {
    return column->type == RH_ARRAY ? rh_next(&column->items).text : column->text;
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
    lexicon *words = rh_state(row);
    rh_text completion = rh_str(row, COMPLETION);
    rh_value column = rh_column(row, ANSWER);
    size_t count = column.type == RH_ARRAY ? (size_t)column.integer : 1;
    size_t *ends = rh_scratch(row, (count + 1) * sizeof *ends); /* of the completion's words, then each reference's */
    forget_words(words);
    if (!ends || !read_words(row, words, TEXT(ARTICLES), BY_SPACES) || !read_tokens(row, words, completion)) return 0;
    ends[0] = words->count;
    for (size_t i = 0; i < count; i++) {
        if (!read_tokens(row, words, next_reference(&column))) return 0;
        ends[i + 1] = words->count;
    }
    if (!number_words(row, words)) return 0;

    if (!(ends = rh_scratch(row, (count + 1) * sizeof *ends + words->distinct * sizeof(int32_t)))) return 0;
    int32_t *unmatched = memset(ends + count + 1, 0, words->distinct * sizeof *unmatched);
    const uint32_t *numbers = words->numbers;
    tally(unmatched, numbers + ARTICLE_COUNT, numbers + ends[0], 1);
    size_t given = ends[0] - ARTICLE_COUNT - articles_in(unmatched);
    memset(unmatched, 0, ARTICLE_COUNT * sizeof *unmatched);

    double best = -1;
    column = rh_column(row, ANSWER);
    for (size_t i = 0; i < count; i++) {
        rh_text reference = rh_trim(next_reference(&column));
        size_t shared = tally(unmatched, numbers + ends[i], numbers + ends[i + 1], -1);
        size_t gold = ends[i + 1] - ends[i] - articles_in(unmatched);
        if (i + 1 < count) tally(unmatched, numbers + ends[i], numbers + ends[i + 1], 1);
        double value = gold ? f1(shared, given, gold) : same_but_for_case(rh_trim(completion), reference);
        if (reference.size && value > best) best = value;
    }
    return best < 0 ? rh_bad_input(row, "the gold answer is empty") : best;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "token_f1", "SQuAD's token F1 against the best of one or more answers, from 0 to 1.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "answer", "texts");
    rh_scores_with(plugin, score);
    new_state_with_lexicon(plugin, sizeof(lexicon));
}
