"""What both pools of processes do alike: start workers, wait on their pipes, and end them."""

import io
import logging
import os
import select
from abc import abstractmethod
from contextlib import suppress
from typing import Any, Generic, TypeVar

from rewardhost.host import wire
from rewardhost.host.errors import Fatal, LoadError, PluginContract, printable
from rewardhost.host.runner import Pool
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import Supervisor, Worker

from .process import Oversized, Process, close_all
from .stopwatch import tick_for


class ProcessWorker(Worker):
    def __init__(self, process: Process) -> None:
        super().__init__()
        self.process = process
        self.ready = process.greeting is not None


W = TypeVar("W", bound=ProcessWorker)


class ProcessPool(Pool, Generic[W]):
    supervisor: Supervisor[W]
    _worker_type: type[W]

    def __init__(self, supervisor: Supervisor[W], first: Process, timeout: float | None) -> None:
        self.supervisor = supervisor
        self._launch = first.launch
        self._timeout = timeout
        self._tick = tick_for(timeout)
        self._wakeup = _event_file()
        self._wakeable = self._woken = False
        supervisor.add_worker(self._worker_type(first))

    @abstractmethod
    def _abandon(self, worker: W, slice: Slice) -> None:
        """Stop the work on a slice that nobody wants any more."""

    @abstractmethod
    def _hand_out(self) -> None:
        """Send what the supervisor assigns."""

    @abstractmethod
    def _demand(self) -> int:
        """How many more workers could be kept busy."""

    @abstractmethod
    def _tend(self, worker: W, readable: bool) -> None:
        """Take a busy worker's replies, and hold it to its time."""

    def _how_to_wait(self) -> tuple[float, bool]:
        """For how long at most, and whether a new job is worth being woken for."""
        return self._tick, True

    def turn(self) -> None:
        supervisor = self.supervisor
        for worker, slice in supervisor.abandoned():
            self._abandon(worker, slice)
        for worker in supervisor.retired():
            self._end(worker)
        self._hand_out()
        while supervisor.has_room and supervisor.wants_worker(self._demand()):
            if not self._start():
                break

        watched = [worker for worker in supervisor.workers if worker.slices or not worker.ready]
        if not (watched and supervisor.busy) or supervisor.retired():
            return
        readable = self._wait(watched)
        for worker in watched:
            if worker.ready:
                self._tend(worker, worker.process.reader in readable)
            else:
                self._greet(worker, worker.process.reader in readable)

    def _wait(self, workers: list[W]) -> dict[int, int]:
        poll = select.poll()
        poll.register(self._wakeup, select.POLLIN)
        for worker in workers:
            worker.process.watch(poll)
        # `wake` sets its flag and then reads ours, so one of the two sides sees the other's.
        seconds, self._wakeable = self._how_to_wait()
        readable = dict(poll.poll(0 if self._wakeable and self._woken else seconds * 1000))
        self._wakeable = self._woken = False
        if self._wakeup.fileno() in readable:
            self._wakeup.read(8)
        return readable

    def wake(self) -> None:
        self._woken = True
        if self._wakeable:  # a needless system call would hand the GIL around
            self.interrupt(closing=False)

    def interrupt(self, closing: bool) -> None:
        os.eventfd_write(self._wakeup.fileno(), 1)

    def _start(self) -> bool:
        try:
            self.supervisor.add_worker(self._worker_type(Process(self._launch)))
        except LoadError as error:
            self._not_started(None, error)
            return False
        return True

    def _greet(self, worker: W, readable: bool) -> None:
        try:
            worker.process.shake_hands(readable)
        except Fatal as error:
            worker.process.close()
            self._not_started(worker, error)
        else:
            worker.ready = worker.process.greeting is not None

    def _not_started(self, worker: W | None, error: Fatal) -> None:
        dispensable = isinstance(error, LoadError) and not self._launch.options.workers
        if self.supervisor.not_started(worker, error, dispensable=dispensable):
            log = logging.getLogger(f"rewardhost.plugin.{self._launch.name}")
            log.warning("going on with fewer workers, because a further one did not start: %s", printable(str(error)))

    def _send(self, worker: W, slice: Slice) -> int:
        """Returns the request's size, or 0 if it could not be sent."""
        try:
            return worker.process.send(slice)
        except Exception as error:  # a row's own objects may raise anything while they are packed
            self.supervisor.refused(worker, slice, error, too_large=isinstance(error, Oversized))
            return 0

    def _settle(self, worker: W, slice: Slice, reply: dict[Any, Any]) -> None:
        if self._launch.ours and (size := reply.get("too_large")):
            breach = wire.too_long(size, self._launch.options.max_frame)
            self.supervisor.refused(worker, slice, breach, too_large=True)
        else:
            self.supervisor.settle(worker, slice, self._result_of, worker, reply)

    def _result_of(self, worker: W, reply: dict[Any, Any]) -> Any:
        try:
            return wire.result_of(reply)
        except PluginContract:
            worker.retiring |= not self._launch.ours  # a program that garbles its replies is in no known state
            raise

    def _end(self, worker: W) -> None:
        """End a worker whose rows, if it has any, are not to blame."""
        worker.process.close()
        self.supervisor.remove(worker)

    def reset(self) -> None:
        workers = self.supervisor.workers
        for worker in workers.copy():
            if worker.slices or not worker.ready or worker.process.ended:
                worker.process.close()
                workers.remove(worker)

    def close(self) -> None:
        try:
            for worker in self.supervisor.workers:
                if not self._can_shut_down(worker):
                    worker.process.kill()
        finally:
            close_all([worker.process for worker in self.supervisor.workers])
            self._wakeup.close()

    def _can_shut_down(self, worker: W) -> bool:
        """Whether it would get to its shutdown hook."""
        return not worker.slices

    def after_fork(self) -> None:
        for worker in self.supervisor.workers:
            with suppress(OSError):
                worker.process.disown()
        self.supervisor.workers.clear()
        self._wakeup.close()
        self._wakeup = _event_file()


def _event_file() -> io.FileIO:
    return io.FileIO(os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC), "r")
