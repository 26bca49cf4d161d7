"""The `python` backend: a plugin's hooks, called in this process."""

import logging
import sys
import threading
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from rewardhost.host import forks, wire
from rewardhost.host.description import Description
from rewardhost.host.errors import HandleClosed
from rewardhost.host.job import Job
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import Runner, settle

from .importer import PrivateImporter
from .plugin import PythonPlugin, unsendable
from .sources import snapshot

_IMMUTABLE = ("str", "plain_str", "float", "int", "bool")


class _Abandoned(BaseException):
    """The call was cancelled, or the plugin unloaded, while a thread waited for the event loop."""


class _LoopThread:
    """The plugin's one lasting event loop."""

    def __init__(self) -> None:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        self._loop = asyncio.new_event_loop()
        # asyncio's few threads would cap `to_thread` far below `concurrency`.
        self._loop.set_default_executor(ThreadPoolExecutor(sys.maxsize))
        self._waits: set[Any] = set()
        self._stopping = False
        threading.Thread(target=self._serve, name="rewardhost-loop", daemon=True).start()

    def _serve(self) -> None:
        import asyncio

        with asyncio.Runner(loop_factory=lambda: self._loop):
            while not self._stopping:
                with suppress(SystemExit, KeyboardInterrupt):  # a task raised it, and its waiter hears of it
                    self._loop.run_forever()

    def wait(self, awaitable: Awaitable[Any], job: Job | None) -> Any:
        import asyncio

        async def awaited() -> Any:
            return await awaitable

        future = asyncio.run_coroutine_threadsafe(awaited(), self._loop)
        self._waits.add(future)
        if job:
            job.on_cancel = future.cancel
        try:
            if job and job.cancelled:
                raise _Abandoned
            return future.result()
        except Exception:
            if future.cancelled():
                raise _Abandoned from None
            raise
        finally:
            future.cancel()
            self._waits.discard(future)

    def abandon(self) -> None:
        for future in list(self._waits):
            future.cancel()

    def close(self) -> None:
        def stop() -> None:
            self._stopping = True
            self._loop.stop()

        self._loop.call_soon_threadsafe(stop)


class PythonRunner(Runner):
    languages = frozenset({"python"})
    settings = frozenset({"concurrency"})

    def __init__(self, plugin: Reference, options: LoadOptions) -> None:
        code = snapshot(plugin)
        self._importer = PrivateImporter(code)
        self._loop: _LoopThread | None = None
        self._local = threading.local()
        self._closed = False
        self._new_locks()
        try:
            fatal = (KeyboardInterrupt, _Abandoned)
            self._plugin = PythonPlugin(
                self._importer, plugin.name, plugin.attribute, options.config, self._wait, fatal
            )
            self.description = Description.decode(self._plugin.description)
        except BaseException:
            self._release()
            raise
        self.sources = dict(code.files)
        if self._plugin.rows and self.description.asynchronous:
            self.capacity = self._plugin.rows.concurrency = options.concurrency
        self._immutable = {name for name, column in self.description.reads.items() if column.kind in _IMMUTABLE}
        self._new_locks()
        forks.watch(self)

    def _new_locks(self) -> None:
        # As in a worker, a plugin that is not async gets one call at a time, so it needs no locks of its own.
        self._turn: AbstractContextManager[object] = threading.RLock() if self.capacity == 1 else nullcontext()
        self._loop_lock = threading.Lock()

    def after_fork(self) -> None:
        self._loop = None
        self._new_locks()

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        with self._loop_lock:
            loop = self._loop = self._loop or _LoopThread()
        return loop.wait(awaitable, getattr(self._local, "job", None))

    def call(self, method: str, payload: Any) -> Any:
        try:
            return self._call(method, wire.copy(payload), [0, 0])
        except _Abandoned:
            raise HandleClosed("it was unloaded during the call") from None

    def _call(self, method: str, payload: Any, progress: list[int]) -> Any:
        with self._turn:
            if self._closed:
                raise HandleClosed("it was unloaded")
            result = self._plugin.call(method, payload, progress)
            if progress[1]:
                raise _Abandoned
            try:
                return wire.copy(result)
            except wire.Unsendable as error:
                raise unsendable(result, error) from None

    def run(self, job: Job) -> None:
        progress = [0, 0]
        job.on_cancel = lambda: progress.__setitem__(1, 1)
        self._local.job = job
        try:
            while job.pending and not job.cancelled:
                rows = job.take(sys.maxsize)
                payload = job.payload(rows)
                # The plugin gets what a worker would decode, and cannot change the caller's data.
                payload["columns"] = {
                    name: values.copy() if name in self._immutable else wire.copy(values)
                    for name, values in payload["columns"].items()
                }
                settle(job, rows, self._call, "score", payload, progress)
        except _Abandoned:
            if not job.cancelled:
                raise HandleClosed("it was unloaded during the call") from None
        finally:
            self._local.job = None

    def close(self) -> None:
        self._closed = True
        if self._loop:
            self._loop.abandon()
        with self._turn:
            try:
                self._plugin.close()
            except Exception:
                logging.getLogger(f"rewardhost.plugin.{self.description.name}").exception("shutdown failed")
            finally:
                self._release()

    def _release(self) -> None:
        self._importer.close()
        if self._loop:
            self._loop.close()
