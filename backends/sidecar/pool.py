"""Workers that take one request at a time.

The calling thread leases workers and does its own pipe I/O, so a call crosses no other thread. Whatever
goes wrong in it, an interrupt included, costs only the workers that it holds.
"""

import logging
import math
import select
import sys
import threading
import time
from collections import deque
from contextlib import suppress

from rewardhost.host import wire
from rewardhost.host.description import Description
from rewardhost.host.errors import CallFailed, HandleClosed, LoadError, PluginContract, printable
from rewardhost.host.job import Job
from rewardhost.host.runner import SLICE_BYTES

from .losses import Losses
from .process import Ended, Oversized, Process, close_all

# In seconds of a worker's time.
_WORTH_A_WORKER = 0.0002  # a shorter slice costs more to send than it saves
_ROUND_TRIP = 0.00008  # what an empty one takes
_SLICE_TIME = 0.02  # what a slice should take
_SHARE_AFTER = 0.002  # a slice that runs longer gives its remaining rows to an idle worker
_CUT_AFTER = 0.25  # and after this it gives them back in any case, so that a crash loses little
_TICK = 0.05
_OUTSIDE_ROWS = 1.0  # added to a per-row timeout while a slice is being decoded or encoded
_TO_READ = 2.0  # added to any timeout while a reply keeps arriving

_ROW, _STOP = 0, 1
_NOT_BEGUN = -2  # as the row, until our own worker has the request in hand


class _Seat:
    """A place for one worker, and the slice that it is busy with."""

    def __init__(self, process: Process | None = None) -> None:
        self.process = process
        self.owner: Job | None = None
        self.rows: range | None = None
        self.kept: int | None = None  # how many of `rows` are still its own, once it has been told to stop
        self.sent = self.since = 0.0
        self.row = -1

    def readiness(self) -> int:
        return 0 if self.process is None else 1 if self.process.greeting is None else 2


class Pool:
    def __init__(self, first: Process, description: Description, size: int, timeout: float | None) -> None:
        self._launch = first.launch
        self._per_row = description.per_row
        self._size = size
        self._timeout = timeout
        self._tick = min(_TICK, max((timeout or _TICK * 10) / 10, _SHARE_AFTER))
        self._losses = Losses()
        self._row_seconds = 1e-6
        self._send_seconds = 0.0
        self._row_bytes = 1024.0
        self._closed = False
        self._seat(first)

    def _seat(self, first: Process | None) -> None:
        self._seats = [*(_Seat() for _ in range(self._size - 1)), _Seat(first)]
        self._idle = self._seats.copy()  # the readiest last
        self._waiters: deque[tuple[Job, threading.Lock]] = deque()
        self._lock = threading.Lock()

    def run(self, job: Job) -> None:
        crew: list[_Seat] = []
        total = len(job.pending[0]) if job.pending else 0
        settled = False
        try:
            while not job.cancelled and (job.pending or any(seat.rows for seat in crew)):
                self._hand_out(job, crew, total)
                if crew:
                    self._collect(job, crew)
            settled = not crew
        finally:
            if not settled:
                self._leave(job)

    # Leasing

    def _lease(self, job: Job, wait: bool) -> _Seat | None:
        with self._lock:
            if self._closed:
                raise HandleClosed("it was unloaded during the call")
            if self._idle:
                seat = self._idle[-1]
                seat.owner = job
                return self._idle.pop()
            if not wait:
                return None
            turn = threading.Lock()
            turn.acquire()
            self._waiters.append((job, turn))
        while not turn.acquire(timeout=_TICK):
            if self._closed:
                raise HandleClosed("it was unloaded during the call")
            if job.cancelled:
                self._leave(job)
                return None
        return next(seat for seat in self._seats if seat.owner is job)

    def _release(self, seat: _Seat) -> None:
        """Waiting calls are served in order, so a thread that calls in a loop cannot starve them."""
        seat.rows = None
        with self._lock:
            if self._closed:
                self._discard(seat)
            elif self._waiters:
                seat.owner, turn = self._waiters.popleft()
                turn.release()
            else:
                self._idle.append(seat)
                seat.owner = None
                if seat.process is None or seat.process.greeting is None:
                    self._idle.sort(key=_Seat.readiness)

    def _discard(self, seat: _Seat) -> None:
        if seat.process:
            seat.process.close()
        seat.process = None

    def _leave(self, job: Job) -> None:
        """Give back all that a job holds. This trusts only `owner`, since an interrupt can come anywhere."""
        with self._lock:
            self._waiters = deque(waiter for waiter in self._waiters if waiter[0] is not job)
            held = [seat for seat in self._seats if seat.owner is job]
            self._idle = [seat for seat in self._idle if seat.owner is None]
        for seat in held:
            try:
                if seat.rows:
                    self._discard(seat)
            finally:
                self._release(seat)

    # Sending

    def _hand_out(self, job: Job, crew: list[_Seat], total: int) -> None:
        while job.pending:
            most = self._slice_size(len(job.pending[0]), total, len(crew)) if total > 1 else 1
            if crew and self._enough_starting(job, crew, most):
                return
            if (seat := self._lease(job, wait=not crew)) is None:
                return
            process = seat.process = seat.process or Process(self._launch)
            if process.greeting is None:
                process.since = time.monotonic()
                crew.append(seat)
            elif self._send(job, seat, process, job.take(most)):
                crew.append(seat)
            else:
                self._release(seat)

    def _slice_size(self, left: int, total: int, busy: int) -> int:
        if not self._per_row:  # a batch plugin is at its best with large batches
            return sys.maxsize if self._size == 1 else -(-total // (4 * self._size))
        seconds, share = self._row_seconds, float(left)
        if (workers := min(round(left * seconds / _WORTH_A_WORKER), self._size - busy)) > 1:
            # Each worker starts later than the one before, by the host's time on a slice, so it gets fewer rows.
            ratio = seconds / (seconds + 2 * self._send_seconds)
            share = math.ceil(left / sum(ratio**place for place in range(workers)))
        return int(min(share, _SLICE_TIME / seconds, SLICE_BYTES / self._row_bytes)) or 1

    def _enough_starting(self, job: Job, crew: list[_Seat], most: int) -> bool:
        starting = sum(seat.rows is None for seat in crew)
        if not starting or any(seat.readiness() == 2 for seat in self._idle[-1:]):
            return False
        return starting * most >= sum(map(len, job.pending))

    def _send(self, job: Job, seat: _Seat, process: Process, rows: range) -> bool:
        process.progress[_ROW], process.progress[_STOP] = _NOT_BEGUN, 0
        seat.rows, seat.kept, seat.row = rows, None, -1
        began = time.monotonic()
        try:
            self._row_bytes = process.send(job.method, job.payload(rows)) / len(rows)
        except (Oversized, wire.Unsendable) as error:
            seat.rows = None
            if isinstance(error, Oversized) and job.split(rows, 4):
                return False
            raise
        seat.sent = seat.since = time.monotonic()
        self._send_seconds = (seat.sent - began) / len(rows)
        return True

    # Receiving

    def _collect(self, job: Job, crew: list[_Seat]) -> None:
        poll = select.poll()
        tick = self._tick
        sharing = self._per_row and not job.pending and bool(self._idle)
        for seat in crew:
            seat.process.watch(poll)  # type: ignore[union-attr]
            if sharing and seat.rows and seat.kept is None and len(seat.rows) > 1:
                tick = _SHARE_AFTER
        # Deadlines are judged as of before the poll: a reply that was there in time is never missed.
        now = time.monotonic()
        ready = dict(poll.poll(tick * 1000))
        for seat in crew.copy():
            process = seat.process
            assert process
            if seat.rows is None:
                done = self._greet(seat, process, process.reader in ready)
            elif process.reader in ready:
                rows = seat.rows
                done = self._read(job, seat, process, rows) or self._supervise(
                    job, seat, process, rows, now - _TO_READ, False
                )
            else:
                done = self._supervise(job, seat, process, seat.rows, now, sharing)
            if done:
                crew.remove(seat)
                if seat.owner:
                    self._release(seat)

    def _greet(self, seat: _Seat, process: Process, readable: bool) -> bool:
        try:
            process.shake_hands(readable)
        except BaseException as error:
            self._discard(seat)
            self._refuse_if_closed()
            if not (isinstance(error, LoadError) and self._do_without(seat, error)):
                raise
            return True
        return process.greeting is not None

    def _do_without(self, seat: _Seat, error: LoadError) -> bool:
        """A plugin may fit only once, as a model on a GPU does. If the user asked for no more, that is no error."""
        with self._lock:
            if self._launch.options.workers or not any(other.readiness() == 2 for other in self._seats):
                return False
            self._seats = [other for other in self._seats if other is not seat]
            seat.owner = None
        log = logging.getLogger(f"rewardhost.plugin.{self._launch.name}")
        log.warning("going on with fewer workers, because a further one did not start: %s", printable(str(error)))
        return True

    def _read(self, job: Job, seat: _Seat, process: Process, rows: range) -> bool:
        try:
            if (reply := process.receive_one()) is None:
                return False
            result = wire.result_of(reply)
        except Ended:
            self._refuse_if_closed()
            self._ended(job, seat, process, rows)
        except CallFailed as failure:
            seat.rows = None  # the worker is in step
            job.fail(rows[: seat.kept], failure.kind, failure.message)
        except PluginContract as breach:
            # Our own worker's reply is as long as it says, and fewer rows make a shorter one.
            if not (isinstance(breach, wire.FrameTooLong) and self._launch.ours and job.split(rows[: seat.kept], 4)):
                raise job.placed(breach, rows) from None
            self._discard(seat)
        else:
            spent = time.monotonic() - seat.sent
            self._row_seconds = max(spent - _ROUND_TRIP, spent / 8) / (seat.kept or len(rows))
            seat.rows = None  # the worker is in step, whatever its result turns out to hold
            job.accept(rows, result, seat.kept)
            self._losses.scored(job)
        return True

    def _ended(self, job: Job, seat: _Seat, process: Process, rows: range) -> None:
        # A process that is being killed may still finish a read.
        innocent = process.never_read() or (self._launch.ours and process.progress[_ROW] == _NOT_BEGUN)
        reason = process.autopsy()
        if not innocent:
            return self._blame(job, seat, process.progress[_ROW], "crashed", reason)
        self._discard(seat)
        job.put_back(rows)
        if process.requests == 1:  # it never served at all, and its successor may not either
            self._losses.count(reason)

    def _supervise(self, job: Job, seat: _Seat, process: Process, rows: range, now: float, sharing: bool) -> bool:
        """Look at a busy worker: share out its rows if it is slow, and kill it if it is past its time."""
        row, limit = -1, self._timeout
        if self._per_row:
            if (row := process.progress[_ROW]) != seat.row:
                seat.row, seat.since = row, time.monotonic()
            age = time.monotonic() - seat.sent
            if seat.kept is None and 0 <= row < len(rows) - 1 and age > (_SHARE_AFTER if sharing else _CUT_AFTER):
                self._cut(job, seat, process, rows, age)
            if row < 0 and limit is not None and self._launch.ours:
                limit += _OUTSIDE_ROWS
        if limit is None or now - seat.since <= limit:
            return False
        self._blame(job, seat, row, "timeout", process.stop(f"no result within the timeout of {self._timeout:g} s"))
        return True

    def _cut(self, job: Job, seat: _Seat, process: Process, rows: range, age: float) -> None:
        # The worker announces a row and then looks at the flag, so after this read it begins no other.
        process.progress[_STOP] = 1
        row = process.progress[_ROW]
        seat.kept = row + 1 if 0 <= row < len(rows) else len(rows)
        job.put_back(rows[seat.kept :])
        self._row_seconds = age / seat.kept

    def _blame(self, job: Job, seat: _Seat, row: int, kind: str, reason: str) -> None:
        """The worker is gone, and with it the results of the rows before `row`."""
        assert seat.rows
        rows = seat.rows[: seat.kept]
        known = self._per_row and 0 <= row < len(seat.rows) and job.method == "score"
        served = seat.process is not None and seat.process.requests > 1
        self._discard(seat)
        if known:
            if row > 0:
                self._losses.scored(job)
            before, rows, after = rows[:row], rows[row : row + 1], rows[row + 1 :]
            # Until a row has been scored, go on from several places: bad rows come in runs.
            middle = 0 if job.proven else len(after) // 2
            for part in (before, after[middle:], after[:middle]):
                job.put_back(part)
        # The memory may have gone to what earlier rows left behind, so the row gets one try by itself.
        if rows and known and "MemoryError" in reason and (row > 0 or served) and job.retry(rows):
            return
        if rows and job.fail(rows, kind, reason):
            self._losses.lost(job, reason)

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise HandleClosed("it was unloaded during the call") from None

    # Ending

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
            busy = [seat.process for seat in self._seats if seat.process and seat not in idle]
        try:
            for process in busy:
                process.kill()  # its owner closes the pipes
        finally:
            close_all([seat.process for seat in idle if seat.process])

    def after_fork(self) -> None:
        for seat in self._seats:
            if seat.process:
                with suppress(OSError):
                    seat.process.disown()
        self._seat(None)
