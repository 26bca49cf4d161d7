"""A loaded plugin."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import forks, wire
from .description import Description
from .errors import (
    CallFailed,
    ConfigError,
    Fatal,
    HandleClosed,
    PluginContract,
    PluginFault,
    SchemaMismatch,
    suggest,
)
from .job import Job
from .meta import Distribution
from .options import LoadOptions
from .reference import Reference, choose, registered
from .reply import tidy
from .runner import Runner
from .schema import Column
from .scores import Batch, Fault, Scores

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


class _Version:
    """One load of the code. The handle and each call in flight hold it; the last to let go closes it."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.close = weakref.finalize(self, runner.close)
        self.reads = dict(runner.description.reads)
        if (group_by := runner.description.group_by) is not None:
            self.reads[group_by] = Column(self.reads.get(group_by, Column("any")).kind)


class Handle:
    """What `PluginHost.load` returns. It is a `Scorer`, and safe to use from many threads."""

    reference: Reference
    backend: str
    description: Description
    sources: Mapping[str, bytes]
    """The plugin's file and the local files that it imports or includes, as they were when loaded."""

    def __init__(self, plugin: str | None, options: LoadOptions, distribution: Distribution) -> None:
        self.options = options
        self.distribution = distribution
        self.reference, self.backend = choose(plugin, options.command, options.backend, options.written)
        try:
            self._config = wire.pack(options.config)
        except wire.Unsendable as error:
            raise ConfigError(f"config should hold plain data: {error}") from None
        self._version: _Version | None = None
        self._closers: list[weakref.finalize[Any, Any]] = []
        self._closed = False
        self._threads: ThreadPoolExecutor | None = None
        forks.watch(self)
        self._load()

    @property
    def name(self) -> str:
        return self.reference.name if self._version is None else self.description.name

    def __repr__(self) -> str:
        return f"<Handle {self.name!r} on {self.backend!r}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Handle cannot be pickled; load the plugin in the process that uses it")

    def score(self, batch: Batch) -> Scores:
        return self._score(batch, None)

    async def ascore(self, batch: Batch) -> Scores:
        """`score`, without blocking the event loop. Cancelling it stops the work."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        capacity = self._current().runner.capacity
        # Threads of its own, so that a slow plugin cannot use up those of another.
        threads = self._threads = self._threads or ThreadPoolExecutor(capacity + 1, "rewardhost-ascore")
        started: list[Job | None] = []
        try:
            return await asyncio.wrap_future(threads.submit(self._score, batch, started))
        except asyncio.CancelledError:
            started.append(None)
            if job := started[0]:
                job.cancel()
            raise

    def _score(self, batch: Batch, started: list[Job | None] | None) -> Scores:
        version = self._current()
        try:
            job = Job(version.runner.description, version.reads, batch)
            if started is not None:
                started.append(job)
                if started[0] is None:  # cancelled while the columns were being converted
                    job.cancel()
            try:
                version.runner.run(job)
            except wire.Unsendable as error:
                raise job.unsendable(error) from None
        except Fatal as error:
            raise self._named(error) from None
        except wire.Unsendable as error:
            raise self._named(SchemaMismatch(f"a group_by value cannot be sent: {error}")) from None
        finally:
            del version  # or a kept traceback would keep replaced code running
        scores = job.scores()
        if scores.faults:
            self._apply_policy(scores)
        return scores

    def _apply_policy(self, scores: Scores) -> None:
        raising = []
        for fault in scores.faults:
            action = self.options.action(fault.kind)
            if action == "raise":
                raising.append(fault)
            elif action != "skip":
                scores.rewards[fault.row] = action
        if raising:
            kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(fault.kind for fault in raising).items())
            raise PluginFault(
                f"plugin {self.name!r} on backend {self.backend!r} faulted on {len(raising)} of "
                f"{len(scores.rewards)} rows ({kinds}). The other rows' results are in this error's .scores; "
                f"on_fault lets faults pass. Row {raising[0].row}: {raising[0].message}",
                scores,
            )

    def call(self, method: str, payload: Any = None) -> Any:
        """One round trip to one instance of the plugin."""
        if not (method.isascii() and method.isprintable() and len(method) <= 200):
            raise ConfigError("a method's name should be at most 200 printable ASCII characters")
        version = self._current()
        try:
            return version.runner.call(method, payload)
        except CallFailed as failure:
            fault = Fault(0, failure.kind, tidy(failure.message))  # type: ignore[arg-type]
            raise PluginFault(
                f"plugin {self.name!r} on backend {self.backend!r} failed in {method!r}: {fault.message}",
                Scores([None], {}, [fault]),
            ) from None
        except wire.Unsendable as error:
            raise SchemaMismatch(f"the payload cannot be sent: {error}") from None
        except Fatal as error:
            raise self._named(error) from None
        finally:
            del version

    def _current(self) -> _Version:
        if self._closed or self._version is None:
            raise HandleClosed(f"plugin {self.name!r} was unloaded; load it again")
        return self._version

    def _named(self, error: Fatal) -> Fatal:
        if isinstance(error, PluginContract):
            error.plugin, error.backend = self.name, self.backend
        else:
            error.args = (f"plugin {self.name!r} on backend {self.backend!r}: {tidy(str(error))}",)
        return error

    def _load(self) -> None:
        options = self.options.model_copy(update={"config": wire.unpack(self._config)})
        try:
            version = _Version(self._start(options))
            try:
                _check_settings(version.runner.description, options)
            except ConfigError:
                version.close()
                raise
        except Fatal as error:
            raise self._named(error) from None
        self._closers = [*(close for close in self._closers if close.alive), version.close]
        self.description, self.sources = version.runner.description, version.runner.sources
        self._version = version
        if self._closed:
            version.close()

    def _start(self, options: LoadOptions) -> Runner:
        runner: Runner | None = None
        if self.distribution.kind != "local":
            for placement in registered("placements").values():
                # A placement gives None where it leaves the plugin to this machine.
                runner = runner or placement.load()(self.reference, self.backend, options, self.distribution)
            if runner is None and self.distribution.kind == "remote":
                raise ConfigError(f"nothing that is installed can place it on {self.distribution}")
        return runner or registered("backends")[self.backend].load()(self.reference, options)

    def _reload(self) -> None:
        self._current()
        self._load()
        self._threads = None  # the new code may take another number of calls at once

    def _close(self) -> None:
        self._closed = True
        self._threads = None  # they end once the calls that are queued for them have
        for close in self._closers:
            close()

    def after_fork(self) -> None:
        self._threads = None


def _check_settings(description: Description, options: LoadOptions) -> None:
    if "concurrency" in options.written and not description.asynchronous:
        raise ConfigError("'concurrency' is for an async def reward, and this is not one; see 'workers'")
    if (known := description.options) is not None:
        for key in options.config.keys() - known.keys():
            raise ConfigError(
                f"unknown config key {key!r}{suggest(key, known)}; it takes {', '.join(known) or 'no config'}"
            )
