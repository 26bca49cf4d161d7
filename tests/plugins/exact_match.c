#include "rewardhost.h"

enum { COMPLETION, ANSWER };

static double score(rh_row *row) {
    rh_text gold = rh_trim(rh_str(row, ANSWER));
    if (gold.size == 0) return rh_bad_input(row, "the gold answer is empty");
    return rh_equal(rh_trim(rh_str(row, COMPLETION)), gold);
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "exact_match", "1 if the completion equals the answer after trimming ASCII whitespace, else 0.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "answer", "str");
    rh_scores_with(plugin, score);
}
