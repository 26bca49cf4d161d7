"""A job on one load of a plugin, and the ways to wait for it. Here, no `on_fault` has been applied yet."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from . import wire
from .dispatcher import Dispatcher
from .errors import Fatal, RewardHostError, SchemaMismatch
from .job import Job
from .runner import Runner
from .scores import Batch, Scores

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Version:
    """One load of the code. The handle and each call in flight hold it; the last to let go closes it."""

    def __init__(self, runner: Runner, backend: str) -> None:
        self.runner = runner
        self.description = description = runner.description
        self.names = {"plugin": description.name, "backend": backend}
        self.dispatcher = Dispatcher(runner.pool)
        weakref.finalize(self, _close_unused, self.dispatcher)
        self.reads = description.needs


def _close_unused(dispatcher: Dispatcher) -> None:
    """Closing waits for the plugin, which an event loop must not, when it ends the last call on replaced code."""
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop():
        threading.Thread(target=dispatcher.close, name="rewardhost-closing").start()
    else:
        dispatcher.close()


class Call:
    """Make it, then `run` or `start` it, and take its `result`."""

    def __init__(self, version: Version, work: Batch | Job, converted: bool = False) -> None:
        self._dispatcher, self._names = version.dispatcher, version.names
        try:
            self._job = work if isinstance(work, Job) else Job(version.description, version.reads, work, converted)
        except wire.Unsendable as error:
            raise SchemaMismatch(f"a group_by value cannot be sent: {error}", **self._names) from None
        except Fatal as error:
            raise error.at(**self._names) from None
        else:
            self._version: Version | None = version
        finally:
            del version  # or a kept traceback would keep replaced code running

    def run(self) -> None:
        """Return when it is done."""
        try:
            self._dispatcher.run(self._job)
        except RewardHostError as error:
            self._job.error = error
        finally:
            self._version = None

    def start(self, on_done: Callable[[], object]) -> None:
        """Return at once. `on_done` is called on any thread, and must be quick."""
        self._job.on_done = on_done
        self._dispatcher.submit(self._job)

    async def arun(self) -> None:
        import asyncio

        loop = asyncio.get_running_loop()
        done = asyncio.Event()
        self.start(partial(call_on, loop, done.set))
        try:
            await done.wait()
        except BaseException:
            self.cancel()
            raise

    def cancel(self) -> None:
        self._dispatcher.cancel(self._job)
        self._version = None

    def result(self) -> Scores:
        self._version = None
        job = self._job
        job.on_done = None
        if job.error is None:
            return job.scores()
        error, job.error = job.error, None
        if isinstance(error, wire.Unsendable):
            error = job.unsendable(error)
        if isinstance(error, RewardHostError):
            error.at(**self._names)
        raise error


def call_on(loop: AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    """From any thread. A loop that has been closed has nobody left to tell."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(function, *arguments)
