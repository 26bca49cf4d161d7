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

static inline bool is_padding(char c) { return c == ' ' || c == '{' || c == '}' || c == '*' || c == '$'; }

/* Takes the word before a number off the end, as in "not $" or "\text{negative } ". */
static inline rh_text drop_word(rh_text *before) {
    do drop_while(before, is_padding);
    while (DROP(before, "\\,") || DROP(before, "\\") || drop_currency(before));
    return drop_while(before, is_letter);
}

/* "Negative" is a sign, and so is "minus" with nothing to subtract from. */
static inline bool drop_sign_word(rh_text *before) {
    rh_text text = *before;
    drop_while(&text, is_padding);
    DROP(&text, "\\,");
    drop_while(&text, is_padding);
    if (!ends_with(text, TEXT("tive")) && !ends_with(text, TEXT("inus"))) return false;
    rh_text word = drop_word(&text), earlier = text;
    if (is_listed(word, "minus Minus ")) {
        rh_text previous = drop_word(&earlier);
        if (previous.size ? !is_listed(previous, "is was be equals answer " TEXT_COMMANDS)
                          : earlier.size && !is_one_of(last_of(earlier), "=:#"))
            return false;
    } else if (!is_listed(word, "negative Negative ")) {
        return false;
    }
    *before = text;
    return true;
}

/* Takes a minus sign off the end of what precedes a number. In "3-14" and "well--14" there is none. */
static inline bool drop_sign(rh_text *before) {
    rh_text text = *before;
    if (!DROP(&text, "\\,")) DROP(&text, "**");
    drop_currency(&text);
    if (!(DROP(&text, "-") || DROP(&text, "−") || DROP(&text, "–") || DROP(&text, "－")))
        return text.size > 4 && drop_sign_word(before);
    if ((is_alnum(last_of(text)) && !ends_with_command(text)) || is_one_of(last_of(text), "-)%")) return false;
    *before = text;
    return true;
}

/* The power of ten that a word multiplies by, or 0. */
static inline int power_of_word(rh_text word) {
    static const struct {
        const char *words;
        int power;
    } scales[] = {{"hundred Hundred ", 2}, {"thousand Thousand ", 3}, {"million Million ", 6},
                  {"billion Billion ", 9}, {"trillion Trillion ", 12}};
    for (size_t i = 0; i < COUNT(scales) && word.size >= 7; i++)
        if ((word.data[0] | 0x20) == scales[i].words[0] && is_listed(word, scales[i].words)) return scales[i].power;
    return 0;
}

/* The same for the letters of $18k, which without a currency are units or variables. */
static inline int power_of_suffix(rh_text word) {
    return is_listed(word, "k K ") ? 3 : is_listed(word, "m M mn MM ") ? 6 : is_listed(word, "b B bn ") ? 9 : 0;
}

/* The same in Chinese and Japanese, where 千 is also the "kilo" of a unit and 百分 is "percent". */
static inline int eat_han_power(rh_text *rest) {
    if (EAT(rest, "万") || EAT(rest, "萬")) return 4;
    if (EAT(rest, "亿") || EAT(rest, "億")) return 8;
    int power = EAT(rest, "千") ? 3 : EAT(rest, "百") ? 2 : 0;
    return power && rest->size >= 3 && is_listed(rh_span(rest->data, 3), "克 米 瓦 卡 焦 帕 升 赫 伏 分 ") ? 0 : power;
}

/* What changes the value of the number between `before` and `rest`: "and a half", multipliers, a percent sign. */
static inline void eat_scale(rh_text before, rh_text *rest, number *value) {
    const char *digits_end = rest->data;
    for (bool braced = false; value->counts == ONES;) {
        rh_text ahead = *rest;
        bool first = ahead.data == digits_end, glued = !eat_spaces(&ahead);
        if (EAT(&ahead, "\\text{")) braced = glued = true, eat_spaces(&ahead);
        rh_text word = eat_while(&ahead, is_letter);
        int power = 0;
        if (word.size == 0) {
            if (EAT(&ahead, "%") || EAT(&ahead, "\\%") || EAT(&ahead, "％")) value->counts = PERCENT;
            else if (is_ascii(peek(ahead, 0)) || !(power = eat_han_power(&ahead))) return;
        } else if (word.size <= 2) { /* in $18k$ the dollars delimit a formula */
            if (!first || !glued || peek(ahead, 0) == '$' || !drop_currency(&before)) return;
            if (!(power = power_of_suffix(word))) return;
        } else if (rh_equal(word, TEXT("percent"))) {
            value->counts = PERCENT;
        } else if (rh_equal(word, TEXT("dozen")) || rh_equal(word, TEXT("dozens"))) {
            value->counts = DOZENS;
        } else if (rh_equal(word, TEXT("and"))) {
            if (!first || !EAT(&ahead, " a half") || !is_short_integer(&value->top) || value->bottom.word != 1) return;
            value->top = small_decimal(2 * value->top.word + 1);
            value->bottom = small_decimal(2);
        } else if (!(power = power_of_word(word))) {
            return;
        }
        value->top.exponent += power;
        if (braced && EAT(&ahead, "}")) braced = false;
        *rest = ahead;
        if (value->top.exponent > 24) return; /* or a word said in a loop would make a vast number */
    }
}

static inline bool continues_expression(rh_text before) {
    if (last_of(before) == ':') return is_digit(peek(before, before.size - 2));
    if (!is_ascii(last_of(before))) { /* the 5 of 3万5千 */
        rh_text earlier = before;
        if ((DROP(&earlier, "万") || DROP(&earlier, "亿") || DROP(&earlier, "千")) && is_digit(last_of(earlier)))
            return true;
    }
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
    return c == '\\' || (!is_ascii(c) && (c == '\xc2' || c == '\xe2' || wide_digit(rest) >= 0));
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
                eat_scale(before, &following, &out->value);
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
    if (text.size >= 3 && wide_digit(after(text, text.size - 3)) >= 0) return true;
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
static inline bool search_last_mention(rh_text text, mention *out) {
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

/* Most texts end with a whole number that is a clause of its own, and need no search. */
ALWAYS_INLINE bool last_mention(rh_text text, mention *out) {
    rh_text before = text, run = drop_while(&before, is_digit);
    if (!run.size || !(DROP(&before, "= ") || (DROP(&before, ": ") && last_of(before) != '\\')))
        return search_last_mention(text, out);
    out->written = run;
    return out->usable = eat_number(&run, &out->value);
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
            size_t shortest = units && eat_spaces(&rest) ? 3 : 2; /* a word after a dash, or after a hyphen */
            if (eat_while(&rest, is_letter).size < shortest) return false;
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
    if (spaced && EAT(&rest, "-")) return eat_while(&rest, is_letter).size < 3; /* x-rays */
    return !spaced || !(peek(rest, 0) == '.' || (word.data[0] == 'a' && peek(rest, 0) == ' ')); /* p.m., a day */
}

#define NUMBER_WORDS                                                                                            \
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "    \
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand half "  \
    "third quarter pi "

/* Whether the word before a number denies it, or makes it a bound or an operand. */
static inline bool is_changed_by_previous(rh_text before) {
    rh_text word = drop_word(&before);
    if (word.size == 0) return false;
    if (rh_equal(word, TEXT("of"))) return is_listed(drop_word(&before), "root half Half third quarter square cube ");
    if (rh_equal(word, TEXT("t"))) return ends_with(before, TEXT("n'")) || ends_with(before, TEXT("n’"));
    return is_listed(word, "not Not than over Over under Under above below or plus minus times twice Twice root ");
}

static inline rh_text eat_word(rh_text *rest) {
    eat_markup(rest);
    return eat_while(rest, is_letter);
}

/* The same for the words after it, which may also spell a second number. */
static inline bool is_changed_by_next(rh_text rest) {
    EAT(&rest, ",");
    rh_text word = eat_word(&rest);
    if (word.size == 0) return false;
    if (word.size == 1) return is_one_of(word.data[0], "ie") && !is_one_of(peek(rest, 0), ".-"); /* i.e., e-mails */
    if (is_listed(word, "pi squared cubed factorial thirds fourths fifths tenths ")) return true;
    if (!is_listed(word, "or and to plus minus times over ")) return false;
    rh_text next = eat_word(&rest);
    if (rh_equal(word, TEXT("or")) && is_listed(next, "more less fewer ")) return true;
    return is_listed(rh_equal(next, TEXT("a")) && !rh_equal(word, TEXT("times")) ? eat_word(&rest) : next, NUMBER_WORDS);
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
    if (is_changed_by_previous(before) || is_changed_by_next(following)) return false;
    return only_words(before, false) && !starts_with_variable(following, math) && only_words(following, true);
}

#endif
