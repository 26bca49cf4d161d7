"""A row's own data, as data sets store it."""

import ast
import json
import string
from contextlib import suppress
from typing import Any

from rewardhost import BadInput


def right_answers(answer: str | list[str]) -> list[str]:
    """Trimmed, and without those that are blank."""
    listed = [answer] if isinstance(answer, str) else answer
    golds = [gold for one in listed if one and (gold := one.strip(string.whitespace))]
    if not golds:
        raise BadInput("the gold answer is empty")
    return golds


def unspelled(text: str) -> Any:
    """What JSON stands for, or Python's own spelling, which pandas writes. Any other text is returned as it is."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text
