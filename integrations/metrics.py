"""What is reported to a trainer beside the reward. The keys depend on the config alone, so all rows and ranks agree."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from rewardhost.host.paths import first_present
from rewardhost.host.scores import Columns, FaultKind, Scores
from rewardhost.pipeline.outline import Outline

_NO_FAULTS = {f"faults/{kind}": 0.0 for kind in get_args(FaultKind)}


def totals(outline: Outline, scores: Scores, row: int | None = None) -> dict[str, float]:
    """Sums over one row, or over all. None is `None`: a step's mean is `reward/STEP` over `applied/STEP`."""
    sums = _NO_FAULTS.copy()
    for fault in scores.faults:
        sums[f"faults/{fault.kind}"] += row in (None, fault.row)
    for step in outline.steps:
        rewards = scores.columns[step] if row is None else [scores.columns[step][row]]
        sums[f"reward/{step}"] = sum(filter(None, rewards), 0.0)
        sums[f"applied/{step}"] = float(len(rewards) - rewards.count(None))
    return sums


def means(outline: Outline, parts: Sequence[dict[str, float]]) -> dict[str, float]:
    """From several ranks' `totals`: the faults, and each step's mean, which is NaN if it applied to no row."""
    sums = {key: sum(part[key] for part in parts) for key in parts[0]}
    for step in outline.steps:
        applied = sums.pop(f"applied/{step}")
        sums[f"reward/{step}"] = sums[f"reward/{step}"] / applied if applied else math.nan
    return sums


def exports(outline: Outline, scores: Scores) -> Columns:
    return {key: first_of(sources, scores) for key, sources in outline.export.items()}


def first_of(sources: Iterable[str], scores: Scores) -> list[Any]:
    """In each row, the first of these columns that is not `None`."""
    absent = [None] * len(scores.rewards)  # a column that a plugin adds only to some rows
    return first_present([*(scores.columns.get(source, absent) for source in sources), absent])
