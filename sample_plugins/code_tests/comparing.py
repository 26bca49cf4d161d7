"""Whether an output is the expected one. Floats get a tolerance, and integers none."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import repeat
from typing import Any

from .decoding import read_json

_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]*+)")
_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,3})?")
_FLOAT = re.compile(r"(?<!\S)-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++(?:[eE][-+]?[0-9]{1,3})?|[eE][-+][0-9]{1,3})(?!\S)")
_DRAWN = re.compile(r"^[ \t]|[^ \t\n][ \t]{2}", re.MULTILINE)


def has_floats(texts: Iterable[str]) -> bool:
    return any(("." in text or "e-" in text) and _FLOAT.search(text) for text in texts)


def same_text(output: str, expected: str, tolerance: float, among_floats: bool) -> bool:
    """Line by line and word by word. `among_floats` says that the problem's answers are floats, so that 2.0 is a 2."""
    if output.rstrip() == expected.rstrip():
        return True
    # Counting first keeps a flood of short lines from becoming a list many times its size.
    output, expected = output.rstrip().lstrip("\r\n"), expected.rstrip().lstrip("\r\n")
    if output.count("\n") != expected.count("\n"):
        return False
    lines, wanted = (list(map(str.rstrip, text.split("\n"))) for text in (output, expected))
    if _DRAWN.search("\n".join(wanted)) and not all(map(_NUMBER.fullmatch, expected.split())):
        return lines == wanted  # in a picture, spaces are part of the answer
    return all(map(_same_line, lines, wanted, repeat(tolerance), repeat(among_floats)))


def _same_line(line: str, expected: str, tolerance: float, among_floats: bool) -> bool:
    if line == expected:
        return True
    wanted = expected.split()
    words = line.split(maxsplit=len(wanted))
    return len(words) == len(wanted) and all(map(_same_word, words, wanted, repeat(tolerance), repeat(among_floats)))


def _same_word(word: str, expected: str, tolerance: float, among_floats: bool) -> bool:
    if word == expected:
        return True
    if not among_floats or not _NUMBER.fullmatch(word):
        return False
    if _FLOAT.fullmatch(expected):
        return _near(float(word), float(expected), tolerance)
    return bool(_INTEGER.fullmatch(expected)) and Decimal(word) == Decimal(expected)


def same_json(output: str, expected: str, tolerance: float) -> bool:
    if output == expected:
        return True
    # So nothing that a solution sends is parsed if it is deeper or has more parts than the answer.
    if any(output.count(mark) != expected.count(mark) for mark in "[{,"):
        return False
    try:
        return _same_value(read_json(output), read_json(expected), tolerance)
    except (ValueError, RecursionError):
        return False


def _same_value(value: Any, expected: Any, tolerance: float) -> bool:
    if value == expected:
        return True
    if isinstance(expected, float):
        return type(value) in (int, float) and (
            _near(value, expected, tolerance) or (value != value and expected != expected)
        )
    if isinstance(expected, list):
        alike = isinstance(value, list) and len(value) == len(expected)
        return alike and all(map(_same_value, value, expected, repeat(tolerance)))
    if isinstance(expected, dict):
        alike = isinstance(value, dict) and value.keys() == expected.keys()
        return alike and all(_same_value(value[key], item, tolerance) for key, item in expected.items())
    return False


def _near(number: float, expected: float, tolerance: float) -> bool:
    try:
        return math.isfinite(expected) and abs(number - expected) <= tolerance * max(1.0, abs(expected))
    except OverflowError:
        return False
