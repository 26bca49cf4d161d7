"""Gold answers as a reply would state them, and wrong answers that look like them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from string import ascii_uppercase
from typing import Any

from rewardhost.host.paths import decoded
from rewardhost.host.values import is_missing

NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_WORD = re.compile(r"(?<![\\A-Za-z])[^\W\d_]{3}")  # but not a LaTeX command
_TESTS = re.compile(r"^[ \t]*(?:assert\b|self\.assert)", re.MULTILINE)
_DECORATION = re.compile(r"\\(?:text|left|right)\b|\\[,!; ]|[\s${}]|\.$")


def spellings(gold: Any, choices: Any = None) -> list[str]:
    """The right answers that a gold value holds. Tests and specs hold none."""
    if isinstance(gold, dict):
        return spellings(*gold.values()) if len(gold) == 1 and not _TESTS.search("\n".join(_texts(gold))) else []
    if isinstance(gold, list):
        return [] if any(isinstance(one, dict) for one in gold) else [text for one in gold for text in spellings(one)]
    if is_missing(gold) or isinstance(gold, bytes):
        return []
    if type(gold) is int and choices and 0 <= gold < len(ascii_uppercase):
        return [ascii_uppercase[gold]]
    text = str(gold).strip()
    if isinstance(structure := decoded(text), dict | list) and _texts(structure):
        return spellings(structure)
    return [text] if text and not _TESTS.search(text) else []


def _texts(value: Any) -> list[str]:
    """Those in a structure, keys included. An interval such as `[1, 2]` has none, and so is an answer."""
    if isinstance(value, dict):
        return _texts([*value, *value.values()])
    return (
        [text for item in value for text in _texts(item)] if isinstance(value, list) else [value] * (type(value) is str)
    )


def final_answer(solution: str) -> str:
    """The answer, where the gold is a worked solution or stands between dollar signs."""
    _, box, rest = solution.rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", rest if box else ""):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return rest[: brace.start()].strip() or solution
    if marked := re.search(r"#### *(\S.*)\Z", solution[-200:]):
        return marked[1]
    return bare if (bare := solution.strip("$ ")) and solution[0] == solution[-1] and "$" not in bare else solution


def same(one: str, other: str) -> bool:
    """Whether two answers differ only in how they are written, as far as that is plain to see."""
    first, second = (_DECORATION.sub("", text).replace("dfrac", "frac").casefold() for text in (one, other))
    with suppress(InvalidOperation):
        return first == second or Decimal(first.replace(",", "")) == Decimal(second.replace(",", ""))
    return False


def wrong_answers(rights: Sequence[str], others: Sequence[str], count: int) -> list[str]:
    """At least one. They are as long as the right one where they can be, so that a length penalty sees no difference.

    A number gets another first digit, which no tolerance forgives. Words are taken from `others`.
    """
    right = rights[0]
    candidates = sorted(others, key=lambda other: abs(len(other) - len(right)))
    if (digit := re.search("[1-9]", right) or re.search("0", right)) and not _WORD.search(right):
        changed = [str((int(digit[0]) + step) % 9 + 1) for step in (3, 4, 2, 5)]
        candidates[:0] = [right[: digit.start()] + new + right[digit.end() :] for new in changed]
    wrong: list[str] = []
    for candidate in candidates:
        if len(wrong) < count and not any(same(candidate, known) for known in (*rights, *wrong)):
            wrong.append(candidate)
    return wrong or ["nobody knows" if same(right, "unknown") else "unknown"]
