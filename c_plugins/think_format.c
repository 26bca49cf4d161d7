/* Is the completion exactly one think block and then one answer block? */
#include "_thinking.h"

enum { COMPLETION, PROMPT };
enum { THINK_OPEN, THINK_CLOSE, ANSWER_OPEN, ANSWER_CLOSE, TAGS };

typedef struct options {
    rh_text tags[TAGS];
    char ending[4]; /* for each of a tag's last two bytes: the bits on which all tags agree, and their values */
    bool opened, opened_is_set;
} options;

ALWAYS_INLINE block may_end_tag(block first, block second, rh_text ending) {
    return ((first & block_of(ending.data[0])) == block_of(ending.data[1])) &
           ((second & block_of(ending.data[2])) == block_of(ending.data[3]));
}

/* Cuts `text` off after its last tag, and says which that is. TAGS if there is none. */
static int cut_at_last_tag(const options *chosen, rh_text *text) {
    for (const char *pair; (pair = find_last_pair(*text, may_end_tag, rh_span(chosen->ending, 4))); text->size--) {
        *text = between(text->data, pair + 2);
        for (int tag = TAGS - 1; tag >= 0; tag--)
            if (ends_with(*text, chosen->tags[tag])) return tag;
    }
    return TAGS;
}

/* Takes the answer block off the end, with the white space around it. */
static bool drop_answer(const options *chosen, rh_text *text) {
    drop_while(text, rh_is_space);
    if (!drop_text(text, chosen->tags[ANSWER_CLOSE]) || cut_at_last_tag(chosen, text) != ANSWER_OPEN) return false;
    text->size -= chosen->tags[ANSWER_OPEN].size;
    drop_while(text, rh_is_space);
    return true;
}

static bool well_formed(const options *chosen, rh_text text, bool opened) {
    text = rh_trim(text);
    if (!opened && !eat_text(&text, chosen->tags[THINK_OPEN])) return false;
    return drop_answer(chosen, &text) && drop_text(&text, chosen->tags[THINK_CLOSE]) &&
           cut_at_last_tag(chosen, &text) == TAGS;
}

/* A parser has already taken the think block out of this message, so it does not matter who opened it. */
static bool well_formed_apart(const options *chosen, rh_reader parts) {
    rh_text reasoning = rh_next(&parts).text, text = rh_next(&parts).text;
    return cut_at_last_tag(chosen, &reasoning) == TAGS && drop_answer(chosen, &text) && text.size == 0;
}

static double score(rh_row *row) {
    const options *chosen = rh_state(row);
    if (rh_column(row, PROMPT).type != RH_STR && !chosen->opened_is_set)
        return rh_misconfigured(row, "think_format needs the option 'opened', because there is no text prompt to show "
                                     "whether the chat template opens the think block. Set it to true if the template "
                                     "ends with the opening tag, and to false if the model writes it");
    if (rh_column(row, COMPLETION).type == RH_ARRAY) return well_formed_apart(chosen, rh_column(row, COMPLETION).items);
    bool opened = chosen->opened || prompt_opens(rh_str(row, PROMPT), chosen->tags[THINK_OPEN]);
    return well_formed(chosen, rh_str(row, COMPLETION), opened);
}

static bool read_tags(rh_plugin *plugin, rh_text *tags) {
    static const char *const settings[TAGS][3] = {
        {"think_open", "<think>", "The tag that opens the thinking. <think> by default."},
        {"think_close", "</think>", "The tag that closes the thinking. </think> by default."},
        {"answer_open", "<answer>", "The tag that opens the answer. <answer> by default."},
        {"answer_close", "</answer>", "The tag that closes the answer. </answer> by default."},
    };
    for (int i = 0; i < TAGS; i++) {
        tags[i] = rh_trim(rh_option_text(plugin, settings[i][0], settings[i][1], settings[i][2]));
        if (tags[i].size < 2)
            return rh_refuse(plugin, "config key '%s' should have two characters or more", settings[i][0]), false;
    }
    for (int i = 0; i < TAGS; i++)
        for (int j = 0; j < TAGS; j++)
            if (i != j && find_first(tags[i], tags[j]))
                return rh_refuse(plugin, "the tag '%s' may not contain '%s'", settings[i][0], settings[j][0]), false;
    return true;
}

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "think_format", "1 if the completion is one think block and then one answer block, else 0.");
    rh_reads(plugin, "completion", "turn");
    rh_reads(plugin, "prompt", "plain_str?");
    rh_scores_with(plugin, score);

    options *chosen = rh_new_state(plugin, sizeof *chosen, NULL);
    rh_value opened = rh_option(plugin, "opened", OPENED_MEANING " Required where no prompt is text.");
    if (opened.type != RH_NIL && opened.type != RH_BOOL)
        rh_refuse(plugin, "config key 'opened' should be true or false");
    chosen->opened = opened.integer;
    chosen->opened_is_set = opened.type == RH_BOOL;
    if (!read_tags(plugin, chosen->tags)) return;
    for (int i = 0; i < 2; i++) {
        int first = end_of(chosen->tags[0])[i - 2], agreed = -1;
        for (int tag = 1; tag < TAGS; tag++) agreed &= ~(first ^ end_of(chosen->tags[tag])[i - 2]);
        chosen->ending[2 * i] = (char)agreed;
        chosen->ending[2 * i + 1] = (char)(first & agreed);
    }
}
