"""A step's effect on one batch: the inputs that it read, and what came back."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from rewardhost.host import wire
from rewardhost.host.scores import Columns, Fault, Rows, Scores

from .file import Journal, Key, Packed, pack


def pack_results(step: str, scores: Scores, rows: Rows, undecided: Collection[int]) -> Packed:
    results = {
        "sent": None if len(rows) == len(scores.rewards) else list(rows),
        "undecided": sorted(undecided),
        "rewards": scores.rewards,
        "columns": scores.columns,
        "faults": [[fault.row, fault.kind, fault.message] for fault in scores.faults],
    }
    return pack(step, results)


class Effect:
    """Every column has a value for each row of the batch, which is None where the step passed the row over."""

    def __init__(self, journal: Journal, key: Key) -> None:
        self.key = key
        self.packed_inputs, self.packed_results = journal.read(key)
        results = wire.unpack(self.packed_results)
        self.scores = Scores(results["rewards"], results["columns"], [Fault(*fault) for fault in results["faults"]])
        self.sent: Rows = range(key.stop - key.start) if results["sent"] is None else results["sent"]
        self.undecided: list[int] = results["undecided"]
        """The rows that it passed over because of an earlier step's fault."""

    @cached_property
    def inputs(self) -> Columns:
        """By the names of the sources."""
        return wire.unpack(self.packed_inputs)  # type: ignore[no-any-return]


class Effects:
    """Reads effects, and keeps each step's last one: smaller batches come back to it again and again."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._last: dict[int, Effect] = {}

    def __getitem__(self, key: Key) -> Effect:
        effect = self._last.get(key.step)
        if effect is None or effect.key != key:
            effect = self._last[key.step] = Effect(self._journal, key)
        return effect


def copy_rows(
    source: Mapping[Any, list[Any]], target: dict[Any, list[Any]], rows: Rows, shift: int, count: int
) -> None:
    """Copy `row + shift` of each source column into `row` of the target's, which has `count` rows."""
    for name, values in source.items():
        column = target[name] if name in target else target.setdefault(name, [None] * count)
        if rows and rows[-1] - rows[0] == len(rows) - 1:
            column[rows[0] : rows[-1] + 1] = values[rows[0] + shift : rows[-1] + 1 + shift]
        else:
            for row in rows:
                column[row] = values[row + shift]


def copy_scores(source: Scores, target: Scores, rows: Rows, shift: int) -> None:
    """As `copy_rows`, for the rewards and the further columns."""
    count = len(target.rewards)
    copy_rows({"": source.rewards}, {"": target.rewards}, rows, shift, count)
    copy_rows(source.columns, target.columns, rows, shift, count)
