"""Finds the bad rows of a call whose slices fail as a whole, without wearing out a plugin that fails on all."""

from random import Random

from .job import Job

PARTS = 8

# With this many units failed alone and none passed, the error is taken to hit every row. Fewer where each costs more.
_ENOUGH = {"timeout": 8, "crashed": 16}
_ENOUGH_OTHERWISE = 24


class Narrowing:
    """Once a row of the job has passed, failed rows are tried again in ever smaller parts, however long that takes.

    Until then, single units from all over the call are tried, one at a time.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._failed: list[range] = []
        self._tried = 0
        self._chance = Random(0)  # or every other row being bad could look like all
        self._kind = self._message = ""

    def add(self, rows: range, kind: str, message: str) -> None:
        """These rows, which are several units, failed together."""
        self._failed.append(rows)
        self._kind, self._message = kind, message

    def next_tries(self) -> list[range]:
        """The rows to send now. If it is time to give up instead, the rest of the job become faults."""
        job, failed = self._job, self._failed
        if job.passed:
            self._failed = []
            return [part for rows in failed for part in job.divide(rows, PARTS)]
        if not failed or job.open_rows > sum(map(len, failed)):
            return []  # rows that are still out may pass
        if self._tried < _ENOUGH.get(self._kind, _ENOUGH_OTHERWISE):
            return [self._pick_unit()]
        note = f"this row was not tried alone: {self._tried} from all over the batch were, and none passed"
        while failed:
            job.fault(failed.pop(), self._kind, f"{note}. Together with others, it gave:\n{self._message}")
        return []

    def _pick_unit(self) -> range:
        """One from near the middle of the longest stretch that has had no try."""
        rows = max(self._failed, key=len)
        unit = self._job.unit_at(rows[int(len(rows) * self._chance.uniform(0.25, 0.75))])
        self._failed.remove(rows)
        self._failed += filter(None, [range(rows.start, unit.start), range(unit.stop, rows.stop)])
        self._tried += 1
        return unit
