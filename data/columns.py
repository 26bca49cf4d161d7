"""The columns of a data file, found by name or dotted path."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import xxhash

from rewardhost.host.errors import show, suggest
from rewardhost.host.paths import EVERY, decoded, folded, follow, split

from .readers import DataFile, DataSet, spelled_place
from .rows import DataError, Rows, decoded_exactly, encode, exactly, members

_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False, "1.0": True, "0.0": False}
_CHAT_STARTS = ('[{"role"', "[{'role'", '[{"content"', "[{'content'")
_Path = Sequence[str]


class Columns:
    """Knows the names that the file has shown so far. A row without one of them has a null there."""

    def __init__(self, file: DataFile | DataSet) -> None:
        self.file = file
        self.names: set[str] = set()
        self._by_folded: dict[str, list[str]] = {}

    def see(self, rows: Rows) -> None:
        for name in sorted(set().union(*rows.values) - self.names):
            self.names.add(name)
            self._by_folded.setdefault(folded(name), []).append(name)

    def spelling(self, name: str) -> str | None:
        """The file's name for a column, whose letter case and spaces may differ."""
        if name in self.names:
            return name
        first, *others = self._by_folded.get(folded(name), [None])
        if others:
            raise DataError(f"{self.file.name}: both {first!r} and {others[0]!r} could be {name!r}; rename one")
        return first

    def path(self, source: str) -> _Path | None:
        """The keys that lead from a row to a column."""
        if (found := split(source, self.spelling)) is None:
            return None
        column, keys = found
        return [self.spelling(column) or column, *keys]

    def find(self, rows: Rows, source: str) -> list[Any] | None:
        path = self.path(source)
        return None if path is None else follow(rows.column(path[0]), path[1:])

    def require(self, rows: Rows, source: str, option: str) -> None:
        if all(value is None for value in self.find(rows, source) or ()) and source not in self.listed(rows):
            raise self.missing(rows, source, option)

    def missing(self, rows: Rows, source: str, reader: str, *advice: str) -> DataError:
        file, have = self.file, self.listed(rows)
        lines = [
            f"{file.name} has no column {source!r}{suggest(source, have)}, which {reader} reads.",
            f"Its columns, up to {spelled_place(file.locate(rows.places[-1]))}: {', '.join(have)}",
            *advice,
        ]
        unnamed = any(name.startswith("column ") for name in have)
        if file.has_tables and not reader.startswith("--") and (len(have) == 1 or unnamed):
            lines.append("The first line is taken for the header. If it is a title, remove it.")
        return DataError("\n".join(lines))

    def listed(self, rows: Rows) -> list[str]:
        """The columns, with the paths into nested ones, for a message."""
        paths = dict.fromkeys(
            name + path for row in rows.values[:1024] for name, value in row.items() for path in _paths(value, 4)
        )
        return [*paths, *sorted(self.names - set().union(*rows.values[:1024]))][:60]

    def parsed(self, rows: Rows, source: str, cells: list[Any], kind: str) -> list[Any]:
        """A table's text as the type that a plugin reads."""
        values: list[Any] = []
        try:
            values.extend(_parsed(cell, kind) for cell in cells)
        except (ValueError, KeyError, RecursionError):
            problem = f"column {source!r} should hold {kind}, but holds {show(cells[len(values)])}"
            raise self.file.error(rows.places[len(values)], problem) from None
        return values

    def as_written(self, rows: Rows, source: str) -> list[Any] | None:
        """A column with its JSON numbers as they are spelled, if that is not how floats would spell them."""
        values, path = self.find(rows, source), self.path(source)
        if not (values and path and (rows.lines or path[1:]) and float in map(type, values)):
            return None
        for index, value in enumerate(values):
            if type(value) is float:
                row = (exactly if path[1:] else members)(rows.lines[index]) if rows.lines else rows.values[index]
                (raw,) = follow([row], path, decode=decoded_exactly)
                if isinstance(raw, msgspec.Raw) and (spelled := bytes(raw).decode()) not in (repr(value), "null"):
                    values[index] = Decimal(spelled)
        return values

    def labels(self, rows: Rows, source: str) -> list[bool | None]:
        labels: list[bool | None] = []
        values = self.find(rows, source) or []
        try:
            labels.extend(value if value is None or type(value) is bool else _label(value) for value in values)
        except KeyError:
            problem = f"--label needs true or false, or 1 or 0, but {source!r} holds {show(values[len(labels)])}"
            raise self.file.error(rows.places[len(labels)], problem) from None
        return labels

    def keys(self, rows: Rows, source: str, seen_as: Callable[[list[Any]], list[Any]] = list) -> list[Hashable]:
        """What tells groups apart. All of them are kept to the end, so a long one is replaced by its digest."""
        keys: list[Hashable] = []
        last = key = None
        for value in seen_as(self.find(rows, source) or [None] * len(rows)):
            if value != last:
                short = value is None or isinstance(value, int | float)
                last, key = value, value if short else xxhash.xxh3_128_digest(encode(value))
            keys.append(key)
        return keys


def _paths(value: Any, depth: int) -> Iterator[str]:
    """Each starts with a dot. Chat messages are one value."""
    value = decoded(value)
    if depth and isinstance(value, dict) and value and "role" not in value:
        for name, child in value.items():
            yield from (f".{name}{path}" for path in _paths(child, depth - 1))
    elif depth and isinstance(value, list) and value and isinstance(value[0], dict) and "role" not in value[0]:
        yield from (f".{EVERY}{path}" for path in _paths(value[0], depth))
    else:
        yield ""


def structured(cells: list[Any], texts: bool) -> list[Any]:
    """A table's cells, where those that spell chat messages (or a list of `texts`) have become that again."""
    starts = _CHAT_STARTS + (('["', "['") if texts else ())
    return [_structure(cell) if type(cell) is str and cell.startswith(starts) else cell for cell in cells]


def _structure(cell: str) -> Any:
    items = decoded(cell)
    fits = type(items) is list and all(type(item) is str or _is_message(item) for item in items)
    return items if fits else cell


def _is_message(item: Any) -> bool:
    return type(item) is dict and {"role", "content"} <= item.keys()


def _label(value: object) -> bool | None:
    word = str(value).strip().lower()
    return None if word in ("", "nan") else _TRUTHS[word]


_PARSERS: dict[str, Any] = {
    "int": lambda cell: int(cell.strip().removesuffix(".0")),  # pandas writes a column with gaps as floats
    "float": float,
    "bool": _label,
    "list": msgspec.json.Decoder(list).decode,
    "dict": msgspec.json.Decoder(dict).decode,
}
PARSED_KINDS = _PARSERS.keys()


def _parsed(cell: Any, kind: str) -> Any:
    if type(cell) is not str:  # it is from a file of another format
        return cell
    return _PARSERS[kind](cell) if cell.strip() else None
