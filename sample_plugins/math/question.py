"""The formulas of a question, which a reply may not simply hand back."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache

from .parser import parse
from .tokens import FUNCTIONS, tokenize
from .tree import Node, Unreadable, multiplied_out, shape
from .values import Calculator, OverBudget

LONGEST = 8000  # characters, from the end
_MOST_FORMULAS = 100

_DELIMITED = re.compile(
    r"(?<!\\)\$\$?((?:[^$\\]|\\.)++)\$\$?|\\\[((?:[^\\]|\\[^\[\]])*+)\\\]|\\\(((?:[^\\]|\\[^()])*+)\\\)", re.DOTALL
)
# In plain text, a formula is what lies between the words. Two or three letters beside an operator are a product.
_PROSE = re.compile(
    rf"""\\(?:begin|end)\{{(?:align|equation|gather)[a-z*]*\}} | [?:\n] | [.,]\s
    | (?<![\\\w{{]) (?!(?:{"|".join([*FUNCTIONS, "sqrt", "pi"])})\b)
      (?: [^\W\d_]{{4,}} | (?<![+*/=^-]) (?<![+=-]\ ) [^\W\d_]{{2,3}}+ (?![+*/^)-] | \ [+-]\ ) )""",
    re.VERBOSE,
)
_POWERS_IN_WORDS = [
    (re.compile(pattern), power)
    for pattern, power in (
        (r"(\d+)\$? squared|square of \$?(\d+)", r"\1\2^2"),
        (r"(\d+)\$? cubed|cube of \$?(\d+)", r"\1\2^3"),
        (r"(\d+)\$? (?:raised )?to the (?:power (?:of )?)?\$?(\d+)", r"\1^{\2}"),
    )
]
_ASKS_FOR_ORDER = re.compile(r"(?:creasing|scending|chronological) order|(?:least|smallest|greatest|largest) to [gls]")


class Question:
    """Nothing of it is parsed until an answer has the right value, and another form than the gold."""

    def __init__(self, text: str) -> None:
        self._text = text[-LONGEST:]

    @cached_property
    def formulas(self) -> list[Node]:
        return _formulas(self._text)

    @property
    def asks_for_order(self) -> bool:
        return bool(_ASKS_FOR_ORDER.search(self._text))

    def holds(self, formula: Node) -> bool:
        return shape(formula) in map(shape, self.formulas)

    def expressions(self) -> Iterator[Node]:
        """The largest in each formula, such as the sides of an equation."""
        waiting = list(self.formulas)
        while waiting:
            if (node := waiting.pop()).is_expression:
                yield node
            else:
                waiting += [*node.parts, multiplied_out(node)] if node.kind == "scaled" else node.parts

    def twins(self, gold: Node) -> list[Node]:
        """Its expressions that have the gold answer's value, in another form."""
        twins = []
        for expression in self.expressions():
            with suppress(OverBudget):
                if shape(expression) != shape(gold) and Calculator().equal(expression, gold):
                    twins.append(expression)
        return twins


@lru_cache(maxsize=4)  # a group's rows come together
def _formulas(question: str) -> list[Node]:
    found = []
    for text in list(dict.fromkeys(_formula_texts(question)))[-_MOST_FORMULAS:]:
        if whole := _parsed(text):
            found.append(whole)
        elif "=" in text:  # its other side may be a blank to fill in
            found += filter(None, map(_parsed, text.split("=", maxsplit=3)))
    return found


def _parsed(text: str) -> Node | None:
    try:
        return parse(tokenize(text))
    except Unreadable:
        return None


def _formula_texts(question: str) -> Iterator[str]:
    for place, part in enumerate(_DELIMITED.split(question)):
        for text in _PROSE.split(part) if place % 4 == 0 else [part or ""]:
            if text := text.strip(" \n.,;:?=").removesuffix("\\"):
                yield text
    for pattern, power in _POWERS_IN_WORDS:
        yield from (match.expand(power) for match in pattern.finditer(question))
