"""The recorded runs: list them, describe one, delete one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from . import run_files, training
from .errors import JournalError
from .file import Journal, no_such_run, run_ids


@dataclass(frozen=True)
class RunInfo:
    id: str
    path: Path
    size: int
    """In bytes."""
    updated: datetime
    started: datetime | None = None
    kind: Literal["pipeline", "rollout", "training"] | None = None
    steps: tuple[str, ...] = ()
    unjournaled: tuple[str, ...] = ()
    """The steps with `journal = false`. A run that has one cannot be replayed, unless it is of training."""
    rows: int = 0
    """The rows that every journaled step has recorded, or a rollout's episodes."""
    problem: str | None = None
    """Why `runs` could not read it."""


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
    if run_files.training_folder(run).exists():
        return _training_info(run)
    with Journal(run) as journal:
        header = journal.require_header()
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


def _training_info(run: str) -> RunInfo:
    reader = training.TrainingReader(run)
    if not (headers := reader.headers()):
        raise JournalError(f"run {run!r} has recorded nothing")
    return replace(
        _on_disk(run),
        started=datetime.fromtimestamp(min(header["started"] for header in headers), UTC),
        kind="training",
        steps=tuple(dict.fromkeys(step for header in headers for step in header["steps"])),
        unjournaled=tuple(dict.fromkeys(step for header in headers for step in header["unjournaled"])),
        rows=reader.count(),
    )


def _on_disk(run: str) -> RunInfo:
    if (path := run_files.training_folder(run)).exists():
        sides = list(path.iterdir())
    else:
        *sides, path = run_files.files_of(run_files.path_of(run))
    stats = [path.stat()]
    for side in sides:
        with suppress(FileNotFoundError):
            stats.append(side.stat())
    updated = datetime.fromtimestamp(max(stat.st_mtime for stat in stats), UTC)
    return RunInfo(run, path, sum(stat.st_size for stat in stats), updated)


def delete_run(run: str) -> None:
    """Remove a run's files, even damaged ones. A run that is being written is refused."""
    path = run_files.path_of(run)
    if not (path.exists() or run_files.training_folder(run).exists()):
        raise no_such_run(run)
    try:
        if not path.exists():
            return training.delete(run)
        lock = run_files.WriterLock(path)
        try:
            for file in run_files.files_of(path):
                file.unlink(missing_ok=True)
        finally:
            lock.release()
    except OSError as error:
        raise JournalError(f"cannot delete run {run!r}: {error}") from None
