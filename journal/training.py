"""The record of a training run: a folder with one log for each process that wrote to it.

No two processes share a file, so they need no lock that works between machines, and a reader disturbs none.
docs/journal.md has the format.
"""

import fcntl
import heapq
import os
import shutil
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from ulid import ULID

from rewardhost.host import forks, wire

from . import run_files
from .errors import JournalError

VERSION = 1
_FRAME = struct.Struct(">IIdQI")  # the body's size, its rows, the time, and checksums of the body and of those four
_CHECKED = _FRAME.size - 4


class Frame(NamedTuple):
    time: float
    rows: int
    offset: int
    size: int
    checksum: int
    log: Path


class TrainingWriter:
    """Safe to use from many threads. A forked child starts a log of its own."""

    def __init__(self, run: str, header: dict[str, Any]) -> None:
        self._run = run
        self._folder = run_files.training_folder(run)
        if run_files.path_of(run).exists():
            raise JournalError(f"run {run!r} is no training run, and cannot be added to; use a new run id")
        self._header = wire.pack({"format": VERSION, **header})
        self._descriptor: int | None = None
        self._lock = threading.Lock()
        forks.watch(self)
        self._write(b"")  # so that a folder that cannot be written is found now

    def append(self, rows: int, record: dict[str, Any]) -> None:
        """When this returns, the record survives the death of this process."""
        self._write(_framed(rows, wire.pack(record)))

    def _write(self, frame: bytes) -> None:
        with self._lock:
            try:
                if self._descriptor is None:
                    self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._folder.mkdir(mode=0o700, exist_ok=True)
                    self._descriptor = os.open(self._folder / f"{ULID()}.log", os.O_CREAT | os.O_WRONLY, 0o600)
                    fcntl.flock(self._descriptor, fcntl.LOCK_SH)  # it tells `delete` that the run is in use
                    frame = _framed(0, self._header) + frame
                with open(self._descriptor, "wb", closefd=False) as log:
                    log.write(frame)
            except OSError as error:
                self._let_go()  # it may end in half a frame, after which nothing could be read
                raise JournalError(
                    f"cannot record run {self._run!r} in {self._folder}: {error}. Is the disk full, or the folder "
                    "read-only? $REWARDHOST_CACHE_DIR chooses another. What was recorded so far is kept"
                ) from None

    def _let_go(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def close(self) -> None:
        with self._lock:
            self._let_go()

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._let_go()


def _framed(rows: int, body: bytes) -> bytes:
    head = _FRAME.pack(len(body), rows, time.time(), xxhash.xxh3_64_intdigest(body), 0)[:_CHECKED]
    return head + xxhash.xxh32_digest(head) + body


class TrainingReader:
    """It sees the logs that there were when it was made, each as far as it has been written when it is read."""

    def __init__(self, run: str) -> None:
        self._run = run
        self.logs = sorted(run_files.training_folder(run).glob("*.log"))

    def headers(self) -> list[dict[str, Any]]:
        """Of each log, with the time at which it was `started`."""
        found = [{**self._body(first), "started": first.time} for log in self.logs for first in self._first(log)]
        if newer := [header["format"] for header in found if header["format"] > VERSION]:
            raise JournalError(
                f"run {self._run!r} has training format {newer[0]}, and this rewardhost reads only up to {VERSION}; "
                "upgrade rewardhost"
            )
        return found

    def count(self) -> int:
        return sum(frame.rows for log in self.logs for frame in self._frames(log))

    def records(self) -> Iterator[dict[str, Any]]:
        """Of all the logs, in the order of time."""
        self.headers()
        for frame in heapq.merge(*map(self._frames, self.logs)):
            if frame.rows:
                yield self._body(frame)

    def _first(self, log: Path) -> list[Frame]:
        return [frame] if (frame := next(self._frames(log), None)) else []

    def _frames(self, log: Path) -> Iterator[Frame]:
        """One that is not whole yet, or never will be, ends the log. No file stays open, as there may be thousands."""
        offset, end = 0, log.stat().st_size
        while offset + _FRAME.size <= end:
            head = _read(log, offset, _FRAME.size)
            if not any(head):  # what a power cut leaves
                return
            if xxhash.xxh32_digest(head[:_CHECKED]) != head[_CHECKED:]:
                raise self._damaged(log)
            size, rows, moment, checksum, _ = _FRAME.unpack(head)
            if (offset := offset + _FRAME.size + size) <= end:
                yield Frame(moment, rows, offset - size, size, checksum, log)

    def _body(self, frame: Frame) -> Any:
        body = _read(frame.log, frame.offset, frame.size)
        if xxhash.xxh3_64_intdigest(body) != frame.checksum:
            raise self._damaged(frame.log)
        return wire.unpack(body)

    def _damaged(self, log: Path) -> JournalError:
        return JournalError(f"{log}, of run {self._run!r}, is damaged. Move that file away to read the rest")


def _read(log: Path, offset: int, size: int) -> bytes:
    descriptor = os.open(log, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, offset)
    finally:
        os.close(descriptor)


def delete(run: str) -> None:
    with ExitStack() as stack:
        for log in TrainingReader(run).logs:
            try:
                fcntl.flock(stack.enter_context(open(log, "ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise JournalError(f"run {run!r} is being written; wait for that to end") from None
    shutil.rmtree(run_files.training_folder(run))
