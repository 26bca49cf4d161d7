"""Holds real columns against the schemas of a step."""

from collections.abc import Mapping, Sequence
from typing import Any

from .columns import convert
from .errors import SchemaMismatch, show, suggest
from .schema import Schema


class OutputMismatch(SchemaMismatch):
    _joint = " breaks its output_schema: "


def check_inputs(step: str, schema: Schema, columns: Mapping[str, list[Any]]) -> dict[int, str]:
    """Raises for a wrong type. Returns the rows with a null where none may be, each with a message."""
    nulls: dict[int, str] = {}
    for name, column in schema.items():
        if name in columns:
            try:
                nulls = dict.fromkeys(convert(name, column, columns[name])[1], f"column {name!r} is null") | nulls
            except SchemaMismatch as error:
                raise error.at(step=step) from None
    return nulls


def check_outputs(step: str, schema: Schema, columns: Mapping[str, list[Any]], rows: Sequence[int]) -> None:
    """`rows` were scored without a fault. Those whose `reward` is None need no other value."""
    rewarded = [row for row in rows if columns["reward"][row] is not None]
    for name, column in schema.items():
        if (values := columns.get(name)) is None:
            if rewarded and not column.nullable:
                raise OutputMismatch(f"it added no column {name!r}{suggest(name, columns)}", step=step, column=name)
            continue
        try:
            converted = convert(name, column, values)[0]
        except SchemaMismatch as error:
            raise OutputMismatch(**vars(error), step=step) from None
        # What goes into a plugin is converted to text. What comes out is kept as it is, so it must be text.
        text = column.kind in ("str", "plain_str")
        for row in rows if name == "reward" else rewarded:
            value = values[row]
            misfit = not column.nullable if value is None else text and converted[row] != value
            if misfit:
                raise OutputMismatch(step=step, column=name, row=row, expected=str(column), came=show(value))
