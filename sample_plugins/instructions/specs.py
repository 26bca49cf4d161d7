"""Reads a row's instructions, in the shapes that IFEval, Tulu 3 and Nemotron store them."""

import difflib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rewardhost import BadInput

from ..answers import unspelled
from .arguments import Arguments
from .kinds import IFEVAL, TULU

MOST_INSTRUCTIONS = 100
LONGEST_SPEC = 200_000  # characters, where it is a text
_KINDS = IFEVAL | TULU


class Instruction(NamedTuple):
    check: Callable[..., bool]
    arguments: list[Any]

    def is_followed_by(self, readings: list[str]) -> bool:
        return any(self.check(text, *self.arguments) for text in readings)


def parse_spec(spec: Any) -> list[Instruction]:
    spec = _decoded(spec)
    parts = spec if isinstance(spec, list) else [spec]
    found = [instruction for part in parts for instruction in _instructions(_decoded(part))]
    if not 0 < len(found) <= MOST_INSTRUCTIONS:
        raise BadInput(f"a spec should have 1 to {MOST_INSTRUCTIONS} instructions, but has {len(found)}")
    return [_parsed(kind, values) for kind, values in found]


def _decoded(value: Any) -> Any:
    """A text is JSON, or the `repr` of a list, which is how open-instruct stores its specs."""
    if not isinstance(value, str):
        return value
    if len(value) > LONGEST_SPEC:
        raise BadInput(f"a spec should have at most {LONGEST_SPEC:,} characters")
    if (decoded := unspelled(value)) is value:
        raise BadInput(f"a spec that is a text should be JSON or a Python literal, but is {value!r:.80}")
    return decoded


def _instructions(spec: Any) -> Iterator[tuple[Any, Any]]:
    """Each one's kind and arguments."""
    fields = spec if isinstance(spec, dict) else {}
    if fields.get("func_name") is not None:
        yield fields["func_name"], fields
        return
    kinds = _first(fields, "instruction_id_list", "instruction_id")
    if isinstance(kinds, str):
        kinds = _decoded(kinds) if kinds.startswith("[") else [kinds]
    if not isinstance(kinds, list):
        raise BadInput(f"a spec should have 'instruction_id_list' and 'kwargs', or 'func_name', but is {spec!r:.80}")
    arguments = _decoded(_first(fields, "kwargs", "instruction_kwargs"))
    arguments = [None] * len(kinds) if arguments is None else [arguments] if isinstance(arguments, dict) else arguments
    if not isinstance(arguments, list) or len(arguments) != len(kinds):
        raise BadInput(f"a spec's 'kwargs' should be a list with an entry for each of its {len(kinds)} instructions")
    yield from zip(kinds, arguments, strict=True)


def _first(fields: dict[str, Any], *names: str) -> Any:
    """Parquet gives each row the keys of all rows, with nulls."""
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _parsed(kind: Any, values: Any) -> Instruction:
    if not isinstance(kind, str) or kind not in _KINDS:
        near = difflib.get_close_matches(str(kind)[:100], _KINDS, n=1, cutoff=0.85)
        raise BadInput(f"unknown kind of instruction {kind!r:.80}" + (f" (did you mean {near[0]!r}?)" if near else ""))
    if not isinstance(values := _decoded(values) or {}, dict):
        raise BadInput(f"the arguments of instruction {kind!r} should be a table, but are {values!r:.80}")
    function, *arguments = _KINDS[kind](Arguments(kind, values))
    return Instruction(function, arguments)
