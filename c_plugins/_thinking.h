/* Private to the bundled rewards: where a model's thinking ends. */
#ifndef REWARDS_THINKING_H
#define REWARDS_THINKING_H

#include "_text.h"

#define OPENED_MEANING "Whether the chat template opens the thinking, so that a completion starts inside it."

ALWAYS_INLINE bool prompt_opens(rh_text prompt, rh_text tag) {
    drop_while(&prompt, rh_is_space);
    return ends_with(prompt, tag);
}

/* Cuts a completion down to what follows its thinking. False if the thinking never ends. */
static inline bool drop_thinking(rh_text *completion, bool opened) {
    rh_text before = *completion;
    for (const char *name; (name = find_last(before, TEXT("think>")));) {
        before = between(before.data, name);
        if (ends_with(before, TEXT("<"))) return false;
        if (ends_with(before, TEXT("</"))) {
            *completion = between(name + strlen("think>"), end_of(*completion));
            return true;
        }
    }
    return !opened;
}

#endif
