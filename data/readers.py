"""Data files, read a piece at a time."""

import gzip
import os
import stat
import sys
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

from .json_files import read_json
from .listing import COLUMNAR, TABLES, files_of
from .listing import format_of as format_of
from .rows import DataError, Row, Rows
from .tables import read_table
from .text import BadLine


def _name(path: str) -> str:
    return "standard input" if path == "-" else path


def _unit(format: str) -> str:
    return "row" if format in COLUMNAR else "line"


class DataFile:
    """An open file, or `-` for standard input. Iterate over it once."""

    def __init__(self, path: str, format: str | None = None) -> None:
        if format is None and path.lower().endswith((".xlsx", ".xls", ".ods")):
            raise DataError(f"{path} is a spreadsheet; save it as CSV in UTF-8")
        self.name = _name(path)
        self.format = format or format_of(path)
        self.unit = _unit(self.format)
        self.has_tables = self.format in TABLES
        self.passed_over: Counter[str] = Counter()
        """The rows so far that held no data: those that are `blank`, and those that repeat the `header`."""
        self._stack = ExitStack()
        source = sys.stdin.fileno() if path == "-" else path
        self._file = self._stack.enter_context(open(source, "rb", closefd=path != "-"))  # noqa: SIM115
        self.stat = os.fstat(self._file.fileno())
        self._share = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def share_read(self) -> float | None:
        """From 0 to 1, or `None` for a stream, whose length is unknown."""
        if self.format in COLUMNAR:
            return self._share
        return self._file.tell() / max(self.stat.st_size, 1) if stat.S_ISREG(self.stat.st_mode) else None

    def locate(self, place: int) -> Row:
        return {self.unit: place}

    def error(self, place: int, problem: str) -> DataError:
        return DataError(f"{self.name}, {self.unit} {place}: {problem}")

    def __iter__(self) -> Iterator[Rows]:
        try:
            yield from filter(None, self._read())
        except BadLine as bad:
            raise self.error(*bad.args) from None
        except (DataError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name}: {error}") from None

    def _read(self) -> Iterator[Rows]:
        zipped = self._file.peek(2)[:2] == b"\x1f\x8b"
        stream: Any = self._stack.enter_context(gzip.open(self._file)) if zipped else self._file  # noqa: SIM115
        if self.format in COLUMNAR:
            from .arrow import read_columnar

            for rows, share in read_columnar(stream, self.format, on_disk=self._file.seekable() and not zipped):
                self._share = share
                yield rows
        elif self.has_tables:
            yield from read_table(stream, "\t" if self.format == "tsv" else ",", self.passed_over)
        else:
            yield from read_json(stream, self.passed_over)


class DataSet:
    """The rows of files, folders and patterns, one file after another. Iterate over it once.

    Places count on from one file to the next, so that one number tells a row. `locate` gives its file and line.
    """

    def __init__(self, sources: Sequence[str], format: str | None = None) -> None:
        self.paths = [path for source in sources for path in files_of(source, format)]
        self.name = ", ".join(map(_name, sources)) if len(sources) < 4 else f"{sources[0]} and the other files"
        self.stats = [os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path) for path in self.paths]
        self.passed_over: Counter[str] = Counter()
        self._format = format
        self._formats = [format or format_of(path) for path in self.paths]
        self.unit = _unit(self._formats[0])
        self.has_tables = any(format in TABLES for format in self._formats)
        self._offsets: list[int] = []  # for each file so far, the last place before it
        self._bytes_before = 0
        self._bytes = sum(one.st_size for one in self.stats)
        self._file = DataFile(self.paths[0], format)  # now, so that a mistake shows before any plugin is loaded

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.__exit__()

    @property
    def share_read(self) -> float | None:
        share = self._file.share_read
        if share is None or not self._bytes:
            return share
        return (self._bytes_before + share * self._file.stat.st_size) / self._bytes

    def __iter__(self) -> Iterator[Rows]:
        last = 0
        for path in self.paths:
            if self._offsets:
                self._file.__exit__()
                self._bytes_before += self._file.stat.st_size
                self._file = DataFile(path, self._format)
            self._offsets.append(offset := last)
            for rows in self._file:
                if offset:
                    rows.places = [offset + place for place in rows.places]
                last = rows.places[-1]
                yield rows
            self.passed_over += self._file.passed_over

    def _find(self, place: int) -> tuple[str, str, int]:
        index = bisect_left(self._offsets, place) - 1
        return _name(self.paths[index]), _unit(self._formats[index]), place - self._offsets[index]

    def locate(self, place: int) -> Row:
        """A row's `line` or `row`, and its `file` if there are several."""
        name, unit, number = self._find(place)
        return {unit: number} if len(self.paths) == 1 else {unit: number, "file": name}

    def error(self, place: int, problem: str) -> DataError:
        name, unit, number = self._find(place)
        return DataError(f"{name}, {unit} {number}: {problem}")


def spelled_place(located: Row) -> str:
    """What `DataSet.locate` gave, in words."""
    place = f"line {located['line']}" if "line" in located else f"row {located['row']}"
    return f"{place} of {located['file']}" if "file" in located else place
