"""Cuts LaTeX, Unicode and plain text into one kind of tokens."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..stated import LONGEST
from .spelling import GREEK, respell
from .tree import Unreadable
from .units import SHORT_WORDS, word_set

MOST_TOKENS = 600

TRIGONOMETRIC = {"sin", "cos", "tan", "cot", "sec", "csc"}
FUNCTIONS = {
    *TRIGONOMETRIC,
    *(f"arc{name}" for name in TRIGONOMETRIC),
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "ln",
    "log",
    "lg",
}


class Token(NamedTuple):
    kind: str
    """number, letter, word, or sign for all else, where a command has lost its backslash."""
    text: str


_TOKEN = re.compile(
    r"""
    (?P<space> \s+ | [~$`] | \\[,;:!\ ()\[\]] | \\(?:left|right)\. )
    | (?P<number> (?:\d+(?:\.\d*\\(?:overline|bar|dot)(?:\{\d+\}|\ ?\d)|\.\d+|\.(?![.\w]))? | \.\d+) (?:[eE][+-]?\d+)? )
    | (?P<text> \\(?:text(?:rm|bf|it|sf|tt|normal)?|mbox|mathrm|operatorname)\s*\{ )
    | (?P<style> \\(?:math(?:bf|it|sf|cal)|boldsymbol|bm|boxed|underline)\s*\{ )
    | (?P<environment> \\(?:begin|end)\s*\{[a-zA-Z*]+\}(?:(?<=array\})\{[lcr|\ ]+\})? | \\mathbb\s*\{?\s*R\s*\}? )
    | (?P<command> \\[a-zA-Z]+ | \\. )
    | (?P<letters> [^\W\d_]+ )
    | (?P<sign> [<>!]= | . )
    """,
    re.VERBOSE | re.DOTALL,
)


_IGNORED = word_set(
    "left right big Big bigg Bigg bigl bigr Bigl Bigr middle displaystyle textstyle quad qquad thinspace rm bf large "
    "Large limits checkmark"
)
_SAME_SIGN = {
    **dict.fromkeys(("dfrac", "tfrac", "cfrac"), "frac"),
    **dict.fromkeys(("dbinom", "tbinom"), "binom"),
    **dict.fromkeys(("times", "cdot", "ast"), "*"),
    **dict.fromkeys(("le", "leq", "leqslant", "<="), "≤"),
    **dict.fromkeys(("ge", "geq", "geqslant", ">="), "≥"),
    **dict.fromkeys(("ne", "neq", "!="), "≠"),
    **dict.fromkeys(("mid", "vert", "lvert", "rvert"), "|"),
    **dict.fromkeys(("infinity", "inf", "oo"), "infty"),
    "lt": "<",
    "gt": ">",
    "approx": "≈",
    "in": "∈",
    "div": "/",
    "prime": "'",
    "colon": ":",
    "lor": "or",
    "{": "lbrace",
    "}": "rbrace",
    "\\": "newline",
    "varnothing": "emptyset",
    "backslash": "setminus",
    "lbrack": "[",
    "rbrack": "]",
    "varphi": "phi",
    "varepsilon": "epsilon",
    "vartheta": "theta",
    "overline": "bar",
    "vee": "or",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "widehat": "hat",
    "land": "and",
    "wedge": "and",
}
_PLAIN_SIGNS = {*FUNCTIONS, "sqrt", "pi", "infinity", "inf", "oo", "asin", "acos", "atan", "and", "or"}
_JOINERS = {"OR": "or", "Or": "or", "And": "and", "或": "or", "和": "and", "U": "cup"}


def tokenize(text: str, thousands: bool = True) -> list[Token]:
    """Without `thousands`, a bare comma always parts two numbers."""
    if len(text) > LONGEST:
        raise Unreadable
    text = respell(text, thousands)
    tokens = list(islice(_scan(text), MOST_TOKENS + 1))
    if len(tokens) > MOST_TOKENS:
        raise Unreadable
    while tokens and tokens[-1] == ("sign", "."):
        tokens.pop()
    return tokens


def _scan(text: str) -> Iterator[Token]:
    groups: list[str] = []  # what opened each brace. Those that only set a font leave no token
    for match in _TOKEN.finditer(text):
        kind, found = match.lastgroup, match[0]
        if kind == "number":
            yield Token("number", found)
        elif kind in ("text", "style"):
            groups.append(kind)
        elif kind == "letters":
            yield from _letters(found, "text" in groups, text[max(match.start() - 2, 0) : match.start()])
        elif kind == "environment":
            yield Token("sign", "reals" if "mathbb" in found else re.sub(r"[\s\\]|(?<=\}).*", "", found))
        elif kind != "space" and (found != "}" or not groups or groups.pop() == "{"):
            if found == "{":
                groups.append("{")
            name = found[1:] if kind == "command" else found
            name = _SAME_SIGN.get(name, name) if found not in "{}" else name
            if name not in _IGNORED:
                yield Token("letter" if name in GREEK else "sign", name)


def _letters(run: str, in_text: bool, before: str) -> Iterator[Token]:
    """A run of letters is a function's name, a word, or else a product."""
    if run in _PLAIN_SIGNS:
        yield Token("sign", _SAME_SIGN.get(run, run))
    elif run in _JOINERS and (run != "U" or before.strip() in (")", "]")):
        yield Token("sign", _JOINERS[run])
    elif (in_text and run not in ("i", "e", "x", "y", "z")) or _is_word(
        run, after_number=bool(re.fullmatch(r"\d ", before))
    ):
        yield Token("word", run)
    else:
        yield from (Token("letter", letter) for letter in run)


def _is_word(run: str, after_number: bool) -> bool:
    """Not abc, mgh, ABCD or abcd."""
    if not run.isascii():
        return True
    if len(run) < 4:
        return (run.lower() in SHORT_WORDS and not run.isupper()) or bool(
            after_number and re.fullmatch(r".[aeiou].", run)
        )
    return run[1:].islower() and bool(re.search("[aeiouy]", run.lower())) and run not in "abcdefgh uvwxyz"
