"""The `python` backend: a plugin's hooks, called in this process."""

from __future__ import annotations

import gc
import logging
import os
import sys
from collections.abc import Awaitable
from concurrent.futures import CancelledError, Future
from functools import cache
from typing import TYPE_CHECKING, Any

from rewardhost.backends.in_process import InProcessPool, Progress
from rewardhost.host import wire
from rewardhost.host.description import Description
from rewardhost.host.errors import HandleClosed
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import Runner
from rewardhost.host.schema import SCALAR_KINDS
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import Worker

from .importer import FunctionImporter, PrivateImporter
from .plugin import PythonPlugin, unsendable
from .sources import snapshot, snapshots

if TYPE_CHECKING:
    from rewardhost.host.loop_thread import LoopThread


class PythonRunner(Runner):
    languages = frozenset({"python"})
    settings = frozenset({"concurrency"})

    def __init__(self, plugin: Reference, options: LoadOptions) -> None:
        importer: FunctionImporter | PrivateImporter
        if function := plugin.function:
            pack = cache(function.pack)
            # Hooks keep state in globals, of which each load must have its own.
            importer = FunctionImporter(pack().pickled if function.hooks else function, function.folder)
            code = snapshots(pack().modules) if plugin.track_reads else []
        else:
            importer = PrivateImporter(snapshot(plugin))
            code = [importer.code]
        loop = _Loop()
        try:
            running = PythonPlugin(
                importer,
                plugin.name,
                plugin.attribute,
                plugin.track_reads,
                options.config,
                loop.wait,
                (KeyboardInterrupt,),
            )
            self.description = description = Description.decode(running.description, options)
        except BaseException:
            importer.close()
            loop.close()
            raise
        self.sources = {path: source for one in code for path, source in one.files.items()}
        self.data_files = running.data_files
        concurrency = description.concurrency_under(options) if description.asynchronous else None
        self.pool = _PythonPool(description, running, importer, loop, concurrency)


class _Loop:
    """The plugin's event loop, started when it is first needed: importing asyncio takes a while."""

    def __init__(self) -> None:
        self._thread: LoopThread | None = None
        self._awaited: Future[Any] | None = None

    def submit(self, awaitable: Awaitable[Any]) -> Future[Any]:
        from rewardhost.host.loop_thread import LoopThread

        self._thread = self._thread or LoopThread()
        return self._thread.submit(awaitable)

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        future = self._awaited = self.submit(awaitable)
        try:
            return future.result()
        except CancelledError:
            if self._awaited is None:
                raise HandleClosed("it was unloaded during the call") from None
            raise
        finally:
            future.cancel()
            self._awaited = None

    def stop_waiting(self) -> None:
        future, self._awaited = self._awaited, None
        if future:
            future.cancel()

    def close(self) -> None:
        if self._thread:
            self._thread.close()

    def after_fork(self) -> None:
        self._thread = self._awaited = None


class _PythonPool(InProcessPool[Worker]):
    """As in a sidecar, a plugin that is not `async` gets one call at a time, so it needs no locks of its own."""

    def __init__(
        self,
        description: Description,
        plugin: PythonPlugin,
        importer: PrivateImporter | FunctionImporter,
        loop: _Loop,
        concurrency: int | None,
    ) -> None:
        super().__init__(description, [Worker()], concurrency)
        self._name = description.name
        self._plugin, self._importer, self._loop = plugin, importer, loop
        self._immutable = {name for name, column in description.reads.items() if column.kind in SCALAR_KINDS}

    def slice_size(self) -> int:
        return sys.maxsize if self._inline else 1

    def new_progress(self) -> Progress:
        return [-1, 0]

    def invoke(self, worker: Worker, slice: Slice, progress: Progress) -> object:
        process = os.getpid()
        try:
            return _as_sent(self._plugin.call(slice.job.method, self._payload(slice), progress))
        except BaseException as error:
            if os.getpid() != process:  # a child that the plugin forked must not go on as the host
                code = error.code if isinstance(error, SystemExit) else 1
                os._exit(code if isinstance(code, int) else int(code is not None))
            raise

    def begin(self, worker: Worker, slice: Slice, progress: Progress) -> Future[object]:
        method, payload = slice.job.method, self._payload(slice)

        async def result() -> object:
            return _as_sent(await self._plugin.acall(method, payload))

        return self._loop.submit(result())

    def _payload(self, slice: Slice) -> Any:
        """What a worker would decode, so that the plugin cannot change the caller's data."""
        payload = slice.payload()
        if not slice.job.columns:
            return wire.copy(payload)
        columns = {
            name: values.copy() if name in self._immutable else wire.copy(values)
            for name, values in payload["columns"].items()
        }
        return {"rows": payload["rows"], "columns": columns}

    def interrupt(self, closing: bool) -> None:
        super().interrupt(closing)
        pieces = [piece for slice in list(self._running) for piece in slice.pieces]
        if pieces and (closing or all(piece.job.cancelled for piece in pieces)):
            self._loop.stop_waiting()

    def after_fork(self) -> None:
        super().after_fork()
        self._loop.after_fork()

    def close(self) -> None:
        self.reset()
        try:
            self._plugin.close()
        except Exception:
            logging.getLogger(f"rewardhost.plugin.{self._name}").exception("shutdown failed")
        finally:
            self._importer.close()
            self._loop.close()
            del self._plugin, self._importer
            gc.collect()  # a module and its functions refer to each other, and may hold a model


def _as_sent(result: Any) -> Any:
    try:
        return wire.copy(result)
    except wire.Unsendable as error:
        raise unsendable(result, error) from None
