"""One batch on its way through the steps: the data, what steps have added, and which rows each step gets."""

from collections.abc import Collection, Mapping
from itertools import compress
from typing import Any

from rewardhost.host.columns import select
from rewardhost.host.enforcement import check_inputs
from rewardhost.host.errors import SchemaMismatch, show, suggest
from rewardhost.host.paths import ABSENT, follow, head, prefixes, split
from rewardhost.host.scores import Batch, Columns, Rows

from .errors import MissingColumn, listed
from .gates import Gate, is_true
from .plan import CompiledStep, Plan
from .total import Outcome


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
    def __init__(self, plan: Plan, batch: Batch) -> None:
        self.plan = plan
        self.outcomes: dict[str, Outcome] = {}
        self._batch = batch
        self._added: Columns = {}
        self._data, self.count = select(batch, plan.wanted, plan.reads_all)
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
            raise SchemaMismatch(
                f"step {step.name!r} is gated by {gate.source!r}, which should hold {gate.wants}, "
                f"but row {rows[len(passes)]} holds {show(values[len(passes)])}"
            ) from None
        return list(compress(rows, passes))

    def inputs(self, step: CompiledStep, rows: Rows) -> Columns:
        """What the plugin reads of these rows, under its own names."""
        columns = {name: take(values, rows) for name, values in self._data.items()} if step.reads_all else {}
        at_hand = self._data if len(rows) == self.count and not self.plan.upstream[step.name] else {}
        for name, (source, column) in step.reads.items():
            if (values := at_hand.get(source) or self.find(source, rows)) is not None:
                columns[name] = values
            elif not column.optional:
                raise self._missing(step, name, source, "reads")
        # Only a column can tell the host how many rows there are.
        return columns or {"": [None] * len(rows)}

    def find(self, path: str, rows: Rows) -> list[Any] | None:
        """These rows of a column, or of what a dotted path leads to. None if there is no such thing."""
        columns = self._added if self._added and not self.plan.is_data(path) else self._data
        if path in columns:
            if columns is self._added:
                self.plan.seen.add(path)
            return take(columns[path], rows)
        if (found := split(path, columns.__contains__)) is None:
            return None
        values = follow(take(columns[found[0]], rows), found[1], ABSENT)
        if any(value is not ABSENT and value is not None for value in values):
            self.plan.seen.add(path)
        elif path not in self.plan.seen and all(value is ABSENT for value in values):
            return None
        return [None if value is ABSENT else value for value in values]

    def _missing(self, step: CompiledStep, name: str, source: str, verb: str) -> SchemaMismatch:
        who = f"step {step.name!r} {verb} {source!r}"
        if not self.plan.is_data(source):
            have = [column for column in self._added if head(column) == head(source)]
            return SchemaMismatch(
                f"{who}{suggest(source, have)}, but step {head(source)!r} added only {have}. "
                "If it adds that column only to some rows, declare it in its output_schema"
            )
        have = [str(key) for key in self._batch.keys()]  # noqa: SIM118 (a data frame iterates otherwise)
        for parent in prefixes(source)[1:]:
            nested = (value for value in self.find(parent, range(self.count)) or () if isinstance(value, Mapping))
            have += [f"{parent}.{key}" for key in next(nested, ())]
        earlier = self.plan.steps[: self.plan.steps.index(step)]
        added = [column for one in earlier for column in (one.name, *(f"{one.name}.{c}" for c in one.adds or ()))]
        near = suggest(source, [*have, *added])
        steps = f", and earlier steps add {added}" if added else ""
        return MissingColumn(f"{who}{near}, but that column is missing: the data has {have}{steps}", name, have)

    def check_types(self, step: CompiledStep, inputs: Columns, rows: Rows) -> None:
        """Raises for a value of the wrong type, with its row numbered as the batch numbers it."""
        columns = {name: spread(values, rows, self.count) for name, values in inputs.items()}
        for schema in (step.meta.input_schema, step.description and step.description.reads):
            if schema:
                check_inputs(step.name, schema, columns)

    def check(self, *, thorough: bool) -> None:
        """Raises with all that the data alone shows to be wrong.

        Which rows get past a step's gate is not known yet. `thorough` supposes that some will, so that
        the gated step's columns must exist. It also checks types where the rows are known.
        """
        problems: list[SchemaMismatch] = []
        for step in self.plan.steps:
            certain = all(self.plan.is_data(gate.source) for gate in step.gates)
            if not (certain or thorough):
                continue
            try:
                rows: Rows = range(self.count)
                for gate in step.gates:
                    rows = self._passing(step, gate, rows) if self.plan.is_data(gate.source) else rows
                inputs = {}
                for name, (source, column) in step.reads.items() if rows else ():
                    if not self.plan.is_data(source):
                        continue
                    if (values := self.find(source, rows)) is not None:
                        inputs[name] = values
                    elif not column.optional:
                        problems.append(self._missing(step, name, source, "reads"))
                if certain and thorough:
                    self.check_types(step, inputs, rows)
            except SchemaMismatch as problem:
                problems.append(problem)
        if problems:
            first = next((problem for problem in problems if isinstance(problem, MissingColumn)), problems[0])
            first.args = (listed(problems),)
            raise first
