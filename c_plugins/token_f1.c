/* SQuAD's token F1: the words that the completion shares with a reference, in any order. */
#include "_words.h"

enum { COMPLETION, ANSWER };

static inline bool is_article(const char *at, size_t size) {
    /* No short cuts: which words are articles is too irregular for the processor to guess. */
    return ((size == 1) & (at[0] == 'a')) | ((size == 2) & !memcmp(at, "an", 2)) |
           ((size == 3) & !memcmp(at, "th", 2) & (at[2] == 'e'));
}

/* SQuAD's pattern also finds an article inside a word, next to a symbol such as a dash or a curly quote. */
static void blank_articles(char *text, const char *end) {
    for (rh_text rest = between(text, end); rest.size;) {
        size_t start = (size_t)(rest.data - text), size = 0;
        while (rest.size) {
            if (is_alnum(rest.data[0])) eat_while(&rest, is_alnum);
            else if (!(character_of(eat_code(&rest))->traits & ALNUM)) break;
            size = (size_t)(rest.data - text) - start;
        }
        if (is_article(text + start, size)) memset(text + start, ' ', size);
    }
}

static bool read_without_articles(rh_row *row, lexicon *words, rh_text text) {
    bool symbols = false;
    size_t kept = words->count;
    char *start = add_text(row, words, text, AS_SQUAD, &symbols);
    if (start && symbols) blank_articles(start, end_of_texts(words));
    if (!start || !split_words(row, words, start)) return false;
    word *list = (word *)words->words.data;
    for (size_t i = kept; i < words->count; i++) {
        word it = list[kept] = list[i];
        kept += !is_article((const char *)words->text.data + it.start, it.end - it.start);
    }
    words->count = kept;
    words->words.size = kept * sizeof(word);
    return true;
}

/* SQuAD's rule leaves nothing of a reference such as "A" or "?", so that any completion would match it, or none. */
static bool same_but_for_case(rh_text completion, rh_text reference) {
    completion = rh_trim(completion), reference = rh_trim(reference);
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

static double score(rh_row *row) {
    lexicon *words = rh_state(row);
    rh_value column = rh_column(row, ANSWER);
    size_t count = column.type == RH_ARRAY ? (size_t)column.integer : 1;
    size_t *ends = rh_scratch(row, (count + 1) * sizeof *ends); /* of the completion's words, then each reference's */
    forget_words(words);
    if (!ends || !read_without_articles(row, words, rh_str(row, COMPLETION))) return 0;
    ends[0] = words->count;

    bool any = false;
    for (size_t i = 0; i < count; i++) {
        rh_text reference = rh_trim(next_reference(&column));
        if (!read_without_articles(row, words, reference)) return 0;
        ends[i + 1] = words->count;
        any |= reference.size > 0;
        if (reference.size && ends[i + 1] == ends[i] && same_but_for_case(rh_str(row, COMPLETION), reference)) return 1;
    }
    if (!any) return rh_bad_input(row, "the gold answer is empty");

    if (!number_words(row, words)) return 0;
    if (!(ends = rh_scratch(row, (count + 1) * sizeof *ends + words->distinct * sizeof(int32_t)))) return 0;
    int32_t *unmatched = memset(ends + count + 1, 0, words->distinct * sizeof *unmatched);
    const uint32_t *numbers = words->numbers;
    for (size_t at = 0; at < ends[0]; at++) unmatched[numbers[at]]++;
    double best = 0;
    for (size_t i = 0; i < count; i++) {
        size_t shared = 0;
        for (size_t at = ends[i]; at < ends[i + 1]; at++) shared += unmatched[numbers[at]]-- > 0;
        for (size_t at = ends[i]; at < ends[i + 1] && i + 1 < count; at++) unmatched[numbers[at]]++;
        double value = f1(shared, ends[0], ends[i + 1] - ends[i]);
        if (value > best) best = value;
    }
    return best;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "token_f1", "SQuAD's token F1 against the best of one or more answers, from 0 to 1.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "answer", "texts");
    rh_scores_with(plugin, score);
    new_state_with_lexicon(plugin, sizeof(lexicon));
}
