"""JSON Lines, and files that are one JSON array."""

import codecs
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import msgspec

from rewardhost.host.errors import show

from . import text
from .rows import Row, Rows, encode, exactly
from .text import BadLine, too_long


def read_json(stream: io.BufferedIOBase, passed_over: Counter[str]) -> Iterator[Rows]:
    pieces = text.pieces(stream)
    first = next(pieces)
    pieces = chain([first], pieces)
    if re.match(rb"\s*\[", first):
        return _read_array(pieces)
    return _read_lines(text.whole_lines(pieces, stream), passed_over)


_decode_row = msgspec.json.Decoder(dict).decode


def _read_lines(pieces: Iterator[bytes], passed_over: Counter[str]) -> Iterator[Rows]:
    number = 1
    for piece in pieces:
        lines = io.BytesIO(piece).readlines()
        if lines and len(lines[-1]) > text.LONGEST_ROW:
            raise too_long(number + len(lines) - 1)
        try:
            yield Rows(range(number, number + len(lines)), list(map(_decode_row, lines)), lines, len(piece))
        except (ValueError, RecursionError):
            places = [place for place, line in enumerate(lines, number) if not line.isspace()]
            passed_over["blank"] += len(lines) - len(places)
            parsed = [_parse_line(lines[place - number], place) for place in places]
            yield Rows(places, [row for row, _ in parsed], [line for _, line in parsed], len(piece))
        number += len(lines)


def _parse_line(line: bytes, number: int) -> tuple[Row, bytes]:
    """A row and its valid JSON. Python writes NaN and lone surrogates, which msgspec refuses."""
    line = line.removeprefix(codecs.BOM_UTF8)  # where files were concatenated
    try:
        return _decode_row(line), line
    except (ValueError, RecursionError):
        chars = "".join(text.decode([line], number))
    try:
        return _object(json.loads(chars), number), encode(exactly(line))
    except json.JSONDecodeError as error:
        problem = f"{_syntax(error)}. JSON Lines has one whole object on each line"
        if number == 1 and not chars.lstrip().startswith("{"):
            problem += "; for another format, give --format"
        raise BadLine(number, problem) from None
    except (ValueError, RecursionError) as error:
        raise _past_limit(error, number) from None


def _object(value: object, number: int) -> Row:
    if not isinstance(value, dict):
        raise BadLine(number, f"a row should be a JSON object, but this is {show(value)}")
    return value


def _syntax(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 30].partition("\n")[0].rstrip()
    where = repr(found) if found else "the end of the line"
    return f"this is not JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at {where}"


def _past_limit(error: Exception, number: int) -> BadLine:
    if isinstance(error, RecursionError):
        return BadLine(number, "this row is nested too deeply; keep it under 200 levels")
    return BadLine(number, f"an integer has more than {sys.get_int_max_str_digits()} digits; write it as a string")


_OPENING = re.compile(r"\s*\[\s*")
_AFTER_ROW = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*|(?=\]))")


def _read_array(pieces: Iterator[bytes]) -> Iterator[Rows]:
    """The array is never held whole: its elements are taken off the front of a window of text."""
    constants: list[str] = []  # the NaN and infinities of the current row
    scan = json.JSONDecoder(parse_constant=lambda name: constants.append(name) or float(name)).raw_decode  # type: ignore[func-returns-value]
    texts = text.decode(pieces)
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
                if len(line) > text.LONGEST_ROW:
                    raise too_long(number)
                rows.values.append(_object(value, number))
                lines.append(encode(exactly(line)) if constants else line)
                places.append(number)
                constants.clear()
                rows.size += end - at
                at = after.end()
                number += len(parts) - 1 + after[0].count("\n")
                if rows.size > text.PIECE:
                    yield rows
                    rows = Rows(places := [], [], lines := [])
        except json.JSONDecodeError as error:
            # Most likely the window ends inside a row. Doubling what is left keeps the retries linear.
            rest = window[at:]
            if not (more := "" if len(rest) > text.LONGEST_ROW else _at_least(len(rest), texts)):
                if len(rest) > text.LONGEST_ROW and (
                    error.msg.startswith("Unterminated") or error.pos > len(window) - 8
                ):
                    raise too_long(number) from None
                raise BadLine(number + window.count("\n", at, error.pos), _syntax(error)) from None
            window = rest + more
            at = len(window) - len(window.lstrip())
            number += window.count("\n", 0, at)
            yield rows
        except (ValueError, RecursionError) as error:
            raise _past_limit(error, number) from None
        else:
            if any(chars.strip() for chars in chain([window[at + 1 :]], texts)):
                raise BadLine(number, "the file goes on after its JSON array ends; a row should be a JSON object")
            yield rows
            return


def _at_least(size: int, texts: Iterator[str]) -> str:
    taken = []
    for chars in texts:
        taken.append(chars)
        if (size := size - len(chars)) < 0:
            break
    return "".join(taken)
