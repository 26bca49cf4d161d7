/* Private to the bundled rewards: the number that a reply without a mark gives as its answer. */
#ifndef REWARDS_UNMARKED_H
#define REWARDS_UNMARKED_H

#include "_marks.h"

enum { LONGEST_STATEMENT = 2000, LONGEST_BOLD = 200 };

/* ---- Sentences. */

static inline bool ends_sentence(rh_text text, size_t at) {
    char c = text.data[at], next = peek(text, at + 1);
    if (!is_one_of(c, ".!?")) return c == '\n';
    rh_text before = rh_span(text.data, at);
    if (next != '\0' && next != '*' && !rh_is_space(next)) return false;
    return !is_listed(drop_while(&before, is_letter), "Mr Mrs Ms Dr ");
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
    for (int i = 0; i < 3 && is_listed(word, "be have equal to exactly just "); i++) word = drop_word(&before);
    if (is_listed(word, "not Not NOT cannot never nor neither than between ")) return true;
    if (rh_equal(word, TEXT("t")) && (DROP(&before, "n'") || DROP(&before, "n’"))) return true;
    word = eat_word(&rest);
    return rh_equal(word, TEXT("isn")) || rh_equal(word, TEXT("cannot")) ||
           (rh_equal(word, TEXT("is")) && is_listed(eat_word(&rest), "not wrong incorrect "));
}

/* Whether what follows gives up, or starts again. */
static inline bool is_disowned(rh_text later) {
    static const char *const phrases[] = {
        "Wait", "ut wait", "o wait", "o, wait", "Actually", "No, ", "Or ", "\nor ", "I made a mistake", "not sure",
        "t's wrong", "t is wrong", "s is wrong", "h is wrong", "t's incorrect", "t is incorrect", "s is incorrect",
        "not right", "not correct", "t be right", "t know", "cannot solve", "cannot tell", "hat fails"};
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

static inline bool drop_list_sign(rh_text *gap) {
    return DROP(gap, ",") || DROP(gap, ";") || DROP(gap, "\n-") || DROP(gap, "\n");
}

/* How two numbers that follow each other are joined. "120 minutes, or 2 hours" and "1/4 or 25%" say one thing. */
static inline link link_between(rh_row *row, rh_text text, mention first, mention second) {
    rh_text gap = between(end_of(first.written), second.written.data);
    drop_currency(&gap);
    if (gap.size == 0 || rh_equal(gap, TEXT(",")) || gap.size > 60) return APART;
    link found = LISTED;
    for (rh_text ahead = gap;; gap = ahead) {
        rh_text word = drop_shown_word(&ahead);
        if (word.size ? !is_listed(word, JOINING_WORDS) : !drop_list_sign(&ahead)) break;
        if (word.size && !is_listed(word, "and And also ")) found = ALTERNATIVE;
    }
    rh_text before = before_in(text, &first), following = after_in(text, &second);
    rh_text unit = eat_word(&gap), second_unit = eat_word(&following);
    if (found == LISTED && (unit.size || gap.size)) return APART;
    if ((unit.size || drop_currency(&before)) && second_unit.size && !rh_equal(unit, second_unit)) return APART;
    const decimal exactly = small_decimal(0);
    return first.usable && second.usable && matches(row, first.value, second.value, &exactly) ? APART : found;
}

/* Two numbers with "or" between them are guesses, and so are three in a list, or two that end their sentence.
 * "On day 3, 40 remain" and "the sum of 3 and 5" are not. */
static inline bool is_among_guesses(rh_row *row, rh_text text, const mention *it) {
    int listed = 0;
    link found = APART;
    mention first = *it, last = *it, other;
    while (listed < 2 && last_mention(before_in(text, &first), &other) &&
           (found = link_between(row, text, other, first)) == LISTED)
        listed++, first = other;
    for (rh_text rest = after_in(text, it); found != ALTERNATIVE && listed < 2 && next_mention(text, &rest, &other) &&
                                            (found = link_between(row, text, last, other)) == LISTED;)
        listed++, last = other;
    if (found == ALTERNATIVE || listed != 1) return found == ALTERNATIVE || listed;
    bool ends_there = rh_trim(to_sentence_end(after_in(text, &last))).size == 0;
    return is_denied(before_in(text, &first), TEXT("")) || (ends_there && peek(after_in(text, &first), 0) == ',');
}

/* Whether a stated number is only the start of a range, a sum or a time of day. */
static inline bool goes_on(rh_text rest) {
    eat_spaces(&rest);
    if (!(eat_minus(&rest) || EAT(&rest, "+") || EAT(&rest, "*") || EAT(&rest, "×") || EAT(&rest, "to ") ||
          (is_digit(peek(rest, 1)) && EAT(&rest, ":"))))
        return false;
    eat_spaces(&rest);
    return is_digit(peek(rest, peek(rest, 0) == '$'));
}

/* ---- Which number is meant. */

/* Whether it is the only number in a bold phrase. "**2. Add them**", "**Step 2**" and "**3 apples:**" are headings. */
static inline bool is_bold(rh_text text, const mention *it) {
    rh_text before = before_in(text, it), line = before, rest = after_in(text, it);
    drop_currency(&before);
    if (DROP(&before, "\\textbf{") || DROP(&before, "\\mathbf{")) return true;
    if (is_listed(drop_word(&before), "Step Part Case Day Week Option Method ")) return false;
    while (line.size && last_of(line) != '\n' && it->written.data - end_of(line) < LONGEST_BOLD) line.size--;
    const char *open = NULL;
    for (const char *at = end_of(line); at + 1 < it->written.data; at++)
        if (at[0] == '*' && at[1] == '*') open = open ? NULL : at, at++;
    if (!open) return false;
    if (rest.size > LONGEST_BOLD) rest.size = LONGEST_BOLD;
    const char *close = find_first(rest, TEXT("**"));
    if (!close || close - end_of(to_sentence_end(rest)) > 1) return false;
    if (close[-1] == ':' || peek(between(close, end_of(text)), 2) == ':') return false;
    return !has_number(between(rest.data, close)) && !has_number(between(open, it->written.data));
}

/* How much a number looks like the point of its sentence, and not like one of its circumstances. */
enum { ASIDE, MENTIONED, PRICED, SAID_TO_BE, COMPUTED, BOLD };

static inline int prominence(rh_text text, rh_text sentence, const mention *it) {
    if (is_bold(text, it)) return BOLD;
    rh_text before = between(sentence.data, it->written.data), opening = before;
    const char *bracket = find_first(before, TEXT(" ("));
    if (bracket && !find_first(between(bracket, end_of(before)), TEXT(")"))) return ASIDE;
    bool money = drop_currency(&before);
    drop_while(&before, is_padding);
    if (DROP(&before, "=")) {
        drop_word(&before);
        return is_listed(drop_word(&before), "when if at for where ") ? ASIDE : COMPUTED;
    }
    bool subordinate = is_listed(eat_word(&opening), "After If When Since Given ");
    if (subordinate && !has_number(opening) && !find_first(opening, TEXT(","))) return ASIDE;
    rh_text word = drop_word(&before);
    if (is_listed(word, "is are was be ")) return SAID_TO_BE;
    if (rh_equal(word, TEXT("of")) && rh_equal(drop_word(&before), TEXT("total"))) return SAID_TO_BE;
    return money + !is_listed(word, "in In for For after over Over with With of at At on On per by from the The ");
}

ALWAYS_INLINE block hints_at_answer(block first, block second, rh_text unused) {
    (void)unused;
    return ((first | 0x20) == 's') & ((second | 0x20) == 'w');
}

/* Where the last "answer is", "Answer:" or heading "Answer" ends, or NULL. */
static inline const char *last_statement(rh_text text, const char **start) {
    rh_text unseen = text;
    for (const char *hint; (hint = find_last_pair(unseen, hints_at_answer, TEXT("")));) {
        rh_text before = unseen = between(text.data, hint), rest = between(hint, end_of(text));
        if (!EAT(&rest, "swer") && !EAT(&rest, "SWER")) continue;
        if (!is_listed(drop_while(&before, is_letter), "an An AN ")) continue;
        *start = end_of(before);
        bool heading = DROP(&before, "inal ") || DROP(&before, "# ") || DROP(&before, "*");
        if (is_listed(drop_word(&before), "This this That that ")) continue;
        if (!EAT(&rest, " to the problem")) EAT(&rest, " to the question");
        while (EAT(&rest, "*") || EAT(&rest, " ") || EAT(&rest, "}")) {}
        if (EAT(&rest, ":") || EAT(&rest, "：") || (heading && peek(rest, 0) == '\n')) return rest.data;
        if (EAT(&rest, "is") && !is_letter(peek(rest, 0))) return EAT(&rest, ":"), rest.data;
    }
    return NULL;
}

/* Whether the words before "answer" make it no claim, as "I don't think the" and "Suppose the" do. */
static inline bool is_supposed(rh_text before) {
    rh_text word = drop_word(&before);
    if (is_listed(word, "Incorrect incorrect Wrong wrong ")) return true;
    for (int i = 0; i < 3 && is_listed(word, "final the that "); i++) word = drop_word(&before);
    if (rh_equal(word, TEXT("think"))) return is_denied(before, TEXT(""));
    return is_listed(word, "Suppose suppose Assume assume If if whether ");
}

static inline bool read_statement(rh_text text, mention *out) {
    const char *start, *end = last_statement(text, &start);
    if (!end) return false;
    rh_text rest = between(end, end_of(text));
    eat_markup(&rest);
    rh_text sentence = to_sentence_end(rest), later = after(rest, sentence.size);
    if (sentence.size > LONGEST_STATEMENT) return false;
    int best = -1;
    rh_text unread = sentence;
    for (mention next; next_mention(text, &unread, &next);) {
        int rank = prominence(text, sentence, &next);
        if (rank > best || (rank == best && rank == COMPUTED)) best = rank, *out = next;
    }
    if (best < 0) return false;
    out->usable &= !is_supposed(between(text.data, start)) && !goes_on(after_in(text, out));
    out->usable &= !is_changed_by_previous(between(sentence.data, out->written.data));
    /* "Answer:" may also be what a whole solution begins with, and then a bare "1." numbers its first step. */
    rh_text lead = between(rest.data, out->written.data);
    drop_currency(&lead);
    bool numbered = starts_with(after_in(text, out), TEXT(". ")) && memchr(end, '\n', (size_t)(rest.data - end));
    bool direct = lead.size == 0 && !numbered && best != COMPUTED && !goes_on(after_in(text, out));
    return direct || best == BOLD || !has_number(later) || (!numbered && has_number(between(text.data, start)));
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
    bool trails_off = !stated && later.size > 1 && is_letter(last_of(later)) && !ends_with(later, TEXT("helps"));
    if (trails_off || breaks_off(rest) || is_disowned(rest)) return false;
    return !is_denied(before_in(text, out), rest) && !is_among_guesses(row, text, out);
}

#endif
