"""Scored files and journaled runs, which may still be growing, as batches that can be read more than once."""

import io
import json
import mmap
import os
import pickle
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Protocol

from rewardhost.data.columns import Columns
from rewardhost.data.readers import DataFile, format_of
from rewardhost.data.rows import DataError
from rewardhost.journal.errors import JournalError
from rewardhost.journal.file import no_such_run, run_ids
from rewardhost.journal.run_files import ID
from rewardhost.pipeline import RecordedBatch, Trajectory, replay, run_info

from .scored import FileBatch, RunBatch, ScoredBatch, episode_batch


class Source(Protocol):
    """Each pass gives the same rows."""

    name: str
    unit: str
    """What the places of its rows count."""
    stat: os.stat_result
    notes: list[str]
    """What a reader of its figures should know."""
    usual_label: str | None

    def batches(self) -> Generator[ScoredBatch, None, None]: ...


@contextmanager
def open_source(name: str) -> Iterator[Source]:
    """A file comes before a run of the same name, and a run before a folder, such as its trainer's output."""
    with ExitStack() as stack:
        if not os.path.isfile(name) and name in run_ids():
            yield _Run(name, stack.enter_context(tempfile.TemporaryFile()))
        elif ID.fullmatch(name) and not os.path.exists(name):
            raise JournalError(f"there is no file {name!r}, and {no_such_run(name)}")
        else:
            yield _ScoredFile(name, stack)


class _Run:
    """Replayed once, into `copy`. While a run is written, a second replay may have new rows among the old."""

    unit = "row"
    usual_label: str | None = None  # a run holds only what its steps read, so a `label` there is a gold answer

    def __init__(self, run: str, copy: IO[bytes]) -> None:
        info = run_info(run)
        self.name, self.stat = run, info.path.stat()
        self.notes = [f"The step {name} is not journaled, so there are no totals." for name in info.unjournaled]
        self._copy, self._copied = copy, 0
        self._records: Iterator[RecordedBatch | Trajectory] = replay(run)

    def batches(self) -> Generator[ScoredBatch, None, None]:
        self._copy.seek(0)
        for _ in range(self._copied):
            yield RunBatch(pickle.load(self._copy))
        for record in self._records:
            batch = record if isinstance(record, RecordedBatch) else episode_batch(self._copied, record)
            pickle.dump(batch, self._copy)
            self._copied += 1
            yield RunBatch(batch)


class _ScoredFile:
    usual_label: str | None = "label"

    def __init__(self, path: str, stack: ExitStack) -> None:
        self._path = path
        self._lines: IO[bytes] | None = None
        self.notes: list[str] = []
        if path == "-" or (os.path.exists(path) and not os.path.isdir(path) and format_of(path) == "json"):
            self.name, self.unit = "standard input" if path == "-" else path, "line"
            self._lines = stack.enter_context(open(sys.stdin.fileno() if path == "-" else path, "rb"))  # noqa: SIM115
            self.stat = os.fstat(self._lines.fileno())
            if not stat.S_ISREG(self.stat.st_mode):
                stream, self._lines = self._lines, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(stream, self._lines)
            self._size, size = _finished_size(self._lines), self._lines.seek(0, io.SEEK_END)
            if self._size < size:
                self.notes.append("The file is still being written, or was cut short. Its unfinished end is left out.")
        else:
            with DataFile(path) as file:
                self.name, self.unit, self.stat = file.name, file.unit, file.stat

    def batches(self) -> Generator[ScoredBatch, None, None]:
        with ExitStack() as stack:
            path = stack.enter_context(_first_bytes(self._lines, self._size)) if self._lines else self._path
            file = stack.enter_context(DataFile(path))
            if file.format in ("csv", "tsv"):
                raise DataError(f"{self.name} is a table of text; give a file that `rewardhost score -o` wrote")
            file.name = self.name
            columns = Columns(file)
            for rows in file:
                columns.see(rows)
                yield FileBatch(columns, rows)


def _finished_size(file: IO[bytes]) -> int:
    """A file's size, less the last of its JSON Lines if the writer is in the middle of it."""
    if not file.seek(0, io.SEEK_END):
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.rfind(b"\n") + 1
        if start and content[:1] == content[start : start + 1] == b"{":
            try:
                json.loads(content[start:])
            except (ValueError, RecursionError):
                return start
        return len(content)


@contextmanager
def _first_bytes(file: IO[bytes], size: int) -> Iterator[str]:
    """A path that gives just the start of an open file, however that grows or is replaced meanwhile."""

    def feed() -> None:
        with open(write_end, "wb"), suppress(BrokenPipeError):  # the reader has all it wants
            done = 0
            while done < size and (sent := os.sendfile(write_end, file.fileno(), done, size - done)):
                done += sent

    read_end, write_end = os.pipe()
    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        yield f"/dev/fd/{read_end}"
    finally:
        os.close(read_end)
        feeder.join()
