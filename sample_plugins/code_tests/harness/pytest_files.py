"""Collects the tests of a pytest file: functions and classes, with their parameters and fixtures."""

import inspect
import io
import sys
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from itertools import product
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from .names import Unreadable
from .pytest_api import Fixture, Mark, param
from .suites import Names, Test

_Captured = namedtuple("_Captured", ["out", "err"])


def collect(code: CodeType, names: Names) -> list[Test]:
    exec(code, names)
    tests: list[Test] = []
    for name, value in list(names.items()):
        if type(value) is FunctionType and name.startswith("test"):
            tests += _tests_of(value, None, names)
        elif issubclass(type(value), type) and (name.startswith("Test") or _is_test_case(value)):
            for method, function in inspect.getmembers(value, inspect.isfunction):
                if method.startswith("test"):
                    tests += _tests_of(function, value, names)
    return tests


def _is_test_case(cls: type | None) -> bool:
    return cls is not None and "unittest" in sys.modules and issubclass(cls, sys.modules["unittest"].TestCase)


def _tests_of(function: FunctionType, cls: type | None, names: Names) -> Iterator[Test]:
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise Unreadable(f"{function.__name__} is async or a generator, so calling it would test nothing")
    marks = [*getattr(function, "pytestmark", ()), *getattr(cls, "pytestmark", ())]
    if getattr(function, "__unittest_skip__", False) or getattr(cls, "__unittest_skip__", False):
        return
    tables = [list(_rows(*mark.arguments, **mark.keywords)) for mark in marks if mark.name == "parametrize"]
    for rows in product(*tables):
        if not any(map(_leaves_out, [*marks, *(mark for _, row_marks in rows for mark in row_marks)])):
            given = {name: value for values, _ in rows for name, value in values.items()}
            yield Test(partial(_run, function, cls, given, names))


def _rows(argnames: Any, argvalues: Any, indirect: Any = False, **_: Any) -> Iterator[tuple[Names, list[Mark]]]:
    if indirect:
        raise Unreadable("parametrize with indirect= is not supported")
    keys = argnames.replace(",", " ").split() if isinstance(argnames, str) else list(argnames)
    is_bare = len(keys) == 1 and isinstance(argnames, str)
    for row in argvalues:
        case = row if isinstance(row, param) else param(row) if is_bare else param(*row)
        yield dict(zip(keys, case.values, strict=True)), case.marks


def _leaves_out(mark: Mark) -> bool:
    condition = mark.arguments[0] if mark.arguments else mark.keywords.get("condition", True)
    return mark.name == "skip" or (mark.name in ("skipif", "xfail") and bool(condition))


def _run(function: FunctionType, cls: type | None, given: Names, names: Names) -> None:
    if cls is not None and _is_test_case(cls):
        cls.setUpClass()  # type: ignore[attr-defined]
        cls(function.__name__).debug()
        return
    instance = cls() if cls else None
    with ExitStack() as cleanup:
        fixtures = _Fixtures(names, instance, given, cleanup)
        for hook in ("setup_class", "setup_method"):
            _call_hook(getattr(instance, hook, None), function)
        _call_hook(None if cls else names.get("setup_function"), function)
        fixtures.call(getattr(instance, function.__name__) if cls else function)
        _call_hook(getattr(instance, "teardown_method", None) if cls else names.get("teardown_function"), function)


def _call_hook(hook: Callable[..., Any] | None, test: FunctionType) -> None:
    if hook:
        hook(*[test][: len(inspect.signature(hook).parameters)])


class _Fixtures:
    """Those of one test."""

    def __init__(self, names: Names, instance: object, given: Names, cleanup: ExitStack) -> None:
        self._values = dict(given)
        self._cleanup = cleanup
        self._known = {"capsys": Fixture(_capsys, False)}
        self._known |= {name: value for name, value in names.items() if type(value) is Fixture}
        for name, value in inspect.getmembers(type(instance), lambda value: type(value) is Fixture):
            self._known[name] = value._replace(function=value.function.__get__(instance))
        for name, fixture in self._known.items():
            if fixture.autouse:
                self._get(name)

    def call(self, function: Callable[..., Any]) -> Any:
        parameters = inspect.signature(function).parameters.values()
        return function(**{one.name: self._get(one.name) for one in parameters if one.default is one.empty})

    def _get(self, name: str) -> Any:
        if name not in self._values:
            if name not in self._known:
                raise Unreadable(f"a test asks for {name!r}, which is not a fixture of its file")
            function = self._known[name].function
            if inspect.isgeneratorfunction(function):
                self._values[name] = self._cleanup.enter_context(self.call(contextmanager(function)))
            else:
                self._values[name] = self.call(function)
        return self._values[name]


def _capsys() -> Iterator[SimpleNamespace]:
    with redirect_stdout(io.StringIO()) as printed:

        def readouterr() -> _Captured:
            text = printed.getvalue()
            printed.seek(0)
            printed.truncate()
            return _Captured(text, "")

        yield SimpleNamespace(readouterr=readouterr)
