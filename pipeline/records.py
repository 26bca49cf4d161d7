"""Recorded runs: list them, replay them, delete them. No plugin or policy is loaded here."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from rewardhost import wire
from rewardhost.scores import Fault, Scores

from . import run_files
from .effect import Effects, copy_rows, copy_scores
from .errors import JournalError
from .events import emit
from .journal import Journal, Span, no_such_run, run_ids
from .plan import head
from .table import Columns
from .total import Outcome, Term, combine
from .trajectory import ENVIRONMENT, POLICY, Trajectory, rebuild


@dataclass(frozen=True)
class RunInfo:
    id: str
    path: Path
    size: int
    """In bytes."""
    updated: datetime
    started: datetime | None = None
    kind: Literal["pipeline", "rollout"] | None = None
    steps: tuple[str, ...] = ()
    unjournaled: tuple[str, ...] = ()
    """The steps with `journal = false`. A run that has one cannot be replayed."""
    rows: int = 0
    """The rows that every journaled step has recorded, or a rollout's episodes."""
    problem: str | None = None
    """Why `runs` could not read it."""


@dataclass(frozen=True)
class RecordedBatch:
    start: int
    """The number of its first row in the run, from 0."""
    inputs: Columns
    """The data that steps read, by column or dotted path. A value that no step read is None."""
    scores: Scores


def runs() -> list[RunInfo]:
    """Every run in the cache, the latest first. One that cannot be read is listed with its `problem`."""
    found = []
    for run in run_ids():
        with suppress(FileNotFoundError):  # deleted meanwhile
            try:
                found.append(run_info(run))
            except JournalError as error:
                found.append(replace(_on_disk(run), problem=str(error)))
    return sorted(found, key=lambda info: info.updated, reverse=True)


def run_info(run: str) -> RunInfo:
    """Raises `JournalError` if there is no such run, or it cannot be read."""
    with Journal(run) as journal:
        header = _header(journal)
        steps = header["steps"]
        kept = [index for index, step in enumerate(steps) if step["journal"]]
        spans = journal.spans(kept[-1], 0, journal.rows) if kept else []
    return replace(
        _on_disk(run),
        started=datetime.fromtimestamp(header["started"], UTC),
        kind=header["kind"],
        steps=tuple(step["name"] for step in steps),
        unjournaled=tuple(step["name"] for step in steps if not step["journal"]),
        rows=header.get("episodes", sum(span.stop - span.start for span in spans)),
    )


def _on_disk(run: str) -> RunInfo:
    *sides, path = run_files.files_of(run_files.path_of(run))
    stats = [path.stat()]
    for side in sides:
        with suppress(FileNotFoundError):
            stats.append(side.stat())
    updated = datetime.fromtimestamp(max(stat.st_mtime for stat in stats), UTC)
    return RunInfo(run, path, sum(stat.st_size for stat in stats), updated)


def _header(journal: Journal) -> dict[str, Any]:
    if journal.header is None:
        raise JournalError(f"run {journal.run!r} has recorded nothing")
    return journal.header


def delete_run(run: str) -> None:
    """Remove a run's files, even damaged ones. A run that is being written is refused."""
    path = run_files.path_of(run)
    if not path.exists():
        raise no_such_run(run)
    try:
        lock = run_files.WriterLock(path)
        try:
            for file in run_files.files_of(path):
                file.unlink(missing_ok=True)
        finally:
            lock.release()
    except OSError as error:
        raise JournalError(f"cannot delete run {run!r}: {error}") from None


def replay(run: str) -> Iterator[RecordedBatch] | Iterator[Trajectory]:
    """A pipeline's batches in row order, or a rollout's trajectories. `run_info(run).kind` says which.

    Faults are shown as they were recorded, and never raise. Rows that not every step got to are left out.
    """
    info = run_info(run)
    if info.unjournaled:
        raise JournalError(
            f"run {run!r} cannot be replayed: step {', '.join(map(repr, info.unjournaled))} has journal = false, "
            "so its results were never stored"
        )
    return _batches(run) if info.kind == "pipeline" else _trajectories(run)


def _trajectories(run: str) -> Iterator[Trajectory]:
    with Journal(run) as journal:
        keys = sorted(span.key for caller in (POLICY, ENVIRONMENT) for span in journal.spans(caller, 0, journal.rows))
        if len(keys) != journal.effects:
            raise journal.damaged("some of its records are missing")
        effects = ([*map(wire.unpack, journal.read(key))] for key in keys)
        (step,) = _header(journal)["steps"]
        trajectories = rebuild(step, effects)
    emit("replayed", step["name"], len(trajectories))
    yield from trajectories


def _batches(run: str) -> Iterator[RecordedBatch]:
    with Journal(run) as journal:
        header, effects = _header(journal), Effects(journal)
        terms = [Term(step["name"], step["weight"], step["on_fault"]) for step in header["steps"]]
        names = {term.name for term in terms}
        for whole in journal.spans(len(terms) - 1, 0, journal.rows):
            inputs: Columns = {}
            outcomes = {}
            for index, term in enumerate(terms):
                spans = journal.spans(index, whole.start, whole.stop, newest=whole.key.id)
                if sum(span.stop - span.start for span in spans) != whole.stop - whole.start:
                    raise journal.damaged(f"some records of step {term.name!r} are missing")
                read, outcomes[term.name] = _joined(effects, spans, whole)
                emit("replayed", term.name, whole.stop - whole.start)
                for source, values in read.items():
                    if source in inputs and None in inputs[source]:
                        inputs[source] = [b if a is None else a for a, b in zip(inputs[source], values, strict=True)]
                    elif head(source) not in names:
                        inputs.setdefault(source, values)
            yield RecordedBatch(whole.start, inputs, combine(terms, header["require"], outcomes)[0])


def _joined(effects: Effects, spans: list[Span], whole: Span) -> tuple[Columns, Outcome]:
    """One step's inputs and outcome for the rows of `whole`."""
    count = whole.stop - whole.start
    inputs: Columns = {}
    scores = Scores([None] * count)
    undecided: set[int] = set()
    for span in spans:
        effect, shift = effects[span.key], whole.start - span.key.start
        rows = range(span.start - whole.start, span.stop - whole.start)
        copy_rows(effect.inputs, inputs, rows, shift, count)
        copy_scores(effect.scores, scores, rows, shift)
        scores.faults += [
            Fault(f.row - shift, f.kind, f.message) for f in effect.scores.faults if f.row - shift in rows
        ]
        undecided.update(row - shift for row in effect.undecided if row - shift in rows)
    return inputs, Outcome(scores, undecided.union(fault.row for fault in scores.faults))
