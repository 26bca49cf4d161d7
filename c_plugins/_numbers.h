/* Private to the bundled rewards: reads one number, as people and models write it. */
#ifndef REWARDS_NUMBERS_H
#define REWARDS_NUMBERS_H

#include "_latex.h"

/* The limits keep exact arithmetic linear in the text. Only a fraction's parts are limited in length. */
enum { WORD_DIGITS = 18, FRACTION_DIGITS = 1024, EXPONENT_DIGITS = 4 };

/* A run of digits times a power of ten. */
typedef struct decimal {
    size_t digits;
    uint64_t word; /* their value, if there are at most WORD_DIGITS */
    int64_t exponent;
    rh_text written; /* if there are more: the digits, with any separators and point among them */
} decimal;

/* What a gold answer may count in, or multiply out. */
enum { ONES, PERCENT, DOZENS };

typedef struct number {
    decimal top, bottom;
    bool negative;
    uint8_t counts;
} number;

static inline decimal small_decimal(uint64_t word) {
    return (decimal){.digits = word < 10 ? 1 : WORD_DIGITS, .word = word};
}

/* The value of the full-width digit that starts here, or -1. */
static inline int wide_digit(rh_text rest) {
    if (!EAT(&rest, "\xef\xbc")) return -1;
    int value = (uint8_t)peek(rest, 0) - 0x90;
    return value >= 0 && value <= 9 ? value : -1;
}

/* The same for a digit of either width. */
static inline int digit_at(rh_text rest) { return is_digit(peek(rest, 0)) ? rest.data[0] - '0' : wide_digit(rest); }

static inline bool is_zero(const decimal *value) {
    if (value->digits <= WORD_DIGITS) return value->word == 0;
    for (size_t i = 0; i < value->written.size; i++)
        if (digit_at(after(value->written, i)) > 0) return false;
    return true;
}

static inline bool eat_minus(rh_text *rest) {
    return EAT(rest, "-") || EAT(rest, "−") || EAT(rest, "–") || EAT(rest, "－");
}

ALWAYS_INLINE size_t eat_ascii_digits(rh_text *rest, decimal *into) {
    size_t count = 0;
    uint64_t word = into->word;
    for (; is_digit(peek(*rest, count)); count++) word = word * 10 + (uint64_t)(rest->data[count] - '0');
    *rest = after(*rest, count);
    into->word = word;
    into->digits += count;
    return count;
}

static inline size_t eat_digits(rh_text *rest, decimal *into) {
    size_t count = eat_ascii_digits(rest, into);
    if (peek(*rest, 0) != '\xef') return count;
    for (int digit; (digit = digit_at(*rest)) >= 0; count++, into->digits++) {
        into->word = into->word * 10 + (uint64_t)digit;
        *rest = after(*rest, is_ascii(rest->data[0]) ? 1 : 3);
    }
    return count;
}

/* A thousands separator is one only before exactly three digits: "3,4" is a list. */
static inline bool eat_separator(rh_text *rest) {
    rh_text ahead = *rest;
    if (!(EAT(&ahead, ",\\! ") || EAT(&ahead, ",\\!") || EAT(&ahead, ",\\,") || EAT(&ahead, ",") ||
          EAT(&ahead, "{,}") || EAT(&ahead, "\\, ") || eat_space(&ahead) ||
          (EAT(&ahead, "，") && wide_digit(ahead) >= 0)))
        return false;
    rh_text group = ahead;
    if (eat_digits(&group, &(decimal){0}) != 3) return false;
    if (rest->data[0] == ' ' && peek(group, 0) == '/' && is_digit(peek(group, 1))) return false; /* 7 100/101 */
    *rest = ahead;
    return true;
}

/* The pairs of India's 1,00,00,000, which are groups only if three digits end them. The limit keeps lists linear. */
static inline void eat_pairs(rh_text *rest, decimal *into) {
    rh_text ahead = *rest;
    decimal value = *into;
    for (int pairs = 0; pairs < 8 && EAT(&ahead, ","); pairs++) {
        size_t count = eat_digits(&ahead, &value);
        if (count == 3) *rest = ahead, *into = value;
        if (count != 2) return;
    }
}

/* 1200, 1,200.50 or .5 */
static inline bool eat_decimal(rh_text *rest, decimal *out) {
    const char *start = rest->data;
    *out = (decimal){0};
    size_t leading = eat_digits(rest, out);
    if (rest->size > 3 && leading >= 1 && leading <= 3 && *start != '0') {
        if (leading < 3 && rest->data[0] == ',') eat_pairs(rest, out);
        while (eat_separator(rest)) eat_digits(rest, out);
    }
    rh_text ahead = *rest;
    if ((EAT(&ahead, ".") || EAT(&ahead, "．")) && digit_at(ahead) >= 0) {
        *rest = ahead;
        out->exponent = -(int64_t)eat_digits(rest, out);
    }
    out->written = between(start, rest->data);
    return out->digits > 0;
}

/* ---- Powers of ten. */

static inline int eat_superscript_digit(rh_text *rest) {
    static const char *const digits[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
    for (int digit = 0; digit < 10 && !is_ascii(peek(*rest, 0)); digit++)
        if (eat_text(rest, rh_cstr(digits[digit]))) return digit;
    return -1;
}

static inline bool eat_exponent(rh_text *rest, int64_t *exponent) {
    decimal value = {0};
    bool negative = !EAT(rest, "+") && (eat_minus(rest) || EAT(rest, "⁻"));
    if (!eat_digits(rest, &value))
        for (int digit; (digit = eat_superscript_digit(rest)) >= 0; value.digits++)
            value.word = value.word * 10 + (uint64_t)digit;
    if (value.digits == 0 || value.digits > EXPONENT_DIGITS) return false;
    *exponent = negative ? -(int64_t)value.word : (int64_t)value.word;
    return !(peek(*rest, 0) == '.' && is_digit(peek(*rest, 1)));
}

static inline bool eat_times_ten(rh_text *rest, int64_t *exponent) {
    eat_spaces(rest);
    if (!(EAT(rest, "\\times") || EAT(rest, "\\cdot") || EAT(rest, "×") || EAT(rest, "·") || EAT(rest, "⋅") ||
          EAT(rest, "x") || EAT(rest, "*")))
        return false;
    eat_spaces(rest);
    if (!EAT(rest, "10")) return false;
    if (EAT(rest, "^{")) return eat_exponent(rest, exponent) && EAT(rest, "}");
    if (EAT(rest, "^(")) return eat_exponent(rest, exponent) && EAT(rest, ")");
    return (EAT(rest, "^") || EAT(rest, "**") || !is_ascii(peek(*rest, 0))) && eat_exponent(rest, exponent);
}

/* The e-3 of 1.5e-3, or the same written as a product. */
static inline bool eat_power_of_ten(rh_text *rest, decimal *value) {
    rh_text ahead = *rest;
    int64_t exponent;
    if (!(EAT(&ahead, "e") || EAT(&ahead, "E") ? eat_exponent(&ahead, &exponent) : eat_times_ten(&ahead, &exponent)))
        return false;
    value->exponent += exponent;
    *rest = ahead;
    return true;
}

/* ---- Fractions. These three may leave `rest` anywhere when they fail. */

static inline bool eat_fraction_sign(rh_text *rest, number *out) {
    static const struct {
        char sign[4];
        uint8_t top, bottom;
    } fractions[] = {
        {"½", 1, 2}, {"⅓", 1, 3}, {"⅔", 2, 3}, {"¼", 1, 4}, {"¾", 3, 4}, {"⅕", 1, 5},
        {"⅖", 2, 5}, {"⅗", 3, 5}, {"⅘", 4, 5}, {"⅙", 1, 6}, {"⅚", 5, 6}, {"⅐", 1, 7},
        {"⅛", 1, 8}, {"⅜", 3, 8}, {"⅝", 5, 8}, {"⅞", 7, 8}, {"⅑", 1, 9}, {"⅒", 1, 10},
    };
    if (peek(*rest, 0) != '\xc2' && !starts_with(*rest, TEXT("\xe2\x85"))) return false;
    for (size_t i = 0; i < COUNT(fractions); i++) {
        if (!eat_text(rest, rh_cstr(fractions[i].sign))) continue;
        out->top = small_decimal(fractions[i].top);
        out->bottom = small_decimal(fractions[i].bottom);
        return true;
    }
    return false;
}

/* One argument of \frac: a number in braces, or a single digit. */
static inline bool eat_argument(rh_text *rest, decimal *part, bool *negative) {
    eat_spaces(rest);
    if (!EAT(rest, "{")) {
        if (!is_digit(peek(*rest, 0))) return false;
        *part = small_decimal((uint64_t)(rest->data[0] - '0'));
        *rest = after(*rest, 1);
        return true;
    }
    eat_spaces(rest);
    *negative ^= eat_minus(rest);
    eat_spaces(rest);
    if (!eat_decimal(rest, part)) return false;
    eat_spaces(rest);
    return EAT(rest, "}");
}

/* \frac{3}{4}, \frac34, 3/4 or ¾ */
static inline bool eat_fraction(rh_text *rest, number *out) {
    out->negative = false;
    if (peek(*rest, 0) == '\\')
        return is_listed(eat_command(rest), "frac dfrac tfrac cfrac sfrac nicefrac ") &&
               eat_argument(rest, &out->top, &out->negative) && eat_argument(rest, &out->bottom, &out->negative);
    if (!eat_decimal(rest, &out->top)) return eat_fraction_sign(rest, out);
    eat_spaces(rest);
    if (!(EAT(rest, "/") || EAT(rest, "⁄") || EAT(rest, "／") || EAT(rest, "\\over"))) return false;
    eat_spaces(rest);
    out->negative = eat_minus(rest);
    return eat_decimal(rest, &out->bottom);
}

static inline bool is_short_integer(const decimal *value) {
    return value->exponent == 0 && value->word < 1000000000 && value->digits <= WORD_DIGITS;
}

/* With `out` holding the 7 of "7 1/4", adds the rest. */
static inline bool eat_mixed_part(rh_text *rest, number *out) {
    rh_text ahead = *rest;
    number part;
    eat_spaces(&ahead);
    if (!is_short_integer(&out->top) || !eat_fraction(&ahead, &part)) return false;
    if (part.negative || !is_short_integer(&part.top) || !is_short_integer(&part.bottom)) return false;
    if (part.top.word >= part.bottom.word) return false;
    out->top = small_decimal(out->top.word * part.bottom.word + part.top.word);
    out->bottom = part.bottom;
    *rest = ahead;
    return true;
}

/* Whether a number that has been read up to here is surely over, which spares most the search for more. */
static inline bool ends_number(rh_text rest) {
    char c = peek(rest, 0);
    return c == '\0' || c == '\n' || c == '.' || c == '}' || c == '$';
}

static inline bool eat_any_number(rh_text *rest, number *out) {
    rh_text ahead = *rest;
    if (!eat_fraction(&ahead, out)) {
        ahead = *rest;
        out->bottom = small_decimal(1);
        out->negative = false;
        if (!eat_decimal(&ahead, &out->top)) return false;
        eat_mixed_part(&ahead, out);
    }
    eat_power_of_ten(&ahead, &out->top);
    *rest = ahead;
    return true;
}

/* A number without a sign before it. A fraction may have one inside, and may have a zero below. */
ALWAYS_INLINE bool eat_number(rh_text *rest, number *out) {
    rh_text ahead = *rest;
    decimal whole = {0};
    out->negative = false, out->counts = ONES;
    size_t digits = eat_ascii_digits(&ahead, &whole);
    if (digits == 0 || digits > WORD_DIGITS || !ends_number(ahead) ||
        (peek(ahead, 0) == '.' && digit_at(after(ahead, 1)) >= 0))
        return eat_any_number(rest, out);
    out->top.digits = digits, out->top.word = whole.word, out->top.exponent = 0;
    out->bottom.digits = 1, out->bottom.word = 1, out->bottom.exponent = 0;
    *rest = ahead;
    return true;
}

/* False for a division by zero, and for a fraction too long to compute with. */
static inline bool has_value(const number *value) {
    if (value->bottom.digits == 1 && value->bottom.word == 1) return true;
    return !is_zero(&value->bottom) && value->top.digits <= FRACTION_DIGITS && value->bottom.digits <= FRACTION_DIGITS;
}

#endif
