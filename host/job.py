"""One call: its rows in the plugin's types, and what has come back for them. A job does no I/O."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate, chain
from typing import Any

from . import columns as column_types
from . import reply, wire
from .description import Description
from .errors import SchemaMismatch, tidy
from .schema import REPLY_KINDS, SCALAR_KINDS, Column
from .scores import Batch, Columns, Fault, Scores

GOLD = "answer"


def group_key(value: Any) -> object:
    """Equal for values that a plugin would find equal."""
    return value if isinstance(value, str | int | float) else _frozen(wire.copy(value))


def _frozen(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


class Job:
    """Its rows are numbered by their position among those that are sent, which may be fewer than the batch's.

    A *unit* is what the plugin must get whole: a row, a group, or the call.
    """

    method = "score"
    mergeable: bool
    """Its rows may travel with those of other jobs that have the same columns."""
    columns: Columns
    size: int

    # The caller sets these.
    on_done: Callable[[], object] | None = None
    cancelled = False

    # And the supervisor these.
    done = False
    error: BaseException | None = None
    open_rows: int
    """How many rows have no final result yet."""
    passed = False
    """Some row of it has been scored without a fault."""
    losses = 0
    """How many workers its rows have cost."""

    _order: list[int] | None = None  # position -> row, unless they are the same
    _edges: list[int] | None = None  # where units end, unless each row is one

    def __init__(
        self, description: Description, reads: Mapping[str, Column], batch: Batch, converted: bool = False
    ) -> None:
        """A `converted` batch is the payload of another host's job. Reading a reply twice could change it."""
        self._reads = reads
        self._adds = description.adds or ()
        self.columns, self._rows = column_types.select(batch, reads, description.reads_all)
        self._parts: list[tuple[int, Scores]] = []
        self._faults: dict[int, Fault] = {}  # by row of the batch
        self._blank: list[int] = []
        self.mergeable = description.group_by is None and description.splittable
        if not converted:
            self._convert(description, reads)
        # Converted, since rows that look alike to the plugin must stay together.
        group_keys = None if description.group_by is None else self.columns.get(description.group_by)
        self.open_rows = self.size = self._arrange(group_keys) if self._faults or group_keys else self._rows
        if not description.splittable:
            self._edges = [0, self.size]

    def _convert(self, description: Description, reads: Mapping[str, Column]) -> None:
        columns, given = self.columns, dict(self.columns)
        for name, column in reads.items():
            if name not in columns:
                continue
            if name not in description.reads and name != description.group_by:  # only the host reads it
                if not description.reads_all:
                    del columns[name]
                continue
            columns[name], nulls = column_types.convert(name, column, columns[name])
            if description.replies and column.kind in REPLY_KINDS:
                columns[name] = description.replies.read(name, column.kind, columns[name], given)
            for row in nulls:
                self._faults.setdefault(row, Fault(row, "input", f"column {name!r} is null"))
        # Many a reward would pay for matching nothing.
        if GOLD in columns and not description.accepts_blank:
            self._blank = column_types.blank_rows(columns[GOLD], reads[GOLD].kind if GOLD in reads else "any")
            if self._blank and self.mergeable:  # other plugins may count on each row's place, so they still get it
                self._fault_blank_rows()

    def _fault_blank_rows(self) -> None:
        for row in self._blank:
            self._faults[row] = Fault(row, "input", f"the gold answer, {GOLD!r}, is empty")

    def _arrange(self, group_keys: list[Any] | None) -> int:
        """Leave out the rows that are faults already, and put each group's rows next to each other."""
        order = [row for row in range(self._rows) if row not in self._faults]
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

    def holds_scalars(self) -> bool:
        return all(name in self._reads and self._reads[name].kind in SCALAR_KINDS for name in self.columns)

    def row(self, position: int) -> int:
        """The number that the caller's batch has for a position."""
        return position if self._order is None else self._order[position]

    def unit_at(self, position: int) -> range:
        if (edges := self._edges) is None:
            return range(position, position + 1)
        index = bisect_right(edges, position)
        return range(edges[index - 1], edges[index])

    def first_rows(self, rows: range, most: int) -> range:
        """The start of `rows`: `most` of them at the most, unless that would cut a unit."""
        if len(rows) <= most or (edges := self._edges) is None:
            return rows[:most]
        last_fitting = bisect_right(edges, rows.start + most) - 1
        return range(rows.start, edges[max(last_fitting, bisect_left(edges, rows.start) + 1)])

    def divide(self, rows: range, parts: int) -> list[range]:
        """`rows` in about that many parts, of whole units."""
        most = -(-len(rows) // parts)
        found = []
        while rows:
            found.append(self.first_rows(rows, most))
            rows = rows[len(found[-1]) :]
        return found

    def payload(self, rows: range) -> Any:
        if len(rows) == self.size:
            return {"rows": self.size, "columns": self.columns}
        columns = {name: values[rows.start : rows.stop] for name, values in self.columns.items()}
        return {"rows": len(rows), "columns": columns}

    def decode(self, result: Any, rows: int, fewer_allowed: bool) -> Scores:
        return reply.decode(result, rows, fewer_allowed)

    def accept(self, start: int, scores: Scores) -> None:
        """Keep the results of the rows from `start` on, in place of any that they had."""
        if self._faults:
            for position in range(start, start + len(scores.rewards)):
                self._faults.pop(self.row(position), None)
        for fault in scores.faults:
            row = self.row(start + fault.row)
            self._faults[row] = Fault(row, fault.kind, fault.message)
        self._parts.append((start, scores))
        self.open_rows -= len(scores.rewards)
        if len(scores.faults) < len(scores.rewards):
            self.passed = True

    def fault(self, rows: range, kind: Any, message: str) -> None:
        message = tidy(message)
        for row in map(self.row, rows):
            self._faults[row] = Fault(row, kind, message)
        self.open_rows -= len(rows)

    def unsendable(self, error: wire.Unsendable) -> SchemaMismatch:
        if not (found := column_types.first_unsendable(self.columns)):
            return SchemaMismatch(f"the batch cannot be sent to a plugin: {error}")
        name, position, reason = found
        return SchemaMismatch(f"cannot be sent to a plugin: {reason}", column=name, row=self.row(position))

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
        for name in self._adds:
            if name not in scores.columns:
                scores.columns[name] = [None] * rows
        if self._faults or self._blank:
            self._fault_blank_rows()
            scores.faults = [self._faults[row] for row in sorted(self._faults)]
            for values in (scores.rewards, *scores.columns.values()):
                for row in self._faults:
                    values[row] = None
        return scores

    def _place(self, column: list[Any], start: int, values: list[Any]) -> None:
        if self._order is None:
            column[start : start + len(values)] = values
        else:
            for row, value in zip(self._order[start : start + len(values)], values, strict=True):
                column[row] = value


class RoundTrip(Job):
    """`host.call`, as a job of one row whose only column holds the result. No backend needs a second path."""

    def __init__(self, method: str, payload: Any) -> None:
        super().__init__(Description(name=method), {}, {"": [None]})
        self.method = method
        self._payload = payload

    def payload(self, rows: range) -> Any:
        return self._payload

    def decode(self, result: Any, rows: int, fewer_allowed: bool) -> Scores:
        return Scores([None], {"result": [result]})

    def unsendable(self, error: wire.Unsendable) -> SchemaMismatch:
        return SchemaMismatch(f"the payload cannot be sent: {error}")
