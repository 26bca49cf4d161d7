"""What compiling gives: each step with the source of every column that it reads."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

from rewardhost.host.columns import convert
from rewardhost.host.description import Description
from rewardhost.host.errors import SchemaMismatch
from rewardhost.host.meta import StepMeta
from rewardhost.host.options import LoadOptions
from rewardhost.host.paths import Source, alternatives, head, prefixes
from rewardhost.host.schema import Column, Schema
from rewardhost.host.scores import FaultKind

from .config import When
from .gates import Gate, gates_of
from .total import Term


class Read(NamedTuple):
    source: Source
    """A column of the data, a step's `NAME` or `NAME.COLUMN`, a dotted path into one of those, or several such."""
    type: Column

    @property
    def paths(self) -> tuple[str, ...]:
        return alternatives(self.source)


@dataclass(frozen=True)
class CompiledStep:
    meta: StepMeta
    plugin: str
    """As it was written, or the command line."""
    backend: str
    options: LoadOptions
    weight: float
    reads: Mapping[str, Read]
    """By the plugin's name for the column."""
    dispensable: frozenset[str]
    """Those of them that the plugin can do without in a row."""
    adds: Schema | None
    """The columns beside its reward. `None` is "unknown"."""
    when: When | None
    unless: str | None
    description: Description | None
    """`None` until the plugin is loaded."""

    @cached_property
    def name(self) -> str:
        return self.meta.name

    @cached_property
    def reads_all(self) -> bool:
        """It also gets every column of the data that `reads` does not name."""
        return self.description is not None and self.description.reads_all

    @cached_property
    def gates(self) -> list[Gate]:
        return gates_of(self.when, self.unless)

    @cached_property
    def sources(self) -> list[str]:
        """The columns that it is gated by or reads."""
        sources = [gate.source for gate in self.gates] + [path for read in self.reads.values() for path in read.paths]
        return list(dict.fromkeys(sources))

    @cached_property
    def group_by(self) -> str | None:
        """The source of the column by which its plugin groups rows."""
        name = self.description.group_by if self.description else None
        return None if name is None else self.reads[name].paths[0]

    def as_grouped(self, values: list[Any]) -> list[Any]:
        """The values of its `group_by` column as the plugin sees them, which is what makes rows a group."""
        if self.description and (name := self.description.group_by or "") in self.description.reads:
            with suppress(SchemaMismatch):  # scoring reports it, with its row
                return convert(name, self.description.reads[name], values)[0]
        return values

    @cached_property
    def term(self) -> Term:
        return Term(self.name, self.weight, {kind: self.options.action(kind) for kind in get_args(FaultKind)})


class Plan:
    """`unmapped` are the steps that a plugin reads only because it has a column of that name."""

    def __init__(self, steps: list[CompiledStep], unmapped: Mapping[str, str]) -> None:
        self.steps = steps
        self.unmapped = unmapped
        self.names = frozenset(step.name for step in steps)
        self.terms = [step.term for step in steps]
        self.reads_all = any(step.reads_all for step in steps)
        self.group_by = [step.group_by for step in steps if step.group_by is not None]
        self.inputs: dict[str, bool] = {}
        for step in steps:
            needed = {gate.source for gate in step.gates[:1]}
            reads = () if step.gates else step.reads.values()
            needed |= {read.source for read in reads if isinstance(read.source, str) and not read.type.optional}
            for source in filter(self.is_data, step.sources):
                # A dotted path may start in any of several columns, so no one of them is required.
                for name in prefixes(source):
                    self.inputs[name] = self.inputs.get(name) or (source in needed and "." not in source)
        self.wanted = dict.fromkeys(self.inputs, Column("any", nullable=True, optional=True))
        self.upstream = {
            step.name: list({head(path) for read in step.reads.values() for path in read.paths} & self.names)
            for step in steps
        }
        self.needs = {step.name: set(map(head, step.sources)) & self.names for step in steps}
        """The steps that must end before each can begin."""
        self.unknown_outputs = frozenset(step.name for step in steps if step.adds is None)

    def is_data(self, source: str) -> bool:
        return head(source) not in self.names
