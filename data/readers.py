"""Data files, read a piece at a time."""

import codecs
import csv
import gzip
import io
import json
import os
import re
import stat
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, repeat
from pathlib import PurePath
from typing import Any, Self

import msgspec

from rewardhost.host.errors import show

from .rows import DataError, Row, Rows, encode, exactly

LONGEST_ROW = 64 << 20
_PIECE = 1 << 18
_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet"}


def format_of(path: str) -> str:
    return _SUFFIXES.get(PurePath(path.lower().removesuffix(".gz")).suffix, "json")


class DataFile:
    """An open file, or `-` for standard input. Iterate over it once."""

    def __init__(self, path: str, format: str | None = None) -> None:
        if format is None and path.lower().endswith((".xlsx", ".xls", ".ods")):
            raise DataError(f"{path} is a spreadsheet; save it as CSV in UTF-8")
        self.name = "standard input" if path == "-" else path
        self.format = format or format_of(path)
        self.unit = "row" if self.format == "parquet" else "line"
        self._stack = ExitStack()
        self._file = self._stack.enter_context(open(sys.stdin.fileno() if path == "-" else path, "rb"))  # noqa: SIM115
        self.stat = os.fstat(self._file.fileno())
        self._share = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def share_read(self) -> float | None:
        """From 0 to 1, or `None` for a stream, whose length is unknown."""
        if self.format == "parquet":
            return self._share
        return self._file.tell() / max(self.stat.st_size, 1) if stat.S_ISREG(self.stat.st_mode) else None

    def error(self, place: int, problem: str) -> DataError:
        return DataError(f"{self.name}, {self.unit} {place}: {problem}")

    def __iter__(self) -> Iterator[Rows]:
        try:
            zipped = self._file.peek(2)[:2] == b"\x1f\x8b"
            stream: Any = self._stack.enter_context(gzip.open(self._file)) if zipped else self._file  # noqa: SIM115
            if self.format == "parquet":
                from .parquet import read_parquet

                for rows, share in read_parquet(stream if self._file.seekable() else io.BytesIO(stream.read())):
                    self._share = share
                    yield rows
            else:
                yield from filter(None, _read_text(stream, self.format))
        except _BadLine as bad:
            raise self.error(*bad.args) from None
        except (DataError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name}: {error}") from None


class _BadLine(Exception):
    """A line's number, and what is wrong with it."""


def _too_long(number: int) -> _BadLine:
    return _BadLine(number, f"this row is longer than the limit of {LONGEST_ROW >> 20} MiB")


def _read_text(stream: io.BufferedIOBase, format: str) -> Iterator[Rows]:
    first = stream.read(_PIECE).removeprefix(codecs.BOM_UTF8)
    pieces = chain([first], iter(lambda: stream.read(_PIECE), b""))
    whole_lines = (piece + stream.readline(LONGEST_ROW) for piece in pieces)
    if format in ("csv", "tsv"):
        return _read_table(whole_lines, "\t" if format == "tsv" else ",")
    return _read_array(pieces) if re.match(rb"\s*\[", first) else _read_lines(whole_lines)


def _texts(pieces: Iterable[bytes], number: int = 1) -> Iterator[str]:
    decode = codecs.getincrementaldecoder("utf-8")().decode
    for piece in chain(pieces, [b""]):
        try:
            yield decode(piece, not piece)
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start)
            raise _BadLine(number, "this is not UTF-8 text; save the file as UTF-8") from None
        number += piece.count(b"\n")


_decode_row = msgspec.json.Decoder(dict).decode


def _read_lines(pieces: Iterator[bytes]) -> Iterator[Rows]:
    number = 1
    for piece in pieces:
        lines = io.BytesIO(piece).readlines()
        if lines and len(lines[-1]) > LONGEST_ROW:
            raise _too_long(number + len(lines) - 1)
        try:
            yield Rows(range(number, number + len(lines)), list(map(_decode_row, lines)), lines, len(piece))
        except (ValueError, RecursionError):
            places = [place for place, line in enumerate(lines, number) if not line.isspace()]
            parsed = [_parse_line(lines[place - number], place) for place in places]
            yield Rows(places, [row for row, _ in parsed], [line for _, line in parsed], len(piece))
        number += len(lines)


def _parse_line(line: bytes, number: int) -> tuple[Row, bytes]:
    """A row and its valid JSON. Python writes NaN and lone surrogates, which msgspec refuses."""
    line = line.removeprefix(codecs.BOM_UTF8)  # where files were concatenated
    try:
        return _decode_row(line), line
    except (ValueError, RecursionError):
        text = "".join(_texts([line], number))
    try:
        return _object(json.loads(text), number), encode(exactly(line))
    except json.JSONDecodeError as error:
        problem = f"{_syntax(error)}. JSON Lines has one whole object on each line"
        if number == 1 and not text.lstrip().startswith("{"):
            problem += "; for another format, give --format"
        raise _BadLine(number, problem) from None
    except (ValueError, RecursionError) as error:
        raise _past_limit(error, number) from None


def _object(value: object, number: int) -> Row:
    if not isinstance(value, dict):
        raise _BadLine(number, f"a row should be a JSON object, but this is {show(value)}")
    return value


def _syntax(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 30].partition("\n")[0].rstrip()
    where = repr(found) if found else "the end of the line"
    return f"this is not JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at {where}"


def _past_limit(error: Exception, number: int) -> _BadLine:
    if isinstance(error, RecursionError):
        return _BadLine(number, "this row is nested too deeply; keep it under 200 levels")
    return _BadLine(number, f"an integer has more than {sys.get_int_max_str_digits()} digits; write it as a string")


_OPENING = re.compile(r"\s*\[\s*")
_AFTER_ROW = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*|(?=\]))")


def _read_array(pieces: Iterator[bytes]) -> Iterator[Rows]:
    """The array is never held whole: its elements are taken off the front of a window of text."""
    constants: list[str] = []  # the NaN and infinities of the current row
    scan = json.JSONDecoder(parse_constant=lambda name: constants.append(name) or float(name)).raw_decode  # type: ignore[func-returns-value]
    texts = _texts(pieces)
    window = next(texts)
    at = opening.end() if (opening := _OPENING.match(window)) else 0
    number = 1 + window.count("\n", 0, at)
    while True:
        rows = Rows(places := [], [], lines := [])
        try:
            while not window.startswith("]", at):
                value, end = scan(window, at)
                if not (after := _AFTER_ROW.match(window, end)):
                    raise json.JSONDecodeError("Expecting ',' or ']'", window, end)
                parts = window[at:end].split("\n")
                line = "".join(map(str.strip, parts)).encode()
                rows.values.append(_object(value, number))
                lines.append(encode(exactly(line)) if constants else line)
                places.append(number)
                constants.clear()
                rows.size += end - at
                at = after.end()
                number += len(parts) - 1 + after[0].count("\n")
                if rows.size > _PIECE:
                    yield rows
                    rows = Rows(places := [], [], lines := [])
        except json.JSONDecodeError as error:
            # Most likely the window ends inside a row. Doubling what is left keeps the retries linear.
            rest = window[at:]
            if not (more := "" if len(rest) > LONGEST_ROW else _at_least(len(rest), texts)):
                if len(rest) > LONGEST_ROW and (error.msg.startswith("Unterminated") or error.pos > len(window) - 8):
                    raise _too_long(number) from None
                raise _BadLine(number + window.count("\n", at, error.pos), _syntax(error)) from None
            window = rest + more
            at = len(window) - len(window.lstrip())
            number += window.count("\n", 0, at)
            yield rows
        except (ValueError, RecursionError) as error:
            raise _past_limit(error, number) from None
        else:
            if any(text.strip() for text in chain([window[at + 1 :]], texts)):
                raise _BadLine(number, "the file goes on after its JSON array ends; a row should be a JSON object")
            yield rows
            return


def _at_least(size: int, texts: Iterator[str]) -> str:
    taken = []
    for text in texts:
        taken.append(text)
        if (size := size - len(text)) < 0:
            break
    return "".join(taken)


def _table_lines(pieces: Iterator[bytes]) -> Iterator[list[str]]:
    """Lines with their endings, which may be any of the three, and belong to the cell if they are quoted."""
    number = 1
    for text in _texts(pieces):
        lines = io.StringIO(text, newline="").readlines()
        number += len(lines)
        if len(text) > LONGEST_ROW // 4 and not text.endswith("\n") and len(text.encode()) > LONGEST_ROW:
            raise _too_long(number - 1)
        yield lines


def _read_table(pieces: Iterator[bytes], usual: str) -> Iterator[Rows]:
    """Every cell stays text. Only the header is sniffed: a model's output would mislead the guess."""
    lines = chain.from_iterable(_table_lines(pieces))
    top = []
    for line in lines:
        top.append(line)
        if line.strip(",; \t\r\n"):
            break
    else:
        return
    sniffer = csv.Sniffer()
    sniffer.preferred = [usual, *sniffer.preferred]
    try:
        dialect = sniffer.sniff(top[-1][:1000], ",;\t|")
    except csv.Error:
        dialect = csv.excel if usual == "," else csv.excel_tab
    csv.field_size_limit(LONGEST_ROW)
    reader = csv.reader(
        chain(top[-1:], lines), delimiter=dialect.delimiter, skipinitialspace=dialect.skipinitialspace, strict=True
    )
    first = number = len(top)
    try:
        header = next(reader)
        names = _column_names(header, first)
        number = first + reader.line_num
        places, records, size = [], [], 0
        for cells in reader:
            if len(cells) != len(names):
                if "".join(cells).strip():
                    raise _BadLine(number, _uneven(header, first, len(cells)))
            elif (any(cells) or len(cells) == 1) and cells != header:
                if usual == "\t" and first + reader.line_num > number + 1 and _are_rows(cells):
                    problem = 'a cell starts with ", which makes one row of several lines that each look like a row'
                    raise _BadLine(number, f'{problem}. Quote that cell, with each " in it written as ""')
                places.append(number)
                records.append(cells)
                if (size := size + sum(map(len, cells)) + 8) > _PIECE:
                    yield Rows(places, list(map(dict, map(zip, repeat(names), records))), None, size)
                    places, records, size = [], [], 0
            number = first + reader.line_num
        yield Rows(places, list(map(dict, map(zip, repeat(names), records))), None, size)
    except csv.Error as error:
        if "field limit" in str(error):
            raise _too_long(number) from None
        problem = f'this row\'s quotes do not pair up ({error}). Inside a quoted cell, write " as ""'
        raise _BadLine(number, problem) from None


def _are_rows(cells: list[str]) -> bool:
    """Many programs write TSV without quoting, so a quote in it may be just a quote."""
    return len(cells) > 1 and all(line.count("\t") == len(cells) - 1 for line in "\t".join(cells).split("\n"))


def _column_names(header: list[str], number: int) -> list[str]:
    names = [name if name.strip() else f"column {index}" for index, name in enumerate(header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise _BadLine(number, f"the header has the column {name!r} {count} times; rename one")
    return names


def _uneven(header: list[str], header_line: int, cells: int) -> str:
    problem = f"this row has {cells} cells, but the header has {len(header)}"
    if sum(map(bool, header)) == 1:
        return f"{problem}. If line {header_line}, {header[0][:40]!r}, is a title or a comment, remove it"
    return f"{problem}. Quote a cell that holds a separator or a line break, and leave no cell out"
