"""Tells a worker that has gone bad from rows that are bad. A *unit* is a row, or rows that must stay together.

A row can break its worker without killing it, say by breaking a pool that the plugin keeps. Every later row then
raises there, and would pass anywhere else. So a worker whose failures outrun its successes is replaced, and
a few of the failed rows are tried on fresh ones. If one passes, all of them run again.
"""

from collections import deque

from .slices import Piece, Slice

_LEAST_LIMIT = 2
_MARGIN = 4
_LONGEST_RUN = 32  # of bad rows that a plugin is expected to have again; a longer one was an outage
_MEMORY = 10_000  # rows
# Where the probes lie among the failed rows. The first may be the one that breaks workers, and the next like it.
_PLACES = (0.0, 1.0, 0.5)


class LeadLimit:
    """How far a worker's failures may outrun its successes. It grows, so that needless restarts get ever rarer."""

    def __init__(self) -> None:
        self._outage = self._failed_probes = 0
        self._harmless = self._harmless_before = 0
        self._rows = 0

    @property
    def value(self) -> int:
        return max(_LEAST_LIMIT, _MARGIN * max(self._outage, self._harmless, self._harmless_before))

    def recovered_from(self, lead: int) -> None:
        """A worker got over these failures by itself, so they were the rows' own."""
        self._harmless = max(self._harmless, min(lead, _LONGEST_RUN))

    def fresh_ones_failed_too(self, lead: int, probes: int) -> None:
        self._outage = max(self._outage, lead)  # perhaps a server is down, which is over when a row passes
        self._failed_probes += probes
        if self._failed_probes >= len(_PLACES):  # fewer may all have been rows that break their worker
            self.recovered_from(lead)

    def fresh_one_passed(self) -> None:
        self._failed_probes = 0

    def passed(self, rows: int) -> None:
        self._outage = 0
        self._rows += rows
        if self._rows >= _MEMORY:
            self._rows, self._harmless_before, self._harmless = 0, self._harmless, 0


class Health:
    """One worker's record."""

    def __init__(self, limit: LeadLimit) -> None:
        self._limit = limit
        self.lead = 0
        """By how many units its failures lead its successes."""
        self._peak = 0
        self._failed: deque[Piece] = deque()  # since the lead was last 0
        self.held: list[Piece] = []
        """Failed rows whose jobs are kept open, because the worker is in doubt."""

    def passed(self, units: int) -> None:
        if units:
            self._limit.passed(units)
        if self.lead:
            self.lead = max(self.lead - units, 0)
            if not self.lead:
                self._limit.recovered_from(self._peak)
                self._peak = 0
                self._failed.clear()

    def failed(self, unit: Piece) -> None:
        self.lead += 1
        self._peak = max(self._peak, self.lead)
        while self._failed and self._failed[0].job.done:
            self._failed.popleft()
        self._failed.append(unit)

    def review(self) -> list[Piece]:
        """Hold the failed rows if the worker is in doubt. Returns those that it lets go, if it no longer is."""
        if self.lead < self._limit.value:
            released, self.held = self.held, []
            return released
        while self._failed:
            unit = self._failed.popleft()
            if not unit.job.done:
                unit.job.open_rows += len(unit.rows)
                self.held.append(unit)
        return []


class Recheck:
    """The failed rows of a worker that was replaced, of which a few are tried alone, each on a fresh worker."""

    def __init__(self, health: Health) -> None:
        self.units, health.held = health.held, []
        self.lead = health.lead
        self.probe: Slice | None = None
        self.probes = 0

    def next_probe(self) -> Slice | None:
        self.units = [unit for unit in self.units if not unit.job.done]
        if not self.units or self.probes == len(_PLACES):
            return None
        self.probe = Slice([self.units.pop(round(_PLACES[self.probes] * (len(self.units) - 1)))])
        self.probes += 1
        return self.probe
