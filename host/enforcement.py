"""Holds real columns against the schemas of a step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .columns import convert
from .errors import SchemaMismatch, show, suggest
from .schema import Schema


def check_inputs(step: str, schema: Schema, columns: Mapping[str, list[Any]]) -> dict[int, str]:
    """Raises for a wrong type. Returns the rows with a null where none may be, each with a message."""
    nulls: dict[int, str] = {}
    for name, column in schema.items():
        if name in columns:
            try:
                nulls = dict.fromkeys(convert(name, column, columns[name])[1], f"column {name!r} is null") | nulls
            except SchemaMismatch as error:
                raise SchemaMismatch(f"step {step!r}: {error}") from None
    return nulls


def blank_answers(answers: list[Any], source: str) -> dict[int, str]:
    """The rows whose gold answer is blank, each with a message. Many a reward would pay for matching nothing."""
    with suppress(TypeError):
        if all(map(str.strip, answers)):
            return {}
    blank = (row for row, answer in enumerate(answers) if isinstance(answer, str) and not answer.strip())
    return dict.fromkeys(blank, f"the gold answer, {source!r}, is empty")


def check_outputs(step: str, schema: Schema, columns: Mapping[str, list[Any]], rows: Sequence[int]) -> None:
    """`rows` were scored without a fault. Those whose `reward` is None need no other value."""
    who = f"step {step!r} breaks its output_schema"
    rewarded = [row for row in rows if columns["reward"][row] is not None]
    for name, column in schema.items():
        if (values := columns.get(name)) is None:
            if rewarded and not column.nullable:
                raise SchemaMismatch(f"{who}: it added no column {name!r}{suggest(name, columns)}")
            continue
        try:
            converted = convert(name, column, values)[0]
        except SchemaMismatch as error:
            raise SchemaMismatch(f"{who}: {error}") from None
        # What goes into a plugin is converted to text. What comes out is kept as it is, so it must be text.
        text = column.kind in ("str", "plain_str")
        for row in rows if name == "reward" else rewarded:
            if not column.nullable if values[row] is None else text and converted[row] != values[row]:
                raise SchemaMismatch(f"{who}: {name!r} should hold {column}, but row {row} holds {show(values[row])}")
