/* Does the completion's final answer equal the gold number? docs/rewards.md gives the rule. */
#include <math.h>

#include "_answers.h"
#include "_marks.h"
#include "_unmarked.h"

enum { EXTRACTED };

static bool read_gold(rh_row *row, rh_text text, mention *out) {
    if (read_bare(text, out)) return true;
    mark found = last_mark(row, text, out);
    return (found == UNMARKED ? read_marked(text, true, out) : found) == MARK_NUMBER;
}

static bool read_final_answer(rh_row *row, mention *out) {
    mark found = last_mark(row, rh_str(row, COMPLETION), out);
    return found == UNMARKED ? read_unmarked(row, unmarked_reply(row), out) : found == MARK_NUMBER;
}

static double score(rh_row *row) {
    mention gold, given;
    bool answered = read_final_answer(row, &given), right = false;
    answers golds = answers_of(row);
    for (rh_text answer; next_answer(&golds, &answer);) {
        if (!read_gold(row, answer, &gold))
            return rh_bad_input(row,
                                "the gold answer should be one number, but is '%.*s'; "
                                "use builtin:math for expressions, or builtin:exact_match for text",
                                (int)(answer.size < 200 ? answer.size : 200), answer.data);
        right = right || (answered && matches(row, given.value, gold.value, rh_state(row)));
    }
    if (!golds.given) return no_answer(row);
    if (answered) rh_put_text(rh_add(row, EXTRACTED), given.written);
    return right;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "numeric_answer", "1 if the completion's final answer equals the gold number, else 0.");
    reads_reply_and_answers(plugin);
    rh_adds(plugin, "extracted", "str?");
    rh_scores_with(plugin, score);

    decimal *exact = rh_new_state(plugin, sizeof *exact, NULL);
    double tolerance =
        rh_option_number(plugin, "tolerance", 0, "The largest absolute difference that counts as equal.");
    if (isfinite(tolerance) && tolerance >= 0) *exact = tolerance > 0 ? decimal_of(tolerance) : small_decimal(0);
    else rh_refuse(plugin, "config key 'tolerance' should be finite and not negative, but is %g", tolerance);
}
