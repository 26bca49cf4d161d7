"""The `c` backend: a library in this process, called through cffi."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rewardhost.backends.in_process import InProcessPool, Progress
from rewardhost.host import wire
from rewardhost.host.description import Description
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import SLICE_BYTES, Runner
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import ROW, Worker

from .compiler import build
from .library import Instance, counters

_SLICE_BYTES = 2 * SLICE_BYTES  # no pipe is in the way, and no second copy
_MOST_ROWS = 4096  # of a slice; Ctrl-C is seen between slices


class CRunner(Runner):
    languages = frozenset({"c"})
    settings = frozenset({"workers", "cflags"})

    def __init__(self, plugin: Reference, options: LoadOptions) -> None:
        assert plugin.path
        library, self.sources = build(plugin.path, options.cflags)
        workers: list[_CWorker] = []
        try:
            for _ in range(options.workers or 1):
                workers.append(_CWorker(str(library), options.config))
            self.description = Description.decode(workers[0].instance.description, options)
        except BaseException:
            for worker in workers:
                worker.instance.close()
            raise
        self.pool = _CPool(self.description, workers)


class _CWorker(Worker):
    """An instance, and what a thread needs to use it alone."""

    def __init__(self, library: str, config: dict[str, Any]) -> None:
        super().__init__()
        self._library, self._config = library, config
        self.create()

    def create(self) -> None:
        self.instance = Instance(self._library, self._config)
        self.encoder = wire.Encoder()
        self.lock = threading.Lock()  # after an interrupt, a thread may still be inside the instance


class _CPool(InProcessPool[_CWorker]):
    _threads: ThreadPoolExecutor | None = None
    _rows_that_fit = 1024

    def slice_size(self) -> int:
        share = -(-self.supervisor.backlog.rows // len(self.supervisor.free()))
        return min(share, self._rows_that_fit)

    def new_progress(self) -> Progress:
        progress: Progress = counters()
        progress[ROW] = -1  # or its rows could be taken back before they are packed
        return progress

    def invoke(self, worker: _CWorker, slice: Slice, progress: Progress) -> object:
        with worker.lock, worker.encoder.encode(slice.payload(), scalars=slice.is_bulk) as packed:
            if slice.sent > 16:
                self._rows_that_fit = min(_SLICE_BYTES * slice.sent // len(packed) + 17, _MOST_ROWS)
            return wire.unpack(worker.instance.call(slice.job.method, packed, progress))

    def begin(self, worker: _CWorker, slice: Slice, progress: Progress) -> Future[object]:
        self._threads = self._threads or ThreadPoolExecutor(self.supervisor.size, "rewardhost-c")
        return self._threads.submit(self.invoke, worker, slice, progress)

    def after_fork(self) -> None:
        super().after_fork()
        self._threads = None
        for worker in self.supervisor.workers:
            if worker.lock.locked():  # another thread was inside of it, so it is in no known state
                worker.create()

    def close(self) -> None:
        self.reset()
        if self._threads:
            self._threads.shutdown()
        for worker in self.supervisor.workers:
            worker.instance.close()
