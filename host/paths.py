"""Dotted paths, such as `extra_info.tests.0`, which lead from a column into its maps and lists."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .values import is_missing, is_null

Source = str | tuple[str, ...]
"""A path, or several, which stand for the first that is not null."""

ABSENT: Any = object()
"""What a row holds where it lacks a key. That is not the same as holding a null."""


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


def follow(values: list[Any], keys: Sequence[str], absent: object = None) -> list[Any]:
    """What the keys lead to in each value, or `absent`. Below a null, everything is null."""
    for key in keys:
        values = [_child(value, key, absent) for value in values]
    return values


def _child(value: Any, key: str, absent: object) -> Any:
    if isinstance(value, dict | Mapping):  # dict first: asking the ABC is slow
        return value.get(key, absent)
    if is_null(value):
        return None
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return value[int(key)] if is_list and key.isdecimal() and int(key) < len(value) else absent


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
