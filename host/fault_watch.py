"""Keeps the faults that `on_fault` lets pass from being silent, or endless."""

import logging
import threading
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence

from . import forks
from .errors import PluginBroken
from .scores import Fault, Rows

WINDOW = 1000
"""How many of the latest rows `max_fault_share` is a share of."""
_QUIET_SECONDS = 60.0

# It has no handler of its own, so where logging is not set up, Python prints its warnings to stderr.
log = logging.getLogger("rewardhost.faults")


class FaultWatch:
    """Watches one plugin or one step. A `private` one's causes are not logged, since they may quote rows."""

    def __init__(
        self, max_share: float, *, plugin: str | None = None, step: str | None = None, private: bool = False
    ) -> None:
        self._who = f"plugin {plugin!r}" if step is None else f"step {step!r}"
        self._step = step
        self._max_share = max_share
        self._private = private
        self._rows = 0
        self._recent: deque[int] = deque()  # the numbers of the faulted rows in the window
        self._unreported: Counter[str] = Counter()
        self._first: dict[str, Fault] = {}
        self._quiet_until: dict[str, float] = {}
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._unreported.clear()  # the parent will report them
        self._first.clear()

    def note(self, rows: Rows, passing: Sequence[Fault]) -> PluginBroken | None:
        """Count a call's rows and their faults, and return the error to raise if there have been too many."""
        with self._lock:
            start = self._rows
            self._rows += len(rows)
            if not (passing or self._unreported):
                return None
            most = 0
            for fault in passing:
                number = start + bisect_left(rows, fault.row)
                self._recent.append(number)
                while self._recent[0] <= number - WINDOW:
                    self._recent.popleft()
                most = max(most, len(self._recent))
                self._unreported[fault.kind] += 1
                self._first.setdefault(fault.kind, fault)
        self.report(only_due=True)
        if most <= self._max_share * WINDOW:
            return None
        return PluginBroken(
            f"{most} of its last {min(self._rows, WINDOW):,} rows faulted, which is more than max_fault_share "
            f"({self._max_share:g}) lets pass. "
            f"The last fault ({passing[-1].kind}): {self._cause(passing[-1])}",
            step=self._step,
        )

    def report(self, *, only_due: bool = False) -> None:
        """Log the faults since the last report: each kind at once, and then once a minute."""
        with self._lock:
            now = time.monotonic()
            due = [kind for kind in self._unreported if not only_due or now >= self._quiet_until.get(kind, now)]
            reports = [(self._unreported.pop(kind), self._first.pop(kind)) for kind in due]
            self._quiet_until |= dict.fromkeys(due, now + _QUIET_SECONDS)
        for count, first in reports:
            rows = "1 row" if count == 1 else f"{count:,} rows"
            extra = {"step": self._step, "kind": first.kind, "rows": count}
            text = "%s: %s faulted (%s), which on_fault let pass. The first cause: %s"
            log.warning(text, self._who, rows, first.kind, self._cause(first), extra=extra)

    def _cause(self, fault: Fault) -> str:
        return "(not shown, since the step has journal = false)" if self._private else fault.message
