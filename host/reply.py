"""The one decoder of `score` results, for every backend."""

import math
from typing import Any, get_args

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from .errors import PluginContract, show, tidy
from .scores import Fault, FaultKind, Scores

_floats = SchemaValidator(
    core.list_schema(
        core.nullable_schema(core.float_schema(strict=True, allow_inf_nan=False)), strict=True, fail_fast=True
    )
).validate_python


def decode(result: Any, rows: int, fewer_allowed: bool = False) -> Scores:
    """Check a slice's result whole. Rows are numbered from the slice's start."""
    if type(result) is not dict or type(rewards := result.get("rewards")) is not list:
        raise PluginContract("a map with a list under 'rewards'", show(result))
    count = len(rewards)
    if count != rows and not (fewer_allowed and count < rows):
        raise PluginContract(f"{rows} rewards, one a row", str(count))
    try:
        rewards = _floats(rewards)
    except ValidationError:
        rewards = [_reward(value, row) for row, value in enumerate(rewards)]
    columns, faults = result.get("columns"), result.get("faults")
    scores = Scores(rewards, {} if columns is None else _columns(columns, count), [])
    if faults is not None:
        scores.faults = _faults(faults, count)
        for fault in scores.faults:
            rewards[fault.row] = None
    return scores


def _reward(value: Any, row: int) -> float | None:
    if value is None:
        return None
    if (isinstance(value, int) and value.bit_length() < 1024) or (type(value) is float and math.isfinite(value)):
        return float(value)
    raise PluginContract("a finite number or None as the reward", show(value), row)


def _columns(columns: Any, rows: int) -> dict[str, list[Any]]:
    if type(columns) is not dict:
        raise PluginContract("a map of lists under 'columns'", show(columns))
    for name, values in columns.items():
        if type(name) is not str or type(values) is not list:
            raise PluginContract("a name and a list for each added column", f"{show(name)} and {show(values)}")
        if len(values) != rows:
            raise PluginContract(f"{rows} values in the added column {name!r}", str(len(values)))
    return columns


def _faults(faults: Any, rows: int) -> list[Fault]:
    if type(faults) is not list:
        raise PluginContract("a list under 'faults'", show(faults))
    by_row: dict[int, Fault] = {}
    for fault in faults:
        match fault:
            case {"row": int(row), "message": str() | bytes() as message} if 0 <= row < rows and fault.get(
                "kind", "raised"
            ) in get_args(FaultKind):
                text = message if isinstance(message, str) else message.decode(errors="replace")
                by_row.setdefault(row, Fault(int(row), fault.get("kind", "raised"), tidy(text)))
            case _:
                raise PluginContract(f"a fault with a row below {rows}, a known kind and a message", show(fault))
    return [by_row[row] for row in sorted(by_row)]


def gaps(result: dict[str, Any]) -> dict[str, set[int]]:
    """For each added column that some rows did not add, those rows. A result need not say."""
    found = result.get("gaps")
    lists = found.items() if isinstance(found, dict) else ()
    return {name: {row for row in rows if type(row) is int} for name, rows in lists if isinstance(rows, list)}
