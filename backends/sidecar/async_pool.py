"""Workers of an `async def` reward, which all calls share: a request is one row, and many are in flight.

One thread does the pipe I/O. The workers time their own rows (see async_worker.py); this side notices a
loop that is stuck, and a worker that is gone.
"""

import copy
import io
import os
import select
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from rewardhost.host import wire
from rewardhost.host.errors import HandleClosed, PluginContract, show
from rewardhost.host.job import Job
from rewardhost.host.runner import settle

from .losses import Losses
from .process import Ended, Process, close_all

_TICK = 0.05
_HEARTBEAT_SLACK = 0.25
_TO_CANCEL = 1.0  # how long a cancelled row may keep the loop blocked
_PARTS = 8
_RUNNING, _BEAT = 0, 1


@dataclass(eq=False)
class _Call:
    job: Job
    done: threading.Event = field(default_factory=threading.Event)
    flying: int = 0
    error: BaseException | None = None


_Flight = tuple[_Call, range]


@dataclass(eq=False)
class _Worker:
    process: Process
    flights: dict[int, _Flight] = field(default_factory=dict)
    beat: int = 0
    since: float = 0.0
    on_trial: bool = False  # it runs suspects, and nothing beside them
    retiring: bool = False


class AsyncPool:
    def __init__(self, first: Process, size: int, concurrency: int, timeout: float | None) -> None:
        self._launch = first.launch
        self._size = size
        self._concurrency = concurrency
        self._timeout = timeout
        self._losses = Losses()
        self._closed = False
        self._reset([_Worker(first)])

    def _reset(self, workers: list[_Worker]) -> None:
        self._workers = workers
        self._calls: set[_Call] = set()
        self._queue: deque[_Call] = deque()  # those with rows to send, served in rotation
        self._news: deque[_Call] = deque()  # begun or cancelled by other threads
        self._suspects: deque[list[_Flight]] = deque()  # groups of rows that were in flight when a worker was lost
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        bell, button = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._bell, self._button = io.FileIO(bell, "r"), io.FileIO(button, "w")

    def run(self, job: Job) -> None:
        call = _Call(job)
        job.on_cancel = lambda: self._announce(call)
        try:
            self._announce(call)
            call.done.wait()
        except BaseException:
            job.cancel()
            raise
        if call.error:
            raise call.error

    def _announce(self, call: _Call) -> None:
        with self._lock:
            if self._closed:
                return self._finish(call, HandleClosed("it was unloaded during the call"))
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="rewardhost-pool", daemon=True)
                self._thread.start()
            self._news.append(call)
            self._button.write(b".")

    # Everything below runs on the pool's thread.

    def _serve(self) -> None:
        while not self._closed:
            try:
                self._turn()
            except Exception as error:  # a worker did not start, or broke the framing
                self._fail(list(self._calls), error)
        self._fail([*self._calls, *self._news], HandleClosed("it was unloaded during the call"))

    def _turn(self) -> None:
        while self._news:
            call = self._news.popleft()
            if call.job.cancelled:
                self._abort(call, None)
            elif not call.done.is_set():
                self._calls.add(call)
                self._review(call)
        self._hand_out()

        poll = select.poll()
        poll.register(self._bell, select.POLLIN)
        for worker in self._workers:
            worker.process.watch(poll)
        busy = self._calls or any(worker.flights for worker in self._workers)
        ready = dict(poll.poll(_TICK * 1000 if busy else None))
        if self._bell.fileno() in ready:
            self._bell.read(1 << 16)
        for worker in self._workers.copy():
            try:
                self._tend(worker, worker.process.reader in ready)
            except Exception:
                self._remove(worker)
                raise
            if worker.retiring and not worker.flights:
                self._remove(worker)
                self._button.write(b".")  # rows may be waiting for its successor

    def _review(self, call: _Call) -> None:
        """Queue a call that has rows to send, or finish one that has none left."""
        if call not in self._calls:
            return
        if not call.job.pending and not call.flying:
            self._finish(call, None)
        elif call.job.pending and call not in self._queue:
            self._queue.append(call)

    def _hand_out(self) -> None:
        while self._suspects:  # other rows wait, so that a worker falls free for them
            if not (free := [worker for worker in self._usable() if not worker.flights]):
                return
            free[0].on_trial = True
            for call, rows in self._suspects.popleft():
                call.flying -= 1
                self._send(free[0], call, rows)
        flying = sum(len(worker.flights) for worker in self._workers)
        while self._queue and flying < self._concurrency:
            call = self._queue[0]
            if call not in self._calls or not call.job.pending:
                self._queue.popleft()
                continue
            if not (workers := self._usable()):
                return
            worker = min(workers, key=lambda worker: len(worker.flights))
            worker.on_trial = False
            self._send(worker, call, call.job.take(1))
            flying += 1
            self._queue.rotate(-1)

    def _usable(self) -> list[_Worker]:
        """The workers that can take rows now. One more is started if all are busy and there is room."""
        if len(self._workers) < self._size and all(worker.flights for worker in self._workers):
            self._workers.append(_Worker(Process(self._launch)))
        return [w for w in self._workers if w.process.greeting and not w.retiring and not (w.on_trial and w.flights)]

    def _send(self, worker: _Worker, call: _Call, rows: range) -> None:
        if call not in self._calls:
            return
        try:
            worker.process.send(call.job.method, call.job.payload(rows))
        except Exception as error:
            return self._abort(call, error)
        if not worker.flights:
            worker.since = time.monotonic()
        worker.flights[worker.process.requests] = call, rows
        call.flying += 1

    def _tend(self, worker: _Worker, readable: bool) -> None:
        process = worker.process
        if process.greeting is None:
            return process.shake_hands(readable)
        if readable:
            try:
                replies = process.receive()
            except Ended:
                return self._lose(worker, "crashed", process.autopsy())
            for reply in replies:
                self._accept(worker, reply)
        elif worker.flights:
            now = time.monotonic()
            if (beat := process.progress[_BEAT]) != worker.beat:
                worker.beat, worker.since = beat, now
            elif self._timeout is not None and now - worker.since > self._timeout + _HEARTBEAT_SLACK:
                reason = f"the event loop was blocked for longer than the timeout of {self._timeout:g} s"
                self._lose(worker, "timeout", process.stop(reason))
            elif now - worker.since > _TO_CANCEL:
                running = worker.flights.get(process.progress[_RUNNING])
                if running and running[0] not in self._calls:
                    self._send_again(worker)

    def _accept(self, worker: _Worker, reply: dict[object, object]) -> None:
        if "retire" in reply:
            worker.retiring = True
            return
        if (request := reply.get("id")) not in worker.flights or not isinstance(request, int):
            raise PluginContract("a reply to a request in flight", f"one with the id {show(request)}")
        call, rows = worker.flights.pop(request)
        call.flying -= 1
        if call in self._calls:
            try:
                settle(call.job, rows, wire.result_of, reply)
            except Exception as error:
                return self._abort(call, error)
            self._losses.scored(call.job)
            if not call.flying:
                self._review(call)

    def _send_again(self, worker: _Worker) -> None:
        """End a worker whose rows are not to blame."""
        self._remove(worker)
        for call, rows in worker.flights.values():
            call.flying -= 1
            call.job.put_back(rows)
            self._review(call)

    def _lose(self, worker: _Worker, kind: str, reason: str) -> None:
        """Only a row that was alone is faulted: the one running on the loop may be innocent of another's thread."""
        self._remove(worker)
        flights, running = worker.flights, worker.process.progress[_RUNNING]
        if len(flights) == 1 and (worker.on_trial or running in flights):
            ((call, rows),) = flights.values()
            call.flying -= 1
            try:
                if call in self._calls and call.job.fail(rows, kind, reason):
                    self._losses.lost(call.job, reason)
            except Exception as error:
                self._abort(call, error)
            return self._review(call)
        likely = [flights.pop(running)] if running in flights else []
        rest = list(flights.values())
        parts = 1 if likely and not worker.on_trial else _PARTS
        self._suspects.extendleft(filter(None, [*(rest[part::parts] for part in range(parts)), likely]))

    def _remove(self, worker: _Worker) -> None:
        worker.process.close()
        with suppress(ValueError):
            self._workers.remove(worker)

    def _fail(self, calls: Iterable[_Call], error: Exception) -> None:
        self._suspects.clear()
        for call in calls:
            self._abort(call, copy.copy(error))

    def _abort(self, call: _Call, error: BaseException | None) -> None:
        for worker in self._workers if call in self._calls else ():
            for request, (owner, _) in worker.flights.items():
                if owner is call:
                    worker.process.cancel(request)
        self._finish(call, error)

    def _finish(self, call: _Call, error: BaseException | None) -> None:
        self._calls.discard(call)
        if not call.done.is_set():
            call.error = error
            call.job.on_cancel = None
            call.done.set()

    # And these on any.

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._button.write(b".")
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()
        for worker in self._workers:
            if worker.process.progress[_RUNNING] >= 0:  # its loop may be stuck
                worker.process.kill()
        close_all([worker.process for worker in self._workers])
        self._bell.close()
        self._button.close()

    def after_fork(self) -> None:
        for worker in self._workers:
            worker.process.disown()
        self._bell.close()
        self._button.close()
        self._reset([])
