"""A batch of rows with their scores, as a scored file holds it and as a journal does."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from rewardhost.data.columns import Columns
from rewardhost.data.rows import DataError, Row, Rows
from rewardhost.host.errors import show, suggest
from rewardhost.host.paths import follow, split
from rewardhost.host.scores import Fault, Scores
from rewardhost.pipeline import RecordedBatch, Trajectory

from ..diff import reward_of

USUAL_COLUMNS = ("prompt", "completion", "answer", "training_step", "truncated", "completion_length")
_NO_STEPS = {*USUAL_COLUMNS, "group", "data_source", "label"}
_LABELS = TypeAdapter(list[bool | None])


class ScoredBatch(Protocol):
    @property
    def places(self) -> Sequence[int]: ...

    @property
    def scores(self) -> Scores: ...

    def find(self, source: str) -> list[Any] | None:
        """A column by name or dotted path, if there is one."""

    def require(self, source: str, option: str) -> None: ...

    def labels(self, source: str) -> list[bool | None] | None: ...

    def inputs(self, row: int) -> Row: ...


class FileBatch:
    """Rows as `score -o` writes them: the input, then `reward`, each step's columns, and `fault`."""

    def __init__(self, columns: Columns, rows: Rows) -> None:
        self._columns, self._rows = columns, rows

    @property
    def places(self) -> Sequence[int]:
        return self._rows.places

    @cached_property
    def scores(self) -> Scores:
        rows = self._rows
        layouts = dict(zip(map(tuple, rows.values), range(len(rows)), strict=True))
        names: dict[str, None] = {}
        for index in sorted(layouts.values()):
            reward_of(self._columns.file, (rows.places[index], rows.values[index]))
            names |= dict.fromkeys(_results(rows.values[index]))
        columns = {name: rows.column(name) if "." in name else self._rewards(name) for name in names}
        return Scores(self._rewards("reward"), columns, list(self._faults()))

    def _rewards(self, name: str) -> list[Any]:
        values = self._rows.column(name)
        if set(map(type, values)) <= {float, type(None)} and math.isfinite(sum(filter(None, values))):
            return values
        placed = zip(self._rows.places, self._rows.values, strict=True)
        return [reward_of(self._columns.file, row, name) for row in placed]

    def _faults(self) -> Iterator[Fault]:
        for row, first in enumerate(self._rows.column("fault")):
            if first is None:
                continue
            try:
                for fault in [first, *(first.get("also") or ())]:
                    kind: Any = str(fault["kind"])
                    yield Fault(row, kind, str(fault["message"]), fault.get("step") and str(fault["step"]))
            except (AttributeError, KeyError, TypeError):
                problem = f"its 'fault' should be null, or have a 'kind' and a 'message', but is {show(first)}"
                raise self._columns.file.error(self.places[row], problem) from None

    def find(self, source: str) -> list[Any] | None:
        return self._columns.find(self._rows, source)

    def require(self, source: str, option: str) -> None:
        self._columns.require(self._rows, source, option)

    def labels(self, source: str) -> list[bool | None] | None:
        return self._columns.labels(self._rows, source) or None

    def inputs(self, row: int) -> Row:
        results = {"reward", "fault", *self.scores.columns}
        return {name: value for name, value in self._rows.values[row].items() if name not in results}


def _results(row: Row) -> list[str]:
    """The steps and what they add. In a file from another tool, those are the numbers that follow `reward`."""
    names = list(row)
    after = names[names.index("reward") + 1 :]
    if "fault" in after:
        after = after[: after.index("fault")]
    else:
        after = [name for name in after if name not in _NO_STEPS and ("." in name or type(row[name]) in (int, float))]
    return [name for name in after if name.partition(".")[0] in after]


class RunBatch:
    def __init__(self, batch: RecordedBatch) -> None:
        self.scores = batch.scores
        self.places = range(batch.start + 1, batch.start + 1 + len(batch.scores.rewards))
        self._inputs = batch.inputs
        self._columns = batch.inputs | batch.scores.columns

    def find(self, source: str) -> list[Any] | None:
        found = split(source, self._columns.__contains__)
        return found and follow(self._columns[found[0]], found[1])

    def require(self, source: str, option: str) -> None:
        if self.find(source) is None:
            raise DataError(
                f"the run has no column {source!r}{suggest(source, self._columns)}, which {option} reads.\n"
                f"A journal holds only some of the data's columns. This one has: {', '.join(self._inputs)}"
            )

    def labels(self, source: str) -> list[bool | None] | None:
        values = self.find(source) or []
        try:
            return _LABELS.validate_python(values) or None
        except ValidationError as error:
            row = int(error.errors()[0]["loc"][0])
            problem = f"--label needs true or false, or 1 or 0, but {source!r} holds {show(values[row])}"
            raise DataError(f"row {self.places[row]}: {problem}") from None

    def inputs(self, row: int) -> Row:
        return {name: values[row] for name, values in self._inputs.items()}


def episode_batch(number: int, episode: Trajectory) -> RecordedBatch:
    """A rollout's episode as one row, whose completion is all that followed the prompt."""
    asked = 1 if isinstance(episode.prompt, str) else len(episode.prompt)
    row = {"prompt": episode.prompt, "completion": episode.history[asked:], "truncated": episode.truncated}
    inputs = {name: [value] for name, value in (episode.columns | row).items()}
    faults = [Fault(0, "raised", episode.fault)] if episode.fault else []
    return RecordedBatch(number, inputs, Scores([episode.reward], faults=faults))
