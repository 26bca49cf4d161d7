"""Turns a user's columns into the types that a plugin reads, once, for every backend."""

import math
import numbers
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from operator import itemgetter
from typing import Any

from . import wire
from .errors import SchemaMismatch, show, suggest
from .schema import REPLY_KINDS, TEXT_KINDS, Column
from .scores import Batch
from .turns import Message, joined, last_message, read_message
from .values import is_null, plain

_EXACT: dict[str, set[type]] = {kind: {str} for kind in TEXT_KINDS}
_EXACT |= {"int": {int}, "float": {float}, "bool": {bool}, "list": {list}, "dict": {dict}}
_SPEAKER = {"completion": "assistant", "prompt": "user"}
_last = itemgetter(-1)
_WANTED = {
    "str": "text, a number or a list of chat messages, each with a role and content",
    "texts": "a text or a list of texts",
}
_WANTED |= dict.fromkeys(("turn", *REPLY_KINDS), _WANTED["str"])


def as_list(name: str, values: Any) -> list[Any]:
    """A list, tuple, or NumPy, pandas or Arrow column, as a list. A list is not copied."""
    if type(values) is list:
        return values
    values = plain(values)
    if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
        raise SchemaMismatch(f"column {name!r} should be a list with one value a row, but is {show(values)}")
    return list(values)


def select(batch: Batch, names: Mapping[str, Column], everything: bool) -> tuple[dict[str, list[Any]], int]:
    """The named columns (or all) as lists, and their common length."""
    if type(batch) is not dict and not hasattr(batch, "keys"):
        raise SchemaMismatch(f"a batch should map column names to lists, but is {show(batch)}")
    columns = {}
    for name, column in names.items():
        if name in batch:
            values = batch[name]
            columns[name] = values if type(values) is list else as_list(name, values)
        elif not column.optional:
            have = [str(key) for key in batch.keys()]  # noqa: SIM118 (a data frame iterates otherwise)
            raise SchemaMismatch(f"column {name!r} is missing{suggest(name, have)}; the batch has {have}", column=name)
    if everything:
        columns |= {name: as_list(name, batch[name]) for name in batch if name not in columns}
    if not columns:  # any column can tell how many rows there are
        return columns, next((len(as_list(name, batch[name])) for name in batch), 0)
    count, *others = set(map(len, columns.values()))
    if others:
        sizes = ", ".join(f"{name!r} has {len(values)}" for name, values in columns.items())
        raise SchemaMismatch(f"columns should have the same number of rows, but {sizes}")
    return columns, count


def convert(name: str, column: Column, values: list[Any]) -> tuple[list[Any], list[int]]:
    """The values in the column's type, and the rows that are null where the column allows none.

    A model's replies become texts and `Message`s, which are still to be read.
    """
    kind = column.kind
    if kind == "any" and column.nullable:
        return values, []
    if (types := set(map(type, values))) == _EXACT.get(kind):
        return values, []
    if kind in ("str", "turn") and (texts := _uniform_texts(name, values, types)):
        return texts, []
    if kind == "plain_str":
        values = [value if isinstance(value, str) else None for value in values]
    elif kind != "any":
        values = _convert_each(name, kind, values)
    return values, [] if column.nullable else [row for row, value in enumerate(values) if is_null(value)]


def blank_rows(values: list[Any], kind: str) -> list[int]:
    """The rows of a converted column that hold only white space, or a list of texts that are all such."""
    try:
        if all(map(str.strip, values)):
            return []
    except TypeError:  # not all of them are text
        pass
    return [row for row, value in enumerate(values) if _is_blank(value, kind)]


def _is_blank(value: Any, kind: str) -> bool:
    if isinstance(value, list) and (value or kind == "texts"):  # to another type, an empty list may be the answer
        return all(item is None or (isinstance(item, str) and not item.strip()) for item in value)
    return isinstance(value, str) and not value.strip()


def _uniform_texts(name: str, values: list[Any], types: set[type]) -> list[str] | None:
    """A short cut for the usual columns that are not text yet: integers, and chats that end in a plain message."""
    with suppress(TypeError, LookupError, ValueError):
        if types == {int}:
            return list(map(str, values))
        role = _SPEAKER[name]
        texts = [
            last["content"] for last in map(_last, values) if last["role"] == role and "reasoning_content" not in last
        ]
        if len(texts) == len(values) and all(texts) and set(map(type, texts)) == {str}:
            return texts
    return None


def _convert_each(name: str, kind: str, values: list[Any]) -> list[Any]:
    one = _CONVERTERS[kind]
    converted: list[Any] = []
    try:
        converted.extend(None if is_null(value) else one(value, name) for value in values)
    except TypeError:
        row = len(converted)
        raise SchemaMismatch(column=name, row=row, expected=_WANTED.get(kind, kind), came=show(values[row])) from None
    return converted


def _text(value: Any, name: str) -> str | None:
    turn = _turn(value, name)
    return f"<think>{turn[0]}</think>{turn[1]}" if isinstance(turn, list) else turn


def _turn(value: Any, name: str) -> str | list[str] | None:
    """A value's text; or, for a chat message that keeps its reasoning apart, that and its text."""
    if not isinstance(found := _text_or_messages(value), list):
        return found
    # The assistant speaks for `completion`, the user for `prompt`, and anyone for another column.
    message = last_message(found, _SPEAKER.get(name))
    text, reasoning = joined(message.get("content")), message.get("reasoning_content")
    return [joined(reasoning), text] if reasoning else text


def _reply(value: Any, name: str) -> str | Message | None:
    found = _text_or_messages(value)
    return read_message(last_message(found, "assistant")) if isinstance(found, list) else found


def _text_or_messages(value: Any) -> str | list[Any] | None:
    if type(value) is list:
        return value
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        raise TypeError
    if isinstance(value, int):
        return str(int(value)) if value.bit_length() < 4096 else format(Decimal(value), "f")
    if isinstance(value, numbers.Real | Decimal) and not hasattr(value, "denominator"):
        number = Decimal(str(value))
        if abs(number.adjusted()) > 4096:
            raise TypeError
        return None if number.is_nan() else format(number, "f")  # NaN is how pandas says "missing"
    if isinstance(value, tuple):
        return list(value)
    if type(form := plain(value)) is type(value):
        raise TypeError
    return None if form is None else _text_or_messages(form)


def _texts(value: Any, name: str) -> Any:
    items = plain(value)
    if isinstance(items, list | tuple) and not (items and isinstance(items[0], Mapping)):
        return [_text(item, name) for item in items]
    return _text(value, name)


def _number(value: Any) -> Any:
    if isinstance(value := plain(value), bool) or not isinstance(value, numbers.Real | Decimal):
        raise TypeError
    return value


def _int(value: Any, name: str) -> int | None:
    number = _number(value)
    if number != number:
        return None
    if number in (math.inf, -math.inf) or number != (whole := math.trunc(number)):
        raise TypeError
    return int(whole)


def _float(value: Any, name: str) -> float:
    try:
        return float(_number(value))
    except OverflowError:
        raise TypeError from None


def _instance_of(kinds: Any, make: Callable[[Any], Any]) -> Callable[[Any, str], Any]:
    def one(value: Any, name: str) -> Any:
        if not isinstance(value := plain(value), kinds):
            raise TypeError
        return make(value)

    return one


_CONVERTERS: dict[str, Callable[[Any, str], Any]] = {
    "str": _text,
    "turn": _turn,
    **dict.fromkeys(REPLY_KINDS, _reply),
    "texts": _texts,
    "int": _int,
    "float": _float,
    "bool": _instance_of(bool, bool),
    "list": _instance_of(list | tuple, list),
    "dict": _instance_of(Mapping, dict),
}


def first_unsendable(columns: Mapping[str, list[Any]]) -> tuple[str, int, str] | None:
    """The column, row and reason of the first value that msgpack cannot carry."""
    for name, values in columns.items():
        for row, value in enumerate(values):
            try:
                wire.pack([[[value]]])  # as deep as it lies in a request
            except wire.Unsendable as error:
                return name, row, str(error)
    return None
