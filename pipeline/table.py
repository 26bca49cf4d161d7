"""One batch on its way through the steps: the data, what steps have added, and which rows each step gets."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

from rewardhost.host.columns import select
from rewardhost.host.enforcement import check_inputs
from rewardhost.host.errors import SchemaMismatch, copied, show, suggest
from rewardhost.host.paths import ABSENT, Source, alternatives, first_present, follow, head, prefixes, spelled, split
from rewardhost.host.scores import Batch, Columns, Rows

from .errors import GateMismatch, Mismatches, MissingColumn
from .gates import Gate, is_true
from .plan import CompiledStep, Plan
from .total import Outcome
from .unseen import UnseenPaths


def take(values: list[Any], rows: Rows) -> list[Any]:
    return values if len(rows) == len(values) else [values[row] for row in rows]


def spread(values: list[Any], rows: Rows, count: int) -> list[Any]:
    """The inverse of `take`, with None in the other rows."""
    if len(rows) == count:
        return values
    column: list[Any] = [None] * count
    for row, value in zip(rows, values, strict=True):
        column[row] = value
    return column


class Table:
    def __init__(self, plan: Plan, batch: Batch, unseen: UnseenPaths | None = None) -> None:
        self._unseen = unseen
        self.plan = plan
        self.outcomes: dict[str, Outcome] = {}
        self._batch = batch
        self._added: Columns = {}
        self._data, self.count = select(batch, plan.wanted, plan.reads_all)
        self._plain_columns: dict[Any, list[Any]] = self._data
        if plan.reads_all:  # the data may then have columns that steps hide
            self._plain_columns = {name: values for name, values in self._data.items() if plan.is_data(str(name))}
        for name, reader in plan.unmapped.items():
            if name in batch:
                raise SchemaMismatch(
                    f"step {reader!r} reads {name!r}, which is both a step and a column of the data. Rename the "
                    f'step {name!r}, or give {reader!r} the setting columns = {{ {name} = "{name}" }} to read that step'
                )

    def add(self, name: str, outcome: Outcome) -> None:
        self.outcomes[name] = outcome
        self._added[name] = outcome.scores.rewards
        for column, values in outcome.scores.columns.items():
            self._added[f"{name}.{column}"] = values

    def select(self, step: CompiledStep) -> tuple[Rows, Collection[int]]:
        """The rows that a step gets, and those that it passes over because an earlier step faulted."""
        rows: Rows = range(self.count)
        upstream = self.plan.upstream[step.name]
        if not (step.gates or upstream):
            return rows, ()
        # A row that a gate cannot judge stays in until the end, since another gate may still turn it away.
        undecided: set[int] = set()
        for gate in step.gates:
            earlier = self.outcomes.get(head(gate.source))
            unknown = [row for row in rows if row in earlier.undecided] if earlier and earlier.undecided else []
            undecided.update(unknown)
            passed = self._passing(step, gate, sorted({*rows} - {*unknown}) if unknown else rows)
            if "." in gate.source and self._unseen:
                self._note(step, gate.source, self.find(gate.source, rows) or [])
            rows = sorted(passed + unknown) if unknown else passed
        for name in upstream:
            undecided.update(self.outcomes[name].undecided)
        if not undecided:
            return rows, ()
        return [row for row in rows if row not in undecided], undecided.intersection(rows)

    def _passing(self, step: CompiledStep, gate: Gate, rows: Rows) -> list[int]:
        values = self.find(gate.source, rows) if rows else []
        if values is None:
            raise self._missing(step, gate.source, gate.source, "is gated by")
        if gate.passes is is_true and gate.source in self.outcomes:  # rewards are finite floats or None
            return list(compress(rows, values))
        passes: list[bool] = []
        try:
            passes.extend(map(gate.passes, values))
        except TypeError:
            row, came = rows[len(passes)], show(values[len(passes)])
            raise GateMismatch(step=step.name, column=gate.source, row=row, expected=gate.wants, came=came) from None
        return list(compress(rows, passes))

    def all_data(self, step: CompiledStep, rows: Rows) -> Columns:
        """These rows of every column of the data, if the step takes those."""
        return {name: take(values, rows) for name, values in self._data.items()} if step.reads_all else {}

    def inputs(self, step: CompiledStep, rows: Rows) -> tuple[Columns, dict[int, str]]:
        """What the plugin reads of these rows, under its own names; and, by place, those that lack what it needs."""
        columns = self.all_data(step, rows)
        refused: dict[int, str] = {}
        for name, read in step.reads.items():
            if read.source in self._plain_columns:
                columns[name] = take(self._plain_columns[read.source], rows)
            elif read.source == name and read.type.optional and name not in self.plan.names:
                continue
            elif (values := self._read(step, name, rows, refused)) is not None:
                columns[name] = values
            elif not read.type.optional:
                raise self._missing(step, name, read.source, "reads")
        # Only a column can tell the host how many rows there are.
        return columns or {"": [None] * len(rows)}, refused

    def _read(self, step: CompiledStep, name: str, rows: Rows, refused: dict[int, str]) -> list[Any] | None:
        """A column that is not simply one of the data's. A row's outcome depends on that row alone."""
        read = step.reads[name]
        found = [self.find(path, rows, ABSENT) for path in read.paths]
        if not any(found):
            return None
        if read.type.nullable or len(found) > 1:
            for path, values in zip(read.paths, found, strict=True):
                self._note(step, path, values or [None] * len(rows))
        values = first_present([values for values in found if values])
        if read.paths == (head(read.paths[0]),):
            return values  # a step's reward
        for at, value in enumerate(values):
            lacking = name not in step.dispensable if value is ABSENT else value is None and not read.type.nullable
            if lacking:
                near = suggest(read.paths[0], self._paths_near(read.paths[0], [rows[at]]))
                refused.setdefault(at, f"the row has no {spelled(read.source)}{near}, which is read as {name!r}")
        return [None if value is ABSENT else value for value in values]

    def _note(self, step: CompiledStep, path: str, values: list[Any]) -> None:
        """Watch a path whose spelling nothing else has checked."""
        if self._unseen and (self.plan.is_data(path) or ("." in path and head(path) in self.plan.unknown_outputs)):
            self._unseen.note(step.name, path, values)

    def find(self, path: str, rows: Rows, absent: object = None) -> list[Any] | None:
        """These rows of a column, or of what a dotted path leads to. None if it starts in no column."""
        columns = self._data if self.plan.is_data(path) else self._added
        if path in columns:
            return take(columns[path], rows)
        if (found := split(path, columns.__contains__)) is None:
            return None
        column, keys = found
        if column in self.outcomes:  # a column that the step adds only to some rows, and to none of these
            return [None] * len(rows)
        return follow(take(columns[column], rows), keys, absent)

    def _paths_near(self, path: str, rows: Rows) -> tuple[str, ...]:
        """What the first of these rows that has anything has along the way to a path."""
        near = [column for column in self._added if head(column) == head(path) and "." in column]
        for parent in prefixes(path)[1:]:
            maps = (value for value in self.find(parent, rows) or () if isinstance(value, Mapping))
            near += [f"{parent}.{key}" for key in next(maps, ())]
        return tuple(column for column in near if column != path)

    def _missing(self, step: CompiledStep, name: str, source: Source, verb: str) -> MissingColumn:
        path = alternatives(source)[0]
        have = [*map(str, self._batch.keys()), *self._paths_near(path, range(self.count))]
        earlier = self.plan.steps[: self.plan.steps.index(step)]
        added = [column for one in earlier for column in (one.name, *(f"{one.name}.{c}" for c in one.adds or ()))]
        near = suggest(path, [*have, *added])
        steps = f", and earlier steps add {added}" if added else ""
        problem = f"{verb} {spelled(source)}{near}, but that column is missing: the data has {have}{steps}"
        return MissingColumn(problem, step=step.name, column=name, have=have)

    def check(self, *, thorough: bool) -> None:
        """Raises with all that the data alone shows to be wrong.

        Which rows get past a step's gate is not known yet. `thorough` is for a sample of the data: it supposes
        that some will, checks types where the rows are known, and takes a key that no row has for a misspelling.
        """
        problems: list[SchemaMismatch] = []
        for step in self.plan.steps:
            try:
                problems += self._problems_of(step, thorough)
            except SchemaMismatch as problem:
                problems.append(problem)
        if len(problems) > 1:
            first = next((problem for problem in problems if isinstance(problem, MissingColumn)), None)
            raise (copied(first) if first else Mismatches()).at(together=problems)
        if problems:
            raise problems[0]

    def _problems_of(self, step: CompiledStep, thorough: bool) -> Iterator[SchemaMismatch]:
        certain = all(self.plan.is_data(gate.source) for gate in step.gates)
        if not (certain or thorough):
            return
        rows: Rows = range(self.count)
        for gate in (gate for gate in step.gates if self.plan.is_data(gate.source)):
            if thorough and rows and self._lacks([gate.source], rows):
                raise self._missing(step, gate.source, gate.source, "is gated by")
            rows = self._passing(step, gate, rows)
        inputs = {}
        for name, read in step.reads.items() if rows else ():
            if not all(map(self.plan.is_data, read.paths)):
                continue
            if self._lacks(read.paths, rows if thorough else []):
                if not read.type.optional:
                    yield self._missing(step, name, read.source, "reads")
            elif thorough and certain:
                found = filter(None, (self.find(path, rows) for path in read.paths))
                inputs[name] = spread(first_present(list(found)), rows, self.count)
        for schema in (step.meta.input_schema, step.description and step.description.reads):
            if schema and inputs:
                check_inputs(step.name, schema, inputs)

    def _lacks(self, paths: Sequence[str], rows: Rows) -> bool:
        """Whether the paths start in no column, or some of these rows lack their keys and none has a value."""
        found = [values for path in paths if (values := self.find(path, rows, ABSENT)) is not None]
        values = [value for values in found for value in values if value is not None]
        return not found or (bool(values) and all(value is ABSENT for value in values))
