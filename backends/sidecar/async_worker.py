"""The worker's side of an `async def` reward: many requests in flight, each of which can be given up on alone.

The progress counters say other things here than for a plugin that takes its rows in turn: the first is
the id of the request whose code is running now, or -1, and the second moves for as long as the loop does.
"""

import asyncio
import os
import sys
import time
import types
from collections.abc import Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from rewardhost.backends.python.plugin import PythonPlugin
from rewardhost.host import wire
from rewardhost.host.errors import CallFailed

from .worker import REPORTED, Channel, answer, die

HEARTBEAT = 0.1
_MOST_TIMEOUTS = 10  # that a row may take in all, or one that hangs on a loop that others keep busy would never end

# A row that was given up on may go on, in a thread or by ignoring its cancellation. Past either of these,
# the worker asks to be replaced once its other rows are done.
_MOST_LINGERING = 32
_LONGEST_LINGERING = 10.0


@dataclass(slots=True)
class _Request:
    id: int
    task: Any = None
    timer: asyncio.TimerHandle | None = None
    began: float = 0.0
    blocked_before: float = 0.0
    """How long the loop had been blocked when it began, and by itself since."""
    cpu: float = 0.0
    threads: list[Any] = field(default_factory=list)


_current: ContextVar[_Request] = ContextVar("request")


class _Threads(ThreadPoolExecutor):
    """For `asyncio.to_thread`. No row queues behind a hung one, and each knows what it started."""

    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        future = super().submit(function, *args, **kwargs)
        if request := _current.get(None):
            request.threads = [*(other for other in request.threads if not other.done()), future]
        return future


class AsyncServer:
    def __init__(self, plugin: PythonPlugin, channel: Channel, progress: Any) -> None:
        self._plugin = plugin
        self._channel = channel
        self._progress = progress
        self._frames = wire.FrameReader(2**32)
        self._open: dict[int, _Request] = {}
        self._blocked = 0.0
        self._lingering: list[tuple[float, _Request]] = []
        self._retiring = False
        self._ended = False

    async def serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._channel.requests, self._read)
        self._loop.set_default_executor(_Threads(sys.maxsize))
        while not self._ended:
            self._progress[1] += 1
            if self._lingering and not self._retiring:
                self._review_lingering()
            await asyncio.sleep(HEARTBEAT)

    def _review_lingering(self) -> None:
        self._lingering = [
            (since, request)
            for since, request in self._lingering
            if not all(work.done() for work in (request.task, *request.threads))
        ]
        ages = [time.monotonic() - since for since, _ in self._lingering]
        if sum(age > 5 * HEARTBEAT for age in ages) >= _MOST_LINGERING or max(ages, default=0) > _LONGEST_LINGERING:
            self._retiring = True
            self._channel.send({"retire": True})

    def _read(self) -> None:
        if not (data := os.read(self._channel.requests.fileno(), 1 << 16)):
            self._ended = self._loop.remove_reader(self._channel.requests)
        for message in map(wire.unpack, self._frames.feed(data)):
            if "cancel" in message:
                self._give_up(message["cancel"], "the call was cancelled")
            elif "late" in message:
                self._expire(message["late"], message["timeout"])
            else:
                request = _Request(message["id"], began=time.monotonic(), blocked_before=self._blocked)
                self._open[request.id] = request
                request.task = self._loop.create_task(self._run(request, message["method"], message["payload"]))

    async def _run(self, request: _Request, method: str, payload: Any) -> None:
        _current.set(request)
        try:
            result = await self._watched(request, self._plugin.acall(method, payload))
        except REPORTED as error:
            if self._close(request.id):
                self._channel.fail(request.id, error)
        except BaseException as error:
            if self._close(request.id):
                self._progress[0] = request.id
                die(error)
        else:
            # A row that swallowed its cancellation and returned a number is already a fault.
            if self._close(request.id):
                answer(self._channel, request.id, lambda: result)

    @types.coroutine
    def _watched(self, request: _Request, coroutine: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Await a coroutine, and tell the host whenever it is the one running."""
        progress = self._progress
        step: Any = coroutine.send
        value = None
        while True:
            progress[0] = request.id
            progress[1] += 1
            began, cpu = time.monotonic(), time.thread_time()
            try:
                awaited = step(value)
            except StopIteration as stop:
                return stop.value
            finally:
                progress[0] = -1
                request.cpu += time.thread_time() - cpu
                spent = time.monotonic() - began
                self._blocked += spent
                request.blocked_before += spent
            try:
                step, value = coroutine.send, (yield awaited)
            except BaseException as error:
                step, value = coroutine.throw, error

    def _expire(self, request_id: int, timeout: float) -> None:
        """The host finds a row late. It still gets the time for which other rows kept it from the loop."""
        if (request := self._open.get(request_id)) is None:
            return
        age = time.monotonic() - request.began
        left = min(timeout + self._blocked - request.blocked_before, _MOST_TIMEOUTS * timeout) - age
        if left > 0.01:
            request.timer = self._loop.call_later(left, self._expire, request_id, timeout)
        else:
            cpu = f"in which it got {request.cpu:.2f} s of CPU time"
            self._give_up(request_id, f"no result within the timeout of {timeout:g} s, {cpu}; the row was cancelled")

    def _give_up(self, request_id: int, reason: str) -> None:
        if request := self._close(request_id):
            request.task.cancel()
            self._lingering.append((time.monotonic(), request))
            self._channel.fail(request_id, CallFailed("timeout", reason))

    def _close(self, request_id: int) -> _Request | None:
        """The request, if it is still to be answered. The caller then answers it."""
        request = self._open.pop(request_id, None)
        if request and request.timer:
            request.timer.cancel()
        return request
