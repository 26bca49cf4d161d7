/* Private to the bundled rewards: the number in a box, in answer tags or after "####". */
#ifndef REWARDS_MARKS_H
#define REWARDS_MARKS_H

#include "_exact.h"
#include "_prose.h"

#define JOINING_WORDS "and And or Or OR either maybe perhaps possibly else also alternatively "
enum { MOST_BOXES = 64 }; /* of those side by side, since a model may write them without end */

typedef enum mark { UNMARKED, MARK_EMPTY, MARK_SPOILT, MARK_NUMBER } mark;

/* What every mark has, and plain text seldom does: a hash, a backslash or a tag's end. */
ALWAYS_INLINE block hints_at_mark(block first, block second, rh_text unused) {
    (void)unused;
    return (first == '#') | (first == '\\') | ((first == 'r') & (second == '>'));
}

static inline const char *last_hint(rh_text text) { return find_last_pair(text, hints_at_mark, TEXT("")); }

/* A short cut for the usual answer, which is a number and nothing else. */
ALWAYS_INLINE bool read_bare(rh_text text, mention *out) {
    out->written = text;
    return eat_number(&text, &out->value) && text.size == 0 && has_value(&out->value);
}

static inline mark read_marked(rh_text inside, bool math, mention *out) {
    return only_mention(rh_trim(inside), math, out) ? MARK_NUMBER : MARK_SPOILT;
}

static inline mark read_box(rh_text rest, mention *out) {
    rh_text inside;
    switch (eat_box(&rest, &inside)) {
    case BOX_FULL: return read_marked(inside, true, out);
    case BOX_CUT_OFF: return MARK_SPOILT;
    case BOX_EMPTY: return MARK_EMPTY;
    default: return UNMARKED;
    }
}

static inline mark read_answer_block(rh_text rest, mention *out) {
    const char *close = find_first(rest, TEXT("</answer>"));
    if (!close) return MARK_SPOILT;
    rh_text inside = rh_trim(between(rest.data, close));
    return inside.size ? read_marked(inside, false, out) : MARK_EMPTY;
}

/* Whether what follows a line's first number makes the line a title: "9th Grade", "2. Add them", "3 Ways". */
static inline bool continues_as_title(rh_text rest) {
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
static inline bool is_wordy(rh_text rest) {
    int words = 0;
    for (size_t i = 1; i < rest.size; i++) words += rest.data[i - 1] == ' ' && is_letter(rest.data[i]);
    return words > 2;
}

/* The answer after "####" ends with its sentence, or at a remark in brackets or a token such as </s>. */
static inline rh_text first_sentence(rh_text line) {
    for (size_t i = 1; i + 1 < line.size; i++) {
        char c = line.data[i], next = line.data[i + 1];
        bool remark = c == ' ' && next == '(' && !starts_with(after(line, i), TEXT(" (or "));
        if ((c == '.' && next == ' ') || remark || (c == '<' && next != ' ' && !is_digit(next)))
            return rh_span(line.data, i);
    }
    return line;
}

static inline bool has_word(const char *start, const char *end) {
    while (start < end && !is_letter(*start) && is_ascii(*start)) start++;
    return start < end;
}

static inline bool states_answer(rh_text text) {
    const char *is = find_last(text, TEXT("nswer is")), *colon = find_last(text, TEXT("nswer:"));
    if (!is && !colon) return false;
    mention stated;
    return last_mention(between(is ? is : colon, end_of(text)), &stated);
}

/* `doubtful` is set where the line may as well be a heading: "18 apples" and "2023 sales" look alike. */
static inline mark read_hashes(rh_text before, rh_text rest, mention *out, bool *doubtful) {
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

/* Whether nothing but punctuation, a name and a word such as "or" stands between two boxes. */
static inline bool is_side_by_side(rh_text gap) {
    for (eat_markup(&gap); gap.size; eat_markup(&gap)) {
        if (EAT(&gap, "\\\\") || eat_command(&gap).size) continue;
        rh_text word = eat_while(&gap, is_letter);
        if (word.size > 1 && !is_listed(word, JOINING_WORDS)) return false;
        if (word.size) continue;
        bool subscript = is_digit(gap.data[0]) && is_one_of(gap.data[-1], "_{");
        if (!subscript && !is_one_of(gap.data[0], ",;.&=-/(")) return false;
        gap = after(gap, 1);
    }
    return true;
}

/* Whether the boxes that stand next to one that follows `before` all hold its number. */
static inline bool neighbours_agree(rh_row *row, rh_text before, const mention *last) {
    const decimal exactly = small_decimal(0);
    for (int seen = 1; seen < MOST_BOXES; seen++) {
        const char *boxed = find_last(before, TEXT("\\boxed")), *fbox = find_last(before, TEXT("\\fbox"));
        const char *start = !boxed || (fbox && fbox > boxed) ? fbox : boxed;
        if (!start) break;
        rh_text gap = between(start, end_of(before)), inside;
        box_state state = eat_box(&gap, &inside);
        if ((state != BOX_FULL && state != BOX_EMPTY) || !is_side_by_side(gap)) break;
        mention other;
        if (state == BOX_FULL &&
            (read_marked(inside, true, &other) != MARK_NUMBER || !matches(row, other.value, last->value, &exactly)))
            return false;
        before = between(before.data, start);
    }
    return true;
}

/* Reads the last mark that is not empty. Each is given only the text up to the next, which keeps this linear.
 * A doubtful mark gives way to any sure one, and to an answer that is stated below it. */
static inline mark last_mark(rh_row *row, rh_text text, mention *out) {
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
            if (found == MARK_NUMBER && !neighbours_agree(row, before, out)) found = MARK_SPOILT;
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

#endif
