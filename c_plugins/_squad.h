/* Private to the bundled rewards: SQuAD's normal form of a text. */
#ifndef REWARDS_SQUAD_H
#define REWARDS_SQUAD_H

#include "_words.h"

#define ARTICLES "a an the "
enum { ARTICLE_COUNT = 3 };

/* Each row starts with the articles, so that they get the lowest numbers. */
static inline bool start_with_articles(rh_row *row, lexicon *words) {
    forget_words(words);
    return read_words(row, words, TEXT(ARTICLES), BY_SPACES);
}

/* SQuAD's pattern also finds an article inside a word, next to a symbol such as a dash or a curly quote. */
static inline void blank_articles(char *text, const char *end) {
    for (rh_text rest = between(text, end); rest.size;) {
        size_t start = (size_t)(rest.data - text), size = 0;
        while (rest.size) {
            if (is_alnum(rest.data[0])) eat_while(&rest, is_alnum);
            else if (!(character_of(eat_code(&rest))->traits & ALNUM)) break;
            size = (size_t)(rest.data - text) - start;
        }
        if (size <= strlen("the") && is_listed(rh_span(text + start, size), ARTICLES)) memset(text + start, ' ', size);
    }
}

static inline bool read_tokens(rh_row *row, lexicon *words, rh_text text) {
    bool symbols = false;
    char *start = add_text(row, words, text, AS_SQUAD, &symbols);
    if (start && symbols) blank_articles(start, end_of_texts(words));
    return start && split_words(row, words, start);
}

/* SQuAD's rule leaves nothing of a reference such as "A" or "?", so that any completion would match it, or none. */
static inline bool same_but_for_case(rh_text completion, rh_text reference) {
    if (completion.size == reference.size + 1) DROP(&completion, ".");
    for (size_t i = 0; i < reference.size && completion.size == reference.size; i++) {
        char a = completion.data[i], b = reference.data[i];
        if (a != b && !(is_letter(a) && (a ^ b) == 0x20)) return false;
    }
    return completion.size == reference.size;
}

#endif
