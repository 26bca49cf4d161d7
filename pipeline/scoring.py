"""The pipeline: owns its steps' plugins and its run, and waits for the steps' calls, on a thread or on a loop."""

from __future__ import annotations

import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self

from rewardhost.host import forks
from rewardhost.host.call import call_on
from rewardhost.host.errors import ConfigError, HandleClosed, show
from rewardhost.host.scores import Batch, Scores
from rewardhost.journal.run_files import path_of

from . import config
from .batch_run import BatchRun, Task
from .config import Settings, Step
from .errors import listed
from .loaded import LoadedSteps
from .plan import CompiledStep
from .table import Table

if TYPE_CHECKING:
    from .recorder import Recorder

Names = Mapping[str, str | Sequence[str]]


class Pipeline:
    """Steps over one table. It is a `Scorer`, and safe to use from many threads and after a fork.

    Args:
        require: A row faults if none of these steps applied.
        may_store: Columns of a `journal = false` step that other steps may journal.
        export: Keys that a trainer adapter reports, each with the step's column that it comes from.
        on_none: What a trainer that cannot mask a row gets in place of `None`.
        columns: The data's name for a column, for every step.
        run: An id, which starts or resumes a journaled run.

    In `export` and `columns`, a list of columns means the first that is not `None`.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        *,
        require: Sequence[str] = (),
        may_store: Sequence[str] = (),
        export: Names | None = None,
        on_none: float | None = None,
        columns: Names | None = None,
        run: str | None = None,
        _file: str | None = None,
    ) -> None:
        steps = list(steps)
        problems = [f"a step should be a Step, not {show(step)}" for step in steps if not isinstance(step, Step)]
        if not steps:
            problems.append("a pipeline needs at least one step")
        written = {"require": require, "may_store": may_store, "export": export or {}, "on_none": on_none}
        settings = config.parse(Settings, written, problems)
        renaming = config.parse(config.Renaming, {"columns": columns or {}}, problems)
        if settings is None or renaming is None or problems:
            raise ConfigError(listed(problems))
        self.run = run
        self._columns = renaming.columns
        self._file = _file
        self._path = _file and os.path.abspath(os.path.expanduser(_file))
        self._recorder: Recorder | None = None
        self._closed = False
        self._loading = threading.Lock()
        forks.watch(self)

        self._current = LoadedSteps(steps, settings, self._columns, _file, journaled=run is not None)
        self._all_loads = weakref.WeakSet([self._current])
        self.seconds: dict[str, float] = defaultdict(float, {step.name: 0.0 for step in self.steps})
        """The time spent in each step so far."""
        if run is not None:
            from .recorder import Recorder

            try:
                self._recorder = Recorder(run, self._loaded())
            except BaseException:
                self.close()
                raise

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], run: str | None = None, columns: Names | None = None) -> Self:
        """From a TOML file of `[[step]]` tables."""
        steps, settings = config.read(path)
        written = {key: getattr(settings, key) for key in Settings.model_fields}
        return cls(steps, **written, columns=columns, run=run, _file=os.fspath(path))

    @property
    def steps(self) -> list[CompiledStep]:
        return self._current.plan.steps

    @property
    def require(self) -> tuple[str, ...]:
        return tuple(self._current.settings.require)

    @property
    def may_store(self) -> tuple[str, ...]:
        return tuple(self._current.settings.may_store)

    @property
    def export(self) -> Mapping[str, str | tuple[str, ...]]:
        return self._current.settings.export

    @property
    def on_none(self) -> float | None:
        return self._current.settings.on_none

    # A plugin may read more than its step declares, so these load the plugins.

    @property
    def inputs(self) -> Mapping[str, bool]:
        """The top-level columns of the data that steps may read, and whether every batch must have each."""
        return self._loaded().plan.inputs

    @property
    def reads_all(self) -> bool:
        """Whether some step takes every column of the data."""
        return self._loaded().plan.reads_all

    @property
    def group_by(self) -> list[str]:
        """The columns of the data that steps group rows by. A batch must hold whole groups."""
        return list(dict.fromkeys(self._loaded().plan.group_by))

    @property
    def files(self) -> list[str]:
        """What it runs from and journals to, which nothing should overwrite."""
        files = [str(path_of(self.run))] if self.run else []
        for handle in self._loaded().handles:
            files += [*handle.sources, *handle.data_files, *(handle.options.command or ())]
        return files

    def load(self) -> Self:
        """Start the plugins that compiling did not need, and check them against what their steps declare."""
        self._loaded()
        return self

    def _loaded(self) -> LoadedSteps:
        if self._closed or not self._current.handles:
            with self._loading:
                self._refuse_if_closed()
                if not self._current.handles:
                    self._current.load_all()
                self._refuse_if_closed()
        return self._current

    def _refuse_if_closed(self) -> None:
        if self._closed:
            self._current.close()  # for what was loaded while another thread closed it
            raise HandleClosed("this Pipeline is closed; make a new one")

    def reload(self) -> None:
        """Run the plugins, and the config file if it has one, as they are now. Calls in flight finish as they began.

        If anything does not load or fit, this raises, and all of the old keep serving.
        """
        with self._loading:
            self._refuse_if_closed()
            steps, settings = self._current.latest_steps(), self._current.settings
            if self._path:
                steps, settings = config.read(self._path)
            new = LoadedSteps(steps, settings, self._columns, self._file, journaled=self.run is not None)
            try:
                new.load_all()
                if self._recorder:
                    self._recorder.continue_with(new)
            except BaseException:
                new.close()
                raise
            self._all_loads.add(new)
            self._current.report()
            self._current = new
            self._refuse_if_closed()

    def check(self, batch: Batch) -> None:
        """Raises `SchemaMismatch` with all that a sample of the data lacks or has wrong. Nothing is scored."""
        Table(self._current.plan, batch).check(thorough=True)

    def score(self, batch: Batch) -> Scores:
        """The total as `rewards`, and each step's `NAME` and `NAME.COLUMN` as `columns`.

        If a fault's policy is "raise", `PluginFault` comes after every step has run, and holds these scores.
        """
        run = BatchRun(self._loaded(), batch, self._recorder, self.seconds)
        done: SimpleQueue[Task] = SimpleQueue()
        try:
            while run.waiting or run.running:
                tasks = run.begin_ready()
                own = _for_this_thread(run, tasks)
                for task in tasks:
                    if task is not own:
                        task.start(done.put)
                if own:
                    own.call.run()
                    run.finish(own)
                elif run.running:
                    run.finish(done.get())
            run.raise_failure()
        except BaseException:
            run.abandon()
            raise
        return run.scores()

    async def ascore(self, batch: Batch) -> Scores:
        """`score`, without blocking the event loop. Cancelling it stops the work."""
        import asyncio

        if not self._current.handles:
            await asyncio.to_thread(self.load)
        run = BatchRun(self._loaded(), batch, self._recorder, self.seconds)
        done: asyncio.Queue[Task] = asyncio.Queue()
        tell_loop = partial(call_on, asyncio.get_running_loop(), done.put_nowait)
        try:
            while run.waiting or run.running:
                for task in run.begin_ready():
                    task.start(tell_loop)
                if run.running:
                    run.finish(await done.get())
            run.raise_failure()
        except BaseException:
            run.abandon()
            raise
        return run.scores()

    def close(self) -> None:
        """Unload the plugins, and let go of the run."""
        self._closed = True
        with ExitStack() as stack:
            if self._recorder:
                stack.callback(self._recorder.close)
            for loaded in list(self._all_loads):
                stack.callback(loaded.close)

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


def _for_this_thread(run: BatchRun, tasks: list[Task]) -> Task | None:
    """The task that the caller may run itself, unless the end of another would then leave a step waiting.

    A plugin on the `python` backend comes first, since it may count on the caller's thread, as for signals.
    """
    if not tasks or (run.waiting and len(run.running) > 1):
        return None
    for task in tasks:
        if task.step.backend == "python":
            return task
    return tasks[0]
