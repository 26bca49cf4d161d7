/* Is the model's last turn exactly one think block and then its answer? The host has found the think block. */
#include "_text.h"

enum { COMPLETION };
enum { THINK_OPEN, THINK_CLOSE, ANSWER_OPEN, ANSWER_CLOSE, TAGS };

typedef struct options {
    rh_text tags[TAGS];
    bool answer_tags;
} options;

static bool holds_answer_tag(const options *chosen, rh_text text) {
    return find_last(text, chosen->tags[ANSWER_OPEN]) || find_last(text, chosen->tags[ANSWER_CLOSE]);
}

static double score(rh_row *row) {
    const options *chosen = rh_state(row);
    rh_reader parts = rh_column(row, COMPLETION).items;
    rh_value thinking = rh_next(&parts);
    rh_text text = rh_trim(rh_next(&parts).text);
    if (thinking.type != RH_STR) return 0;
    if (!chosen->answer_tags) return text.size > 0;
    return eat_text(&text, chosen->tags[ANSWER_OPEN]) && drop_text(&text, chosen->tags[ANSWER_CLOSE]) &&
           !holds_answer_tag(chosen, text) && !holds_answer_tag(chosen, thinking.text);
}

static void read_tags(rh_plugin *plugin, rh_text *tags) {
    static const char *const settings[TAGS][3] = {
        {"think_open", "<think>", "The tag that opens the thinking, in place of the usual ones."},
        {"think_close", "</think>", "The tag that closes the thinking, in place of the usual ones."},
        {"answer_open", "<answer>", "The tag that opens the answer. <answer> by default."},
        {"answer_close", "</answer>", "The tag that closes the answer. </answer> by default."},
    };
    for (int i = 0; i < TAGS; i++) {
        tags[i] = rh_trim(rh_option_text(plugin, settings[i][0], settings[i][1], settings[i][2]));
        if (tags[i].size < 2) {
            rh_refuse(plugin, "config key '%s' should have two characters or more", settings[i][0]);
            return;
        }
    }
    for (int i = 0; i < TAGS; i++)
        for (int j = 0; j < TAGS; j++)
            if (i != j && find_first(tags[i], tags[j]))
                rh_refuse(plugin, "the tag '%s' may not contain '%s'", settings[i][0], settings[j][0]);
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "think_format", "1 if the completion is one think block and then one answer block, else 0.");
    rh_reads(plugin, "completion", "thinking_and_text");
    rh_scores_with(plugin, score);

    options *chosen = rh_new_state(plugin, sizeof *chosen, NULL);
    chosen->answer_tags = rh_option_bool(plugin, "answer_tags", true, "False takes any text after the thinking.");
    read_tags(plugin, chosen->tags);
}
