"""One run's SQLite file: a header, and effects that are only ever appended. docs/journal.md has the format."""

import heapq
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

import xxhash

from rewardhost.host import forks, wire
from rewardhost.host.errors import SchemaMismatch, suggest

from . import run_files
from .errors import JournalError

VERSION = 1
_APPLICATION = int.from_bytes(b"RWHJ")
_TABLES = f"""
    BEGIN;
    CREATE TABLE run (id INTEGER PRIMARY KEY, checksum BLOB, header BLOB);
    CREATE TABLE effects (
        id INTEGER PRIMARY KEY, step INTEGER, start INTEGER, stop INTEGER, tally INTEGER,
        checksum BLOB, results BLOB, inputs BLOB
    );
    CREATE INDEX effects_by_row ON effects (step, start, stop);
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
# A checksum cannot speak for a record that a damaged index hides. So each record also has a running
# tally of the keys up to its own, which the index must add up to.
_TALLY = "coalesce((SELECT tally FROM effects ORDER BY id DESC LIMIT 1), 0)"
_APPEND = f"INSERT INTO effects VALUES (NULL, ?, ?, ?, {_TALLY} + ?, ?, ?, ?)"
_SURVEY = f"""
    SELECT count(*), max(stop - start), max(stop),
        coalesce(sum(step + start + stop), 0) = {_TALLY} AND coalesce(max(id), 0) = count(*)
        AND total(typeof(step) = 'integer' AND typeof(start) = 'integer') = count(*)
    FROM effects INDEXED BY effects_by_row
"""
# Larger pages write a batch a little faster, and a single row much slower. The disk is synced every 16 MB.
_SIZES = "PRAGMA page_size = 32768; PRAGMA wal_autocheckpoint = 512"

Packed = bytes | memoryview


class Key(NamedTuple):
    """An effect covers the run's rows from `start` up to `stop`, for the step with the index `step`."""

    id: int
    step: int
    start: int
    stop: int


class Span(NamedTuple):
    """Rows for which `key` is the newest effect."""

    key: Key
    start: int
    stop: int


def pack(step: str, value: Any) -> Packed:
    try:
        return wire.Encoder().encode(value)
    except wire.Unsendable as error:
        raise SchemaMismatch(f"step {step!r} has a value that cannot be journaled: {error}") from None


def _checksum(label: Sequence[int], *blobs: Packed) -> bytes:
    digest = xxhash.xxh3_64(wire.pack([*label, *map(len, blobs)]))
    for blob in blobs:
        digest.update(blob)
    return digest.digest()


class Journal:
    """Safe to use from many threads. Its reading methods see only what was recorded when it was opened."""

    header: dict[str, Any] | None = None
    effects = 0
    rows = 0
    """Where the furthest effect stops."""
    _longest = 0

    def __init__(self, run: str, *, write: bool = False) -> None:
        self.run = run
        self.path = run_files.path_of(run)
        self._db: sqlite3.Connection | None = None
        self._writer: run_files.WriterLock | None = None
        self._turn = threading.RLock()
        self._gone = "was closed"
        if run_files.training_folder(run).exists():
            raise JournalError(f"run {run!r} is a training run, which cannot be resumed; use a new run id")
        if not (write or self.path.exists()):
            raise no_such_run(run)
        try:
            with self._explained():
                self._open(write)
        except BaseException:
            self.close()
            raise
        forks.watch(self)

    def _open(self, write: bool) -> None:
        if write:
            self._writer = run_files.WriterLock(self.path)
            with suppress(FileExistsError):  # SQLite gives its side files the same mode
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        # Even to read a write-ahead database, SQLite makes side files, unless it is told that none can change.
        sealed = not write and run_files.is_sealed(self.path)
        uri = f"{self.path.as_uri()}?{'immutable=1' if sealed else 'mode=rw'}"
        self._db = db = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application == _APPLICATION and version > VERSION:
            raise JournalError(
                f"run {self.run!r} has journal format {version}, and this rewardhost reads only up to {VERSION}; "
                "upgrade rewardhost"
            )
        if (application, version, bool(tables)) not in ((_APPLICATION, VERSION, True), (0, 0, False)):
            raise self.damaged("it is not a rewardhost journal")
        if write:
            # A write-ahead log needs memory shared by all who use the file, which a network disk cannot give.
            mode, sync = ("WAL", "NORMAL") if run_files.is_local(self.path) else ("DELETE", "FULL")
            db.executescript(f"{_SIZES}; PRAGMA journal_mode = {mode}; PRAGMA synchronous = {sync};")
            if not tables:
                db.executescript(_TABLES)
        if tables:
            self._survey(db)

    def _survey(self, db: sqlite3.Connection) -> None:
        self.effects, longest, rows, whole = db.execute(_SURVEY).fetchone()
        self._longest, self.rows = longest or 0, rows or 0
        for checksum, header in db.execute("SELECT checksum, header FROM run").fetchall():
            self.header = wire.unpack(self._verified(checksum, (), header)[0])
        if not whole or (self.effects and self.header is None):
            raise self.damaged("some of its records are missing")

    def require_header(self) -> dict[str, Any]:
        if self.header is None:
            raise JournalError(f"run {self.run!r} has recorded nothing")
        return self.header

    def begin(self, header: dict[str, Any]) -> None:
        """Say what the run is. Its effects, if it has any, must still hold under the new header."""
        self.header = {"started": time.time(), **header}
        packed = wire.pack(self.header)
        self._execute("REPLACE INTO run VALUES (1, ?, ?)", _checksum((), packed), packed)

    def append(self, step: int, start: int, stop: int, inputs: Packed, results: Packed) -> None:
        """When this returns, the effect survives the death of this process."""
        checksum = _checksum((step, start, stop), results, inputs)
        self._execute(_APPEND, step, start, stop, step + start + stop, checksum, results, inputs)

    def spans(self, step: int, start: int, stop: int, newest: int | None = None) -> list[Span]:
        """A step's effects for these rows, in row order, as they stood when the effect `newest` was written."""
        if start >= self.rows:
            return []
        found = self._execute(
            "SELECT id, step, start, stop FROM effects"
            " WHERE step = ? AND start > ? AND start < ? AND stop > ? AND +id <= ? ORDER BY start",
            *(step, start - self._longest, stop, start, self.effects if newest is None else newest),
        )
        with self._explained():
            return uppermost(list(map(Key._make, found)), start, stop)

    def read(self, key: Key) -> tuple[bytes, bytes]:
        """An effect's inputs and results, still packed."""
        for checksum, *blobs in self._execute("SELECT checksum, results, inputs FROM effects WHERE id = ?", key.id):
            results, inputs = self._verified(checksum, key[1:], *blobs)
            return inputs, results
        raise self.damaged("one of its records is missing")

    def _verified(self, checksum: object, label: Sequence[int], *blobs: bytes) -> Sequence[bytes]:
        if not all(type(blob) is bytes for blob in blobs) or checksum != _checksum(label, *blobs):
            raise self.damaged("a record does not match its checksum")
        return blobs

    def _execute(self, statement: str, *values: Any) -> list[Any]:
        with self._turn, self._explained():
            return self.connection().execute(statement, values).fetchall()

    def connection(self) -> sqlite3.Connection:
        if self._db is None:
            raise JournalError(f"the journal of run {self.run!r} {self._gone}")
        return self._db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, OverflowError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self.damaged(str(error)) from None
            advice = "Is the disk full, or the folder read-only? $REWARDHOST_CACHE_DIR chooses another"
            if code == sqlite3.SQLITE_TOOBIG or isinstance(error, OverflowError):
                advice = "Use smaller batches"
            raise JournalError(
                f"cannot use the journal of run {self.run!r}, {self.path}: {error}. {advice}. "
                "What was recorded so far is kept"
            ) from None
        except (UnicodeError, TypeError) as error:  # SQLite hands over whatever a damaged page holds
            raise self.damaged(str(error)) from None

    def damaged(self, how: str) -> JournalError:
        return JournalError(
            f"the journal of run {self.run!r}, {self.path}, is damaged: {how}. Delete the run, or use another id"
        )

    def close(self) -> None:
        with self._turn:
            db, self._db = self._db, None
            if db:
                db.close()
            if self._writer:
                self._writer.release()

    def after_fork(self) -> None:
        self._turn = threading.RLock()
        if self._db:
            import ctypes

            # The child must never close it, even at exit: that could fold a stale log into the database.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))
            self._db = None
            self._gone = "belongs to the process that this one was forked from; give each process its own run id"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def run_ids() -> list[str]:
    paths = (
        path for path in run_files.folder().glob("*") if path.suffix in (run_files.SUFFIX, run_files.TRAINING_SUFFIX)
    )
    return [path.stem for path in paths if run_files.ID.fullmatch(path.stem)]


def no_such_run(run: str) -> JournalError:
    return JournalError(f"there is no run {run!r}{suggest(run, run_ids())} in {run_files.folder()}")


def uppermost(keys: Sequence[Key], start: int, stop: int) -> list[Span]:
    """What shows from above when effects, given in the order of their starts, are piled up by id."""
    spans: list[Span] = []
    waiting = list(reversed(keys))
    pile: list[tuple[int, Key]] = []
    while start < stop:
        while waiting and waiting[-1].start <= start:
            heapq.heappush(pile, (-waiting[-1].id, waiting.pop()))
        while pile and pile[0][1].stop <= start:
            heapq.heappop(pile)
        end = min(waiting[-1].start, stop) if waiting else stop
        if pile:
            key = pile[0][1]
            end = min(end, key.stop)
            spans.append(Span(key, spans.pop().start if spans and spans[-1].key is key else start, end))
        start = end
    return spans
