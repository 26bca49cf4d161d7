"""The calls that a supervisor has in hand: what a failed slice means for each, and when it is done."""

from collections.abc import Iterator

from .errors import PluginContract, RewardHostError, copied
from .job import Job, RoundTrip
from .narrowing import PARTS, Narrowing
from .slices import Backlog, Piece, Slice

_FIRST_SHARE = 0.1  # of the timeout, for each call of a merged slice that timed out


class OpenJobs:
    def __init__(self, backlog: Backlog) -> None:
        self.backlog = backlog
        self.some_ended = False
        """A job has ended before its rows were done, so some that are out may not be wanted."""
        self._jobs: dict[Job, None] = {}
        self._narrowings: dict[Job, Narrowing] = {}

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)

    def add(self, job: Job) -> None:
        self._jobs[job] = None
        if job.size:
            self.backlog.add(Slice([Piece(job, range(job.size))]))
        else:
            self._finish(job)

    def end(self, job: Job, error: BaseException | None) -> None:
        """End a job before its rows are done. With no error, it was cancelled."""
        if not job.done:
            job.error = error
            self.some_ended = True
            self._finish(job)

    def end_all(self, error: BaseException) -> None:
        for job in list(self._jobs):
            self.end(job, copied(error))

    def _finish(self, job: Job) -> None:
        job.done = True
        self._jobs.pop(job, None)
        self._narrowings.pop(job, None)
        if job.on_done:
            job.on_done()

    def review(self, job: Job) -> None:
        if job.done:
            return
        if narrowing := self._narrowings.get(job):
            for rows in narrowing.next_tries():
                self.backlog.add_fixed([Piece(job, rows)])
        if not job.open_rows:
            self._finish(job)

    def let_faults_stand(self, units: list[Piece]) -> None:
        for job, rows in units:
            job.open_rows -= len(rows)
            self.review(job)

    def failed(self, slice: Slice, kind: str, message: str) -> bool:
        """A slice gave no result, and no row is known to be the cause. True if it was one unit, which is a fault."""
        if len(slice.pieces) > 1:
            if kind == "timeout":  # narrowing down would cost the innocent calls a timeout for each level
                for piece in reversed(slice.pieces):
                    self.backlog.add_fixed([piece], first=True, suspect=_FIRST_SHARE)
            else:
                self._separate(slice)
            return False
        job, rows = slice.pieces[0]
        if job.unit_at(rows.start) == rows:
            job.fault(rows, kind, message)
            return not isinstance(job, RoundTrip)
        if not job.done:
            if job not in self._narrowings:
                self._narrowings[job] = Narrowing(job)
            self._narrowings[job].add(rows, kind, message)
        return False

    def _separate(self, slice: Slice) -> None:
        """Try a merged slice again in parts, so that each call gets only its own error."""
        most = -(-len(slice.pieces) // PARTS)
        for start in reversed(range(0, len(slice.pieces), most)):
            self.backlog.add_fixed(slice.pieces[start : start + most], first=True)

    def raise_in(self, slice: Slice, error: BaseException) -> None:
        """Give an error that ends a call to the call that it belongs to."""
        offset = None
        if isinstance(error, RewardHostError):
            offset = 0 if slice.sent == 1 and isinstance(error, PluginContract) else error.row
        found = [] if offset is None else slice.between(offset, offset + 1)
        if not found and len(slice.pieces) > 1:
            return self._separate(slice)
        job = found[0].job if found else slice.job
        if isinstance(error, RewardHostError):
            error.row = job.row(found[0].rows.start) if found else None
        self.end(job, error)
        self.backlog.add_fixed(slice.pieces, first=True)
