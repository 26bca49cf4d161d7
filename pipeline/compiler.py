"""Checks every edge between steps, before any row is scored, and reports all that is wrong at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from rewardhost.host.description import Description
from rewardhost.host.errors import ConfigError, Fatal, suggest
from rewardhost.host.paths import Source, alternatives, head, prefixes, split
from rewardhost.host.reference import choose
from rewardhost.host.schema import TEXT_KINDS, Column, Schema

from .config import Settings, Step
from .errors import CompileError
from .plan import CompiledStep, Plan, Read
from .secrecy import leaks

_RESERVED = ("reward", "fault")  # the output of `rewardhost score` has these beside the steps' columns
_REWARD = Column("float", nullable=True)
_ANY = Column("any", nullable=True)

# What the host converts into each type, beside that type itself.
_CONVERTIBLE = {
    **dict.fromkeys(TEXT_KINDS, (*TEXT_KINDS, "int", "float", "list")),
    "plain_str": TEXT_KINDS,
    "int": ("float",),
    "float": ("int",),
    "list": ("texts",),
}


def _fits(have: Column, want: Column) -> bool:
    return "any" in (have.kind, want.kind) or have.kind in (want.kind, *_CONVERTIBLE.get(want.kind, ()))


def compile_steps(
    steps: Sequence[Step],
    settings: Settings,
    columns: Mapping[str, Source],
    describe: Callable[[Step], Description],
    *,
    load_all: bool,
    journaled: bool,
    where: str | None,
) -> Plan:
    """`describe` loads a step's plugin. Unless `load_all`, it is called only where the config does not say enough."""
    compiler = _Compiler(columns)
    exported = [path for source in settings.export.values() for path in alternatives(source)]
    named = [*exported, *(source for step in steps for source in _named_sources(step))]
    for step in steps:
        outputs_matter = any(source.startswith(f"{step.meta.name}.") for source in named)
        declared = step.meta.input_schema is not None and (step.meta.output_schema is not None or not outputs_matter)
        compiler.add(step, describe if load_all or not (declared and step.named) else None)
    problems = [*compiler.problems, *compiler.edges(), *compiler.settings(settings)]
    if journaled:
        problems += leaks(compiler.steps, [path for column in settings.may_store for path in compiler.in_data(column)])
    if len(problems) == len(compiler.failures) == 1:
        raise compiler.failures[0].at(file=where)
    if problems:
        raise CompileError(problems).at(file=where)
    return Plan(compiler.steps, compiler.unmapped)


def _named_sources(step: Step) -> list[str]:
    gated = [step.when] if isinstance(step.when, str) else list(step.when or ())
    mapped = [path for source in step.columns.values() for path in alternatives(source)]
    return [*mapped, *(step.meta.input_schema or ()), *gated, step.unless or ""]


class _Compiler:
    def __init__(self, columns: Mapping[str, Source]) -> None:
        self.steps: list[CompiledStep] = []
        self.problems: list[str] = []
        self.failures: list[Fatal] = []
        self.unmapped: dict[str, str] = {}
        self._columns = columns
        self._known: set[str] = set()  # the names that `columns` could map

    def in_data(self, name: str) -> list[str]:
        """The data's names for a column."""
        self._known.update(prefixes(name))
        if (found := split(name, self._columns.__contains__)) is None:
            return [name]
        column, keys = found
        return [".".join([path, *keys]) for path in alternatives(self._columns[column])]

    def _gate_in_data(self, step: Step, name: str) -> str:
        first, *others = self.in_data(name)
        if others:
            self.problems.append(f"step {step.meta.name!r} is gated by {name!r}, which cannot be a list of columns")
        return first

    def add(self, step: Step, describe: Callable[[Step], Description] | None) -> None:
        meta, options = step.meta, step.options
        backend, description = options.backend or "", None
        try:
            if not meta.journal and meta.distribution.kind == "remote":
                raise ConfigError("with journal = false it cannot be remote, since a cluster may spill rows to disk")
            backend = choose(step.plugin, options.command, options.backend, options.written)[1]
            description = describe(step) if describe else None
        except Fatal as failure:
            self.failures.append(failure.at(step=meta.name if step.named else None))
            self.problems.append(str(failure))

        when = step.when
        if isinstance(when, str):
            when = self._gate_in_data(step, when)
        elif when is not None:
            when = {self._gate_in_data(step, name): patterns for name, patterns in when.items()}
        reads, dispensable = self._reads(step, description)
        compiled = CompiledStep(
            meta=meta,
            plugin=step.label,
            backend=backend,
            options=options,
            weight=step.weight,
            reads=reads,
            dispensable=dispensable,
            adds=self._adds(step, description),
            when=when,
            unless=step.unless and self._gate_in_data(step, step.unless),
            description=description,
        )
        if not step.named:
            name = (description.name if description else meta.name).replace(".", "_")
            while name in (*_RESERVED, *map(head, compiled.sources), *(other.name for other in self.steps)):
                name += "_step"
            compiled = replace(compiled, meta=meta.model_copy(update={"name": name}))
        self.steps.append(compiled)

    def _reads(self, step: Step, description: Description | None) -> tuple[dict[str, Read], frozenset[str]]:
        who = f"step {step.meta.name!r}"
        types = description.needs if description else {}
        if "completion" in step.columns or "completion" in self._columns:
            types.pop("completion_with_tokens", None)  # that would be of another text
        for name, declared in (step.meta.input_schema or {}).items():
            wanted = types.get(name, declared)
            if not _fits(declared, wanted):
                self.problems.append(f"{who} declares {name!r} as {declared}, but its plugin reads it as {wanted}")
            types[name] = declared._replace(optional=declared.optional and wanted.optional)
        if description and description.reads_all:
            types |= {
                name: _ANY._replace(optional=True) for name in (*step.columns, *self._columns) if name not in types
            }
        for name in step.columns:
            if name not in types and description:
                self.problems.append(
                    f"{who} maps {name!r}{suggest(name, types)} in 'columns', but its plugin reads only {list(types)}"
                )
            types.setdefault(name, _ANY)

        reads = {}
        self._known.update(types)
        earlier = {other.name for other in self.steps}
        for name, column in types.items():
            paths = [path for own in alternatives(step.columns.get(name, name)) for path in self.in_data(own)]
            if name in step.columns or paths != [name]:
                column = column._replace(optional=False)  # or a misspelled source would pass as absent
            elif name in earlier:
                self.unmapped[name] = step.meta.name
            reads[name] = Read(paths[0] if len(paths) == 1 else tuple(paths), column)
        return reads, frozenset(name for name, column in types.items() if column.optional)

    def _adds(self, step: Step, description: Description | None) -> Schema | None:
        described = description.adds if description else None
        if step.meta.output_schema is None:
            return described
        declared = dict(step.meta.output_schema)
        who = f"step {step.meta.name!r} declares"
        if (reward := declared.pop("reward", _REWARD)).kind not in ("float", "any"):
            self.problems.append(f"{who} its reward as {reward}, but a reward is a float")
        if described is None:
            return Schema(declared)
        for name, column in declared.items():
            if name not in described and not column.optional:
                self.problems.append(f"{who} {name!r}{suggest(name, described)}, but its plugin adds {list(described)}")
            elif not _fits(described.get(name, column), column):
                self.problems.append(f"{who} {name!r} as {column}, but its plugin adds it as {described[name]}")
        return Schema({**described, **declared})

    def edges(self) -> Iterator[str]:
        names = [step.name for step in self.steps]
        for name in dict.fromkeys(names):
            if names.count(name) > 1:
                numbers = " and ".join(str(number) for number, other in enumerate(names, 1) if other == name)
                yield f"steps {numbers} are both named {name!r}; a step's name is a column, so it cannot be repeated"
            if name in _RESERVED or "." in name or not name.isprintable():
                yield f"step {name!r}: a name cannot be one of {_RESERVED}, or hold a dot or a control code"
            if any(head(path) == name for source in self._columns.values() for path in alternatives(source)):
                yield f"step {name!r} hides the data's column {name!r}; rename the step"
        for index, step in enumerate(self.steps):
            for gate in step.gates:
                who = f"step {step.name!r} is gated by"
                have = self._supplied(who, gate.source, index)
                if isinstance(have, str):
                    yield have
                elif have.kind in gate.refuses:
                    yield f"{who} {gate.source!r} and needs {gate.wants}, but step {head(gate.source)!r} gives {have}"
            for name, read in step.reads.items():
                yield from filter(None, (self._read_problem(index, name, read, path) for path in read.paths))
                if len(read.paths) > 1 and step.description and name == step.description.group_by:
                    yield f"step {step.name!r} groups by {name!r}, which cannot be a list of columns"

    def _read_problem(self, index: int, name: str, read: Read, source: str) -> str | None:
        step = self.steps[index]
        who = f"step {step.name!r} reads"
        have = self._supplied(who, source, index)
        if isinstance(have, str):
            return have
        if self.unmapped.get(source) and source == name and read.type.kind in TEXT_KINDS:
            return f"{who} the text {source!r} from the data, but step {source!r} hides that column; rename that step"
        if step.description is None:
            wanted = [read.type]
        elif name == step.description.group_by and any(head(source) == other.name for other in self.steps):
            return f"step {step.name!r} groups by {source!r} of step {head(source)!r}; groups must come from the data"
        else:
            wanted = [read.type, step.description.reads.get(name, _ANY)]
        for want in wanted:
            if not _fits(have, want):
                return f"{who} {source!r} as {want}, but step {head(source)!r} gives it as {have}"
        return None

    def _supplied(self, who: str, source: str, index: int) -> Column | str:
        """The type of a column as the step at `index` finds it, or why it cannot have it."""
        name, _, column = source.partition(".")
        place = next((place for place, step in enumerate(self.steps) if step.name == name), None)
        if place is None:
            return _ANY
        if place == index:
            return f"{who} {source!r}, but its own name hides that column of the data; rename the step"
        if place > index:
            return (
                f"{who} {source!r}, which the later step {name!r} adds; "
                "move that step up, or rename it if the data's column is meant"
            )
        if not column:
            return _REWARD
        if (adds := self.steps[place].adds) is None:
            return _ANY
        if column in adds:
            return adds[column]
        if any(prefix in adds and adds[prefix].kind in ("dict", "list", "any") for prefix in prefixes(column)):
            return _ANY
        known = [f"{name}.{added}" for added in adds]
        return f"{who} {source!r}{suggest(source, known)}, but step {name!r} adds {known or 'only its reward'}"

    def settings(self, settings: Settings) -> Iterator[str]:
        names = [step.name for step in self.steps]
        for name in settings.require:
            if name not in names:
                yield f"'require' names {name!r}{suggest(name, names)}, but the steps are {names}"
        exports = [(key, path) for key, source in settings.export.items() for path in alternatives(source)]
        for key, source in exports:
            who = f"'export' takes {key!r} from"
            if head(source) not in names:
                yield f"{who} {source!r}{suggest(head(source), names)}, but the steps are {names}"
            elif isinstance(problem := self._supplied(who, source, len(names)), str):
                yield problem
        if all(step.description for step in self.steps):
            for name in self._columns.keys() - self._known:
                yield f"column {name!r}{suggest(name, self._known)} is mapped, but the steps read {sorted(self._known)}"
