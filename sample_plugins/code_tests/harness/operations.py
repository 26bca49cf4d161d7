"""What a stand-in can have done to its object, at either end."""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .remote import ARITHMETIC, ORDER, PLAIN_BASES, UNARY, base_of


def _call(function: Callable[..., Any], keywords: str, *values: Any) -> Any:
    if not keywords:
        return function(*values)
    names = keywords.split(",")
    return function(*values[: -len(names)], **dict(zip(names, values[-len(names) :], strict=True)))


def _plain(value: Any) -> Any:
    base = PLAIN_BASES[base_of(value) or ""]
    return "".join(value) if base is str else base(value)


def _equals(value: Any, other: Any) -> bool:
    with suppress(Exception):
        if value == object():
            return False
    return bool(value == other)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **UNARY,
    **{name: getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *ORDER)},
    **{name: getattr(operator, name) for name in ("getitem", "setitem", "delitem", "contains")},
    "call": _call,
    "hash": hash,
    "enter": lambda manager: manager.__enter__(),
    "exit": lambda manager, error: manager.__exit__(error and type(error), error, None),
    "plain": _plain,
    "equals": _equals,
}
