"""The pool of the two backends that run a plugin in this process, where no worker can be killed or replaced."""

import time
from abc import abstractmethod
from collections.abc import MutableSequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, NamedTuple, TypeVar

from rewardhost.host.description import Description
from rewardhost.host.runner import Pool
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import ROW, STOP, Supervisor, Worker

W = TypeVar("W", bound=Worker)
Progress = MutableSequence[int]

_SHARE_AFTER = 0.005  # seconds; a slice that runs longer gives its remaining rows to an idle instance


class _Running(NamedTuple):
    worker: Worker
    progress: Progress
    since: float


class InProcessPool(Pool, Generic[W]):
    """A lone instance runs on the thread that drives the pool. Several, or coroutines, run elsewhere."""

    supervisor: Supervisor[W]

    def __init__(self, description: Description, workers: list[W], concurrency: int | None = None) -> None:
        self.supervisor = Supervisor(description, len(workers), concurrency=concurrency)
        for worker in workers:
            worker.ready = True
            self.supervisor.add_worker(worker)
        self._per_row = description.per_row
        self._inline = len(workers) == 1 and concurrency is None
        self._forget_slices()

    def _forget_slices(self) -> None:
        self._running: dict[Slice, _Running] = {}
        self._futures: dict[Slice, Future[object]] = {}
        self._finished: SimpleQueue[Slice | None] = SimpleQueue()

    @abstractmethod
    def slice_size(self) -> int: ...

    @abstractmethod
    def new_progress(self) -> Progress: ...

    @abstractmethod
    def invoke(self, worker: W, slice: Slice, progress: Progress) -> object:
        """The slice's result, worked out on this thread."""

    @abstractmethod
    def begin(self, worker: W, slice: Slice, progress: Progress) -> Future[object]:
        """The slice's result, worked out elsewhere."""

    def turn(self) -> None:
        supervisor = self.supervisor
        for _, slice in supervisor.abandoned():
            self._futures[slice].cancel()
        for worker, slice in supervisor.assignments(self.slice_size):
            progress = self.new_progress()
            self._running[slice] = _Running(worker, progress, time.monotonic())
            if self._inline:
                supervisor.settle(worker, slice, self.invoke, worker, slice, progress)
                del self._running[slice]
                return
            self._begin(worker, slice, progress)
        if self._futures:
            self._collect()

    def _begin(self, worker: W, slice: Slice, progress: Progress) -> None:
        try:
            future = self._futures[slice] = self.begin(worker, slice, progress)
        except Exception as error:
            del self._running[slice]
            self.supervisor.refused(worker, slice, error)
        else:
            finished = self._finished
            future.add_done_callback(lambda _: finished.put(slice))

    def _collect(self) -> None:
        sharing = self._per_row and len(self.supervisor.workers) > 1 and self.supervisor.free()
        with suppress(Empty):
            slice = self._finished.get(timeout=_SHARE_AFTER if sharing else None)
            while True:
                if slice is not None:
                    worker: W = self._running.pop(slice).worker  # type: ignore[assignment]
                    self.supervisor.settle(worker, slice, self._futures.pop(slice).result)
                slice = self._finished.get_nowait()
        for slice, (_, progress, since) in self._running.items() if sharing else ():
            if not slice.stopped and 0 < progress[ROW] + 1 < slice.size and time.monotonic() - since > _SHARE_AFTER:
                self.supervisor.take_back(slice, progress)

    def wake(self) -> None:
        if not self._inline:
            self._finished.put(None)

    def interrupt(self, closing: bool) -> None:
        for slice, running in list(self._running.items()) if self._per_row else ():
            if slice.size > 1 and (closing or any(piece.job.cancelled for piece in slice.pieces)):
                slice.stopped = True
                running.progress[STOP] = 1
        self.wake()

    def reset(self) -> None:
        for running in self._running.values():
            running.progress[STOP] = 1
        for future in self._futures.values():
            future.cancel()
        self._forget_slices()

    def after_fork(self) -> None:
        self._forget_slices()
