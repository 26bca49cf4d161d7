"""Dotted paths, such as `extra_info.tests.0`, which lead from a column into its maps, lists and JSON text."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .values import is_missing, is_null

Source = str | tuple[str, ...]
"""A path, or several, which stand for the first that is not null."""

ABSENT: Any = object()
"""What a row holds where it lacks a key. That is not the same as holding a null."""

EVERY = "*"
"""The key that leads through every item of a list. A value that is no list is its own only item."""


def head(path: str) -> str:
    """What a dotted path starts at: a step, or a column of the data."""
    return path.partition(".")[0]


def folded(name: str) -> str:
    """In a data file, names that differ only in letter case and spaces are one column."""
    return "_".join(name.casefold().split())


def prefixes(path: str) -> list[str]:
    """The columns that a path may start in, longest first: `a.b.c`, `a.b`, `a`."""
    parts = path.split(".")
    return [".".join(parts[:end]) for end in range(len(parts), 0, -1)]


def split(path: str, is_column: Callable[[str], object]) -> tuple[str, list[str]] | None:
    """The column that a path starts in, and the keys that lead on from it. None if there is no such column."""
    for prefix in prefixes(path):
        if is_column(prefix):
            return prefix, path[len(prefix) :].split(".")[1:]
    return None


def decoded(value: Any) -> Any:
    """The map or list that a text spells, in JSON or as pandas writes it. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        import ast
        import json

        with suppress(ValueError, RecursionError):
            return json.loads(value)
        if value.lstrip("[{").startswith(("'", '"')):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return ast.literal_eval(value)
    return value


def follow(
    values: list[Any], keys: Sequence[str], absent: object = None, decode: Callable[[str], Any] = decoded
) -> list[Any]:
    """What the keys lead to in each value, or `absent`. Below a null, everything is null."""
    for index, key in enumerate(keys):
        if str in map(type, values):
            values = [decode(value) if type(value) is str else value for value in values]
        if key == EVERY:
            return [_through(value, keys[index + 1 :], absent, decode) for value in values]
        values = [_child(value, key, absent) for value in values]
    return values


def _through(value: Any, keys: Sequence[str], absent: object, decode: Callable[[str], Any]) -> Any:
    if not _is_list(value):
        return follow([value], keys, absent, decode)[0]
    found = follow(list(value), keys, ABSENT, decode)
    if all(item is ABSENT for item in found):
        return absent
    if EVERY in keys:
        found = [item for items in found for item in (items if type(items) is list else [items])]
    return [None if item is ABSENT else item for item in found]


def _child(value: Any, key: str, absent: object) -> Any:
    if isinstance(value, dict | Mapping):  # dict first: asking the ABC is slow
        return value.get(int(key), absent) if key.isdecimal() and key not in value else value.get(key, absent)
    if is_null(value):
        return None
    if not _is_list(value):
        return absent
    if key.isdecimal():
        return value[int(key)] if int(key) < len(value) else absent
    # Arrow and pandas give a map as a list of pairs.
    return next((pair[1] for pair in value if type(pair) is tuple and len(pair) == 2 and pair[0] == key), absent)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def alternatives(source: Source) -> tuple[str, ...]:
    return (source,) if isinstance(source, str) else source


def spelled(source: Source) -> str:
    return " or ".join(map(repr, alternatives(source)))


def first_present(columns: Sequence[list[Any]]) -> list[Any]:
    """For each row, its value in the first of the columns that has one."""
    first, *others = columns
    for other in others:
        first = [theirs if own is ABSENT or is_missing(own) else own for own, theirs in zip(first, other, strict=True)]
    return first
