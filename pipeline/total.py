"""Joins the steps' results into a pipeline's. Scoring and replay both end here, so totals are never stored."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from rewardhost.host.errors import PluginFault
from rewardhost.host.options import Action
from rewardhost.host.scores import Fault, Scores


class Term(NamedTuple):
    """A step's part in the total."""

    name: str
    weight: float
    on_fault: Mapping[str, Action]


class Outcome(NamedTuple):
    """What one step made of a whole batch, before its `on_fault`."""

    scores: Scores
    undecided: Collection[int] = ()
    """The rows that faulted, or that it passed over because of an earlier step's fault."""


def combine(
    terms: Sequence[Term], require: Sequence[str], outcomes: Mapping[str, Outcome]
) -> tuple[Scores, list[Fault]]:
    """The pipeline's scores, and those of their faults that must raise."""
    columns: dict[str, list[Any]] = {}
    faults: list[Fault] = []
    raising: list[Fault] = []
    spoiled: list[int] = []
    total: list[float | None] | None = None
    for name, weight, on_fault in terms:
        scores = outcomes[name].scores
        columns[name] = rewards = scores.rewards
        for column in sorted(scores.columns):  # not as they came, which depends on slices and on resumes
            columns[f"{name}.{column}"] = scores.columns[column]
        for fault in scores.faults:
            faults.append(Fault(fault.row, fault.kind, fault.message, name))
            if isinstance(action := on_fault[fault.kind], str):
                spoiled.append(fault.row)
                raising += faults[-1:] * (action == "raise")
            else:
                rewards[fault.row] = action
        total = _added(total, weight, rewards)
    assert total is not None
    for row in spoiled:
        total[row] = None

    own = _unmet(require, outcomes) if require else []
    if (len(terms) > 1 or terms[0].weight != 1) and not math.isfinite(sum(filter(None, total))):
        overflowed = [row for row, value in enumerate(total) if value is not None and not math.isfinite(value)]
        own += [Fault(row, "raised", "the weighted total is too large for a float") for row in overflowed]
    for fault in own:
        total[fault.row] = None
    if faults or own:
        faults, raising = (sorted(some + own, key=lambda fault: fault.row) for some in (faults, raising))
    return Scores(total, columns, faults), raising


def _added(total: list[float | None] | None, weight: float, rewards: list[float | None]) -> list[float | None]:
    if total is None:
        # Adding 0.0 turns the -0.0 of a negative weight into 0.0.
        return rewards.copy() if weight == 1 else [None if r is None else 0.0 + weight * r for r in rewards]
    return [t if r is None else (t or 0.0) + weight * r for t, r in zip(total, rewards, strict=True)]


def _unmet(require: Sequence[str], outcomes: Mapping[str, Outcome]) -> list[Fault]:
    rows: Sequence[int] = range(len(outcomes[require[0]].scores.rewards))
    for name in require:
        scores, undecided = outcomes[name]
        rewards = scores.rewards
        rows = [row for row in rows if rewards[row] is None and row not in undecided]
    return [Fault(row, "input", f"none of the required steps applied: {', '.join(require)}") for row in rows]


def fault_error(scores: Scores, raising: Sequence[Fault]) -> PluginFault:
    counts = Counter(f"{fault.kind} in step {fault.step!r}" if fault.step else "in the total" for fault in raising)
    first = raising[0]
    return PluginFault(
        f"{len({fault.row for fault in raising})} of {len(scores.rewards)} rows faulted "
        f"({', '.join(f'{count} {what}' for what, count in counts.items())}). "
        f"The other rows' results are in this error's .scores"
        + ("; a step's on_fault lets its faults pass" if first.step else "")
        + f". Row {first.row}: {first.message}",
        scores,
    ).at(step=first.step, row=first.row)
