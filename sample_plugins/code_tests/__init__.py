"""1 if the completion's Python code passes the tests, else 0. The code runs in a sandbox.

See docs/code.md. The verdict is never reached in a process that runs the solution.
"""

import math
from pathlib import Path
from typing import Any

from rewardhost import ConfigError, FinalText, reward
from rewardhost.sandbox import Sandbox

from .asserts import AssertGrader
from .cases import CaseGrader
from .extraction import Solution, find_solution
from .shapes import Cases, TestCode, read_tests
from .tally import Failure, Rules, Tally

OPTIONS = {
    "time_limit": "CPU seconds for each test. 6 by default.",
    "total_time_limit": "CPU seconds for all of a row's tests. Ten times time_limit by default.",
    "memory_limit": 'Bytes, or a size such as "512MiB". 1GiB by default.',
    "output_limit": "The same, for stdout, stderr and files. 64MiB by default.",
    "partial": "Whether the reward is the share of the tests that pass.",
    "tolerance": "How far a float may be off: absolute up to 1, and relative above. 1e-6 by default.",
    "packages": "The installed packages that code may import. NumPy by default.",
    "checker": "Python source of check(input, output, expected), for rows that bring none of their own.",
    "contained": "False runs code with limits but no guards. Only for use inside another sandbox.",
}
_FOR_THE_SANDBOX = ("time_limit", "memory_limit", "output_limit", "contained")
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")

sandbox: Sandbox
rules: Rules
assert_grader: AssertGrader


def rewardhost_setup(config: dict[str, Any]) -> None:
    global sandbox, rules, assert_grader
    packages = _option(config, "packages", Sandbox.default_packages(), "a list of names")
    if not all(isinstance(name, str) for name in packages):
        raise ConfigError(f"config key 'packages' should be a list of names, but is {packages!r}")
    _option(config, "checker", "", "Python source")
    partial = _option(config, "partial", False, "true or false")
    tolerance = _option(config, "tolerance", 1e-6, "a number from 0 up")
    sandbox = Sandbox(
        packages=[*packages, Path(__file__).parent / "harness"],
        **{key: config[key] for key in _FOR_THE_SANDBOX if key in config},
    )
    total = _option(config, "total_time_limit", 10 * sandbox.time_limit, "a number of seconds above 0")
    if not total:
        raise ConfigError("config key 'total_time_limit' should be a number of seconds above 0, but is 0")
    rules = Rules(sandbox.time_limit, total, partial, tolerance)
    assert_grader = AssertGrader(sandbox, rules)


def _option(config: dict[str, Any], key: str, default: Any, wanted: str) -> Any:
    value = config.get(key, default)
    if isinstance(default, float):
        fits = type(value) in (int, float) and 0 <= value < math.inf
    else:
        fits = type(value) is type(default)
    if not fits:
        raise ConfigError(f"config key {key!r} should be {wanted}, but is {value!r}")
    return value


def rewardhost_shutdown() -> None:
    assert_grader.close()
    sandbox.close()


# Every row ends within its own budget, so the host's timeout could only turn a verdict into a fault.
@reward(adds={"verdict": str, "passed": int, "total": int, "detail": str}, options=OPTIONS, timeout=math.inf)
def code_tests(
    completion: FinalText, tests: Any, config: dict[str, Any], prompt: str = "", checker: str = ""
) -> dict[str, Any]:
    suite = read_tests(tests)
    solution = find_solution(completion, prompt, suite.function)
    columns = _grade(suite, solution, checker, config.get("checker")).as_columns()
    is_not_python = not columns["passed"] and columns["detail"].removeprefix("test 1: ").startswith(_SYNTAX_ERRORS)
    if solution.may_be_prose and is_not_python:
        columns |= {"verdict": "no_code", "detail": "there is no code block, and the text is not Python"}
    return columns


def _grade(suite: Cases | TestCode, solution: Solution, checker: str, default_checker: str | None) -> Tally:
    if isinstance(suite, TestCode):
        return assert_grader.grade(suite, solution)
    if solution.source:
        return CaseGrader(sandbox, rules, suite, solution.source, checker or suite.checker or default_checker).grade()
    tally = Tally(rules, len(suite.cases))
    tally.abandon(Failure("no_code"))
    return tally
