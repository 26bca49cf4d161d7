"""1 if the answer that the completion states equals the gold one and has done the work, else 0."""

from math import inf
from typing import Any

from rewardhost import ConfigError, FinalText, reward

from ..answers import right_answers
from ..stated import LONGEST, last_mark, last_statement
from .phrases import gist
from .verdict import NO_ANSWER, verdict

OPTIONS = {"tolerance": "The largest relative difference that counts as equal, such as 0.02 for physics. 0 by default."}


def rewardhost_setup(config: dict[str, Any]) -> None:
    tolerance = config.get("tolerance", 0)
    if type(tolerance) not in (int, float) or not 0 <= tolerance < 1:
        raise ConfigError(f"config key 'tolerance' should be a share from 0 up to below 1, but is {tolerance!r}")


@reward(name="math", adds={"extracted": "str?", "compared": "str"}, options=OPTIONS, timeout=inf)
def check_math(
    completion: FinalText,
    answer: str | list[str],
    config: dict[str, Any],
    prompt: str = "",
    truncated: bool = False,
) -> dict[str, Any]:
    golds = right_answers(answer)
    stated = _stated_answer(completion, truncated)
    given = completion.strip() if stated is None else stated
    found = NO_ANSWER
    for gold in golds if given else ():
        found = verdict(given, _gold_answer(gold), prompt, config.get("tolerance", 0), stated is not None)
        if found.right:
            break
    extracted = None if found is NO_ANSWER else given[:LONGEST]
    return {"reward": float(found.right), "extracted": extracted, "compared": found.compared}


def _stated_answer(reply: str, truncated: bool) -> str | None:
    """`None` if there is no mark and no statement, so that the reply may be just the answer."""
    if mark := last_mark(reply):
        return gist((last_statement(mark.text) or mark).text) if " " in mark.text else mark.text
    if truncated:
        return ""
    statement = last_statement(reply)
    return gist(statement.text) if statement else None


def _gold_answer(gold: str) -> str:
    """It may be a whole solution with a mark."""
    mark = last_mark(gold) if "box" in gold or "####" in gold or "<answer>" in gold else None
    return mark.text if mark and mark.text else gold
