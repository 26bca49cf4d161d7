/* Private to the bundled rewards: finds numbers among words, and tells a number from part of an expression. */
#ifndef REWARDS_PROSE_H
#define REWARDS_PROSE_H

#include "_numbers.h"

typedef struct mention {
    number value;
    rh_text written; /* from its sign to its last digit, percent sign or "million" */
    bool usable;     /* not part of a power, root, clock time or fraction of something else */
} mention;

/* Whether a text ends with a command's name, as "\approx" does. */
static inline bool ends_with_command(rh_text text) {
    return drop_while(&text, is_letter).size && last_of(text) == '\\';
}

static inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

/* ---- What stands around a number. */

static inline bool drop_currency(rh_text *before) {
    return DROP(before, "\\$") || DROP(before, "$") || DROP(before, "€") || DROP(before, "£") || DROP(before, "¥") ||
           DROP(before, "₹");
}

/* Takes a minus sign off the end of what precedes a number. In "3-14" and "well--14" there is none. */
static inline bool drop_sign(rh_text *before) {
    rh_text text = *before;
    if (!DROP(&text, "\\,")) DROP(&text, "**");
    drop_currency(&text);
    if (!(DROP(&text, "-") || DROP(&text, "−") || DROP(&text, "–") || DROP(&text, "－"))) return false;
    if ((is_alnum(last_of(text)) && !ends_with_command(text)) || is_one_of(last_of(text), "-)%")) return false;
    *before = text;
    return true;
}

/* A percent sign, or a word that multiplies. */
static inline void eat_scale(rh_text *rest, number *value) {
    static const char *const thousands[] = {"thousand Thousand ", "million Million ", "billion Billion ",
                                            "trillion Trillion "};
    rh_text ahead = *rest;
    eat_spaces(&ahead);
    bool braced = EAT(&ahead, "\\text{");
    eat_spaces(&ahead);
    rh_text word = eat_while(&ahead, is_letter);
    int64_t power = 0;
    for (size_t i = 0; i < COUNT(thousands) && word.size >= 7; i++)
        if (is_listed(word, thousands[i])) power = 3 * ((int64_t)i + 1);
    value->percent =
        word.size ? rh_equal(word, TEXT("percent")) : EAT(&ahead, "%") || EAT(&ahead, "\\%") || EAT(&ahead, "％");
    if (!power && !value->percent) return;
    value->top.exponent += power;
    if (braced) EAT(&ahead, "}");
    *rest = ahead;
}

static inline bool continues_expression(rh_text before) {
    if (last_of(before) == ':') return is_digit(peek(before, before.size - 2));
    if (DROP(&before, "{") && DROP(&before, "}")) { /* a second argument */
        drop_while(&before, is_letter);
        return !DROP(&before, "color{");
    }
    if (!DROP(&before, "(")) drop_while(&before, is_blank);
    return DROP(&before, "/") || DROP(&before, "sqrt") || DROP(&before, "√") || DROP(&before, "\\pm") ||
           DROP(&before, "±") || DROP(&before, "frac") || DROP(&before, "\\overline");
}

static inline bool starts_expression(rh_text rest) {
    if (EAT(&rest, "^")) { /* a power, unless it is a degree sign or the ending of an ordinal */
        eat_markup(&rest);
        return !(EAT(&rest, "\\circ") || is_listed(eat_while(&rest, is_letter), "o st nd rd th "));
    }
    if (peek(rest, 0) == '_') return is_digit(peek(rest, 1)) || peek(rest, 1) == '{'; /* another base */
    if ((peek(rest, 0) | 0x20) == 'e' && is_digit(peek(rest, 1))) return true;        /* too large an exponent */
    if (eat_superscript_digit(&rest) >= 0 || EAT(&rest, "⁻")) return true;
    eat_spaces(&rest);
    return EAT(&rest, "π") || EAT(&rest, "√") || is_listed(eat_command(&rest), "pi sqrt overline ");
}

/* ---- Numbers in order. */

/* Having read ^ or _, skips what it raises or lowers. */
static inline void eat_script(rh_text *rest) {
    rh_text inside;
    if (EAT(rest, "{")) {
        eat_group(rest, &inside);
        return;
    }
    EAT(rest, "(");
    eat_minus(rest);
    if (eat_while(rest, is_digit).size && peek(*rest, 0) == '.' && is_digit(peek(*rest, 1))) {
        EAT(rest, ".");
        eat_while(rest, is_digit);
    }
}

/* Whether a number can start at `rest`. The 2 of "m2" and "CO2" is none, and "end.5" holds no half. */
static inline bool may_start_number(rh_text before, rh_text rest) {
    char c = rest.data[0], previous = last_of(before);
    if (is_digit(c))
        return !is_letter(previous) || is_digit(peek(rest, 1)) || peek(rest, 1) == '.' || ends_with_command(before);
    if (c == '.') return !is_alnum(previous) && previous != '.' && previous != ')';
    return c == '\\' || c == '\xc2' || c == '\xe2';
}

/* The next number in `rest`, which is a part of `text`. Exponents and subscripts are passed over. */
static inline bool next_mention(rh_text text, rh_text *rest, mention *out) {
    while (rest->size) {
        rh_text before = between(text.data, rest->data);
        char c = rest->data[0];
        if (may_start_number(before, *rest) && eat_number(rest, &out->value)) {
            rh_text following = between(rest->data, end_of(text));
            out->usable = has_value(&out->value);
            if (!ends_number(following)) {
                out->usable &= !starts_expression(following);
                eat_scale(&following, &out->value);
            }
            if (!ends_with(before, TEXT(": ")) && !ends_with(before, TEXT("= "))) { /* the usual places need no more */
                out->value.negative ^= drop_sign(&before);
                out->usable &= !continues_expression(before);
            }
            out->written = between(end_of(before), following.data);
            return true;
        }
        *rest = after(*rest, 1);
        if (c == '^' || (c == '_' && (is_alnum(last_of(before)) || last_of(before) == '}'))) eat_script(rest);
    }
    return false;
}

/* ---- The last number. */

/* Whether a digit, or a sign such as ½, ends here. */
static inline bool ends_with_numeral(rh_text text) {
    char c = last_of(text), previous = peek(text, text.size - 2);
    if (is_ascii(c)) return is_digit(c);
    return previous == '\xc2' || (previous == '\x85' && peek(text, text.size - 3) == '\xe2');
}

/* Whether no number can reach across the end of this text. */
static inline bool ends_clause(rh_text text) {
    char c = last_of(text);
    if (c != ' ') return c == '\n' || c == '=';
    text.size--;
    if (last_of(text) == ':') return peek(text, text.size - 2) != '\\';
    return drop_while(&text, is_letter).size >= 2 && last_of(text) != '\\';
}

/* A number can only be read forwards, so this steps back a clause at a time. */
static inline bool last_mention(rh_text text, mention *out) {
    for (rh_text earlier = text;;) {
        while (earlier.size && !ends_with_numeral(earlier)) earlier.size--;
        if (earlier.size == 0) return false;
        const char *end = end_of(earlier);
        while (earlier.size && !ends_clause(earlier)) earlier.size--;
        if (peek(between(end, end_of(text)), 0) == '}' || peek(between(end, end_of(text)), 0) == ')') end++;
        else if (starts_with(between(end, end_of(text)), TEXT(" }"))) end += 2;
        rh_text clause = between(end_of(earlier), end);
        bool found = false;
        for (mention next; next_mention(text, &clause, found ? &next : out); found = true)
            if (found) *out = next;
        if (found) return true;
    }
}

/* ---- The only number of a marked answer. */

#define UNIT_COMMANDS "approx circ degree mu Omega euro pounds yen textdollar textdegree checkmark "
#define NAME_COMMANDS \
    "alpha beta gamma delta Delta epsilon eta theta lambda nu rho sigma tau phi varphi omega angle bar hat therefore "
#define LETTER_UNITS "m g s h l L A C F J K N V W "
#define SHORT_UNITS \
    "mm cm km in ft yd mi mg kg lb lbs oz ml mL gal ms sec min hr hrs mph kph am pm st nd rd th deg USD EUR "

static inline bool eat_operator(rh_text *rest) {
    static const char *const operators[] = {"+", "<", ">", "|", "−", "×", "÷", "±", "≤", "≥", "≠", "√", "π", "∞"};
    for (size_t i = 0; i < COUNT(operators); i++)
        if (eat_text(rest, rh_cstr(operators[i]))) return true;
    return false;
}

/* Whether there is no mathematics here: only words, punctuation and, after the number, units with their powers. */
static inline bool only_words(rh_text rest, bool units) {
    for (eat_markup(&rest); rest.size; eat_markup(&rest)) {
        rh_text command = eat_command(&rest);
        if (command.size) {
            if (!is_listed(command, units ? UNIT_COMMANDS "cdot " : UNIT_COMMANDS NAME_COMMANDS)) return false;
        } else if (eat_while(&rest, is_alnum).size) {
            continue;
        } else if (EAT(&rest, "^")) {
            if (!units) return false;
            eat_script(&rest);
        } else if (EAT(&rest, "-")) {
            if (eat_while(&rest, is_letter).size < 2) return false; /* not a hyphen */
        } else if (eat_operator(&rest)) {
            return false;
        } else {
            rest = after(rest, 1);
        }
    }
    return true;
}

/* Whether the letters straight after a number are algebra, as in 2x, 3ab or 1/n, rather than a unit. */
static inline bool starts_with_variable(rh_text rest, bool math) {
    if (math && peek(rest, 0) == '!') return true;
    bool spaced = eat_spaces(&rest);
    if (EAT(&rest, "/") || (math && EAT(&rest, "("))) spaced = true;
    if (math && (EAT(&rest, "\\cdot") || (peek(rest, 0) == '*' && peek(rest, 1) != '*' && EAT(&rest, "*"))))
        return true;
    rh_text word = eat_while(&rest, is_letter);
    if (word.size == 0 || word.size > 3 || is_listed(word, LETTER_UNITS SHORT_UNITS)) return false;
    if (word.size > 1) return !spaced;
    return !spaced || !(peek(rest, 0) == '.' || (word.data[0] == 'a' && peek(rest, 0) == ' ')); /* p.m., a day */
}

/* Reads an answer that should be one number, perhaps with a name before it and a unit after. `math` is for a box. */
static inline bool only_mention(rh_text text, bool math, mention *out) {
    rh_text rest = text;
    mention second;
    if (!next_mention(text, &rest, out) || !out->usable) return false;
    if (out->written.size == text.size) return true;
    if (next_mention(text, &rest, &second)) return false;

    rh_text before = between(text.data, out->written.data), following = between(end_of(out->written), end_of(text));
    rh_text name = before;
    rh_text glued = drop_while(&name, is_letter);
    if (glued.size && last_of(name) != '\\' && !is_listed(glued, "Rs USD EUR GBP ")) return false;

    /* With nothing else to subtract from, a sign may stand apart from its number. */
    name = before;
    drop_currency(&name);
    drop_while(&name, is_blank);
    if (DROP(&name, "-") || DROP(&name, "−") || DROP(&name, "+")) {
        const char *sign = end_of(name);
        rh_text shown = name;
        eat_markup(&shown);
        if (shown.size && last_of(rh_trim(shown)) != '=') return false;
        out->value.negative ^= *sign != '+';
        out->written = between(sign, following.data);
        before = name;
    }
    return only_words(before, false) && !starts_with_variable(following, math) && only_words(following, true);
}

#endif
