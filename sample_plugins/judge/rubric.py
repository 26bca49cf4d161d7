"""Rubrics, in the shapes that data sets store them, and the reward for the criteria that were met."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rewardhost import BadInput

MOST_CRITERIA = 256
_TEXT_KEYS = ("criterion", "description", "text")
_WEIGHT_KEYS = ("weight", "points")


class Criterion(NamedTuple):
    text: str
    weight: float
    """Below 0 for something that a response should not do."""


def parse_rubric(value: Any) -> list[Criterion]:
    """From a list of texts or tables, a table of lists, a table of weights by text, or one of those as JSON."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise BadInput(f"a rubric that is a text should be JSON, but is {value[:80]!r}") from None
    if isinstance(value, dict):
        value = _rows_of(value)
    if not isinstance(value, list | tuple) or not 0 < len(value) <= MOST_CRITERIA:
        raise BadInput(f"a rubric should be a list of 1 to {MOST_CRITERIA} criteria")
    criteria = [_criterion(number, item) for number, item in enumerate(value, 1)]
    if not any(criterion.weight > 0 for criterion in criteria):
        raise BadInput("a rubric needs a criterion with a weight above 0")
    return criteria


def _rows_of(table: dict[str, Any]) -> list[Any]:
    if not table.keys() & _TEXT_KEYS:
        # Parquet gives each row the keys of all rows, with nulls.
        return [{"criterion": text, "weight": weight} for text, weight in table.items() if weight is not None]
    lists = {key: table[key] for key in (*_TEXT_KEYS, *_WEIGHT_KEYS) if table.get(key) is not None}
    if not all(isinstance(values, list) for values in lists.values()):
        return [table]
    if len(set(map(len, lists.values()))) > 1:
        raise BadInput("a rubric's lists of criteria and of weights differ in length")
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _criterion(number: int, item: Any) -> Criterion:
    fields = item if isinstance(item, dict) else {"criterion": item}
    text = next((fields[key] for key in _TEXT_KEYS if fields.get(key) is not None), None)
    weight = next((fields[key] for key in _WEIGHT_KEYS if fields.get(key) is not None), 1)
    if not isinstance(text, str) or not text.strip():
        raise BadInput(f"criterion {number} of the rubric should be a text, or a table with one as 'criterion'")
    if type(weight) not in (int, float) or not abs(weight) < 1e100:
        raise BadInput(f"criterion {number} of the rubric should have a finite number as its weight")
    return Criterion(text, float(weight))


def share_met(weights: Sequence[float], met: Sequence[float]) -> float:
    """The weight of what was met, over the most that could be earned. Never below 0, which an empty reply gets."""
    earned = math.fsum(weight for weight, yes in zip(weights, met, strict=True) if yes)
    return max(earned / math.fsum(weight for weight in weights if weight > 0), 0.0)
