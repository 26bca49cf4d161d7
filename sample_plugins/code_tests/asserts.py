"""Grades a solution with test code, which runs in a second process where the solution cannot reach it."""

import json
import marshal
import signal
import socket
from contextlib import ExitStack
from typing import Any

from rewardhost import BadInput
from rewardhost.sandbox import Process, Sandbox

from .extraction import Solution
from .harness.channel import END_ROW, GO_ON
from .shapes import TestCode
from .tally import Failure, Rules, Tally

_COMMON_MODULES = ("collections", "copy", "heapq", "itertools", "math", "re", "string", "typing")
_LEAST_TIME_TO_LOAD = 10  # for the tests, however little a solution is given


class AssertGrader:
    def __init__(self, sandbox: Sandbox, rules: Rules) -> None:
        self._sandbox = sandbox
        self._rules = rules
        self._spare: Process | None = None  # a tester in which no row has left a trace

    def close(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            spare.close()

    def grade(self, tests: TestCode, solution: Solution) -> Tally:
        tally = Tally(self._rules)
        self._run_from_next_test(tests, solution, tally)
        while not tally.done:  # a test has cost us a process
            self._run_from_next_test(tests, solution, tally)
        return tally

    def _run_from_next_test(self, tests: TestCode, solution: Solution, tally: Tally) -> None:
        numpy = self._sandbox.worth_preloading(solution.source + solution.prompt + tests.source)
        extras = (*numpy, *(["harness.pytest_files"] if "def test" in tests.source else []))
        with ExitStack() as cleanup:
            tester = cleanup.enter_context(self._tester(extras))
            tester.feed(marshal.dumps((tests.source, tests.function, solution.prompt, tally.next_test)))
            here, there = socket.socketpair()
            with here, there:
                here.setblocking(True)
                there.setblocking(True)
                tester.send(GO_ON, here.fileno())
                expected_count = self._await_plan(tester)
                tally.total = tally.total or expected_count
                if not solution.source:
                    tally.abandon(Failure("no_code"))
                    return
                process = self._sandbox.start(
                    "harness.solution:main", solution.source, solution.prompt, preload=(*_COMMON_MODULES, *numpy)
                )
                cleanup.enter_context(process).send(GO_ON, there.fileno())
            _run_tests(tester, process, tally)
            process.close()
            if not extras and tester.status is None:
                tester.send(END_ROW)
                if tester.receive(_LEAST_TIME_TO_LOAD):  # otherwise it has ended itself
                    self._spare = tester
                    cleanup.pop_all()

    def _tester(self, extras: tuple[str, ...]) -> Process:
        if self._spare and not extras:
            if self._spare.alive:
                spare, self._spare = self._spare, None
                return spare
            self.close()
        return self._sandbox.start("harness.tester:main", preload=(*_COMMON_MODULES, *extras))

    def _await_plan(self, tester: Process) -> int:
        """How many tests there seem to be. No solution has run yet, so what goes wrong here is not its doing."""
        if (report := tester.receive(max(self._rules.time_limit, _LEAST_TIME_TO_LOAD))) is None:
            raise BadInput(f"the test code does not load: {' '.join(_failure(tester))}")
        return int(_read(report)[1])


def _run_tests(tester: Process, solution: Process, tally: Tally) -> None:
    count = _step(tester, solution, tally)
    if isinstance(count, Failure) or count <= tally.next_test:
        tally.abandon(count if isinstance(count, Failure) else Failure("error", "no test was collected"))
        return
    tally.total = count
    while not tally.done and tester.status is None and solution.status is None:
        outcome = _step(tester, solution, tally)
        tally.record(outcome if isinstance(outcome, Failure) else None)


def _step(tester: Process, solution: Process, tally: Tally) -> Any:
    """Let the tester go on. Returns a Failure, or else what it reports."""
    before = _seconds(tester, solution)
    tester.send(GO_ON)
    report = tester.receive(tally.time_limit, partner=solution)
    tally.seconds += _seconds(tester, solution) - before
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
