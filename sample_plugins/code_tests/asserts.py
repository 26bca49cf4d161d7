"""Grades a solution with test code, which runs in a second process where the solution cannot reach it."""

import json
import signal
import socket
from contextlib import ExitStack
from typing import Any

from rewardhost import BadInput
from rewardhost.sandbox import Process, Sandbox

from .extraction import Solution
from .shapes import TestCode
from .tally import Failure, Rules, Tally

_COMMON_MODULES = ("collections", "heapq", "itertools", "math", "re", "string", "typing")


class AssertGrader:
    def __init__(self, sandbox: Sandbox, rules: Rules, tests: TestCode, solution: Solution) -> None:
        self._sandbox = sandbox
        self._tests = tests
        self._solution = solution
        self._tally = Tally(rules)

    def grade(self) -> Tally:
        self._run_from_next_test()
        while not self._tally.done:  # a test has cost us a process
            self._run_from_next_test()
        return self._tally

    def _run_from_next_test(self) -> None:
        tally = self._tally
        with ExitStack() as stack:
            tester, solution = self._start(stack)
            expected_count = self._plan(tester)
            tally.total = tally.total or expected_count
            if not self._solution.source:
                tally.abandon(Failure("no_code"))
                return
            count = self._step(tester, solution)
            if isinstance(count, Failure) or not count:
                tally.abandon(count or Failure("error", "no test was collected"))
                return
            tally.total = tally.total if tally.next_test else count
            while not tally.done and tester.status is None and solution.status is None:
                outcome = self._step(tester, solution)
                tally.record(outcome if isinstance(outcome, Failure) else None)

    def _start(self, stack: ExitStack) -> tuple[Process, Process]:
        source, prompt, _ = self._solution
        tests, function = self._tests
        start, numpy = self._sandbox.start, self._sandbox.worth_preloading(source + tests + prompt)
        preload = (*_COMMON_MODULES, *numpy)
        pytest = ["harness.pytest_files"] if "def test" in tests else []
        here, there = socket.socketpair()
        with here, there:
            for end in (here, there):
                end.setblocking(True)
            arguments = tests, function, prompt, self._tally.next_test
            tester = stack.enter_context(
                start("harness.tester:main", *arguments, preload=[*preload, *pytest], link=here)
            )
            return tester, stack.enter_context(
                start("harness.solution:main", source, prompt, preload=preload, link=there)
            )

    def _plan(self, tester: Process) -> int:
        """Nothing of the solution has run yet, so what goes wrong here is not its doing."""
        if (report := tester.receive(self._sandbox.time_limit)) is None:
            raise BadInput(f"the test code does not load: {' '.join(_failure(tester))}")
        return int(_read(report)[1])

    def _step(self, tester: Process, solution: Process) -> Any:
        """Let the tester go on. Returns a Failure, or else what it reports."""
        before = _seconds(tester, solution)
        tester.send(b"!")
        report = tester.receive(self._tally.time_limit, partner=solution)
        self._tally.seconds += _seconds(tester, solution) - before
        if report is None:
            return _failure(tester)
        outcome, detail = _read(report)
        if outcome == "lost":
            solution.stop()
            return Failure("error", detail) if solution.exit_code == -signal.SIGKILL else _failure(solution)
        return detail if outcome in ("collected", "passed") else Failure(outcome, detail)


def _read(report: bytes) -> tuple[Any, Any]:
    outcome, detail = json.loads(report)
    if outcome == "unreadable":
        raise BadInput(detail)
    return outcome, detail


def _seconds(tester: Process, solution: Process) -> float:
    return tester.seconds + tester.slept + solution.seconds


def _failure(process: Process) -> Failure:
    words = process.last_words()
    return Failure("memory_limit") if words == "MemoryError" else Failure.of(process.status, process.exit_code, words)
