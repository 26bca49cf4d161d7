/* Private to the bundled rewards: the number that a reply without a mark gives as its answer. */
#ifndef REWARDS_UNMARKED_H
#define REWARDS_UNMARKED_H

#include "_marks.h"

enum { LONGEST_STATEMENT = 2000 };

/* ---- Sentences. */

static inline bool ends_sentence(rh_text text, size_t at) {
    char c = text.data[at], next = peek(text, at + 1);
    return c == '\n' || (is_one_of(c, ".!?") && (next == '\0' || rh_is_space(next) || next == '*'));
}

/* The start of `rest`, up to the end of its first sentence. */
static inline rh_text to_sentence_end(rh_text rest) {
    size_t size = 0;
    while (size < rest.size && !ends_sentence(rest, size)) size++;
    return rh_span(rest.data, size);
}

static inline rh_text before_in(rh_text text, const mention *it) { return between(text.data, it->written.data); }
static inline rh_text after_in(rh_text text, const mention *it) { return between(end_of(it->written), end_of(text)); }

static inline bool has_number(rh_text text) {
    mention any;
    return last_mention(text, &any);
}

/* ---- What takes a number back. */

/* Takes the word before a number off the end, past a plus sign and changes of font. */
static inline rh_text drop_shown_word(rh_text *before) {
    if (!DROP(before, "+")) DROP(before, "\\(");
    rh_text word = drop_word(before);
    return last_of(*before) == '\\' && is_listed(word, TEXT_COMMANDS STYLE_COMMANDS) ? drop_word(before) : word;
}

static inline bool is_denied(rh_text before, rh_text rest) {
    drop_while(&before, is_padding);
    if (DROP(&before, "≠") || DROP(&before, "!=") || DROP(&before, "\\neq") || DROP(&before, "\\ne")) return true;
    rh_text word = drop_shown_word(&before);
    for (int i = 0; i < 3 && is_listed(word, "be equal to exactly just simply "); i++) word = drop_word(&before);
    if (is_listed(word, "not Not NOT cannot never nor neither ")) return true;
    if (rh_equal(word, TEXT("t")) && (DROP(&before, "n'") || DROP(&before, "n’"))) return true;
    word = eat_word(&rest);
    return rh_equal(word, TEXT("isn")) || rh_equal(word, TEXT("cannot")) ||
           (rh_equal(word, TEXT("is")) && is_listed(eat_word(&rest), "not wrong incorrect "));
}

/* Whether a later sentence gives up, or starts again. */
static inline bool is_disowned(rh_text later) {
    static const char *const phrases[] = {"Wait",          "ut wait",     "o wait",      "o, wait",     "is wrong",
                                          "'s wrong",      "incorrect",   "not right",   "not correct", "t be right",
                                          "not sure",      "t know",      "cannot solve", "cannot tell", "hat fails",
                                          "a mistake"};
    for (size_t i = 0; i < COUNT(phrases) && later.size > 4; i++)
        if (find_first(later, rh_cstr(phrases[i]))) return true;
    return false;
}

/* Whether a text ends where no sentence can. */
static inline bool breaks_off(rh_text text) {
    drop_while(&text, rh_is_space);
    if (is_one_of(last_of(text), ",:;=+(\\")) return true;
    if (DROP(&text, " -") || DROP(&text, " *") || DROP(&text, " /")) return true;
    rh_text word = drop_while(&text, is_letter);
    if (last_of(text) == '\\') return is_listed(word, "times cdot div frac ");
    return last_of(text) == ' ' &&
           is_listed(word, "a an the and or but so then if that which because since of to with by from for as than "
                           "is are was were be has have will would we I he she they let me plus minus equals ");
}

typedef enum link { APART, LISTED, ALTERNATIVE } link;

/* How two numbers that follow each other are joined. "120 minutes, or 2 hours" and "1/4 or 25%" say one thing. */
static inline link link_between(rh_row *row, rh_text text, mention first, mention second) {
    rh_text gap = between(end_of(first.written), second.written.data);
    drop_currency(&gap);
    if (gap.size == 0 || rh_equal(gap, TEXT(",")) || gap.size > 60) return APART;
    link found = LISTED;
    for (rh_text ahead = gap;; gap = ahead) {
        rh_text word = drop_shown_word(&ahead);
        if (word.size ? !is_listed(word, JOINING_WORDS) : !DROP(&ahead, ",") && !DROP(&ahead, ";")) break;
        if (word.size && !is_listed(word, "and And also ")) found = ALTERNATIVE;
    }
    rh_text before = before_in(text, &first), following = after_in(text, &second);
    rh_text unit = eat_word(&gap), second_unit = eat_word(&following);
    if (found == LISTED && (unit.size || gap.size)) return APART;
    if ((unit.size || drop_currency(&before)) && second_unit.size && !rh_equal(unit, second_unit)) return APART;
    const decimal exactly = small_decimal(0);
    return first.usable && second.usable && matches(row, first.value, second.value, &exactly) ? APART : found;
}

/* Two numbers with "or" between them are guesses, and so are three in a list. "On day 3, 40 remain" are not. */
static inline bool is_among_guesses(rh_row *row, rh_text text, const mention *it) {
    int listed = 0;
    link found = LISTED;
    mention here, other;
    for (here = *it; listed < 2 && found == LISTED && last_mention(before_in(text, &here), &other); here = other)
        listed += (found = link_between(row, text, other, here)) == LISTED;
    if (found == ALTERNATIVE) return true;
    found = LISTED;
    rh_text rest = after_in(text, it);
    for (here = *it; listed < 2 && found == LISTED && next_mention(text, &rest, &other); here = other)
        listed += (found = link_between(row, text, here, other)) == LISTED;
    return found == ALTERNATIVE || listed >= 2;
}

/* ---- Which number is meant. */

static inline bool is_bold(rh_text text, const mention *it) {
    rh_text before = before_in(text, it), rest = to_sentence_end(after_in(text, it));
    while (drop_currency(&before) || DROP(&before, "\\(")) {}
    if (DROP(&before, "\\textbf{") || DROP(&before, "\\mathbf{")) return true;
    if (!DROP(&before, "**") || is_alnum(last_of(before)) || last_of(before) == ':') return false;
    const char *close = find_first(after_in(text, it), TEXT("**"));
    if (!close || close > end_of(rest) + 1) return false;
    rh_text inside = between(rest.data, close); /* "**2. Add them**" and "**3 apples:**" are headings */
    return last_of(inside) != ':' && close[2 < end_of(text) - close ? 2 : 0] != ':' && !has_number(inside);
}

/* How much a number in a sentence looks like its point, and not like one of its circumstances. */
static inline int prominence(rh_text text, const mention *it) {
    rh_text before = before_in(text, it), near = after_in(text, it);
    if (near.size > 80) text.size -= near.size - 80;
    if (is_bold(text, it)) return 5;
    bool money = drop_currency(&before);
    drop_while(&before, is_padding);
    if (last_of(before) == '=') return 4;
    rh_text word = drop_word(&before);
    if (is_listed(word, "is are was be ")) return 3;
    if (rh_equal(word, TEXT("of")) && rh_equal(drop_word(&before), TEXT("total"))) return 3;
    return money + !is_listed(word, "in In for For after After over Over with With of at At on On per by from the ");
}

/* Where the last "answer is" or "Answer:" ends, or NULL. */
static inline const char *last_statement(rh_text text, const char **start) {
    for (rh_text unseen = text; (*start = find_last(unseen, TEXT("nsw"))); unseen = between(text.data, *start)) {
        rh_text rest = between(*start, end_of(text));
        if (!EAT(&rest, "nswer")) continue;
        while (EAT(&rest, "*") || EAT(&rest, " ") || EAT(&rest, "}")) {}
        if (EAT(&rest, ":") || EAT(&rest, "：")) return rest.data;
        if (EAT(&rest, "is") && !is_letter(peek(rest, 0))) return EAT(&rest, ":"), rest.data;
    }
    return NULL;
}

static inline bool read_statement(rh_text text, mention *out) {
    const char *start, *end = last_statement(text, &start);
    if (!end) return false;
    rh_text rest = between(end, end_of(text));
    eat_markup(&rest);
    rh_text sentence = to_sentence_end(rest), later = after(rest, sentence.size);
    if (sentence.size > LONGEST_STATEMENT) return false;
    int best = -1;
    for (mention next; next_mention(text, &sentence, &next);) {
        int rank = prominence(text, &next);
        if (rank > best || (rank == best && rank == 4)) best = rank, *out = next;
    }
    if (best < 0) return false;
    /* "Answer:" may also be what a whole solution begins with, and then a bare "1." numbers its first step. */
    rh_text lead = between(rest.data, out->written.data);
    drop_currency(&lead);
    bool numbered = starts_with(after_in(text, out), TEXT(". ")) && memchr(end, '\n', (size_t)(rest.data - end));
    bool direct = lead.size == 0 && !numbered && !find_first(between(rest.data, later.data), TEXT("="));
    return direct || best == 5 || !has_number(later) || (!numbered && has_number(between(text.data, start)));
}

/* The last bold number, if only its own sentence or a remark has numbers after it. */
static inline bool read_bold(rh_text text, mention *out) {
    const char *close = find_last(text, TEXT("**"));
    for (int tries = 0; close && tries < 4; tries++, close = find_last(between(text.data, close), TEXT("**"))) {
        if (!last_mention(between(text.data, close), out)) return false;
        if (!is_bold(text, out)) continue;
        rh_text rest = after_in(text, out), sentence = to_sentence_end(rest), later = after(rest, sentence.size);
        if (find_first(sentence, TEXT("=")) && !find_first(sentence, TEXT("("))) return false;
        if (!has_number(later)) return true;
        while (later.size && !is_alnum(later.data[0]) && later.data[0] != '(') later = after(later, 1);
        return peek(later, 0) == '(' ||
               is_listed(eat_word(&later), "Check Checking Verify Verification Note Explanation Here This That ");
    }
    return false;
}

/* A stated number, or else a bold one, or else the last. False if the reply has none that it stands by. */
static inline bool read_unmarked(rh_row *row, rh_text text, mention *out) {
    bool stated = read_statement(text, out);
    if (!(stated || read_bold(text, out) || last_mention(text, out)) || !out->usable) return false;
    rh_text rest = after_in(text, out), later = rh_trim(after(rest, to_sentence_end(rest).size));
    bool trails_off = !stated && later.size > 1 && is_letter(last_of(later));
    if (trails_off || breaks_off(rest) || is_disowned(later)) return false;
    return !is_denied(before_in(text, out), rest) && !is_among_guesses(row, text, out);
}

#endif
