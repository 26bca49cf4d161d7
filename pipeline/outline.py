"""What a caller must know of a pipeline, as plain data, so that it can know the same of one on a server."""

from typing import Self

import msgspec

from rewardhost.host.paths import alternatives, head
from rewardhost.host.schema import SCALAR_KINDS, TEXT_KINDS

from .scoring import Pipeline
from .secrecy import leaks


class Outline(msgspec.Struct, frozen=True):
    steps: list[str]
    inputs: list[str]
    """The top-level columns that steps may read."""
    whole: list[str]
    """Those of them that some step gets as they are, and not as text."""
    reads_all: bool
    grouped: dict[str, str]
    """For each step with a `group_by`, that column."""
    adds: dict[str, dict[str, str] | None]
    """For each step, the type of each further column. `None` is "unknown"."""
    routed: list[str]
    """The steps that are required, or else those that only some values of a column get."""
    export: dict[str, list[str]]
    on_none: float | None
    may_skip: bool
    """Some step's `on_fault` leaves a row without a reward."""

    private: list[str]
    """The steps with `journal = false`."""
    secrets: list[str] | None
    """The columns that those read, and that may not be stored. `None` is all but `may_store`."""
    may_store: list[str]
    leaks: list[str]
    """Why no run of it may be recorded."""
    small: list[str]
    """The columns that steps are gated by, or read as text or numbers."""

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        inputs = list(pipeline.inputs)  # which loads the plugins
        steps = pipeline.steps
        reads = [(head(path), read.type.kind) for step in steps for read in step.reads.values() for path in read.paths]
        small = [name for name, kind in reads if kind in (*TEXT_KINDS, *SCALAR_KINDS)]
        small += [head(gate.source) for step in steps for gate in step.gates]
        private = [step for step in steps if not step.meta.journal]
        secrets = {head(path) for step in private for read in step.reads.values() for path in read.paths}
        return cls(
            steps=[step.name for step in steps],
            inputs=inputs,
            whole=sorted({name for name, kind in reads if kind not in TEXT_KINDS}),
            reads_all=pipeline.reads_all,
            grouped={step.name: step.group_by for step in steps if step.group_by},
            adds={
                step.name: None if step.adds is None else {n: c.kind for n, c in step.adds.items()} for step in steps
            },
            routed=list(pipeline.require) or [step.name for step in steps if isinstance(step.when, dict)],
            export={key: list(alternatives(source)) for key, source in pipeline.export.items()},
            on_none=pipeline.on_none,
            may_skip=any("skip" in step.term.on_fault.values() for step in steps),
            private=[step.name for step in private],
            secrets=None if any(step.reads_all for step in private) else sorted(secrets - {*pipeline.may_store}),
            may_store=list(pipeline.may_store),
            leaks=list(leaks(steps, pipeline.may_store)),
            small=sorted({*small} & {*inputs}),
        )

    def reads(self, column: str) -> bool:
        return self.reads_all or column in self.inputs
