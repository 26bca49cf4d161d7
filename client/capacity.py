"""Estimates how many requests a server takes at once, from what it turns away. It does no I/O and reads no clock."""

_STREAK = 3  # refusals with no reply between them; fewer may be chance, which sending less does not cure
_LONGEST_WAIT = 16  # windows of replies before the next probe
_LONGEST_REST = 30.0  # seconds


class Capacity:
    """A congestion window.

    It starts wide open. When the server turns requests away, those that it still holds are its capacity, so the
    window drops to their number at once, and not by halves. From there it probes with one more now and then: ever more
    rarely while that fails, and ever more often while it works.
    """

    def __init__(self, most: int) -> None:
        self.window = self._most = most
        self._streak = 0
        self._replies = 0  # since the window last moved
        self._wait = 1  # replies before the next probe
        self._rest_until = 0.0
        self._probing = False

    def refused(self, held: int, retry_after: float, now: float) -> None:
        """A request was turned away while `held` others were in flight."""
        self._streak += 1
        if self._streak < _STREAK or held >= self.window:
            return
        self.window = max(held, 1)
        if not held:  # an outage or a spent quota, which says nothing of its capacity afterwards
            self._wait, self._rest_until = 1, 0.0
        elif self._probing:
            self._wait = max(4 * self._wait, self.window)
            # A failed probe holds a row back for `retry_after`, and with it perhaps the whole batch.
            self._rest_until = now + min(10 * retry_after, _LONGEST_REST)
        elif self._replies:  # it refuses what it has been taking, so this is no fixed limit
            self._hasten()
        self._wait = min(self._wait, _LONGEST_WAIT * self.window)
        self._replies, self._probing = 0, False

    def replied(self, waiting: bool, now: float) -> None:
        """A request was answered. Only if others are `waiting` does that show the window to be in use."""
        self._streak = 0
        self._replies += waiting
        if self._replies >= self._wait and now >= self._rest_until and self.window < self._most:
            if self._probing:  # the last probe held
                self._hasten()
            self._replies, self._probing = 0, True
            self.window += 1

    def _hasten(self) -> None:
        self._wait, self._rest_until = max(self._wait // 4, 1), 0.0
