/* Is the final text one of the right answers? */
#include "_answers.h"
#include "_squad.h"

static double equals(rh_row *row, rh_text reply, rh_text answer) {
    (void)row;
    return rh_equal(rh_trim(reply), answer);
}

static const uint32_t *past_articles(const uint32_t *at, const uint32_t *end) {
    while (at < end && *at < ARTICLE_COUNT) at++;
    return at;
}

static double equals_as_squad(rh_row *row, rh_text reply, rh_text answer) {
    lexicon *words = rh_state(row);
    if (!start_with_articles(row, words) || !read_tokens(row, words, answer)) return 0;
    size_t gold_count = words->count;
    if (!read_tokens(row, words, reply) || !number_words(row, words)) return 0;
    const uint32_t *gold_end = words->numbers + gold_count, *given_end = words->numbers + words->count;
    const uint32_t *gold = past_articles(words->numbers, gold_end), *given = past_articles(gold_end, given_end);
    if (gold == gold_end) return same_but_for_case(rh_trim(reply), answer);
    while (gold < gold_end && given < given_end && *gold == *given)
        gold = past_articles(gold + 1, gold_end), given = past_articles(given + 1, given_end);
    return gold == gold_end && given == given_end;
}

static double score(rh_row *row) { return best_over_answers(row, equals); }
static double score_as_squad(rh_row *row) { return best_over_answers(row, equals_as_squad); }

REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "exact_match", "1 if the final text equals a right answer, else 0.");
    reads_reply_and_answers(plugin);
    new_state_with_lexicon(plugin, sizeof(lexicon));
    rh_text rule = rh_option_text(plugin, "normalize", "trim",
                                  "\"trim\" drops the white space at both ends; "
                                  "\"squad\" also letter case, punctuation and articles.");
    if (rh_equal(rule, TEXT("trim"))) rh_scores_with(plugin, score);
    else if (rh_equal(rule, TEXT("squad"))) rh_scores_with(plugin, score_as_squad);
    else rh_refuse(plugin, "config key 'normalize' should be \"trim\" or \"squad\"");
}
