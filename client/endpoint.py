"""One try at a request, and what all tries have shown of the server: its capacity, its queue, and any outage."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Collection

from rewardhost import ConfigError

from .errors import Busy, Stalled, Transient, Unavailable
from .pacing import Pacer
from .protocol import Reply, Response, decode_reply
from .transport import Transport

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 1.0


class Endpoint:
    def __init__(self, transport: Transport, pacer: Pacer, timeout: float, patience: float) -> None:
        self._transport = transport
        self._pacer = pacer
        self._timeout = timeout
        self._patience = patience
        self._answered = False
        self._replies: deque[tuple[float, float]] = deque()  # when each recent one came, and when it was asked for
        self._failing_since = math.inf
        self._failures = 0
        self._outage: str | None = None

    def forget_failures(self) -> None:
        self._failing_since, self._failures, self._outage = math.inf, 0, None

    async def send(self, body: bytes, optional: Collection[str]) -> Reply:
        """Wait for a turn, and send. In an outage, nothing waits: what cannot go at once is `Unavailable`."""
        if (pause := self._pacer.paused_until - time.monotonic()) > (0 if self._outage else self._patience):
            raise Unavailable(self._outage or f"{self._transport.name} wants no request for another {pause:.0f} s")
        await self._pacer.acquire()
        sent_at = time.monotonic()
        try:
            reply = decode_reply(await self._post(body, sent_at), optional, self._answered)
        except Transient as failure:
            failure.seconds = time.monotonic() - sent_at
            self._note_failure(failure)
            raise
        except ConfigError as error:
            message = f"{self._transport.name}: {error}"
            self._pacer.fail_waiting(lambda: ConfigError(message))
            raise ConfigError(message) from None
        else:
            self._note_reply(sent_at)
            return reply
        finally:
            self._pacer.release()

    async def _post(self, body: bytes, sent_at: float) -> Response:
        """Most servers queue what they cannot take yet. So the clock starts again whenever an earlier request ends."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def expire() -> None:
            nonlocal timer
            moved_at = next((came for came, asked in reversed(self._replies) if asked < sent_at), sent_at)
            if (left := moved_at + self._timeout - time.monotonic()) > 0:
                timer = loop.call_later(left, expire)
            else:
                deadline.reschedule(loop.time())

        timer = loop.call_later(self._timeout, expire)
        try:
            async with asyncio.timeout(None) as deadline:
                return await self._transport.send("chat/completions", body)
        except TimeoutError:
            raise Stalled(f"the server said nothing for {self._timeout:g} s") from None
        finally:
            timer.cancel()

    def _note_reply(self, sent_at: float) -> None:
        now = time.monotonic()
        self._answered = True
        self._pacer.replied()
        self.forget_failures()
        self._replies.append((now, sent_at))
        while self._replies[0][0] < now - self._timeout:
            self._replies.popleft()

    def _note_failure(self, failure: Transient) -> None:
        """Raises `Unavailable`, also in all that wait, if nothing but failures has come for too long."""
        alone = self._pacer.in_flight == 1
        if isinstance(failure, Busy | Stalled):
            self._pacer.refused(failure.retry_after)
        if isinstance(failure, Busy):
            if not alone:  # the server is at work on the others
                return
            # No other request would fare better, so all of them back off.
            backoff = min(_FIRST_PAUSE * 2 ** min(self._failures, 16), _LONGEST_PAUSE, self._patience)
            self._pacer.pause(max(failure.retry_after, backoff))
        now = time.monotonic()
        self._failing_since = min(self._failing_since, now)
        self._failures += 1
        # A few failures among many slow requests are no outage.
        lasting = now - self._failing_since >= self._patience and self._failures >= 2 * self._pacer.in_flight
        if lasting or self._outage or self._pacer.paused_until - now > self._patience:
            self._outage = outage = f"{self._transport.name} gives no replies. The last time, {failure}"
            if isinstance(failure, Stalled):  # so that the rest of a batch fails now, and not a timeout at a time
                self._pacer.pause(min(_LONGEST_PAUSE, self._timeout))
            self._pacer.fail_waiting(lambda: Unavailable(outage))
            raise Unavailable(outage) from None
