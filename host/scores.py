"""What scoring returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

FaultKind = Literal["raised", "timeout", "crashed", "input"]

Batch = Mapping[str, Any]
"""Columns by name. A column is a list, a tuple or an array, with one value a row."""
Columns = dict[str, list[Any]]
Rows = Sequence[int]
"""Distinct rows of a batch, in order."""


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a row has no reward of its own."""

    row: int
    kind: FaultKind
    message: str
    step: str | None = None
    """The step that faulted, if a pipeline did the scoring."""


@dataclass(slots=True)
class Scores:
    """One batch's results, in input order."""

    rewards: list[float | None]
    columns: dict[str, list[Any]] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)


@runtime_checkable
class Scorer(Protocol):
    """Anything that scores a batch: a `Handle`, a `Pipeline`, or your own."""

    def score(self, batch: Batch, /) -> Scores: ...
