"""The formulas of a question, which a reply may not simply hand back."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from .parser import parse
from .tokens import FUNCTIONS, tokenize
from .tree import Node, Unreadable, multiplied_out

LONGEST = 8000  # characters, from the end
_MOST_FORMULAS = 100

_DELIMITED = re.compile(r"(?<!\\)\$\$?((?:[^$\\]|\\.)++)\$\$?|\\\[(.*?)\\\]|\\\((.*?)\\\)", re.DOTALL)
_NAMES = "|".join([*FUNCTIONS, "sqrt", "pi"])
# In plain text, a formula is what lies between the words.
_PROSE = re.compile(
    rf"\\(?:begin|end)\{{(?:align|equation|gather)[a-z*]*\}}|(?<![\\\w{{])(?!(?:{_NAMES})\b)[^\W\d_]{{2,}}|[?:\n]|[.,]\s"
)


@lru_cache(maxsize=4)  # a group's rows come together
def formulas(question: str) -> list[Node]:
    """Each formula that parses."""
    found = []
    for text in list(dict.fromkeys(_formula_texts(question[-LONGEST:])))[-_MOST_FORMULAS:]:
        with suppress(Unreadable):
            found.append(parse(tokenize(text)))
    return found


def _formula_texts(question: str) -> Iterator[str]:
    for place, part in enumerate(_DELIMITED.split(question)):
        for text in _PROSE.split(part) if place % 4 == 0 else [part or ""]:
            if text := text.strip(" \n.,;:?=").removesuffix("\\"):
                yield text


def expressions(node: Node) -> Iterator[Node]:
    """The largest expressions in a formula, such as the sides of an equation."""
    if node.is_expression:
        yield node
        return
    if node.kind == "scaled":
        yield multiplied_out(node)
    for part in node.parts:
        yield from expressions(part)
