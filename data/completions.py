"""Completions as servers write them: several to a row, each a lone message, with the reason why it ended."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from rewardhost.host.paths import EVERY, decoded, follow

from .columns import Columns
from .rows import Row, Rows, encode, exactly

_Path = tuple[str, ...]

FINISH_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length", "abort", "content_filter"), True),
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos_token", "stop_sequence", "end_turn"), False),
    "tool_use": False,
}
"""Whether each says that the completion was cut off."""


def finish_reason(value: Any) -> str:
    """In one spelling. SGLang gives it as a table."""
    return str(value.get("type") if isinstance(value, dict) else value).strip().lower()


def as_chats(values: list[Any]) -> list[Any]:
    """With each lone message as a chat of that one."""
    return [[value] if type(value) is dict and "role" in value else value for value in values]


def unfolded(columns: Columns, rows: Rows, sources: Mapping[str, tuple[type, ...]], along: Iterable[str]) -> Rows:
    """A row for each completion, where one of `sources` goes through a list or holds a list of them.

    Each source comes with the types that one completion may have: never a dict, which is a chat message.
    The other sources and `along` are dealt out with it, if they are lists of the same length.
    """
    beside = [tuple(path) for name in (*sources, *along) if (path := columns.path(name))]
    for source, types in sources.items():
        path = tuple(columns.path(source) or ())
        for end in (index for index, key in enumerate(path) if key == EVERY):
            numbers = [len(cell) if type(cell) is list else 0 for cell in map(decoded, _cells(rows, path[:end]))]
            rows = _unfolded(rows, path[:end], numbers, beside)
        if path and path[-1] != EVERY and list in map(type, cells := _cells(rows, path)):
            numbers = [len(cell) if type(cell) is list and cell and type(cell[0]) in types else 0 for cell in cells]
            rows = _unfolded(rows, path, numbers, beside)
    return rows


def _cells(rows: Rows, path: _Path) -> list[Any]:
    return follow(rows.column(path[0]), path[1:])


def _unfolded(rows: Rows, path: _Path, numbers: list[int], beside: Sequence[_Path]) -> Rows:
    """Each row once for every item of its list at `path`, which has that many of `numbers`."""
    if not any(numbers):
        return rows
    # A path through this same list follows it by itself.
    lists = (_first_list(other) for other in beside if other[: len(path)] != path)
    others = {other: _cells(rows, other) for other in lists if path[: len(other)] != other}
    places: list[int] = []
    values: list[Row] = []
    lines: list[bytes] = []
    for index, (row, number) in enumerate(zip(rows.values, numbers, strict=True)):
        paths = [path, *(other for other, cells in others.items() if _has_length(cells[index], number, other, beside))]
        places += [rows.places[index]] * (number or 1)
        values += _dealt(row, paths, number) if number else [row]
        if rows.lines is not None:
            line = rows.lines[index]
            lines += map(encode, _dealt(exactly(line), paths, number)) if number else [line]
    return Rows(places, values, None if rows.lines is None else lines, sum(map(len, lines)) or rows.size)


def _first_list(path: _Path) -> _Path:
    return path[: path.index(EVERY)] if EVERY in path else path


def _has_length(value: Any, number: int, path: _Path, named: Sequence[_Path]) -> bool:
    """A list of maps that is read as it is, and not gone through, is one chat."""
    return type(value) is list and len(value) == number > 0 and not (type(value[0]) is dict and path in named)


def _dealt(row: Row, paths: Sequence[_Path], number: int) -> list[Row]:
    for path in paths:
        row = _replaced(row, path, lambda items: items)  # so that JSON text on the way is parsed only once
    rows = [row] * number
    for path in paths:
        rows = [_replaced(row, path, itemgetter(index)) for index, row in enumerate(rows)]
    return rows


def _replaced(value: Any, path: _Path, change: Callable[[Any], Any]) -> Any:
    """A copy of `value`, with a change to what `path` leads to."""
    value = decoded(value)
    if not path:
        return change(value)
    if path[0] == EVERY:  # that list has been dealt out already
        return _replaced(value, path[1:], change)
    key: Any = path[0] if isinstance(value, dict) and path[0] in value else int(path[0])
    copy = value.copy() if isinstance(value, dict) else list(value)
    copy[key] = _replaced(value[key], path[1:], change)
    return copy
