"""Workers of an `async def` reward, which all calls share: a request is one row, and many are in flight.

This side keeps the time, since only from outside can one tell that a worker was kept from running. The worker
has the last word on each row (see async_worker.py), since only it knows what other rows blocked its loop.
"""

import time
from typing import Any

from rewardhost.host.description import Description
from rewardhost.host.errors import PluginContract, show
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import Supervisor

from .base_pool import ProcessPool, ProcessWorker
from .process import Ended, Process
from .stopwatch import Stopwatch

_HEARTBEAT_SLACK = 0.25
_TO_CANCEL = 1.0  # how long a cancelled row may keep the loop blocked
_RUNNING, _BEAT = 0, 1


class _Worker(ProcessWorker):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.flights: dict[int, Slice] = {}  # by the request's id
        self.ids: dict[Slice, int] = {}
        self.stopwatch: Stopwatch | None = None
        self.began: dict[int, float] = {}  # on that stopwatch, for the requests that are not yet late, oldest first
        self.beat = 0
        self.beat_at = self.beat_at_wall = 0.0

    def saw_beat(self) -> None:
        self.beat = self.process.progress[_BEAT]
        self.beat_at = self.stopwatch.seconds if self.stopwatch else 0.0
        self.beat_at_wall = time.monotonic()

    @property
    def running(self) -> Slice | None:
        """The row whose code is on the loop."""
        return self.flights.get(self.process.progress[_RUNNING])


class AsyncPool(ProcessPool[_Worker]):
    _worker_type = _Worker

    def __init__(
        self, first: Process, description: Description, size: int, concurrency: int, timeout: float | None
    ) -> None:
        self._times_rows = not description.self_timed
        supervisor = Supervisor[_Worker](description, size, concurrency=concurrency, replaceable=self._times_rows)
        super().__init__(supervisor, first, timeout)

    def _hand_out(self) -> None:
        for worker, slice in self.supervisor.assignments(lambda: 1):
            if not worker.flights:
                worker.stopwatch = worker.process.stopwatch(self._timeout)
                worker.saw_beat()
            if self._send(worker, slice):
                request = worker.ids[slice] = worker.process.requests
                worker.flights[request] = slice
                if worker.stopwatch and self._times_rows:
                    worker.began[request] = worker.stopwatch.seconds

    def _demand(self) -> int:
        workers = [worker for worker in self.supervisor.workers if not worker.retiring]
        rows = self.supervisor.backlog.rows + sum(len(worker.slices) for worker in workers)
        return int(rows > len(workers) and all(worker.slices for worker in workers))

    def _abandon(self, worker: _Worker, slice: Slice) -> None:
        worker.process.tell({"cancel": worker.ids[slice]})

    def _tend(self, worker: _Worker, readable: bool) -> None:
        try:
            for reply in self._receive(worker) if readable else ():
                self._accept(worker, reply)
        except PluginContract as breach:
            self._broke(worker, breach)
        else:
            if worker.flights and not worker.process.ended:
                self._watch(worker, readable)

    def _receive(self, worker: _Worker) -> list[dict[Any, Any]]:
        try:
            return worker.process.receive()
        except Ended:
            self._lose(worker, "crashed", worker.process.cause_of_end())
            return []

    def _accept(self, worker: _Worker, reply: dict[Any, Any]) -> None:
        if "retire" in reply:
            worker.retiring = True
            return
        if type(request := reply.get("id")) is not int or request not in worker.flights:
            raise PluginContract("a reply to a request in flight", f"one with the id {show(request)}")
        slice = worker.flights.pop(request)
        del worker.ids[slice]
        worker.began.pop(request, None)
        self._settle(worker, slice, reply)

    def _watch(self, worker: _Worker, readable: bool) -> None:
        now = worker.stopwatch.read() if worker.stopwatch else 0.0
        if self._timeout is not None:
            self._tell_late_rows(worker, now - self._timeout)
        if readable or worker.process.progress[_BEAT] != worker.beat:
            worker.saw_beat()
        elif self._timeout is not None and now - worker.beat_at > self._timeout + _HEARTBEAT_SLACK:
            assert worker.stopwatch
            cpu = f"the worker had got {worker.stopwatch.cpu:.2f} s of CPU time since it was last idle"
            reason = f"the event loop was blocked for longer than the timeout of {self._timeout:g} s; {cpu}"
            self._lose(worker, "timeout", worker.process.stop(reason))
        elif time.monotonic() - worker.beat_at_wall > _TO_CANCEL and worker.running and not worker.running.wanted:
            self._end(worker)

    def _tell_late_rows(self, worker: _Worker, began_before: float) -> None:
        while worker.began:
            request, began = next(iter(worker.began.items()))
            if began >= began_before:
                return
            del worker.began[request]
            worker.process.tell({"late": request, "timeout": self._timeout})

    def _lose(self, worker: _Worker, kind: str, reason: str) -> None:
        worker.process.close()
        self.supervisor.lost_shared(worker, kind, reason, running=worker.running)

    def _broke(self, worker: _Worker, breach: PluginContract) -> None:
        """What came makes no sense, and only a row that is alone can be known to have caused that."""
        if len(worker.slices) == 1:
            self.supervisor.refused(worker, next(iter(worker.slices)), breach)
            self._end(worker)
        else:
            self._lose(worker, "crashed", str(breach))

    def _can_shut_down(self, worker: _Worker) -> bool:
        return worker.process.progress[_RUNNING] < 0  # else its loop may be stuck
