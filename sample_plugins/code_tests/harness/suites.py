"""Finds the tests in test code, which is in one of three styles: `check(candidate)`, a pytest file, or asserts."""

import ast
import re
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from .names import Unreadable

FILE = "tests.py"

Names = dict[str, Any]

_DEFINES_CHECK = re.compile(r"^def check\(", re.MULTILINE)
_CALLS_CHECK = re.compile(r"^check\(", re.MULTILINE)
_DEFINES_TESTS = re.compile(r"^(?:(?:async )?def test|class Test|class \w+\([\w.]*TestCase\))", re.MULTILINE)
_TEST_FUNCTION = re.compile(r"^[ \t]*(?:async )?def test", re.MULTILINE)


class Test(NamedTuple):
    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None
    """What later tests may depend on. It also runs where they are taken up in a new process."""


class Suite(NamedTuple):
    """What is known before any solution runs."""

    module_name: str
    expected_count: int
    codes: list[CodeType]
    collect: Callable[[Names], list[Test]]


def plan(source: str, entry_point: str | None) -> Suite:
    if entry_point and _DEFINES_CHECK.search(source):
        whole = source if _CALLS_CHECK.search(source) else f"{source}\ncheck({entry_point})"
        code = _compile(whole)
        return Suite("tests", 1, [code], lambda names: [Test(partial(exec, code, names))])
    if _DEFINES_TESTS.search(source) and (count := len(_TEST_FUNCTION.findall(source))):
        from .pytest_files import collect

        code = _compile(source)
        return Suite("tests", count, [code], partial(collect, code))
    steps = _split_at_asserts(ast.parse(source, FILE).body)
    if not steps:
        raise Unreadable("the test code has no assert, no test function and no `check` with an `entry_point`")
    return Suite(
        "__main__",
        len(steps),
        [code for step in steps for code in step],
        lambda names: [Test(partial(exec, test, names), partial(exec, before, names)) for before, test in steps],
    )


def _compile(source: str | list[ast.stmt]) -> CodeType:
    return compile(source if isinstance(source, str) else ast.Module(source, []), FILE, "exec", dont_inherit=True)


def _split_at_asserts(statements: list[ast.stmt]) -> list[tuple[CodeType, CodeType]]:
    """Each statement that asserts, with those before it that do not."""
    asserting: set[str] = set()  # functions that do
    steps: list[tuple[list[ast.stmt], list[ast.stmt]]] = []
    before: list[ast.stmt] = []
    for statement in statements:
        asserts = any(_asserts(node, asserting) for node in ast.walk(statement))
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            asserting |= {statement.name} if asserts else set()
            before.append(statement)
        elif asserts:
            steps.append((before, [statement]))
            before = []
        else:
            before.append(statement)
    if steps:
        steps[-1][1].extend(before)
    return [(_compile(before), _compile(test)) for before, test in steps]


def _asserts(node: ast.AST, asserting: set[str]) -> bool:
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        return name in asserting or name == "raises" or name.startswith("assert")
    return isinstance(node, ast.Assert | ast.Raise)
