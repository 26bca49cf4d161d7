"""The tests' process. It runs test code against stand-ins, and tells the grader how each test went.

It reports `[outcome, detail]`, and waits for a go-ahead after each report, so that the grader can time each step.
"""

import json
import marshal
import os
import random
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

from .channel import CHANNEL, GO_ON, receive_link
from .link import Link
from .names import PROMPT_MODULE, Unreadable, divide
from .operations import OPERATIONS
from .prompt import Prompt
from .remote import Remote
from .reuse import OWN_MODULES, Traces
from .suites import FILE, Names, Test, plan
from .values import SCALARS

_MOST_BORROWED = 32


def _public_attribute(value: Any, name: str) -> Any:
    """No more than this, since a function or a generator leads to frames, and frames to the answers."""
    if type(name) is str and not name.startswith("_"):
        found = getattr(value, name)
        is_method = isinstance(found, MethodType | BuiltinMethodType) and not callable(value)
        if is_method or type(found) in SCALARS or type(value).__module__ in OWN_MODULES:
            return found
    raise AttributeError(name)


class TesterLink(Link):
    def __init__(self) -> None:
        super().__init__(receive_link(), {**OPERATIONS, "getattr": _public_attribute})
        self.used = False
        self._borrowed: dict[tuple[int, str], tuple[Remote, Any, Any]] = {}

    def ask(self, operation: str, *arguments: Any) -> Any:
        self._write_back()
        self.used |= operation not in ("load", "names")
        value = super().ask(operation, *arguments)
        if operation in ("getattr", "setattr"):
            owner, name = arguments[:2]
            self._borrowed.pop((id(owner), name), None)
            if type(value) in (list, dict, set):
                self._borrowed[id(owner), name] = owner, value, value.copy()
            if len(self._borrowed) > _MOST_BORROWED:
                del self._borrowed[next(iter(self._borrowed))]
        return value

    def _write_back(self) -> None:
        """`node.children.append(child)` has changed a copy."""
        for key, (owner, value, before) in list(self._borrowed.items()):
            if _identities(value) != _identities(before):
                self._borrowed[key] = owner, value, value.copy()
                super().ask("setattr", owner, key[1], value)

    def take(self, operation: str, names: list[str], *others: Any) -> Names:
        """Those of the names that the solution has. It cannot add any."""
        offered = self.ask(operation, names, *others)
        found = {name: offered[name] for name in names if name in offered} if type(offered) is dict else {}
        for name, value in found.items():
            if type(value) is Remote:
                value._rh_built = name[0].isupper() and "_" not in name
            else:
                self.used = True
        return found

    def show_printed(self, text: str) -> None:
        sys.stdout.write(text)

    def is_record(self, cls: type) -> bool:
        """Nodes and the like are copied. An object with behaviour of its own stays here, unless the prompt has it."""
        has_methods = any(callable(value) for name, value in vars(cls).items() if name[0] != "_" or name == "__call__")
        if cls.__module__ in OWN_MODULES and not has_methods:
            self.records[cls.__name__] = cls
        return self.records.get(cls.__name__) is cls


def _identities(container: Any) -> list[int]:
    """Comparing the items themselves could ask the solution."""
    items = [*container, *container.values()] if type(container) is dict else container
    return (sorted if type(container) is set else list)(map(id, items))


class _SolutionModule(ModuleType):
    """`from solution import *` brings nothing, or it could replace `len`. The names under test are there anyway."""

    def __init__(self, link: TesterLink) -> None:
        super().__init__("solution")
        self.__all__: list[str] = []
        self.__link = link

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not (found := self.__link.take("names", [name])):
            raise AttributeError(f"the solution has no {name!r}")
        return found[name]


class _RowEnded(Exception):
    pass


class Tester:
    """Of one row. It runs the tests from number `first` on."""

    def __init__(self, link: TesterLink, source: str, entry_point: str | None, prompt: str, first: int) -> None:
        self._link = link
        self._source = source
        self._first = first
        try:
            self._suite = plan(source, entry_point)
            helpers = Prompt(prompt)
            self._theirs, self._trusted = divide(source, entry_point, helpers)
        except (SyntaxError, ValueError, RecursionError, ImportError) as error:
            raise Unreadable(f"the test code does not load: {type(error).__name__}: {error}") from None
        self.codes = [helpers.code, *self._suite.codes]

    def run(self) -> None:
        _report("planned", self._suite.expected_count)
        tests: list[Test] = []
        if not self._attempt(lambda: tests.extend(self._collect())):
            return
        _report("collected", len(tests))
        all_passed = self._first == 0
        for test in tests[self._first :]:
            if not self._attempt(test.prepare, test.run):
                all_passed = False
            elif test is tests[-1] and all_passed and not self._link.used:
                raise Unreadable("the tests pass without using the solution")
            else:
                _report("passed", "")

    def _collect(self) -> list[Test]:
        suite, trusted = self._suite, self._trusted
        classes = {name: cls for name, cls in trusted.items() if issubclass(type(cls), type)}
        self._link.records = {name: cls for name, cls in classes.items() if cls.__module__ == PROMPT_MODULE}
        trusted |= self._link.take("load", self._theirs, list(self._link.records))
        sys.modules["solution"] = _SolutionModule(self._link)
        sys.modules[suite.module_name] = module = ModuleType(suite.module_name)
        vars(module).update(__builtins__=trusted, __file__=FILE)
        tests = suite.collect(vars(module))
        for test in tests[: self._first]:
            with suppress(Exception):
                test.prepare()
        return tests

    def _attempt(self, *steps: Callable[[], object]) -> bool:
        """Whether they ran to their end. If not, that is reported."""
        failure = None
        try:
            for step in steps:
                step()
        except Unreadable:
            raise
        except BaseException as error:
            failure = error
        if self._link.lost:
            _report("lost", self._link.lost)
        elif failure is not None:
            _report(*self._judge(failure))
        return failure is None and not self._link.lost

    def _judge(self, error: BaseException) -> tuple[str, str]:
        if isinstance(error, MemoryError):
            return "memory_limit", ""
        is_theirs = error is self._link.last_raised or "_rh_text" in vars(error)
        if isinstance(error, ModuleNotFoundError) and not is_theirs:
            raise Unreadable(f"the tests import {error.name}, which is not among the `packages`")
        if not is_theirs and type(error).__name__ in ("AssertionError", "Failed"):
            return "wrong_answer", self._line_of(error)
        # str() of the error could ask the solution, which may be gone.
        parts = [vars(error).get("_rh_text")] if is_theirs else error.args
        return "error", ": ".join([type(error).__name__, *(part for part in parts if type(part) is str and part)])

    def _line_of(self, error: BaseException) -> str:
        number, frames = 0, error.__traceback__
        while frames:
            if frames.tb_frame.f_code.co_filename == FILE:
                number = frames.tb_lineno
            frames = frames.tb_next
        return "".join(self._source.split("\n")[number - 1 : number]).strip()


def _report(outcome: str, detail: str | int) -> None:
    os.write(CHANNEL, json.dumps([outcome, detail[:500] if isinstance(detail, str) else detail]).encode())
    if os.read(CHANNEL, 1) != GO_ON:
        raise _RowEnded


def _grade_row() -> Tester | None:
    link = TesterLink()
    with open(0, "rb", closefd=False) as stdin:
        source, *others = marshal.loads(stdin.read())
    random.seed(source)  # the same inputs every time, but none that a solution can foresee
    if "pytest" in source:
        from . import pytest_api

        sys.modules["pytest"] = pytest_api
    with closing(link), suppress(_RowEnded):
        tester = Tester(link, source, *others)
        tester.run()
    return None if link.has_lent else tester


def main() -> None:
    """Serve rows, for as long as none leaves a trace."""
    sys.stdout = open(os.devnull, "w", errors="replace")  # noqa: SIM115
    traces = Traces()
    try:
        while (tester := _grade_row()) and not traces.left_by(tester.codes):
            for name in OWN_MODULES:
                sys.modules.pop(name, None)
            os.write(CHANNEL, b"ready")
    except Unreadable as error:
        _report("unreadable", str(error))
