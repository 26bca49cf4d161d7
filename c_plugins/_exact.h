/* Private to the bundled rewards: compares numbers of any length without rounding.
 *
 * a/b is within t of c/d when ad - cb lies between -tbd and tbd. Each product is added into one array with a
 * column for each power of ten, as on paper, and only the sign of the sum is needed.
 */
#ifndef REWARDS_EXACT_H
#define REWARDS_EXACT_H

#include "_numbers.h"

/* The decimal that the user wrote, rather than the binary fraction nearest to it. */
static inline decimal decimal_of(double value) {
    char printed[40];
    snprintf(printed, sizeof printed, "%.14e", value);
    decimal result = {.digits = 15};
    const char *at = printed;
    for (; *at != 'e'; at++)
        if (is_digit(*at)) result.word = result.word * 10 + (uint64_t)(*at - '0');
    result.exponent = atoi(at + 1) - 14;
    return result;
}

/* A decimal's digits, lowest first. */
typedef struct digits {
    uint8_t *values;
    size_t count;
    int64_t exponent;
} digits;

static inline digits spell_out(const decimal *value, uint8_t **memory) {
    digits out = {*memory, 0, value->exponent};
    *memory += value->digits;
    if (value->digits <= WORD_DIGITS) {
        for (uint64_t word = value->word; word; word /= 10) out.values[out.count++] = (uint8_t)(word % 10);
    } else {
        for (size_t at = value->written.size; at--;) {
            int digit = digit_at(after(value->written, at));
            if (digit >= 0) out.values[out.count++] = (uint8_t)digit;
        }
    }
    return out;
}

/* `columns` starts at the power of ten `lowest`. */
static inline void add_product(int64_t *columns, int64_t lowest, int64_t factor, digits a, digits b) {
    columns += a.exponent + b.exponent - lowest;
    for (size_t i = 0; i < a.count; i++)
        for (size_t j = 0; j < b.count; j++) columns[i + j] += factor * a.values[i] * b.values[j];
}

static inline int sign_of_sum(const int64_t *columns, size_t count) {
    int64_t carry = 0;
    int sign = 0; /* that of the highest digit so far, which outweighs all below it */
    for (size_t i = 0; i < count; i++) {
        carry += columns[i];
        if (carry % 10) sign = carry > 0 ? 1 : -1;
        carry /= 10;
    }
    return carry ? (carry > 0 ? 1 : -1) : sign;
}

static bool within_by_digits(rh_row *row, const number *x, const number *y, const decimal *tolerance) {
    const decimal *parts[] = {&x->top, &x->bottom, &y->top, &y->bottom, tolerance};
    int64_t lowest = 0, highest = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < COUNT(parts); i++) {
        int64_t above = parts[i]->exponent + (int64_t)parts[i]->digits;
        lowest += parts[i]->exponent < 0 ? parts[i]->exponent : 0;
        highest += above > 0 ? above : 0;
        bytes += parts[i]->digits;
    }
    size_t count = (size_t)(highest - lowest) + 1;
    int64_t *columns = rh_scratch(row, count * sizeof *columns + bytes);
    if (!columns) return false;
    memset(columns, 0, count * sizeof *columns);
    uint8_t *memory = (uint8_t *)(columns + count);
    digits a = spell_out(&x->top, &memory), b = spell_out(&x->bottom, &memory);
    digits c = spell_out(&y->top, &memory), d = spell_out(&y->bottom, &memory), t = spell_out(tolerance, &memory);

    add_product(columns, lowest, x->negative ? -1 : 1, a, d);
    add_product(columns, lowest, y->negative ? 1 : -1, c, b);
    int sign = sign_of_sum(columns, count);
    if (sign == 0 || t.count == 0) return sign == 0;
    for (size_t i = 0; i < t.count; i++)
        add_product(columns, lowest - t.exponent - (int64_t)i, -sign * t.values[i], b, d);
    return sign_of_sum(columns, count) != sign;
}

static inline bool is_small(const number *x) { return x->top.digits <= WORD_DIGITS && x->bottom.digits <= WORD_DIGITS; }

static inline decimal without_trailing_zeros(decimal value) {
    for (; value.word && value.word % 10 == 0; value.word /= 10) value.exponent++;
    return value;
}

/* Whether x and y differ by `tolerance` at most. Both must have a value. */
ALWAYS_INLINE bool within(rh_row *row, const number *x, const number *y, const decimal *tolerance) {
    bool same_bottom = x->bottom.word == y->bottom.word && x->bottom.exponent == y->bottom.exponent;
    if (!same_bottom || !is_small(x) || !is_small(y) || tolerance->word) return within_by_digits(row, x, y, tolerance);
    decimal a = x->top, b = y->top;
    if (a.exponent != b.exponent) a = without_trailing_zeros(a), b = without_trailing_zeros(b);
    return (a.word == b.word) & ((a.word == 0) | ((a.exponent == b.exponent) & (x->negative == y->negative)));
}

static inline void multiply_out(number *value) {
    decimal *top = &value->top;
    if (value->counts == PERCENT) top->exponent -= 2;
    if (value->counts == DOZENS && top->digits <= WORD_DIGITS && top->word < 10000000000000000)
        top->word *= 12, top->digits = WORD_DIGITS;
}

/* Data sets write "25%" as 25 or 0.25, and "3 dozen" as 3 or 36, so either on one side alone is read both ways. */
static inline bool matches(rh_row *row, number given, number gold, const decimal *tolerance) {
    if (within(row, &given, &gold, tolerance)) return true;
    if (given.counts == gold.counts) return false;
    multiply_out(&given), multiply_out(&gold);
    return within(row, &given, &gold, tolerance);
}

#endif
