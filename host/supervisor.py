"""The one policy for workers: who gets which rows, whom a failure is blamed on, and when to retry or give up.

It does no I/O and reads no clock. A pool carries out what it says, and tells it what happened. Only one thread at a
time uses it. docs/faults.md says the same to users.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from .description import Description
from .errors import CallFailed, PluginBroken, copied
from .health import Health, LeadLimit, Recheck
from .job import Job, RoundTrip
from .narrowing import PARTS
from .open_jobs import OpenJobs
from .scores import Scores
from .slices import Backlog, Piece, Slice

ROW, STOP = 0, 1
"""The two progress counters of docs/protocol.md."""

# A call is given up on when its rows have cost this many workers, and none of them has been scored.
_MOST_LOSSES = 128
_MOST_LOSSES_AT_FIRST = 16  # if the plugin has never scored a row, and going through the call would take long
_MOST_FALSE_STARTS = 16  # workers in a row that shook hands, and ended before they read a request


class Worker:
    """A process, an instance or a node. Pools add what they need in order to reach it."""

    ready = False
    retiring = False
    """It gets no more rows, and is to be ended once it has none."""
    on_trial = False
    """It runs suspects, and nothing beside them."""
    requests = 0
    health: Health

    def __init__(self) -> None:
        self.slices: dict[Slice, None] = {}


W = TypeVar("W", bound=Worker)


class _Trial(NamedTuple):
    """Slices that must be the first on a `fresh` worker, or else must have a worker to themselves."""

    slices: list[Slice]
    fresh: bool


class Supervisor(Generic[W]):
    """Of one loaded plugin.

    Args:
        size: The most workers that there may be.
        concurrency: If a worker takes many slices at once: the most that may be out, over all workers.
        replaceable: Whether the pool can put a fresh worker in the place of one that has gone bad.
    """

    def __init__(
        self, description: Description, size: int, *, concurrency: int | None = None, replaceable: bool = False
    ) -> None:
        self.size = size
        self.workers: list[W] = []
        self._per_row = description.per_row
        self._concurrency = concurrency
        # An async row's timeout is cancelled and harms no other. Elsewhere it is the plugin's own TimeoutError.
        symptoms = ("raised",) if description.asynchronous else ("raised", "timeout")
        self._symptoms = symptoms if replaceable else ()
        self._limit = LeadLimit()
        self._has_scored = False
        self._false_starts = 0
        self.forget_jobs()

    def forget_jobs(self) -> None:
        """Start afresh, after an interrupt that may have come between any two steps. End the busy workers first."""
        self.backlog = Backlog()
        self.jobs = OpenJobs(self.backlog)
        self._trials: deque[_Trial] = deque()
        self._rechecks: list[Recheck] = []
        for worker in self.workers:
            worker.slices.clear()
            worker.health = Health(self._limit)

    @property
    def busy(self) -> bool:
        return bool(self.jobs) or any(worker.slices or worker.retiring for worker in self.workers)

    # Starting and retiring

    @property
    def has_room(self) -> bool:
        """A shared worker that is retiring may take a timeout to finish its rows. Its successor need not wait."""
        if self._concurrency is None:
            return len(self.workers) < self.size
        return sum(not worker.retiring for worker in self.workers) < self.size

    def wants_worker(self, demand: int) -> bool:
        """Whether to start one more, given how many the waiting rows could keep busy."""
        return self.has_room and demand + len(self._trials) > sum(not worker.ready for worker in self.workers)

    def add_worker(self, worker: W) -> None:
        worker.health = Health(self._limit)
        self.workers.append(worker)

    def not_started(self, worker: W | None, error: BaseException, *, dispensable: bool) -> bool:
        """A worker did not get ready. True if the others go on without it: a model may fit on a GPU only once."""
        if worker:
            self.workers.remove(worker)
        if dispensable and any(other.ready for other in self.workers):
            self.size = len(self.workers)
            return True
        self.end_waiting(error)
        return False

    def end_waiting(self, error: BaseException) -> None:
        waiting = [*self.backlog, *(slice for trial in self._trials for slice in trial.slices)]
        for slice in waiting:
            for job, _ in slice.pieces:
                self.jobs.end(job, copied(error))

    def retired(self) -> list[W]:
        """The workers to end now, and then to `remove`."""
        return [worker for worker in self.workers if worker.retiring and not worker.slices]

    def remove(self, worker: W) -> None:
        """A worker is gone, and none of the rows that it had is to blame."""
        for slice in list(worker.slices):
            self.recall(worker, slice)
            if slice.suspect:  # it was cut short, and has longer the next time
                longer = 2 * slice.suspect
                self.backlog.add_fixed(slice.pieces, suspect=longer if longer < 0.5 else 0.0)
            elif slice.fixed or slice.orphaned:
                self.backlog.add_fixed(slice.pieces, first=True)
            else:
                self.backlog.put_back(slice.pieces)
        self.workers.remove(worker)
        if worker.health.held:
            self._rechecks.append(Recheck(worker.health))

    # Handing out

    def free(self) -> list[W]:
        usable = [worker for worker in self.workers if worker.ready and not worker.retiring]
        if self._concurrency is None:
            return [worker for worker in usable if not worker.slices]
        return [worker for worker in usable if not (worker.on_trial and worker.slices)]

    def assignments(self, most: Callable[[], int]) -> Iterator[tuple[W, Slice]]:
        """What to send now, and to whom. `most` gives the size of the next slice."""
        if self._trials or self._rechecks:
            yield from self.trials()
        while self.next_in_line() and (free := self.free()):
            worker = free[0]
            if self._concurrency is not None:
                if sum(len(worker.slices) for worker in self.workers) >= self._concurrency:
                    return
                worker = min(free, key=lambda worker: len(worker.slices))
            yield worker, self.assign(worker, self.backlog.take(most()))

    def next_in_line(self) -> Slice | None:
        # Where workers are shared, other rows wait, so that one falls free for the trial.
        if self._trials and self._concurrency is not None and not self._trials[0].fresh:
            return None
        return self.backlog.first()

    def assign(self, worker: W, slice: Slice, *, on_trial: bool = False) -> Slice:
        worker.slices[slice] = None
        worker.requests += 1
        worker.on_trial = on_trial
        return slice

    def trials(self) -> Iterator[tuple[W, Slice]]:
        self._rechecks = [recheck for recheck in self._rechecks if self._advance(recheck)]
        while self._trials:
            slices, fresh = self._trials[0]
            if not any(slice.wanted for slice in slices):
                self._trials.popleft()
                continue
            free = self.free()
            worker = next((worker for worker in free if not (worker.requests if fresh else worker.slices)), None)
            if worker is None:
                coming = self.has_room or self.retired() or not all(other.ready for other in self.workers)
                if fresh and free and not coming:
                    free[0].retiring = True
                return
            self._trials.popleft()
            for slice in slices:
                if slice.wanted:
                    yield worker, self.assign(worker, slice, on_trial=not fresh)

    def _advance(self, recheck: Recheck) -> bool:
        """Take a recheck a step further. False once it is decided."""
        probe = recheck.probe
        if probe and probe.wanted and not probe.returned:
            return True
        if probe and probe.passed:
            self._limit.fresh_one_passed()
            self.backlog.put_back(recheck.units)
            return False
        if probe := recheck.next_probe():
            self._trials.append(_Trial([probe], fresh=True))
            return True
        self._limit.fresh_ones_failed_too(recheck.lead, recheck.probes)
        self.jobs.let_faults_stand(recheck.units)
        return False

    def take_back(self, slice: Slice, progress: Any) -> None:
        """Tell a per-row plugin to stop, and queue the rows that it has not begun."""
        slice.stopped = True
        # It announces a row and then looks at the flag, so after this read it begins no other.
        progress[STOP] = 1
        if (row := progress[ROW]) >= 0:
            self.backlog.put_back(slice.shorten(row + 1))

    def abandoned(self) -> list[tuple[W, Slice]]:
        """The slices that are out, and that nobody wants any more."""
        if not self.jobs.some_ended:
            return []
        self.jobs.some_ended = False
        found = []
        for worker in self.workers:
            for slice in worker.slices:
                slice.orphaned = any(piece.job.done for piece in slice.pieces)
                if not slice.wanted:
                    found.append((worker, slice))
        return found

    def may_cut_short(self, slice: Slice, row: int) -> bool:
        """Whether a slice that is slow at this row keeps other calls from their results for no good reason."""
        if slice.suspect:
            return any(waiting.suspect and waiting.wanted for waiting in self.backlog)
        running = slice.between(row, row + 1) if row >= 0 else slice.pieces
        return slice.orphaned and any(piece.job.done for piece in running)

    # What came of a slice

    def recall(self, worker: W, slice: Slice) -> None:
        """A worker no longer has a slice."""
        del worker.slices[slice]
        slice.returned = True

    def settle(self, worker: W, slice: Slice, outcome: Callable[..., Any], *args: Any) -> None:
        """A slice is back: `outcome(*args)` returns its result, or raises."""
        self.recall(worker, slice)
        self._false_starts = 0
        jobs = [piece.job for piece in slice.pieces]
        try:
            result = outcome(*args)
            scores = slice.job.decode(result, slice.sent, slice.stopped)
        except CallFailed as failure:
            if self.jobs.failed(slice, failure.kind, failure.message) and failure.kind in self._symptoms:
                worker.health.failed(slice.pieces[0])
        except BaseException as error:
            self.jobs.raise_in(slice, error)
        else:
            self._accept(worker, slice, scores, result)
        self._examine(worker, slice)
        for job in jobs:
            self.jobs.review(job)

    def _accept(self, worker: W, slice: Slice, scores: Scores, result: Any) -> None:
        if len(scores.rewards) < slice.size:
            self.backlog.put_back(slice.shorten(len(scores.rewards)))
        for (job, rows), share in slice.shares(scores, result):
            job.accept(rows.start, share)
            if self._symptoms and not isinstance(job, RoundTrip):
                self._note_health(worker.health, job, rows, share)
        slice.passed = not scores.faults
        self._has_scored |= len(scores.faults) < len(scores.rewards)

    def _note_health(self, health: Health, job: Job, rows: range, share: Scores) -> None:
        counted = rows.start
        for fault in share.faults:
            if fault.kind in self._symptoms and (position := rows[fault.row]) >= counted:
                health.passed(position - counted)
                health.failed(Piece(job, unit := job.unit_at(position)))
                counted = unit.stop
        health.passed(rows.stop - counted)

    def _examine(self, worker: W, slice: Slice) -> None:
        health = worker.health
        if self._rechecks and any(recheck.probe is slice for recheck in self._rechecks):
            worker.retiring |= not slice.passed  # the row may have broken this one too
        if health.lead or health.held:
            self.jobs.let_faults_stand(health.review())
            # Until then, the rows that it still has could clear it.
            if health.held and health.lead > len(worker.slices) and not worker.retiring:
                worker.retiring = True
                self._rechecks.append(Recheck(health))

    def refused(self, worker: W, slice: Slice, error: BaseException, *, too_large: bool = False) -> None:
        """A slice could not be sent, or its reply could not be read. Fewer rows may fit, if it was `too_large`."""
        self.recall(worker, slice)
        job, rows = slice.pieces[0]
        if too_large and len(slice.pieces) == 1 and len(parts := job.divide(rows, PARTS)) > 1:
            for part in reversed(parts):
                self.backlog.add_fixed([Piece(job, part)], first=True)
        else:
            self.jobs.raise_in(slice, error)
        self._examine(worker, slice)

    # A worker that is lost

    def left_unread(self, worker: W, reason: str) -> None:
        """A worker ended before it took up its request."""
        self.remove(worker)
        if worker.requests == 1:  # it never served at all, and its successor may not either
            self._false_starts += 1
        if self._false_starts == _MOST_FALSE_STARTS:
            self._false_starts = 0
            problem = f"{_MOST_FALSE_STARTS} workers in a row ended before they read a request"
            self.end_waiting(PluginBroken(f"{problem}. The last time, {reason}"))

    def lost(self, worker: W, kind: str, reason: str, *, row: int = -1, out_of_memory: bool = False) -> None:
        """A worker crashed or hung, and its one slice is the cause; at `row`, if it keeps the progress counter."""
        (slice,) = worker.slices
        self.recall(worker, slice)
        self.remove(worker)
        jobs = [piece.job for piece in slice.pieces]
        if self._per_row and 0 <= row < slice.sent and not isinstance(slice.job, RoundTrip):
            before, culprit, after = slice.between(0, row), slice.between(row, row + 1), slice.shorten(row + 1)
            if out_of_memory and (row > 0 or worker.requests > 1):  # what earlier rows left behind may have taken it
                self._trials.append(_Trial([Slice(culprit)], fresh=True))
            elif culprit:
                self._blame(Slice(culprit), kind, reason)
            self.backlog.put_back(after)
            self.backlog.add_fixed(before, first=True)  # their results went down with the worker
        else:
            self._blame(slice, kind, reason)
        for job in jobs:
            self.jobs.review(job)

    def lost_shared(self, worker: W, kind: str, reason: str, *, running: Slice | None) -> None:
        """A worker that takes many slices at once crashed or hung, perhaps while one was `running`.

        Only a slice that was alone is blamed: the one that was running may be innocent of another's thread.
        """
        slices = list(worker.slices)
        if len(slices) == 1 and (worker.on_trial or running):
            return self.lost(worker, kind, reason)
        for slice in slices:
            del worker.slices[slice]
        self.remove(worker)
        rest = [slice for slice in slices if slice is not running]
        parts = 1 if running and not worker.on_trial else PARTS
        groups = [rest[part::parts] for part in range(parts)] + [[running] if running else []]
        self._trials.extendleft(_Trial(group, fresh=False) for group in groups if group)

    def _blame(self, slice: Slice, kind: str, reason: str) -> None:
        job = slice.job
        if not self.jobs.failed(slice, kind, reason):
            return
        job.losses += 1
        takes_long = kind == "timeout" or job.size > _MOST_LOSSES
        limit = _MOST_LOSSES_AT_FIRST if takes_long and not self._has_scored else _MOST_LOSSES
        if job.losses >= limit and job.open_rows and not job.passed:
            problem = f"it lost its worker {job.losses} times running, to rows from all over the batch, and scored none"
            self.jobs.end(job, PluginBroken(f"{problem}. The last time, {reason}"))

    def fault_waiting(self, reason: str) -> None:
        """No worker is left, and none can be started: every waiting row is a fault."""
        while self._trials or self.backlog.first():
            slices = self._trials.popleft().slices if self._trials else [self.backlog.take(self.backlog.rows)]
            for job, rows in (piece for slice in slices for piece in slice.pieces):
                job.fault(rows, "crashed", reason)
                self.jobs.review(job)
