"""Column names and their types."""

from __future__ import annotations

import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

REPLY_KINDS = ("final_text", "thinking_and_text")
"""The host reads these as a model's reply, under the setting `thinking`."""
TEXT_KINDS = ("str", "texts", "plain_str", "turn", *REPLY_KINDS)
"""Each takes a string. docs/plugin-host.md says what they make of it, and of other values."""
SCALAR_KINDS = ("str", "final_text", "plain_str", "int", "float", "bool")
KINDS = (*TEXT_KINDS, "int", "float", "bool", "list", "dict", "any")

FROM_ADAPTERS = ("prompt_end", "completion_with_tokens", "reward_kwargs")
"""Optional columns in which an adapter passes on what only its trainer knows."""

_PLAIN = {str: "str", bool: "bool", int: "int", float: "float"}


class Column(NamedTuple):
    """A column's type, spelled `str`, `str|None` (may hold nulls) or `str?` (may also be absent)."""

    kind: str
    nullable: bool = False
    optional: bool = False

    @classmethod
    def of(cls, spec: object) -> Column:
        """From that spelling, or from an annotation such as `str | None`."""
        if isinstance(spec, Column):
            return spec
        if isinstance(spec, str):
            kind = spec.replace(" ", "").removesuffix("?")
            bare = kind.removesuffix("|None")
            if bare not in KINDS:
                raise ValueError(f"unknown column type {spec!r}; the types are {', '.join(KINDS)}")
            return cls(bare, nullable=bare != spec.strip(), optional=spec.endswith("?"))
        union = typing.get_origin(spec) in (typing.Union, types.UnionType)
        members = typing.get_args(spec) if union else (spec,)
        kinds = {_kind(member) for member in members if member is not types.NoneType}
        if kinds == {"str", "list"} and list[str] in members:
            kinds = {"texts"}
        return cls(kinds.pop() if len(kinds) == 1 else "any", nullable=types.NoneType in members)

    def __str__(self) -> str:
        return self.kind + ("?" if self.optional else "|None" if self.nullable else "")


def _kind(annotation: object) -> str:
    origin = typing.get_origin(annotation) or annotation
    if origin is typing.Annotated:
        bare, *notes = typing.get_args(annotation)
        return next((note.kind for note in notes if isinstance(note, Column)), None) or _kind(bare)
    if origin in (list, tuple, Sequence):
        return "list"
    if origin in (dict, Mapping) or typing.is_typeddict(origin):
        return "dict"
    return _PLAIN.get(origin, "any") if isinstance(origin, type) else "any"


class Schema(Mapping[str, Column]):
    """An immutable map of column types: `Schema(completion=str, prompt="str?")`."""

    __slots__ = ("_columns",)

    def __init__(self, columns: Mapping[str, object] | None = None, /, **more: object) -> None:
        specs = {**(columns or {}), **more}
        if any(isinstance(spec, int | float | list | dict) for spec in specs.values()):
            raise ValueError('should give each column a type, as in { completion = "str" }')
        self._columns = {name: Column.of(spec) for name, spec in specs.items()}

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __hash__(self) -> int:
        return hash(frozenset(self._columns.items()))

    def __repr__(self) -> str:
        return f"Schema({self.spelled()})"

    def spelled(self) -> dict[str, str]:
        """The form that JSON, TOML and the wire carry."""
        return {name: str(column) for name, column in self._columns.items()}

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(
            cls,
            core_schema.dict_schema(core_schema.str_schema(), strict=False),
            serialization=core_schema.plain_serializer_function_ser_schema(cls.spelled),
        )
