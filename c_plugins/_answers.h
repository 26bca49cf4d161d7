/* Private to the bundled rewards: the columns of those that compare a reply with one or more right answers. */
#ifndef REWARDS_ANSWERS_H
#define REWARDS_ANSWERS_H

#include "_text.h"

enum { COMPLETION, ANSWER, TRUNCATED };

static inline void reads_reply_and_answers(rh_plugin *plugin) {
    rh_reads(plugin, "completion", "final_text");
    rh_reads(plugin, "answer", "texts");
    rh_reads(plugin, "truncated", "bool?");
}

/* The reply, for reading an answer that has no mark. One that was cut off has given none. */
static inline rh_text unmarked_reply(const rh_row *row) {
    return rh_column(row, TRUNCATED).integer ? TEXT("") : rh_str(row, COMPLETION);
}

typedef struct answers {
    rh_value column;
    size_t left, given;
} answers;

static inline answers answers_of(const rh_row *row) {
    rh_value column = rh_column(row, ANSWER);
    return (answers){column, column.type == RH_ARRAY ? (size_t)column.integer : 1, 0};
}

/* The next that is not blank, trimmed. */
static inline bool next_answer(answers *self, rh_text *out) {
    while (self->left) {
        self->left--;
        *out = rh_trim(self->column.type == RH_ARRAY ? rh_next(&self->column.items).text : self->column.text);
        if (out->size) return self->given++, true;
    }
    return false;
}

static inline double no_answer(rh_row *row) { return rh_bad_input(row, "the gold answer is empty"); }

static inline double best_over_answers(rh_row *row, double (*compare)(rh_row *, rh_text reply, rh_text answer)) {
    double best = 0;
    answers golds = answers_of(row);
    for (rh_text answer; next_answer(&golds, &answer);) {
        double value = compare(row, unmarked_reply(row), answer);
        if (value > best) best = value;
    }
    return golds.given ? best : no_answer(row);
}

#endif
