"""One `score` call: which rows still need scoring, and what has come back for the others.

A backend takes slices from a job and reports how each went. The job does no I/O.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Mapping
from itertools import accumulate, chain
from typing import Any

from . import columns as column_types
from . import reply, wire
from .description import Description
from .errors import PluginContract, SchemaMismatch
from .schema import Column
from .scores import Batch, Fault, Scores

# A failed slice whose bad row is unknown is tried again in this many parts, and so on down to
# single rows. Each split is paid for from a budget, which bounds the time that one call can lose.
_PARTS = 8
_NARROWING_BUDGET = 128
_COST_OF_SPLIT = {"timeout": 16, "crashed": 4}


def group_key(value: Any) -> object:
    """Equal for values that a plugin would find equal."""
    return value if isinstance(value, str | int | float) else _frozen(wire.copy(value))


def _frozen(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


class Job:
    """Slices are ranges of positions among the rows that are sent, which may be fewer than the batch's."""

    method = "score"
    cancelled = False
    proven = False  # the plugin has got through at least one of its rows
    on_cancel: Callable[[], object] | None = None
    _order: list[int] | None = None  # position -> row, unless they are the same
    _edges: list[int] | None = None  # where slices may end, unless anywhere
    _budget = _NARROWING_BUDGET
    _retried: frozenset[int] = frozenset()

    def __init__(self, description: Description, reads: Mapping[str, Column], batch: Batch) -> None:
        self._description = description
        self.columns, self._rows = column_types.select(batch, reads, description.reads_all)
        self._parts: list[tuple[int, Scores]] = []
        self._faults: list[Fault] = []

        nulls: dict[int, str] = {}
        for name, column in reads.items():
            if name in self.columns:
                self.columns[name], rows = column_types.convert(name, column, self.columns[name])
                if rows:
                    nulls = dict.fromkeys(rows, name) | nulls
        # Converted, since rows that look alike to the plugin must stay together.
        group_keys = None if description.group_by is None else self.columns.get(description.group_by)
        count = self._arrange(nulls, group_keys) if nulls or group_keys else self._rows
        if not description.splittable:
            self._edges = [0, count]
        self.pending = deque([range(count)] if count else ())

    def _arrange(self, nulls: dict[int, str], group_keys: list[Any] | None) -> int:
        """Leave out the rows with nulls, and put each group's rows next to each other."""
        self._faults = [Fault(row, "input", f"column {name!r} is null") for row, name in nulls.items()]
        order = [row for row in range(self._rows) if row not in nulls]
        if group_keys:
            groups: dict[object, list[int]] = {}
            for row in order:
                groups.setdefault(group_key(group_keys[row]), []).append(row)
            order = list(chain.from_iterable(groups.values()))
            self._edges = list(accumulate(map(len, groups.values()), initial=0))
        if order != list(range(self._rows)):
            self._order = order
            self.columns = {name: [values[row] for row in order] for name, values in self.columns.items()}
        return len(order)

    def cancel(self) -> None:
        """Ask the backend, from another thread, to give up soon."""
        self.cancelled = True
        if self.on_cancel:
            self.on_cancel()

    def take(self, most: int) -> range:
        """The next slice: `most` rows at the most, unless that would cut what must stay whole."""
        rows = self.pending.popleft()
        if len(rows) <= most:
            return rows
        end = self._cut(rows, most)
        if end < rows.stop:
            self.pending.appendleft(range(end, rows.stop))
        return range(rows.start, end)

    def _cut(self, rows: range, most: int) -> int:
        end = min(rows.start + most, rows.stop)
        if (edges := self._edges) is None:
            return end
        return edges[max(bisect_right(edges, end) - 1, bisect_left(edges, rows.start) + 1)]

    def split(self, rows: range, parts: int) -> bool:
        """Put a slice back in about `parts` pieces. False if it must stay whole."""
        most = -(-len(rows) // parts)
        pieces = []
        while rows:
            end = self._cut(rows, most)
            pieces.append(range(rows.start, end))
            rows = range(end, rows.stop)
        if len(pieces) > 1:
            self.pending.extendleft(reversed(pieces))
        return len(pieces) > 1

    def put_back(self, rows: range) -> None:
        if rows:
            self.pending.append(rows)

    def retry(self, rows: range) -> bool:
        """Make a slice the next to go out, unless that has been done for it once."""
        if fresh := rows.start not in self._retried:
            self._retried |= {rows.start}
            self.pending.appendleft(rows)
        return fresh

    def payload(self, rows: range) -> Any:
        start, stop = rows.start, rows.stop
        if stop - start == self._rows:
            return {"rows": stop, "columns": self.columns}
        return {"rows": stop - start, "columns": {name: col[start:stop] for name, col in self.columns.items()}}

    def accept(self, rows: range, result: Any, kept: int | None = None) -> None:
        """Check and keep a slice's result.

        If the plugin was told to stop early, `kept` is how many rows were still left to it. It may
        have scored more, which are dropped, or fewer, which are put back.
        """
        try:
            scores = reply.decode(result, len(rows), fewer_allowed=kept is not None)
        except PluginContract as breach:
            raise self.placed(breach, rows) from None
        if kept is not None:
            self.put_back(rows[len(scores.rewards) : kept])
            for values in (scores.rewards, *scores.columns.values()):
                del values[kept:]
        for fault in scores.faults:
            if fault.row < len(scores.rewards):
                self._faults.append(Fault(self.row(rows.start + fault.row), fault.kind, fault.message))
        self._parts.append((rows.start, scores))

    def fail(self, rows: range, kind: Any, message: str) -> bool:
        """A slice gave no result. Narrow it down if that is allowed; else fault its rows and say True."""
        if self._budget > 0 and self.split(rows, _PARTS):
            self._budget -= _COST_OF_SPLIT.get(kind, 1)
            return False
        message = reply.tidy(message)
        self._faults += [Fault(self.row(position), kind, message) for position in rows]
        return True

    def row(self, position: int) -> int:
        return position if self._order is None else self._order[position]

    def placed(self, breach: PluginContract, rows: range) -> PluginContract:
        """The breach, with its row numbered as the user's batch numbers it."""
        offset = 0 if len(rows) == 1 else breach.row
        breach.row = self.row(rows[offset]) if offset is not None and 0 <= offset < len(rows) else None
        return breach

    def unsendable(self, error: wire.Unsendable) -> SchemaMismatch:
        if not (found := column_types.first_unsendable(self.columns)):
            return SchemaMismatch(f"the batch cannot be sent to a plugin: {error}")
        name, position, reason = found
        return SchemaMismatch(f"column {name!r}, row {self.row(position)} cannot be sent to a plugin: {reason}")

    def scores(self) -> Scores:
        """Everything joined, in input order."""
        parts, rows = self._parts, self._rows
        if len(parts) == 1 and self._order is None and len(parts[0][1].rewards) == rows:
            scores = parts[0][1]
        else:
            scores = Scores([None] * rows)
            for start, part in parts:
                self._place(scores.rewards, start, part.rewards)
                for name, values in part.columns.items():
                    if name not in scores.columns:
                        scores.columns[name] = [None] * rows
                    self._place(scores.columns[name], start, values)
        if self._description.adds is not None:
            for name in self._description.adds:
                if name not in scores.columns:
                    scores.columns[name] = [None] * rows
        if self._faults:
            scores.faults = sorted(self._faults, key=lambda fault: fault.row)
            for values in scores.columns.values():
                for fault in scores.faults:
                    values[fault.row] = None
        return scores

    def _place(self, column: list[Any], start: int, values: list[Any]) -> None:
        if self._order is None:
            column[start : start + len(values)] = values
        else:
            for row, value in zip(self._order[start : start + len(values)], values, strict=True):
                column[row] = value
