"""The gold column of the rewards that take one right answer, or a list of them."""

import string

from rewardhost import BadInput


def right_answers(answer: str | list[str]) -> list[str]:
    """Trimmed, and without those that are blank."""
    listed = [answer] if isinstance(answer, str) else answer
    golds = [gold for one in listed if one and (gold := one.strip(string.whitespace))]
    if not golds:
        raise BadInput("the gold answer is empty")
    return golds
