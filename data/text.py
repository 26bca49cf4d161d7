"""What the readers of JSON and of tables share: a stream's pieces, as UTF-8, and the limit on a row."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain

LONGEST_ROW = 64 << 20
PIECE = 1 << 18


class BadLine(Exception):
    """A line's number, and what is wrong with it."""


def too_long(number: int) -> BadLine:
    return BadLine(number, f"this row is longer than the limit of {LONGEST_ROW >> 20} MiB")


def pieces(stream: io.BufferedIOBase) -> Iterator[bytes]:
    yield stream.read(PIECE).removeprefix(codecs.BOM_UTF8)
    yield from iter(lambda: stream.read(PIECE), b"")


def whole_lines(pieces: Iterable[bytes], stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Each piece with the rest of its last line."""
    return (piece + stream.readline(LONGEST_ROW) for piece in pieces)


def decode(pieces: Iterable[bytes], number: int = 1) -> Iterator[str]:
    more = codecs.getincrementaldecoder("utf-8")().decode
    for piece in chain(pieces, [b""]):
        try:
            yield more(piece, not piece)
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start)
            raise BadLine(number, "this is not UTF-8 text; save the file as UTF-8") from None
        number += piece.count(b"\n")
