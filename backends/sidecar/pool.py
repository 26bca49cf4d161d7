"""Workers that take one request at a time."""

import math
import sys
import time

from rewardhost.host.description import Description
from rewardhost.host.errors import PluginContract
from rewardhost.host.runner import SLICE_BYTES
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import ROW, STOP, Supervisor

from .base_pool import ProcessPool, ProcessWorker
from .process import Ended, Process
from .stopwatch import Stopwatch

# In seconds of a worker's time.
_WORTH_A_WORKER = 0.00012  # a shorter slice costs more to send than it saves
_FOR_ANY_SLICE = 0.00004  # what even an empty one takes
_SLICE_TIME = 0.02  # what a slice should take
_SHARE_AFTER = 0.002  # a slice that runs longer gives its remaining rows to an idle worker
_CUT_AFTER = 0.25  # and after this it gives them back in any case, so that a crash loses little
_OUTSIDE_ROWS = 1.0  # added to a per-row timeout while a slice is being decoded or encoded
_TO_READ = 2.0  # added to any timeout while a reply keeps arriving
_FOR_THE_CANCELLED = 1.0  # how long the rows of a cancelled call may hold up those that they were merged with

_SLICES_A_WORKER = 4  # of a batch plugin's call, so that a slow slice does not leave the others idle
_NOT_BEGUN = -2  # as the row, until our own worker has the request in hand


class _Worker(ProcessWorker):
    sent = 0.0
    row = -1
    stopwatch: Stopwatch | None = None
    """For that row, or for the whole slice if the plugin keeps no counter."""


class SyncPool(ProcessPool[_Worker]):
    _worker_type = _Worker

    def __init__(self, first: Process, description: Description, size: int, timeout: float | None) -> None:
        super().__init__(Supervisor(description, size, replaceable=True), first, timeout)
        self._per_row = description.per_row
        self._splittable = description.splittable
        # As last seen.
        self._row_seconds = 1e-6
        self._slice_seconds = 0.0
        self._row_bytes = 1024.0

    # Sending

    def _hand_out(self) -> None:
        for worker, slice in self.supervisor.assignments(self._slice_size):
            progress = worker.process.progress
            progress[ROW], progress[STOP] = _NOT_BEGUN, 0
            if size := self._send(worker, slice):
                self._row_bytes = size / slice.size
                worker.sent, worker.row = time.monotonic(), -1
                worker.stopwatch = worker.process.stopwatch(self._timeout)

    def _unoccupied(self) -> int:
        """How many workers are idle, are starting, or could be started."""
        return self.supervisor.size - sum([bool(worker.slices) for worker in self.supervisor.workers])

    def _slice_size(self) -> int:
        supervisor = self.supervisor
        waiting = supervisor.backlog.rows
        if self._per_row:
            workers = min(round(waiting * self._row_seconds / _WORTH_A_WORKER), self._unoccupied())
            share = math.ceil(waiting / max(workers, 1))
            return int(min(share, _SLICE_TIME / self._row_seconds, SLICE_BYTES / self._row_bytes)) or 1
        if supervisor.size == 1:
            return sys.maxsize  # a batch plugin is at its best with large batches
        if len(supervisor.jobs) == 1:
            (job,) = supervisor.jobs
            return math.ceil(job.size / (_SLICES_A_WORKER * supervisor.size))
        return math.ceil(waiting / self._unoccupied())

    def _demand(self) -> int:
        backlog = self.supervisor.backlog
        if backlog.first() is None:
            return 0
        return math.ceil(backlog.rows / self._slice_size()) if self._splittable else len(backlog)

    def _abandon(self, worker: _Worker, slice: Slice) -> None:
        self._end(worker)

    # Receiving

    def _how_to_wait(self) -> tuple[float, bool]:
        if not self._unoccupied():
            return self._tick, False
        young = time.monotonic() - _SHARE_AFTER
        for worker in self.supervisor.workers:
            for slice in worker.slices:
                if worker.sent > young:
                    # Quick rows are not worth another worker while a reply is due at once.
                    return _SHARE_AFTER, self._row_seconds > _WORTH_A_WORKER
                if self._per_row and not slice.stopped and max(worker.row, 0) + 1 < slice.size:
                    return _SHARE_AFTER, True  # an idle worker may soon take over some of its rows
        return self._tick, True

    def _tend(self, worker: _Worker, readable: bool) -> None:
        (slice,) = worker.slices
        try:
            if not (readable and self._read(worker, slice)):
                self._watch(worker, slice, readable)
        except PluginContract as breach:
            self.supervisor.refused(worker, slice, breach)
            self._end(worker)

    def _read(self, worker: _Worker, slice: Slice) -> bool:
        """False while the reply is not whole."""
        try:
            reply = worker.process.receive_one()
        except Ended:
            self._ended(worker)
            return True
        if reply is None:
            return False
        seconds = reply.get("seconds") if self._launch.ours else None
        self._slice_seconds = time.monotonic() - worker.sent if seconds is None else seconds
        self._row_seconds = max(self._slice_seconds - _FOR_ANY_SLICE, self._slice_seconds / 8, 1e-6) / slice.size
        self._settle(worker, slice, reply)
        return True

    def _ended(self, worker: _Worker) -> None:
        process = worker.process
        # A process that is being killed may still finish a read.
        unread = process.never_read() or (self._launch.ours and process.progress[ROW] == _NOT_BEGUN)
        reason = process.cause_of_end()
        process.close()
        if unread:
            self.supervisor.left_unread(worker, reason)
        else:
            row = process.progress[ROW]
            self.supervisor.lost(worker, "crashed", reason, row=row, out_of_memory=process.ran_out_of_memory)

    def _watch(self, worker: _Worker, slice: Slice, replying: bool) -> None:
        """Look at a busy worker: share out its rows if it is slow, and kill it if it is past its time."""
        process = worker.process
        age = time.monotonic() - worker.sent
        row, grace = -1, _TO_READ if replying else 0.0
        if self._per_row:
            if (row := process.progress[ROW]) != worker.row:
                worker.row, worker.stopwatch = row, process.stopwatch(self._timeout)
            if row < 0 and self._launch.ours:
                grace += _OUTSIDE_ROWS
            elif 0 <= row < slice.size - 1 and not slice.stopped and age > self._share_after():
                self.supervisor.take_back(slice, process.progress)
                self._row_seconds = age / slice.size

        if self._timeout and worker.stopwatch and worker.stopwatch.read() > self._timeout + grace:
            cpu = f"in which it got {worker.stopwatch.cpu:.2f} s of CPU time"
            reason = process.stop(f"no result within the timeout of {self._timeout:g} s, {cpu}")
            process.close()
            self.supervisor.lost(worker, "timeout", reason, row=row)
        elif age > self._overdue_after(slice) and self.supervisor.may_cut_short(slice, row):
            self._end(worker)

    def _share_after(self) -> float:
        sharing = self._unoccupied() and self.supervisor.backlog.first() is None
        return _SHARE_AFTER if sharing else _CUT_AFTER

    def _overdue_after(self, slice: Slice) -> float:
        """When a slice may be cut short for the sake of other calls. That costs a worker, and so perhaps a model."""
        if slice.suspect and self._timeout:
            return max(self._timeout * slice.suspect, 4 * self._slice_seconds)
        if self._timeout and not self._per_row:
            return math.inf  # it may be nearly done, and the timeout bounds the wait
        return max(_FOR_THE_CANCELLED, 4 * self._slice_seconds)
