/* Private to the bundled rewards: LaTeX's spaces, groups and boxes. */
#ifndef REWARDS_LATEX_H
#define REWARDS_LATEX_H

#include "_text.h"

/* Commands that set their argument as words, and those that change only how something looks. */
#define TEXT_COMMANDS "text textrm textbf textit textsf texttt textnormal mbox mathrm operatorname rm "
#define STYLE_COMMANDS \
    "mathbf mathit mathsf boldsymbol bm bf color textcolor displaystyle textstyle large Large left right quad qquad "

/* One space within a line: plain, no-break, thin, narrow or LaTeX's. */
static inline bool eat_space(rh_text *rest) {
    switch (peek(*rest, 0)) {
    case ' ':
    case '\t':
    case '~': *rest = after(*rest, 1); return true;
    case '\\': return is_one_of(peek(*rest, 1), ",;:! ") && (*rest = after(*rest, 2), true);
    case '\xc2': return EAT(rest, "\u00a0");
    case '\xe2': return EAT(rest, "\u2009") || EAT(rest, "\u202f");
    default: return false;
    }
}

static inline bool eat_spaces(rh_text *rest) {
    const char *start = rest->data;
    while (eat_space(rest)) {}
    return rest->data != start;
}

/* The name of the command that starts here, or nothing. */
static inline rh_text eat_command(rh_text *rest) {
    if (peek(*rest, 0) != '\\' || !is_letter(peek(*rest, 1))) return rh_span(rest->data, 0);
    *rest = after(*rest, 1);
    return eat_while(rest, is_letter);
}

/* Skips all that shows nothing: spaces, braces, math delimiters, Markdown's emphasis and changes of font. */
static inline void eat_markup(rh_text *rest) {
    for (;;) {
        char c = peek(*rest, 0);
        rh_text ahead = *rest;
        if (is_alnum(c)) return;
        if (rh_is_space(c) || is_one_of(c, "{}$*_`")) *rest = after(*rest, 1);
        else if (c == '\\' && is_one_of(peek(*rest, 1), "()[]")) *rest = after(*rest, 2);
        else if (eat_space(&ahead) || is_listed(eat_command(&ahead), TEXT_COMMANDS STYLE_COMMANDS)) *rest = ahead;
        else return;
    }
}

/* Having read an opening brace, reads on through its partner. False, with nothing left, if there is none. */
static inline bool eat_group(rh_text *rest, rh_text *inside) {
    size_t depth = 1;
    for (size_t i = 0; i < rest->size; i++) {
        char c = rest->data[i];
        if (c == '\\') i++;
        else if (c == '{') depth++;
        else if (c == '}' && --depth == 0) {
            *inside = rh_span(rest->data, i);
            *rest = after(*rest, i + 1);
            return true;
        }
    }
    *rest = after(*rest, rest->size);
    return false;
}

typedef enum box_state { NO_BOX, BOX_EMPTY, BOX_CUT_OFF, BOX_FULL } box_state;

/* Reads the box that starts here: `\boxed{5}`, `\fbox{5}`, or the `\boxed 5` of some MATH solutions. */
static inline box_state eat_box(rh_text *rest, rh_text *inside) {
    if (!EAT(rest, "\\boxed") && !EAT(rest, "\\fbox")) return NO_BOX;
    eat_while(rest, rh_is_space);
    if (EAT(rest, "{")) {
        if (!eat_group(rest, inside)) return BOX_CUT_OFF;
        rh_text shown = *inside;
        eat_markup(&shown);
        return shown.size ? BOX_FULL : BOX_EMPTY;
    }
    bool one_letter = is_letter(peek(*rest, 0)) && !is_alnum(peek(*rest, 1));
    if (rest->size == 0 || one_letter || is_one_of(peek(*rest, 0), "\\([")) return BOX_CUT_OFF;
    if (!is_digit(peek(*rest, peek(*rest, 0) == '-'))) return NO_BOX;
    *inside = rh_span(rest->data, 0);
    while (inside->size < rest->size && !is_one_of(rest->data[inside->size], "$\n")) inside->size++;
    *rest = after(*rest, inside->size);
    return BOX_FULL;
}

#endif
