"""Rows on their way to a plugin: the slices that they travel in, and the backlog in which they wait."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import reply
from .job import Job
from .scores import Fault, Scores

# Calls are merged up to this many rows, so that a crowd of them makes no batch that a plugin never expected.
_MOST_MERGED = 1024
_BULK = 32


class Piece(NamedTuple):
    """Consecutive rows of one job."""

    job: Job
    rows: range


class Slice:
    """What a plugin gets in one request. Its rows are numbered from 0, through all of its pieces."""

    fixed = False
    """It goes out as it is, neither cut nor merged: its rows have been in a slice that failed."""
    suspect = 0.0
    """It was merged into a slice that timed out. While others of those wait, it gets this share of the timeout."""
    stopped = False
    """The plugin was told to stop early, so its reply may have fewer rows than were sent."""
    orphaned = False
    """Some of its jobs have ended while it was out."""
    returned = False
    passed = False
    """It came back with no fault."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        self.sent = self.size = sum([len(piece.rows) for piece in pieces])

    @property
    def job(self) -> Job:
        """The first of its jobs. All of them have the same method and columns."""
        return self.pieces[0].job

    @property
    def wanted(self) -> bool:
        return not all(piece.job.done for piece in self.pieces)

    @property
    def is_bulk(self) -> bool:
        """It has many rows, and nothing in them but texts, numbers and nulls."""
        return self.sent >= _BULK and self.job.holds_scalars()

    def payload(self) -> Any:
        if len(self.pieces) == 1:
            return self.job.payload(self.pieces[0].rows)
        columns: dict[str, list[Any]] = {name: [] for name in self.job.columns}
        for job, rows in self.pieces:
            for name, values in job.columns.items():
                columns[name] += values[rows.start : rows.stop]
        return {"rows": self.size, "columns": columns}

    def between(self, start: int, stop: int) -> list[Piece]:
        """The pieces that hold these rows of the slice."""
        found = []
        for job, rows in self.pieces:
            if part := rows[max(start, 0) : max(stop, 0)]:
                found.append(Piece(job, part))
            start, stop = start - len(rows), stop - len(rows)
        return found

    def shorten(self, size: int) -> list[Piece]:
        """Keep the first `size` rows, and return the others."""
        rest = self.between(size, self.size)
        self.pieces, self.size = self.between(0, size), min(size, self.size)
        return rest

    def shares(self, scores: Scores, result: Any) -> Iterator[tuple[Piece, Scores]]:
        """Each piece with its part of the decoded `result`, as it would have been had the piece gone alone."""
        if len(self.pieces) == 1 and len(scores.rewards) == self.size:
            yield self.pieces[0], scores
            return
        faults = {fault.row: fault for fault in scores.faults}
        gaps = reply.gaps(result)
        start = 0
        for piece in self.pieces:
            rows = range(start, start + len(piece.rows))
            share = Scores(scores.rewards[start : rows.stop], {}, [])
            for name, values in scores.columns.items():
                if not (name in gaps and gaps[name].issuperset(rows)):
                    share.columns[name] = values[start : rows.stop]
            if faults:
                own = [faults[row] for row in rows if row in faults]
                share.faults = [Fault(fault.row - start, fault.kind, fault.message) for fault in own]
            yield piece, share
            start = rows.stop


class Backlog:
    """The rows that wait for a worker. Calls take turns, and none waits for a slice to fill."""

    def __init__(self) -> None:
        self._slices: deque[Slice] = deque()
        self.rows = 0

    def __iter__(self) -> Iterator[Slice]:
        return iter(self._slices)

    def __len__(self) -> int:
        return len(self._slices)

    def add(self, slice: Slice, *, first: bool = False) -> None:
        if slice.size:
            self.rows += slice.size
            if first:
                self._slices.appendleft(slice)
            else:
                self._slices.append(slice)

    def add_fixed(self, pieces: list[Piece], *, first: bool = False, suspect: float = 0.0) -> None:
        slice = Slice([piece for piece in pieces if not piece.job.done])
        slice.fixed, slice.suspect = True, suspect
        self.add(slice, first=first)

    def put_back(self, pieces: list[Piece]) -> None:
        """Rows that were never begun. They have waited once already."""
        for piece in reversed(pieces):
            self._add_rest(piece, first=True)

    def _add_rest(self, piece: Piece, first: bool) -> None:
        job, rows = piece
        if job.losses and not job.passed:
            # Bad rows come in runs. To tell them from a broken plugin, go on from all over the call.
            for half in reversed(job.divide(rows, 2)):
                self.add(Slice([Piece(job, half)]))
        else:
            self.add(Slice([piece]), first=first)

    def first(self) -> Slice | None:
        while self._slices and not self._slices[0].wanted:
            self._pop()
        return self._slices[0] if self._slices else None

    def pass_over(self) -> None:
        self._slices.rotate(-1)

    def _pop(self) -> Slice:
        slice = self._slices.popleft()
        self.rows -= slice.size
        return slice

    def take(self, most: int, *, merge: bool = True) -> Slice:
        """What `first` gave, cut to `most` rows, or filled up to them with the rows of other calls."""
        slice = self._pop()
        if slice.fixed:
            return slice
        job, rows = slice.pieces[0]
        if slice.size > most:
            taken = job.first_rows(rows, most)
            self._add_rest(Piece(job, rows[len(taken) :]), first=False)
            return Slice([Piece(job, taken)])
        room = min(most, _MOST_MERGED) - slice.size
        if merge and job.mergeable and self._slices and room > 0:
            return Slice(slice.pieces + self._take_alike(job, room))
        return slice

    def _take_alike(self, like: Job, room: int) -> list[Piece]:
        pieces = []
        others: list[Slice] = []
        while room and self._slices and len(others) < _MOST_MERGED:
            slice = self._pop()
            job, rows = slice.pieces[0]
            if slice.fixed or not job.mergeable or job.columns.keys() != like.columns.keys():
                others.append(slice)
            elif not job.done:
                if len(rows) > room:
                    others.append(Slice([Piece(job, rows[room:])]))
                    rows = rows[:room]
                pieces.append(Piece(job, rows))
                room -= len(rows)
        for slice in reversed(others):
            self.add(slice, first=True)
        return pieces
