"""Grades a solution on inputs. The expected outputs never leave this process, but for a checker's."""

import math
from contextlib import ExitStack

from rewardhost import BadInput
from rewardhost.sandbox import Program, Result, Sandbox

from .comparing import same_json, same_text
from .decoding import write_json
from .shapes import Case, Cases
from .tally import Failure, Rules, Tally

_SHOWN = 60
_QUICK = 0.1  # seconds. A slower test gains nothing from a used process, and would be slow to try again


class _Runner:
    """Runs a program, in the same process for as long as that lives and is not closed."""

    def __init__(self, sandbox: Sandbox, source: str, function: str | None, may_be_one_list: bool = False) -> None:
        self._sandbox = sandbox
        self._source = source
        self._preload = ["harness.calls"] if function else []
        if function:
            self._source = f"from harness.calls import answer\nanswer({source!r}, {function!r}, {may_be_one_list})"
        self._program: Program | None = None

    @property
    def is_fresh(self) -> bool:
        return not (self._program and self._program.alive)

    def run(self, stdin: str, time_limit: float | None = None) -> tuple[Result, float]:
        """With the seconds that it used or slept."""
        if not (self._program and self._program.alive):
            self.close()
            self._program = self._sandbox.load(self._source, seed=0, preload=self._preload)
        process = self._program.process
        slept = process.slept
        result = self._program.run(stdin, time_limit=time_limit)
        return result, result.seconds + process.slept - slept

    def close(self) -> None:
        program, self._program = self._program, None
        if program:
            program.process.close()


class _Checker:
    """The problem's own `check(input, output, expected)`. For a function, it parses their JSON itself."""

    def __init__(self, sandbox: Sandbox, source: str, takes_values: bool) -> None:
        parsing = "\ndef check_json(*texts):\n    import json\n    return check(*map(json.loads, texts))"
        self.runner = _Runner(sandbox, source + parsing, "check_json" if takes_values else "check")
        self._problem = ""

    def accepts(self, given: str, output: str, expected: str, tally: Tally) -> bool:
        if (verdict := self._ask(given, output, expected, tally)) is not None:
            return verdict
        # Checkers crash on output that they cannot parse. One that crashes on the expected output too is broken.
        self.runner.close()
        if self._ask(given, expected, expected, tally) is None:
            raise BadInput(f"the checker fails on the expected output: {self._problem}")
        return False

    def _ask(self, given: str, output: str, expected: str, tally: Tally) -> bool | None:
        result, seconds = self.runner.run(write_json([given, output, expected]))
        tally.seconds += seconds
        if result.status == "ok" and result.stdout in ("true", "false"):
            return result.stdout == "true"
        self._problem = "it should return True or False" if result.status == "ok" else " ".join(_failure(result))
        return None


class CaseGrader:
    def __init__(self, sandbox: Sandbox, rules: Rules, tests: Cases, source: str, checker: str | None) -> None:
        if any(min(map(len, case.accepted)) > sandbox.output_limit for case in tests.cases):
            raise BadInput(f"an expected output is longer than output_limit, which is {sandbox.output_limit:,} bytes")
        self._tests = tests
        self._rules = rules
        self._tally = Tally(rules, len(tests.cases))
        self._runner = _Runner(sandbox, source, tests.function, tests.may_be_one_list)
        self._checker = _Checker(sandbox, checker, bool(tests.function)) if checker else None

    def grade(self) -> Tally:
        with ExitStack() as stack:
            stack.callback(self._runner.close)
            if self._checker:
                stack.callback(self._checker.runner.close)
            if not self._run_sharing():
                # Every test again, not just that one. Otherwise a program could answer "yes" in a used process and
                # "no" in a fresh one, and pass whichever is right.
                self._tally.start_over()
                while not self._tally.done:
                    self._runner.close()
                    self._tally.record(self._run_next())
        return self._tally

    def _run_sharing(self) -> bool:
        """Run the tests in one process. False if that turns out to make a difference to this program."""
        while not self._tally.done:
            before, was_fresh = self._tally.seconds, self._runner.is_fresh
            failure = self._run_next(math.inf if was_fresh else _QUICK)
            if failure and not was_fresh:
                has_answered = failure.verdict != "time_limit"
                self._runner.close()
                if not (failure := self._run_next()) and has_answered:
                    return False
            if self._tally.seconds - before > _QUICK:
                self._runner.close()
            self._tally.record(failure)
        return True

    def _run_next(self, time_limit: float = math.inf) -> Failure | None:
        case = self._tests.cases[self._tally.next_test]
        result, seconds = self._runner.run(case.input, min(time_limit, self._tally.time_limit))
        self._tally.seconds += seconds
        if result.status != "ok":
            return _failure(result)
        if self._tests.function and not result.stdout:
            return Failure("error", "the function did not return")
        if self._is_right(case, result.stdout):
            return None
        return Failure("wrong_answer", _difference(result.stdout, case.accepted[0]))

    def _is_right(self, case: Case, output: str) -> bool:
        if self._checker:
            return self._checker.accepts(case.input, output, case.accepted[0], self._tally)
        if self._tests.function:
            return any(same_json(output, text, self._rules.tolerance) for text in case.accepted)
        return any(same_text(output, text, self._rules.tolerance, self._tests.has_floats) for text in case.accepted)


def _failure(result: Result) -> Failure:
    return Failure.of(result.status, result.exit_code, result.stderr[-1000:].strip().rpartition("\n")[2])


def _difference(output: str, expected: str) -> str:
    """From the start of the first line that differs."""
    output, expected = output.strip(), expected.strip()
    start = 0
    while (end := expected.find("\n", start) + 1) and output[start:end] == expected[start:end]:
        start = end
    return f"expected {expected[start : start + _SHOWN]!r}, got {output[start : start + _SHOWN]!r}"
