"""The `c` backend: a library in this process, called through cffi."""

import threading
from typing import Any

from rewardhost.host import forks, wire
from rewardhost.host.description import Description
from rewardhost.host.errors import CallFailed, HandleClosed
from rewardhost.host.job import Job
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import SLICE_BYTES, Runner, settle

from .compiler import build
from .library import Instance, counters

_SLICE_BYTES = 2 * SLICE_BYTES  # no pipe is in the way, and no second copy
_MOST_ROWS = 4096  # of a slice; Ctrl-C is seen between slices
_SLICES_A_THREAD = 4  # so that a slow slice does not leave the other threads idle


class _Lane:
    """An instance, and what a thread needs to use it alone."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.encoder = wire.Encoder()
        self.lock = threading.Lock()


class CRunner(Runner):
    languages = frozenset({"c"})
    settings = frozenset({"workers", "cflags"})

    def __init__(self, plugin: Reference, options: LoadOptions) -> None:
        assert plugin.path
        library, self.sources = build(plugin.path, options.cflags)
        self.capacity = options.workers or 1
        self._library, self._config = str(library), options.config
        self._lanes: list[_Lane] = []
        self._threads: Any = None
        self._closed = False
        self._slice = 1024
        try:
            for _ in range(self.capacity):
                self._lanes.append(self._create())
            self.description = Description.decode(self._lanes[0].instance.description)
        except BaseException:
            self.close()
            raise
        forks.watch(self)

    def _create(self) -> _Lane:
        return _Lane(Instance(self._library, self._config))

    def call(self, method: str, payload: Any) -> Any:
        return self._call(method, payload, self._lanes[0], counters())

    def _call(self, method: str, payload: Any, lane: _Lane, progress: Any, rows: int = 0) -> Any:
        if lane.lock.locked():
            lane = next((other for other in self._lanes if not other.lock.locked()), lane)
        with lane.lock:
            if self._closed:
                raise HandleClosed("it was unloaded")
            with lane.encoder.encode(payload) as packed:
                if rows > 16:
                    self._slice = min(_SLICE_BYTES * rows // len(packed) + 17, _MOST_ROWS)
                result = wire.unpack(lane.instance.call(method, packed, progress))
        if progress[1]:
            raise CallFailed("timeout", "the call was cancelled")
        return result

    def run(self, job: Job) -> None:
        progress = counters()
        job.on_cancel = lambda: progress.__setitem__(1, 1)
        while job.pending and not job.cancelled:
            if self.capacity > 1 and len(job.pending[0]) > 1:
                self._run_on_threads(job, progress)
            else:
                rows = job.take(self._slice)
                settle(job, rows, self._call, "score", job.payload(rows), self._lanes[0], progress, len(rows))

    def _run_on_threads(self, job: Job, progress: Any) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._threads = self._threads or ThreadPoolExecutor(self.capacity, "rewardhost-c")
        count = self.capacity * _SLICES_A_THREAD
        most = min(-(-len(job.pending[0]) // count), self._slice)
        flights: list[tuple[range, Any]] = []
        try:
            while job.pending and len(flights) < count:
                rows, lane = job.take(most), self._lanes[len(flights) % self.capacity]
                flights.append(
                    (rows, self._threads.submit(self._call, "score", job.payload(rows), lane, progress, len(rows)))
                )
            for rows, future in flights:
                settle(job, rows, future.result)
        finally:
            for _, future in flights:
                future.cancel()

    def after_fork(self) -> None:
        self._threads = None
        # An instance that another thread was inside of is in no known state.
        self._lanes = [self._create() if lane.lock.locked() else lane for lane in self._lanes]

    def close(self) -> None:
        self._closed = True
        for lane in self._lanes:
            with lane.lock:
                lane.instance.close()
