"""CSV and TSV."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat

from . import text
from .rows import Rows
from .text import BadLine, too_long


def _table_lines(pieces: Iterator[bytes]) -> Iterator[list[str]]:
    """Lines with their endings, which may be any of the three, and belong to the cell if they are quoted."""
    number = 1
    for chars in text.decode(pieces):
        lines = io.StringIO(chars, newline="").readlines()
        number += len(lines)
        if len(chars) > text.LONGEST_ROW // 4 and not chars.endswith("\n") and len(chars.encode()) > text.LONGEST_ROW:
            raise too_long(number - 1)
        yield lines


def read_table(stream: io.BufferedIOBase, usual: str, passed_over: Counter[str]) -> Iterator[Rows]:
    """Every cell stays text. Only the header is sniffed: a model's output would mislead the guess."""
    lines = chain.from_iterable(_table_lines(text.whole_lines(text.pieces(stream), stream)))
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
    csv.field_size_limit(text.LONGEST_ROW)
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
                    raise BadLine(number, _uneven(header, first, len(cells)))
                passed_over["blank"] += 1
            elif cells == header:
                passed_over["header"] += 1
            elif len(cells) > 1 and not any(cells):
                passed_over["blank"] += 1
            else:
                if usual == "\t" and first + reader.line_num > number + 1 and _are_rows(cells):
                    problem = 'a cell starts with ", which makes one row of several lines that each look like a row'
                    raise BadLine(number, f'{problem}. Quote that cell, with each " in it written as ""')
                places.append(number)
                records.append(cells)
                if (size := size + sum(map(len, cells)) + 8) > text.PIECE:
                    yield Rows(places, list(map(dict, map(zip, repeat(names), records))), None, size)
                    places, records, size = [], [], 0
            number = first + reader.line_num
        yield Rows(places, list(map(dict, map(zip, repeat(names), records))), None, size)
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(number) from None
        problem = f'this row\'s quotes do not pair up ({error}). Inside a quoted cell, write " as ""'
        raise BadLine(number, problem) from None


def _are_rows(cells: list[str]) -> bool:
    """Many programs write TSV without quoting, so a quote in it may be just a quote."""
    return len(cells) > 1 and all(line.count("\t") == len(cells) - 1 for line in "\t".join(cells).split("\n"))


def _column_names(header: list[str], number: int) -> list[str]:
    names = [name if name.strip() else f"column {index}" for index, name in enumerate(header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise BadLine(number, f"the header has the column {name!r} {count} times; rename one")
    return names


def _uneven(header: list[str], header_line: int, cells: int) -> str:
    problem = f"this row has {cells} cells, but the header has {len(header)}"
    if sum(map(bool, header)) == 1:
        return f"{problem}. If line {header_line}, {header[0][:40]!r}, is a title or a comment, remove it"
    return f"{problem}. Quote a cell that holds a separator or a line break, and leave no cell out"
