"""Scores as one batch the single rows that many threads hand in at the same time.

A round trip costs far more than a quick reward does. While one thread makes it, the others' rows queue up,
and the next of them takes them all along. No thread ever waits for a batch to fill.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from rewardhost.host import forks
from rewardhost.host.errors import RewardHostError
from rewardhost.host.reference import registered, resolve
from rewardhost.pipeline import Pipeline

Row = dict[str, Any]

_OURS = "rewardhost.c_plugins"
_LOOK_AGAIN = 0.05  # seconds; needed only if the thread that was to go next has been interrupted


def may_gather(pipeline: Pipeline) -> bool:
    """Whether all steps are our own C rewards.

    Those are known to keep no state and never to hang. In a batch of any other plugin, a quick row could be
    kept waiting for the timeout of a row that has nothing to do with it.
    """
    ours = {f"builtin:{name}" for name, point in registered("c_plugins").items() if point.module == _OURS}
    return all(step.plugin in ours and resolve(step.plugin, step.backend).language == "c" for step in pipeline.steps)


class _Ticket:
    __slots__ = ("bell", "result", "row")

    def __init__(self, row: Row) -> None:
        self.row = row
        self.result: Row | None = None
        self.bell: SimpleQueue[bool] = SimpleQueue()  # True: your row is done. False: it is your turn


class Gatherer:
    """`score` gives a result for each of some rows, which all have the same keys."""

    def __init__(self, score: Callable[[Sequence[Row]], list[Row]]) -> None:
        self._score = score
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._queue: deque[_Ticket] = deque()
        self._turn = threading.Lock()

    def __call__(self, row: Row) -> Row:
        self._queue.append(ticket := _Ticket(row))
        while True:
            if ticket.bell.empty() and self._turn.acquire(blocking=False):
                self._serve()
            with suppress(Empty):
                if ticket.bell.get(timeout=_LOOK_AGAIN):
                    # Where a batch failed, each thread tries its own row, and so gets only its own error.
                    return ticket.result or self._score([row])[0]

    def _serve(self) -> None:
        queue, tickets = self._queue, []
        try:
            tickets += [queue.popleft() for _ in range(len(queue))]
            alike = [ticket for ticket in tickets if ticket.row.keys() == tickets[0].row.keys()]
            with suppress(RewardHostError):
                results = self._score([ticket.row for ticket in alike]) if alike else []
                for ticket, result in zip(alike, results, strict=True):
                    ticket.result = result
        finally:
            self._turn.release()
            for ticket in tickets:
                ticket.bell.put(True)
            with suppress(IndexError):
                queue[0].bell.put(False)
