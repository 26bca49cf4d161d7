"""`when` and `unless`, as tests of a column's values."""

import numbers
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rewardhost.host.schema import TEXT_KINDS
from rewardhost.host.values import is_missing, is_null, plain

from .config import Pattern, When

_WORDS = {"true": True, "false": False, "yes": True, "no": False, "": None}


class Gate(NamedTuple):
    source: str
    passes: Callable[[Any], bool]
    """Raises `TypeError` for a value that it cannot judge."""
    wants: str
    refuses: tuple[str, ...]
    """The types of a step's column that it cannot judge."""


def gates_of(when: When | None, unless: str | None) -> list[Gate]:
    gates = []
    if isinstance(when, str):
        gates.append(Gate(when, is_true, "true, false or a number", (*TEXT_KINDS, "list", "dict")))
    elif when:
        wants = "a text, a number, true or false"
        gates += [Gate(source, _one_of(patterns), wants, ("list", "dict")) for source, patterns in when.items()]
    if unless:
        gates.append(Gate(unless, is_missing, "anything", ()))
    return gates


def _number(value: Any) -> Any:
    """A value as a number, a bool or None. In a CSV file these are all text, and "0" must not pass for true."""
    if isinstance(value, str):
        word = value.strip().lower()
        try:
            value = _WORDS[word] if word in _WORDS else int(word) if word.isdecimal() else float(word)
        except ValueError:
            raise TypeError from None
    elif getattr(value, "ndim", None) == 0:  # a NumPy scalar
        value = plain(value)
    if not is_null(value) and not isinstance(value, numbers.Real | Decimal):
        raise TypeError
    return None if is_missing(value) else value


def is_true(value: Any) -> bool:
    if type(value) is float:
        return value != 0 and value == value
    return value is True or (value is not False and bool(_number(value)))


def _one_of(patterns: Sequence[Pattern]) -> Callable[[Any], bool]:
    """In a text, `*` stands for any characters, and everything else for itself."""
    texts = [_wildcard(pattern) for pattern in patterns if isinstance(pattern, str)]
    matches = re.compile("|".join(texts) if texts else "(?!)", re.DOTALL).fullmatch
    values = {pattern for pattern in patterns if not isinstance(pattern, str)}

    def passes(value: Any) -> bool:
        if not isinstance(value, str):
            number = _number(value)
            return number is not None and (number in values or bool(matches(str(number).lower())))
        try:
            return bool(matches(value)) or (bool(values) and _number(value) in values)
        except TypeError:
            return False

    return passes


def _wildcard(pattern: str) -> str:
    first, *rest = map(re.escape, pattern.split("*"))
    # Atomic groups keep several stars from backtracking.
    return first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
