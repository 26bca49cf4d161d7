"""Reads `tests`, in any of the shapes that data sets have, as either cases or code."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from rewardhost import BadInput

from .comparing import has_floats
from .decoding import read_json, unpack, write_json
from .extraction import PYTHON

_CASE_LISTS = ("public_test_cases", "private_test_cases", "test_cases")
_CASE_COLUMNS = ("public_tests", "private_tests", "generated_tests")
_CODE_PARTS = ("test_imports", "test_setup_code", "test", "test_list", "challenge_test_list")
_STDIN_TYPES = ("stdin", "stdin_stdout")
_CALL_TYPES = ("functional", "function_call")
_FUNCTION = re.compile(r"(?!\d)\w+")
_ENTRY_POINT = re.compile(r"(?!\d)\w+(?:\(\))?(?:\.(?!\d)\w+)?")


class Case(NamedTuple):
    """For a function, both are JSON, and the input is the list of its arguments."""

    input: str
    accepted: list[str]


class Cases(NamedTuple):
    """Inputs and what must come of them. They go to `function`, or if there is none, to stdin."""

    cases: list[Case]
    function: str | None = None
    may_be_one_list: bool = False
    checker: str | None = None
    has_floats: bool = False


class TestCode(NamedTuple):
    source: str
    function: str | None = None


def read_tests(tests: Any) -> Cases | TestCode:
    try:
        found = _read(_decoded(tests))
    except RecursionError:
        raise BadInput("the tests are nested too deeply") from None
    if not (found.cases if isinstance(found, Cases) else found.source.strip()):
        raise BadInput("there are no tests")
    return found


def _decoded(value: Any) -> Any:
    """JSON text, perhaps encoded twice, as its value. Other text is left as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        try:
            value = read_json(value)
        except ValueError as error:
            if value.lstrip().startswith('"'):  # test code may begin with a docstring
                break
            raise BadInput(f"the tests are not valid JSON: {error}") from None
    return value


def _read(tests: Any) -> Cases | TestCode:
    if isinstance(tests, str) or (isinstance(tests, list) and all(isinstance(line, str) for line in tests)):
        return TestCode(_code(tests, "tests"))
    if isinstance(tests, list):
        return _from_rows(tests, None)
    if not isinstance(tests, dict):
        raise BadInput(f"the tests should be text, a list or a dict, not {type(tests).__name__}")
    given = {key: value for key, value in tests.items() if value is not None}  # Parquet fills absent keys with null
    if str(language := given.get("language", "python")).lower() not in PYTHON:
        raise BadInput(f"the tests are for {language!r}, and only Python is graded")
    if given.keys() & {"test", "test_list"}:
        source = "\n".join(_code(given[key], key) for key in _CODE_PARTS if key in given)
        return TestCode(source, _name(given.get("entry_point"), _ENTRY_POINT))
    if not isinstance(checker := given.get("checker", ""), str):
        raise BadInput("`checker` should be Python source")
    return _cases_in(given)._replace(checker=checker or None)


def _cases_in(given: dict[Any, Any]) -> Cases:
    metadata = _decoded(given.get("metadata"))
    function = _name(given.get("fn_name") or (metadata.get("func_name") if isinstance(metadata, dict) else None))
    if "inputs" in given:
        inputs, outputs = _columns(given, "inputs", "outputs")
        if function:
            return _from_arguments(inputs, outputs, function)
        return _for_stdin((i, [o]) for i, o in zip(inputs, outputs, strict=True))
    if given.keys() & set(_CASE_LISTS):
        return _from_rows([row for key in _CASE_LISTS if given.get(key) for row in _rows(given[key], key)], function)
    if given.keys() & set(_CASE_COLUMNS):
        tables = [_columns(_decoded(given[key]), "input", "output") for key in _CASE_COLUMNS if given.get(key)]
        return _for_stdin((i, [o]) for table in tables for i, o in zip(*table, strict=True))
    if not given:
        return Cases([])
    known = ", ".join(("test", "test_list", "inputs", *_CASE_LISTS, *_CASE_COLUMNS))
    raise BadInput(f"the tests have the keys {', '.join(map(str, given))[:200]}, and none of {known}")


def _name(name: Any, pattern: re.Pattern[str] = _FUNCTION) -> str | None:
    if name and not (isinstance(name, str) and pattern.fullmatch(name)):
        raise BadInput(f"{str(name)[:80]!r} is not the name of a function")
    return name or None


def _code(value: Any, key: str) -> str:
    value = _decoded(value)
    parts = [value] if isinstance(value, str) else value
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        raise BadInput(f"`{key}` should be Python source, or a list of lines of it")
    return "\n".join(parts).replace("\r\n", "\n")


def _columns(table: Any, *keys: str) -> tuple[list[Any], list[Any]]:
    inputs, outputs = (_decoded(table.get(key)) if isinstance(table, dict) else None for key in keys)
    if not (isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs)):
        raise BadInput(f"`{keys[0]}` and `{keys[1]}` should be lists of the same length")
    return inputs, outputs


def _rows(value: Any, key: str) -> list[Any]:
    value = _decoded(value)
    if isinstance(value, str):
        value = _decoded(unpack(value))
    if not isinstance(value, list):
        raise BadInput(f"`{key}` should be a list of tests")
    return value


def _text(value: Any) -> str:
    """Text, a number, or a list of lines."""
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str | int | float) for line in lines):
        raise BadInput("a test's input and output should be text or a list of lines, unless a function is named")
    return "\n".join(map(str, lines)) + ("\n" if lines is value else "")


def _from_rows(rows: list[Any], function: str | None) -> Cases:
    if not all(isinstance(row, dict) and row.get("input") is not None and "output" in row for row in rows):
        raise BadInput("each test should have an `input` and an `output`")
    types = {str(kind) for row in rows if (kind := row.get("testtype") or row.get("type"))}
    if unknown := types - {*_STDIN_TYPES, *_CALL_TYPES}:
        raise BadInput(f"tests of the type {min(unknown)!r} are not known")
    if not types & set(_CALL_TYPES) and (types or not function):
        return _for_stdin((row["input"], row["output"]) for row in rows)
    if not (function := function or _name(rows[0].get("fn_name"))):
        raise BadInput("the tests call a function, but no `metadata.func_name` or `fn_name` says which")
    if not all(isinstance(row["input"], str) for row in rows):
        return _from_arguments([row["input"] for row in rows], [row["output"] for row in rows], function)
    return Cases(
        [Case(write_json(_values(row["input"])), [write_json(_value(row["output"]))]) for row in rows], function
    )


def _for_stdin(pairs: Iterable[tuple[Any, Any]]) -> Cases:
    """Each input comes with its output, or with a list of accepted ones."""
    cases = [Case(_text(i), list(map(_text, o if isinstance(o, list) else [o]))) for i, o in pairs]
    if not all(case.accepted for case in cases):
        raise BadInput("a test accepts no output at all")
    return Cases(cases, has_floats=has_floats(text for case in cases for text in case.accepted))


def _from_arguments(inputs: list[Any], outputs: list[Any], function: str) -> Cases:
    may_be_one_list = False
    if inputs and all(isinstance(text, str) for text in inputs):
        inputs, outputs = list(map(_values, inputs)), list(map(_value, outputs))
        # The text is an argument a line, unless each is one list, always as long: that may be the list of arguments.
        lengths = {len(values[0]) if len(values) == 1 and isinstance(values[0], list) else -1 for values in inputs}
        if len(lengths) == 1 and lengths != {-1}:
            inputs, may_be_one_list = [values[0] for values in inputs], lengths != {1}
    if not all(isinstance(arguments, list) for arguments in inputs):
        raise BadInput("with `fn_name`, each input should be a list of arguments, or JSON text")
    wrapped = all(isinstance(output, list) and len(output) == 1 for output in outputs)
    accepted = ([write_json(o[0]), write_json(o)] if wrapped else [write_json(o)] for o in outputs)
    return Cases(list(map(Case, map(write_json, inputs), accepted)), function, may_be_one_list)


def _values(text: str) -> list[Any]:
    """One JSON value a line, or one that is spread over several."""
    try:
        return [read_json(line) for line in text.split("\n") if line.strip()]
    except ValueError as error:
        try:
            return [read_json(text)]
        except ValueError:
            raise BadInput(f"a test's arguments are not JSON: {error}") from None


def _value(output: Any) -> Any:
    try:
        return read_json(output) if isinstance(output, str) else output
    except ValueError:  # a string without its quotes
        return output
