"""An instruction's arguments, as JSON, Parquet and pandas deliver them: with nulls, and with 3.0 for 3."""

import sys
from collections.abc import Mapping
from typing import Any

from rewardhost import BadInput

from .text import visible

_MOST_ITEMS = 1000
_LONGEST_TEXT = 100_000


class Arguments:
    """Each method reads one, or raises `BadInput`. IFEval's checker would draw a missing one at random."""

    def __init__(self, kind: str, values: Mapping[str, Any]) -> None:
        self._kind = kind
        self._values = values

    def get(self, name: str) -> Any:
        return self._values.get(name)

    def count(self, name: str, least: int = 0) -> int:
        value = self.get(name)
        if type(value) not in (int, float) or not least <= value < 2**53 or value % 1:
            raise self._wrong(name, f"a whole number from {least} up")
        return int(value)

    def text(self, name: str) -> str:
        if not (text := _cleaned(self.get(name))):
            raise self._wrong(name, f"a text of 1 to {_LONGEST_TEXT:,} characters")
        return text

    def letter(self, name: str) -> str:
        if len(text := _cleaned(self.get(name))) != 1:
            raise self._wrong(name, "one character")
        return text

    def texts(self, name: str) -> list[str]:
        values = self.get(name)
        values = [values] if isinstance(values, str) else values
        texts = list(map(_cleaned, values)) if isinstance(values, list | tuple) and len(values) <= _MOST_ITEMS else []
        if not texts or not all(texts):
            raise self._wrong(name, f"a list of 1 to {_MOST_ITEMS:,} texts")
        return texts

    def exactly(self, name: str) -> range:
        return range(self.count(name), self.count(name) + 1)

    def at_least(self, name: str) -> range:
        return range(self.count(name), sys.maxsize)

    def allowed(self, name: str, relation: str, margin: int = 1) -> range:
        """The counts that stand in the `relation` to the number. "around" is within `margin` of it."""
        count = self.count(name)
        relations = {
            "less than": range(count),
            "at most": range(count + 1),
            "exactly": self.exactly(name),
            "around": range(count - margin, count + margin + 1),
            "at least": self.at_least(name),
            "more than": range(count + 1, sys.maxsize),
        }
        if (found := relations.get(_cleaned(self.get(relation)))) is None:
            raise self._wrong(relation, f"one of {', '.join(map(repr, relations))}")
        return found

    def _wrong(self, name: str, expected: str) -> BadInput:
        return BadInput(f"instruction {self._kind!r} needs {expected} as {name!r}, but has {self.get(name)!r:.80}")


def _cleaned(value: object) -> str:
    return visible(value).strip() if isinstance(value, str) and len(value) <= _LONGEST_TEXT else ""
