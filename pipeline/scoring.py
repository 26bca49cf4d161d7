"""The pipeline: compiles its steps, owns their plugins, and takes each batch through them."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Generator, Iterable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from rewardhost.host import forks
from rewardhost.host.description import Description
from rewardhost.host.enforcement import blank_answers, check_inputs, check_outputs
from rewardhost.host.errors import ConfigError, Fatal, HandleClosed, PluginContract, SchemaMismatch, show
from rewardhost.host.events import emit, log
from rewardhost.host.handle import Handle
from rewardhost.host.plugin_host import PluginHost
from rewardhost.host.scores import Batch, Columns, Fault, Rows, Scores
from rewardhost.journal.run_files import path_of

from . import config
from .compiler import compile_steps
from .config import Settings, Step
from .errors import listed
from .plan import CompiledStep, Plan
from .table import Table, spread, take
from .total import Outcome, combine, fault_error

if TYPE_CHECKING:
    from .recorder import Recorder

# Scoring is written once, as a generator: it yields each call of a plugin, and is sent the result.
# `score` and `ascore` differ only in how they make that call.
_Work = Generator[tuple[Handle, Columns], Scores, Scores]


class Pipeline:
    """Steps in order over one table. It is a `Scorer`, and safe to use from many threads and after a fork.

    Args:
        require: A row faults if none of these steps applied.
        may_store: Columns of a `journal = false` step that other steps may journal.
        export: Keys that a trainer adapter reports, each with the step's column that it comes from.
        on_none: What a trainer that cannot mask a row gets in place of `None`.
        columns: The data's name for a column, for every step.
        run: An id, which starts or resumes a journaled run.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        *,
        require: Sequence[str] = (),
        may_store: Sequence[str] = (),
        export: Mapping[str, str] | None = None,
        on_none: float | None = None,
        columns: Mapping[str, str] | None = None,
        run: str | None = None,
        _file: str | None = None,
    ) -> None:
        self._steps = list(steps)
        self._columns = dict(columns or {})
        self._file = _file
        problems = [f"a step should be a Step, not {show(step)}" for step in self._steps if not isinstance(step, Step)]
        if not self._steps:
            problems.append("a pipeline needs at least one step")
        if not all(name and isinstance(name, str) for pair in self._columns.items() for name in pair):
            problems.append(f"'columns' should map names to names, but is {show(columns)}")
        written = {"require": require, "may_store": may_store, "export": export or {}, "on_none": on_none}
        settings = config.parse(Settings, written, problems)
        if settings is None or problems:
            raise ConfigError(listed(problems))
        self._settings = settings
        self.require = tuple(settings.require)
        self.may_store = tuple(settings.may_store)
        self.export = settings.export
        self.on_none = settings.on_none
        self.run = run
        self.fault_blank_answers = False
        """Set this to make a blank `answer` an `input` fault of each step that would get it, whatever the plugin."""

        self._host = PluginHost()
        self._handles: dict[Step, Handle] = {}
        self._loaded: list[Handle] = []
        self._recorder: Recorder | None = None
        self._closed = False
        self._loading = threading.Lock()
        forks.watch(self)
        try:
            self._plan = self._compile(load_all=False)
            self.seconds = {step.name: 0.0 for step in self.steps}
            """The time spent in each step so far."""
            if run is not None:
                from .recorder import Recorder

                self._recorder = Recorder(run, self.load()._plan, self._loaded, self.require)
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], run: str | None = None, columns: Mapping[str, str] | None = None
    ) -> Self:
        """From a TOML file of `[[step]]` tables."""
        steps, settings = config.read(path)
        written = settings.model_dump(include=set(Settings.model_fields))
        return cls(steps, **written, columns=columns, run=run, _file=os.fspath(path))

    @property
    def steps(self) -> list[CompiledStep]:
        return self._plan.steps

    # A plugin may read more than its step declares, so these load the plugins.

    @property
    def inputs(self) -> Mapping[str, bool]:
        """The top-level columns of the data that steps may read, and whether every batch must have each."""
        return self.load()._plan.inputs

    @property
    def reads_all(self) -> bool:
        """Whether some step takes every column of the data."""
        return self.load()._plan.reads_all

    @property
    def group_by(self) -> list[str]:
        """The columns of the data that steps group rows by. A batch must hold whole groups."""
        return list(dict.fromkeys(self.load()._plan.group_by))

    @property
    def files(self) -> list[str]:
        """What it runs from and journals to, which nothing should overwrite."""
        files = [word for handle in self.load()._loaded for word in (*handle.sources, *(handle.options.command or ()))]
        return files + ([str(path_of(self.run))] if self.run else [])

    def load(self) -> Self:
        """Start the plugins that compiling did not need, and check them against what their steps declare."""
        if self._closed:
            raise HandleClosed("this Pipeline is closed; make a new one")
        if not self._loaded:
            with self._loading:
                if not self._loaded:
                    self._plan = self._compile(load_all=True)
                    self._loaded = [self._handles[step] for step in self._steps]
        return self

    def _compile(self, load_all: bool) -> Plan:
        return compile_steps(
            self._steps,
            self._settings,
            self._columns,
            self._describe,
            load_all=load_all,
            journaled=self.run is not None,
            where=self._file,
        )

    def _describe(self, step: Step) -> Description:
        if step not in self._handles:
            # The policy is applied to the whole batch, after the last step.
            options = {key: getattr(step.options, key) for key in step.options.model_fields_set - {"on_fault"}}
            place = step.meta.distribution if step.meta.journal else "local"
            self._handles[step] = self._host.load(step.plugin, distribution=place, on_fault="skip", **options)
        return self._handles[step].description

    def check(self, batch: Batch) -> None:
        """Raises `SchemaMismatch` with all that a sample of the data lacks or has wrong. Nothing is scored."""
        Table(self._plan, batch).check(thorough=True)

    def score(self, batch: Batch) -> Scores:
        """The total as `rewards`, and each step's `NAME` and `NAME.COLUMN` as `columns`.

        If a fault's policy is "raise", `PluginFault` comes after every step has run, and holds these scores.
        """
        work = self._work(batch)
        try:
            handle, inputs = next(work)
            while True:
                try:
                    scores = handle.score(inputs)
                except BaseException as error:
                    work.throw(error)
                handle, inputs = work.send(scores)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    async def ascore(self, batch: Batch) -> Scores:
        """`score`, without blocking the event loop. Cancelling it stops the work."""
        if not self._loaded:
            import asyncio

            await asyncio.to_thread(self.load)
        work = self._work(batch)
        try:
            handle, inputs = next(work)
            while True:
                try:
                    scores = await handle.ascore(inputs)
                except BaseException as error:
                    work.throw(error)
                handle, inputs = work.send(scores)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    def _work(self, batch: Batch) -> _Work:
        if self._closed or not self._loaded:
            self.load()
        plan = self._plan
        table = Table(plan, batch)
        if len(plan.steps) > 1:  # a first step finds its own problems before it scores
            table.check(thorough=False)
        page = self._recorder and self._recorder.page(table)
        verbose = log.isEnabledFor(logging.INFO)
        try:
            for step, handle in zip(plan.steps, self._loaded, strict=True):
                began = perf_counter()
                rows, undecided = table.select(step)
                effect = page.recall(step, rows, undecided) if page and step.meta.journal else None
                todo = effect.todo if effect else rows
                if verbose:
                    emit("started", step.name, len(todo))
                scores = yield from _call(step, handle, table, todo, self.fault_blank_answers)
                if effect:
                    scores = effect.finish(scores)
                if scores.faults:
                    undecided = {*undecided, *(fault.row for fault in scores.faults)}
                table.add(step.name, Outcome(scores, undecided))

                self.seconds[step.name] += (seconds := perf_counter() - began)
                if verbose or scores.faults:
                    for event, count in (("replayed", len(rows) - len(todo)), ("faulted", len(scores.faults))):
                        if count:
                            emit(event, step.name, count, seconds)
                    emit("finished", step.name, len(todo), seconds)
        except BaseException:
            if page:
                page.abandon()
            raise
        scores, raising = combine(plan.terms, self.require, table.outcomes)
        if raising:
            raise fault_error(scores, raising)
        return scores

    def close(self) -> None:
        """Unload the plugins, and let go of the run."""
        self._closed = True
        try:
            self._host.close()
        finally:
            if self._recorder:
                self._recorder.close()

    def after_fork(self) -> None:
        self._loading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Pipeline of {', '.join(step.name for step in self.steps)}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Pipeline cannot be pickled; make it in the process that uses it")


def _call(step: CompiledStep, handle: Handle, table: Table, rows: Rows, fault_blanks: bool) -> _Work:
    """One step's scores for the whole batch, of which its plugin gets `rows`."""
    meta, count = step.meta, table.count
    inputs = table.inputs(step, rows) if rows else {}
    refused: list[Fault] = []
    try:
        found = check_inputs(step.name, meta.input_schema, inputs) if meta.input_schema else {}
        if fault_blanks and "answer" in inputs:
            found |= blank_answers(
                inputs["answer"], step.reads["answer"].source if "answer" in step.reads else "answer"
            )
        if found:
            refused = [Fault(rows[at], "input", reason) for at, reason in found.items()]
            kept = [at for at in range(len(rows)) if at not in found]
            inputs, rows = {name: take(values, kept) for name, values in inputs.items()}, [rows[at] for at in kept]
        scores = (yield handle, inputs) if rows else Scores([])
    except PluginContract as breach:
        breach.row = None if breach.row is None else rows[breach.row]
        breach.expected += f" in step {step.name!r}"
        raise
    except Fatal as error:
        if isinstance(error, SchemaMismatch):
            table.check_types(step, inputs, rows)
        error.args = (f"step {step.name!r}: {error}",)
        raise

    if len(rows) < count:
        faults = refused + [Fault(rows[fault.row], fault.kind, fault.message) for fault in scores.faults]
        columns = {name: spread(values, rows, count) for name, values in scores.columns.items()}
        scores = Scores(spread(scores.rewards, rows, count), columns, sorted(faults, key=lambda fault: fault.row))
    if meta.output_schema is not None:
        faulted = {fault.row for fault in scores.faults}
        scored = [row for row in rows if row not in faulted]
        check_outputs(step.name, meta.output_schema, {**scores.columns, "reward": scores.rewards}, scored)
    if not rows or meta.output_schema is not None:
        for name in step.adds or ():
            scores.columns.setdefault(name, [None] * count)
    return scores
