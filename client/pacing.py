"""Decides when each request may go: within the server's capacity, the user's rate and any pause."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from .capacity import Capacity

_CATCH_UP = 0.01  # timers fire late, which would otherwise hold a high rate below its limit


class Pacer:
    """Requests go in the order in which they came. Each `acquire` that returns is followed by one `release`."""

    def __init__(self, most_in_flight: int, requests_per_minute: float | None) -> None:
        self.in_flight = 0
        self.paused_until = 0.0
        self._capacity = Capacity(most_in_flight)
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():  # its turn had just come
                self.release()
            raise

    def release(self) -> None:
        self.in_flight -= 1
        self._admit()

    def replied(self) -> None:
        self._capacity.replied(bool(self._waiting), time.monotonic())

    def refused(self, retry_after: float) -> None:
        """Say so before the `release`."""
        self._capacity.refused(self.in_flight - 1, retry_after, time.monotonic())

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, time.monotonic() + seconds)

    def fail_waiting(self, error: Callable[[], Exception]) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(error())

    def _admit(self) -> None:
        while self._waiting and self.in_flight < self._capacity.window:
            if self._waiting[0].cancelled():
                self._waiting.popleft()
                continue
            now = time.monotonic()
            if (delay := max(self._next_at, self.paused_until) - now) > 0:
                self._timer = self._timer or asyncio.get_running_loop().call_later(delay, self._wake)
                return
            self._next_at = max(self._next_at, now - _CATCH_UP) + self._interval
            self.in_flight += 1
            self._waiting.popleft().set_result(None)

    def _wake(self) -> None:
        self._timer = None
        self._admit()
