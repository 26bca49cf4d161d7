/* Decides a boxed MATH-style answer where that is certain and cheap, and leaves the rest to math_verify.
 * Whenever in doubt this says None: that costs a millisecond later, and a wrong verdict would be final. */
#include "_exact.h"
#include "_thinking.h"

enum { COMPLETION, ANSWER, PROMPT };
enum { LONGEST_ANSWER = 2048 };

typedef struct options {
    bool opened;
} options;

/* ---- Finding the answer. */

typedef enum finding { NO_ANSWER, UNCLEAR, ONE_ANSWER } finding;

ALWAYS_INLINE block may_start_box(block first, block second, rh_text unused) {
    (void)unused;
    return (first == '\\') & ((second == 'b') | (second == 'f'));
}

static bool is_delimiter(char c) { return rh_is_space(c) || is_one_of(c, "$\\()[]"); }

/* Whether a box is one item of a list of formulas, as in "$1$ or $\boxed{2}$". */
static bool is_in_list(rh_text before, rh_text rest) {
    drop_while(&before, is_delimiter);
    bool joined = DROP(&before, "and") || DROP(&before, "or");
    drop_while(&before, rh_is_space);
    joined |= DROP(&before, ",");
    if (joined && (ends_with(before, TEXT("$")) || ends_with(before, TEXT("\\)")) || ends_with(before, TEXT("\\]"))))
        return true;

    eat_markup(&rest);
    joined = EAT(&rest, ",");
    eat_while(&rest, rh_is_space);
    joined |= EAT(&rest, "and") || EAT(&rest, "or");
    eat_while(&rest, rh_is_space);
    return joined && !is_letter(peek(rest, 0));
}

/* Whether the words around a box may change what it says, or give another answer. */
static bool is_qualified(rh_text before, rh_text rest) {
    if (is_in_list(before, rest) || find_last(before, TEXT("I hope"))) return true;
    if (find_last(rest, TEXT("nswer")) || find_last(rest, TEXT("NSWER"))) return true;
    eat_markup(&rest);
    return EAT(&rest, "%") || EAT(&rest, "\\%") ||
           is_listed(eat_while(&rest, is_letter), "percent Percent percentage pct ");
}

/* There is one answer if all boxes that are not empty hold the same text. */
static finding find_answer(rh_text text, rh_text *answer) {
    bool found = false, empty = false, cut_off = false;
    rh_text unread = text, unseen = text;
    for (const char *at; (at = find_last_pair(unseen, may_start_box, TEXT(""))); unseen = between(text.data, at)) {
        rh_text rest = between(at, end_of(unread)), inside;
        box_state state = eat_box(&rest, &inside);
        if (state == NO_BOX) continue;
        bool is_last = unread.size == text.size;
        unread = between(text.data, at);
        if (state == BOX_EMPTY) {
            empty = true;
        } else if (state == BOX_CUT_OFF) {
            if (!is_last) return UNCLEAR;
            cut_off = true;
        } else if (found) {
            if (!rh_equal(rh_trim(inside), *answer)) return UNCLEAR;
        } else {
            if (cut_off || is_qualified(unread, between(rest.data, end_of(text)))) return UNCLEAR;
            *answer = rh_trim(inside);
            found = true;
        }
    }
    return found ? ONE_ANSWER : empty ? NO_ANSWER : UNCLEAR;
}

/* ---- One spelling for LaTeX that reads the same. */

static char *put(char *out, rh_text text) { return (char *)memcpy(out, text.data, text.size) + text.size; }

static bool eat_gap(rh_text *rest) {
    const char *start = rest->data;
    while (eat_space(rest) || eat_while(rest, rh_is_space).size) {}
    return rest->data != start;
}

/* Puts braces around arguments of one character. Not where a digit follows: whoever writes 2^10 means 1024. */
static char *put_arguments(char *out, rh_text *rest, int count) {
    for (; count; count--) {
        rh_text ahead = *rest;
        eat_gap(&ahead);
        bool braced = peek(ahead, 0) == '{' && peek(ahead, 2) == '}';
        char c = peek(ahead, braced), next = peek(ahead, 1);
        if (!is_alnum(c) ||
            (!braced && count == 1 && (is_digit(next) || next == '.' || (is_letter(c) && is_letter(next)))))
            break;
        *out++ = '{', *out++ = c, *out++ = '}';
        *rest = after(ahead, braced ? 3 : 1);
    }
    return out;
}

static char *put_command(char *out, rh_text name, rh_text *rest) {
    if (is_listed(name, "left right displaystyle ")) return out;
    if (is_listed(name, "frac dfrac tfrac ")) return put_arguments(put(out, TEXT("\\frac")), rest, 2);
    if (rh_equal(name, TEXT("sqrt"))) return put_arguments(put(out, TEXT("\\sqrt")), rest, 1);
    *out++ = '\\';
    out = put(out, is_listed(name, "textbf textrm mbox ") ? TEXT("text") : name);
    *out++ = ' '; /* so that \pi r is not \pir */
    return out;
}

/* Whether the gap between these matters: "1 2" is not 12, nor "1, 234" 1,234, nor "a b" a word. */
static bool gap_matters(char previous, rh_text rest) {
    if (previous == ',') return eat_while(&rest, is_digit).size == 3;
    if (is_letter(previous)) return is_letter(peek(rest, 0));
    return (is_digit(previous) || previous == '.') && (is_digit(peek(rest, 0)) || peek(rest, 0) == '.');
}

/* `start` needs room for twice the text. */
static rh_text respell(rh_text rest, char *start) {
    char *out = start;
    while (rest.size) {
        rh_text name = eat_command(&rest);
        if (name.size) {
            out = put_command(out, name, &rest);
        } else if (EAT(&rest, ",\\!") || EAT(&rest, "{,}")) {
            eat_gap(&rest);
            *out++ = ',';
        } else if (eat_gap(&rest)) {
            if (out > start && gap_matters(out[-1], rest)) *out++ = ' ';
        } else {
            char c = rest.data[0];
            size_t size = c == '\\' && rest.size > 1 ? 2 : 1;
            out = put(out, rh_span(rest.data, size));
            rest = after(rest, size);
            if (c == '^' || c == '_') out = put_arguments(out, &rest, 1);
        }
    }
    return between(start, out);
}

/* ---- The verdict. */

/* A number alone, or in dollars or degrees. An e may be Euler's, and a space may part two numbers,
 * unless it groups thousands. */
static bool read_plain_number(rh_text text, number *out) {
    if (!DROP(&text, "^\\circ ")) DROP(&text, "^{\\circ }");
    for (size_t i = 0; i < text.size; i++) {
        rh_text rest = after(text, i + 1);
        if (is_one_of(text.data[i], "eEx")) return false;
        if (text.data[i] == ' ' && (eat_while(&rest, is_digit).size != 3 || peek(rest, 0) == '/')) return false;
    }
    bool negative = EAT(&text, "-");
    EAT(&text, "\\$");
    if (!eat_number(&text, out) || text.size || !has_value(out)) return false;
    out->negative ^= negative;
    return true;
}

static double compare(rh_row *row, rh_text given, rh_text gold) {
    if (given.size > LONGEST_ANSWER || gold.size > LONGEST_ANSWER) return rh_equal(given, gold) ? 1 : rh_none(row);
    char memory[4 * LONGEST_ANSWER];
    given = respell(given, memory);
    gold = respell(gold, memory + given.size);
    if (rh_equal(given, gold)) return 1;
    number x, y;
    if (!read_plain_number(given, &x) || !read_plain_number(gold, &y)) return rh_none(row);

    decimal exactly = small_decimal(0), rounding = small_decimal(1);
    rounding.exponent = -6; /* math-verify takes 0.333333 for a third */
    if (within(row, &x, &y, &exactly)) return 1;
    return within(row, &x, &y, &rounding) ? rh_none(row) : 0;
}

static double score(rh_row *row) {
    const options *chosen = rh_state(row);
    rh_text completion = rh_str(row, COMPLETION), gold = rh_trim(rh_str(row, ANSWER)), given = TEXT("");
    if (gold.size == 0) return rh_bad_input(row, "the gold answer is empty");
    if (!drop_thinking(&completion, chosen->opened || prompt_opens(rh_str(row, PROMPT), TEXT("<think>")))) return 0;
    finding found = find_answer(completion, &given);
    return found == ONE_ANSWER ? compare(row, given, gold) : found == UNCLEAR ? rh_none(row) : 0;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "math_quick", "1 or 0 where a boxed answer is plainly right or wrong, else None.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "answer", "str");
    rh_reads(plugin, "prompt", "plain_str?");
    rh_scores_with(plugin, score);
    options *chosen = rh_new_state(plugin, sizeof *chosen, NULL);
    chosen->opened = rh_option_bool(plugin, "opened", false, OPENED_MEANING);
}
