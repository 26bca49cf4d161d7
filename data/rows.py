"""Rows on their way from a data file to the output, and the JSON that they are written in."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec

from rewardhost.host.errors import Fatal
from rewardhost.host.paths import decoded

Row = dict[str, Any]


class DataError(Fatal):
    """A data file cannot be read as it is."""


@dataclass(slots=True)
class Rows:
    """Consecutive rows of the data."""

    places: Sequence[int]
    """Where each row starts: its line, or in a file without lines, its number. Several files count on."""
    values: list[Row]
    lines: list[bytes] | None = None
    """Each row's own JSON, if the file had any. Output is made from it, so that `3.10` stays `3.10`."""
    size: int = 0
    """About how many bytes the rows took in the file."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Rows":
        values = self.values[part]
        lines = None if self.lines is None else self.lines[part]
        return Rows(self.places[part], values, lines, self.size * len(values) // max(len(self), 1))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        joined = cls(list(chain.from_iterable(part.places for part in parts)), [])
        joined.lines = None if all(part.lines is None for part in parts) else []
        for part in parts:
            joined.values += part.values
            joined.size += part.size
            if joined.lines is not None:
                joined.lines += part.lines or encode_each(part.values)
        return joined

    def column(self, name: str) -> list[Any]:
        try:
            return list(map(itemgetter(name), self.values))
        except KeyError:
            return [row.get(name) for row in self.values]


_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)


def encode(value: Any) -> bytes:
    """Valid JSON for any value. NaN and infinity become null, and a lone surrogate is escaped."""
    try:
        return _encoder.encode(value)
    except (ValueError, TypeError):
        if isinstance(value, dict):
            return b"{%b}" % b",".join(encode(str(key)) + b":" + encode(item) for key, item in value.items())
        if isinstance(value, list | tuple):
            return b"[%b]" % b",".join(map(encode, value))
        if isinstance(value, int):  # more digits than `str` will write
            return encode(Decimal(value))
        return json.dumps(str(value)).encode()


def encode_each(values: Iterable[Any]) -> list[bytes]:
    values = list(values)
    try:
        return list(map(_encoder.encode, values))
    except (ValueError, TypeError):
        return list(map(encode, values))


_deep = json.JSONDecoder(parse_float=msgspec.Raw, parse_int=msgspec.Raw).decode
_shallow = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def exactly(line: bytes) -> Row:
    """A row to be changed and encoded again. Its numbers keep their spelling."""
    row: Row = _deep(line.decode())
    return row


def decoded_exactly(text: str) -> Any:
    """The same for JSON text in a cell, which may also be no JSON at all."""
    try:
        return _deep(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return decoded(text)


def members(line: bytes) -> Row:
    """The same, but faster, where only the names are to change."""
    try:
        return _shallow(line)
    except ValueError:
        return exactly(line)
