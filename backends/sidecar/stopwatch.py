"""Times a worker's work without charging it for time in which it was kept from running.

A timeout is there for rows that hang. A job that is suspended, or a machine that is overloaded, must not turn
right rows into faults. So while a worker or anything that it started wants a processor, only the processor time
that they get is charged. While all of them sleep, the wall clock is.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_CLOCK_TICK = 1 / os.sysconf("SC_CLK_TCK")
_STOPPED_RATE = 0.1  # or a row that stops its own process would never time out
_LONGEST_TICK = 0.05
_LONGEST_INTERVAL = 0.5


def tick_for(limit: float | None) -> float:
    """How often a stopwatch with this limit is to be read."""
    return _LONGEST_TICK if limit is None else min(max(limit / 20, 0.002), _LONGEST_TICK)


class Usage(NamedTuple):
    """Of some processes and all below them."""

    cpu: float
    states: set[bytes]
    """Those of their threads, as `ps` spells them."""


def usage_of(pids: list[int]) -> Usage:
    ticks = 0
    states = set()
    seen = set()
    while pids:
        if (pid := pids.pop()) in seen:
            continue
        seen.add(pid)
        with suppress(OSError, IndexError):  # it has just ended
            ticks += sum(map(int, _stat(f"/proc/{pid}")[11:15]))  # its own time, and that of children that ended
            for state, children in _threads(pid):
                states.add(state)
                pids += children
    return Usage(ticks * _CLOCK_TICK, states)


def _threads(pid: int) -> Iterator[tuple[bytes, list[int]]]:
    for thread in os.listdir(f"/proc/{pid}/task"):
        folder = f"/proc/{pid}/task/{thread}"
        children = []
        with suppress(OSError), open(f"{folder}/children", "rb") as file:  # not every kernel has it
            children = list(map(int, file.read().split()))
        with suppress(OSError, IndexError):
            yield _stat(folder)[0], children


def _stat(folder: str) -> list[bytes]:
    """The fields after the name, which may itself hold spaces."""
    with open(f"{folder}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


class Stopwatch:
    """Read it at every tick. It looks at the processes some twenty times within `limit`, so quick work pays nothing."""

    def __init__(self, pids: list[int], limit: float) -> None:
        self.seconds = 0.0
        self.cpu = 0.0
        self._pids = pids
        self._limit = limit
        self._read_at = time.monotonic()
        self._unjudged = 0.0
        self._credit = 0.0
        self._cpu_before: float | None = None

    def read(self) -> float:
        now = time.monotonic()
        # After a long gap, we were not running ourselves, and cannot know that the worker was.
        self._unjudged += min(now - self._read_at, max(self._limit / 8, 0.01))
        self._read_at = now
        if self._unjudged >= min(self._limit / 20, _LONGEST_INTERVAL):
            self.seconds += self._charge_for(self._unjudged)
            self._unjudged = 0.0
        return self.seconds

    def _charge_for(self, span: float) -> float:
        cpu, states = usage_of(self._pids.copy())
        before, self._cpu_before = self._cpu_before, cpu
        if before is None:
            return span
        used = max(cpu - before, 0.0)
        self.cpu += used
        asleep = 0.0 if b"R" in states else span * _STOPPED_RATE if b"T" in states else span
        # The kernel counts processor time in whole ticks, so a little is carried over to the next span.
        self._credit = min(self._credit + used + asleep, span + 2 * _CLOCK_TICK)
        charged = min(self._credit, span)
        self._credit -= charged
        return charged
