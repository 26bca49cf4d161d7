/* Does the completion's final answer equal the gold number? docs/rewards.md gives the rule. */
#include <math.h>

#include "_exact.h"
#include "_prose.h"
#include "_thinking.h"

enum { COMPLETION, ANSWER, PROMPT };
enum { EXTRACTED };

typedef struct options {
    decimal tolerance;
    bool opened;
} options;

typedef enum mark { UNMARKED, MARK_EMPTY, MARK_SPOILT, MARK_NUMBER } mark;

/* What every mark and think tag has, and plain text seldom does: a hash, a backslash or a tag's end. */
ALWAYS_INLINE block hints_at_mark(block first, block second, rh_text unused) {
    (void)unused;
    return (first == '#') | (first == '\\') | ((first > 'j') & (second == '>'));
}

static const char *last_hint(rh_text text) { return find_last_pair(text, hints_at_mark, TEXT("")); }

/* A short cut for the usual answer, which is a number and nothing else. */
ALWAYS_INLINE bool read_bare(rh_text text, mention *out) {
    out->written = text;
    return eat_number(&text, &out->value) && text.size == 0 && has_value(&out->value);
}

static mark read_marked(rh_text inside, bool math, mention *out) {
    return only_mention(rh_trim(inside), math, out) ? MARK_NUMBER : MARK_SPOILT;
}

static mark read_box(rh_text rest, mention *out) {
    rh_text inside;
    switch (eat_box(&rest, &inside)) {
    case BOX_FULL: return read_marked(inside, true, out);
    case BOX_CUT_OFF: return MARK_SPOILT;
    case BOX_EMPTY: return MARK_EMPTY;
    default: return UNMARKED;
    }
}

static mark read_answer_block(rh_text rest, mention *out) {
    const char *close = find_first(rest, TEXT("</answer>"));
    if (!close) return MARK_SPOILT;
    rh_text inside = rh_trim(between(rest.data, close));
    return inside.size ? read_marked(inside, false, out) : MARK_EMPTY;
}

/* Whether what follows a line's first number makes the line a title: "9th Grade", "2. Add them", "3 Ways". */
static bool continues_as_title(rh_text rest) {
    if (EAT(&rest, "\ufe0f") || EAT(&rest, "\u20e3")) return true; /* a keycap emoji */
    if (is_listed(eat_while(&rest, is_letter), "st nd rd th ")) return rh_trim(rest).size > 1;
    while (EAT(&rest, "*")) {}
    eat_spaces(&rest);
    bool numbered = EAT(&rest, ".") || EAT(&rest, ")") || EAT(&rest, ":") || eat_minus(&rest) || EAT(&rest, "—");
    bool spaced = eat_spaces(&rest);
    eat_markup(&rest);
    if (EAT(&rest, "、")) return true;
    if (numbered)
        return is_digit(peek(rest, 0)) ? spaced && is_letter(last_of(rest)) : rest.size && peek(rest, 0) != '<';
    return is_upper(peek(rest, 0)) && is_lower(peek(rest, 1)) && is_lower(peek(rest, 2));
}

/* A unit takes a word or two; "3 ways to add" is a title if anything stands under it. */
static bool is_wordy(rh_text rest) {
    int words = 0;
    for (size_t i = 1; i < rest.size; i++) words += rest.data[i - 1] == ' ' && is_letter(rest.data[i]);
    return words > 2;
}

/* The answer after "####" ends with its sentence, or at a remark in brackets or a token such as </s>. */
static rh_text first_sentence(rh_text line) {
    for (size_t i = 1; i + 1 < line.size; i++) {
        char c = line.data[i], next = line.data[i + 1];
        if ((c == '.' && next == ' ') || (c == ' ' && next == '(') || (c == '<' && next != ' ' && !is_digit(next)))
            return rh_span(line.data, i);
    }
    return line;
}

static bool has_word(const char *start, const char *end) {
    while (start < end && !is_letter(*start) && is_ascii(*start)) start++;
    return start < end;
}

static bool states_answer(rh_text text) {
    const char *is = find_last(text, TEXT("nswer is")), *colon = find_last(text, TEXT("nswer:"));
    if (!is && !colon) return false;
    mention stated;
    return last_mention(between(is ? is : colon, end_of(text)), &stated);
}

/* `doubtful` is set where the line may as well be a heading: "18 apples" and "2023 sales" look alike. */
static mark read_hashes(rh_text before, rh_text rest, mention *out, bool *doubtful) {
    if (last_of(before) == '#' || peek(rest, 0) == '#') return UNMARKED;
    const char *newline = memchr(rest.data, '\n', rest.size);
    rh_text line = rh_trim(newline ? between(rest.data, newline) : rest), start = line;
    if (read_bare(line, out)) return MARK_NUMBER;
    do eat_markup(&start);
    while (eat_minus(&start) || EAT(&start, "+") || EAT(&start, "\\$") || EAT(&start, "€") || EAT(&start, "£") ||
           EAT(&start, "¥") || EAT(&start, "₹"));
    number first;
    if (!eat_number(&start, &first)) return UNMARKED;
    drop_while(&before, is_blank);
    bool may_be_heading = (before.size == 0 || last_of(before) == '\n') && is_blank(peek(rest, 0));
    if (may_be_heading && start.size) {
        bool has_body = end_of(rh_trim(rest)) != end_of(line);
        if (continues_as_title(start) || (has_body && is_wordy(first_sentence(start)))) return UNMARKED;
        *doubtful = has_body && has_word(start.data, end_of(first_sentence(line)));
    }
    return read_marked(first_sentence(line), false, out);
}

/* Reads the last mark that is not empty. Each is given only the text up to the next, which keeps this linear.
 * A doubtful mark gives way to any sure one, and to an answer that is stated below it. */
static mark last_mark(rh_text text, mention *out) {
    mark result = UNMARKED, fallback = UNMARKED;
    mention kept;
    bool doubted = false;
    const char *end = end_of(text);
    rh_text unseen = text;
    for (const char *hint; (hint = last_hint(unseen)); unseen = between(text.data, hint + 1)) {
        rh_text before = between(text.data, hint), rest = between(hint, end_of(text));
        mark found = UNMARKED;
        if (*hint == '\\') {
            found = read_box(rest, out);
        } else if (EAT(&rest, "####")) {
            bool doubtful = false;
            found = read_hashes(before, rest, out, &doubtful);
            if (doubtful) {
                if (!doubted && !states_answer(between(hint, end))) fallback = found, kept = *out;
                doubted = true, found = UNMARKED;
            }
            if (found == UNMARKED) text = between(text.data, hint + 1);
        } else if (DROP(&before, "<answe") && EAT(&rest, "r>")) {
            found = read_answer_block(rest, out);
            if (found == MARK_SPOILT && result == MARK_EMPTY) found = MARK_EMPTY;
        }
        if (found > MARK_EMPTY) return found;
        if (found == MARK_EMPTY) result = found, text = between(text.data, hint + 1);
    }
    if (fallback == UNMARKED) return result;
    *out = kept;
    return fallback;
}

static bool read_gold(rh_text text, mention *out) {
    if (read_bare(text, out)) return true;
    mark found = last_mark(text, out);
    return (found == UNMARKED ? read_marked(text, true, out) : found) == MARK_NUMBER;
}

static bool read_final_answer(rh_text text, bool opened, mention *out) {
    if (last_hint(text)) {
        if (!drop_thinking(&text, opened)) return false;
        mark found = last_mark(text, out);
        if (found != UNMARKED) return found == MARK_NUMBER;
    } else if (opened) {
        return false;
    }
    return last_mention(text, out) && out->usable;
}

static void multiply_out(number *value) {
    decimal *top = &value->top;
    if (value->counts == PERCENT) top->exponent -= 2;
    if (value->counts == DOZENS && top->digits <= WORD_DIGITS && top->word < 10000000000000000)
        top->word *= 12, top->digits = WORD_DIGITS;
}

/* Data sets write "25%" as 25 or 0.25, and "3 dozen" as 3 or 36, so either on one side alone is read both ways. */
static bool matches(rh_row *row, number *given, number *gold, const decimal *tolerance) {
    if (within(row, given, gold, tolerance)) return true;
    if (given->counts == gold->counts) return false;
    multiply_out(given), multiply_out(gold);
    return within(row, given, gold, tolerance);
}

static double score(rh_row *row) {
    const options *chosen = rh_state(row);
    mention gold, given;
    rh_text answer = rh_trim(rh_str(row, ANSWER));
    if (answer.size == 0) return rh_bad_input(row, "the gold answer is empty");
    if (!read_gold(answer, &gold))
        return rh_bad_input(row,
                            "the gold answer should be one number, but is '%.*s'; "
                            "use builtin:math_verify for expressions, or builtin:exact_match for text",
                            (int)(answer.size < 200 ? answer.size : 200), answer.data);
    bool opened = chosen->opened || prompt_opens(rh_str(row, PROMPT), TEXT("<think>"));
    if (!read_final_answer(rh_str(row, COMPLETION), opened, &given)) return 0;
    rh_put_text(rh_add(row, EXTRACTED), given.written);
    return matches(row, &given.value, &gold.value, &chosen->tolerance);
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "numeric_answer", "1 if the completion's final answer equals the gold number, else 0.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "answer", "str");
    rh_reads(plugin, "prompt", "plain_str?");
    rh_adds(plugin, "extracted", "str?");
    rh_scores_with(plugin, score);

    options *chosen = rh_new_state(plugin, sizeof *chosen, NULL);
    chosen->opened = rh_option_bool(plugin, "opened", false, OPENED_MEANING);
    double tolerance =
        rh_option_number(plugin, "tolerance", 0, "The largest absolute difference that counts as equal.");
    if (isfinite(tolerance) && tolerance >= 0)
        chosen->tolerance = tolerance > 0 ? decimal_of(tolerance) : small_decimal(0);
    else rh_refuse(plugin, "config key 'tolerance' should be finite and not negative, but is %g", tolerance);
}
