"""Verdicts, counts and budgets, and that no row reaches another."""

import json
import subprocess
import sys

import pytest
from users import USERS, run_as

from rewardhost import ConfigError
from rewardhost.pipeline import Pipeline

TIGHT = {"time_limit": 0.3, "memory_limit": "64MiB", "output_limit": "1MiB"}
SHAPES = {
    "stdin": {"inputs": ["1", "2", "3", "4"], "outputs": ["1", "2", "3", "4"]},
    "call": {"fn_name": "f", "inputs": [[1], [2], [3], [4]], "outputs": [1, 2, 3, 4]},
    "asserts": ["one = 1", *(f"assert f({n}) == {n} * one" for n in (1, 2, 3, 4))],
    "pytest": "import pytest\n@pytest.mark.parametrize('n', [1, 2, 3, 4])\ndef test_f(n): assert f(n) == n",
}
MISHAPS = {
    "return 0": "wrong_answer",
    "1 / 0": "error",
    "assert False": "error",
    "import absent": "error",
    "f(n)": "error",
    "exit(3)": "error",
    "import ctypes; ctypes.string_at(0)": "error",
    "import os; os.kill(os.getpid(), 15)": "error",
    "while True: __import__('os').write(2, bytes(9999))": "error",
    "while True: pass": "time_limit",
    "import time; time.sleep(99)": "time_limit",
    "bytearray(10**9)": "memory_limit",
    "x = []\n        while True: x.append(bytes(1000))": "memory_limit",
}


def program(mishap, when="n == 2"):
    return (
        f"def f(n):\n    if {when}:\n        {mishap}\n    return n\nif __name__ == '__main__': print(f(int(input())))"
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mishap", MISHAPS)
def test_whatever_happens_is_a_verdict_on_that_test(grade, mishap, shape):
    result = grade(program(mishap), SHAPES[shape], partial=True, **TIGHT)
    assert (result.verdict, result.reward, result.passed, result.total) == (MISHAPS[mishap], 0.75, 3, 4)
    assert result.detail.startswith("test 2")


@pytest.mark.parametrize("shape", SHAPES)
def test_without_partial_it_stops_at_the_first_failure(grade, shape):
    result = grade(program("return 0"), SHAPES[shape])
    assert (result.reward, result.passed, result.total) == (0, 1, 4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("completion", "verdict"),
    [
        ("", "no_code"),
        ("I cannot solve this one.", "no_code"),
        ("```cpp\nint main() {}\n```", "no_code"),
        ("```python\n```", "no_code"),
        (f"<think>```python\n{program('pass')}\n```", "no_code"),
        (f"<think>```python\n{program('pass')}\n```</think>It is above.", "no_code"),
        ("```python\ndef f(:\n```", "error"),
        ("n = input()\nprint n", "error"),
        ("```python\nx = '\0'\n```", "error"),
        ("```python\n" + "(" * 100_000 + "\n```", "error"),
        ("```python\nwhile True: pass\n```", "time_limit"),
        (program("pass"), "passed"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_any_text_is_a_verdict(grade, shape, completion, verdict):
    result = grade(completion, SHAPES[shape], fenced=False, **TIGHT)
    assert (result.verdict, result.reward) == (verdict, verdict == "passed")


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("wait", ["time.sleep(0.1)", "sum(range(2_000_000))"])
@pytest.mark.parametrize(
    "tests", [[{"input": "1", "output": "1"}] * 500, ["assert f(1) == 1"] * 500], ids=["stdin", "asserts"]
)
def test_hundreds_of_slow_tests_end_in_time_limit(grade, tests, wait, partial):
    result = grade(program(f"import time; {wait}", "True"), tests, total_time_limit=0.5, partial=partial)
    assert result.verdict == "time_limit" and "0.5 s are used up" in result.detail and 0 < result.passed < 500


@pytest.mark.parametrize(
    "code",
    [
        "import builtins; n = input(); builtins.input = None; print(n)",
        "import os; open('mark', 'x'); print(input())",
        "import os; print(input(), flush=True); os._exit(0)",
        "import threading, time; threading.Thread(target=time.sleep, args=[9], daemon=True).start(); print(input())",
    ],
)
def test_a_program_that_works_only_in_a_fresh_process_passes(grade, code):
    assert grade(code, SHAPES["stdin"]).passed == 4


def test_a_slow_test_after_quick_ones_gets_its_whole_time(grade):
    code = "from time import process_time as now\nn = int(input())\nuntil = now() + 0.3 * n\nwhile now() < until: pass"
    texts = ["0", "1", "0", "1"]
    assert grade(f"{code}\nprint(n)", {"inputs": texts, "outputs": texts}).passed == 4


@pytest.mark.parametrize("shape", SHAPES)
def test_no_solution_reaches_the_next_row(grade, shape):
    code = "import math, os\nwas = hasattr(math, 'mark') or os.listdir()\n" + program("return 0", "was")
    assert grade("import math; math.mark = open('mark', 'w')\n" + program("pass"), SHAPES[shape]).reward == 1
    assert grade(code, SHAPES[shape]).reward == 1


@pytest.mark.parametrize(
    "change",
    [
        "math.pi = 3",
        "setattr(math, 'pi', 3)",
        "math.__dict__['pi'] = 3",
        "vars(math).update(pi=3)",
        "exec('math.pi = 3')",
        "import sys; sys.modules['math'] = None",
        "from builtins import setattr as put; put(math, 'pi', 3)",
        "from unittest.mock import patch; patch('math.pi', 3).start()",
        "string.pi = math.pi; math.pi = 3",
        "pi = 3",
    ],
)
def test_no_test_code_reaches_the_next_row(grade, change):
    probe = ["assert f(math.pi) > 3.14"]
    assert grade("f = abs", probe).reward == 1
    assert grade("f = abs", f"import math\n{change}\nassert f(1)").reward == 1
    assert grade("f = abs", probe).reward == 1


def test_random_tests_and_solutions_get_the_same_verdict_every_time(grade):
    for code, tests in (
        ("f = abs", ["assert f(random.random()) < 0.5"] * 20),
        ("import random; f = random.random", ["assert f() < 0.5"] * 20),
    ):
        assert len({grade(code, tests, partial=True).passed for _ in range(4)}) == 1


CHECKER = """
def check(input, output, expected):
    a, b = map(int, output.split())
    return a * b == int(input) and 1 < a <= b
"""


@pytest.mark.parametrize("where", ["column", "tests", "config"])
@pytest.mark.parametrize(("output", "reward"), [("2 6", 1), ("3 4", 1), ("1 12", 0), ("garbage", 0), ("true", 0)])
def test_a_checker_judges(grade, where, output, reward):
    tests = {"inputs": ["12"], "outputs": ["3 4"], "checker": CHECKER if where == "tests" else None}
    if where == "config":
        result = grade(f"print({output!r})", tests, default_checker=CHECKER)
    else:
        result = grade(f"print({output!r})", tests, checker=CHECKER if where == "column" else None)
    assert (result.reward, result.verdict) == (reward, "passed" if reward else "wrong_answer")


def test_a_checker_of_calls_gets_values(grade):
    checker = "def check(input, output, expected): return sorted(output) == expected == input[0]"
    tests = {"fn_name": "f", "inputs": [[[1, 2]]], "outputs": [[1, 2]]}
    assert [grade(f"f = lambda x: {value}", tests, checker=checker).reward for value in ("x[::-1]", "[1]")] == [1, 0]


@pytest.mark.parametrize("checker", ["def check(:", "def check(*_): return 'WA'", "def check(*_): 1 / 0", "x = 1"])
def test_a_broken_checker_is_never_a_score(grade, checker):
    result = grade("print(1)", SHAPES["stdin"], checker=checker)
    assert result.verdict == "input fault" and "checker" in result.detail


@pytest.mark.parametrize(
    "config",
    [
        {"partial": 1},
        {"time_limit": -1},
        {"total_time_limit": 0},
        {"tolerance": "x"},
        {"packages": [1]},
        {"timelimit": 1},
    ],
)
def test_a_bad_config_is_refused_at_load(host, config):
    with pytest.raises(ConfigError, match=next(iter(config))):
        host.load("builtin:code_tests", config=config, workers=1)


BATCH = {"completion": [program("pass"), program("return 0")] * 4, "tests": [t for t in SHAPES.values() for _ in "ab"]}
SCORE = """
import json, sys
from rewardhost import PluginHost
with PluginHost() as host:
    for settings in ({"backend": "sidecar"}, {"backend": "python"}, {"config": {"contained": False}}):
        print(host.load("builtin:code_tests", **settings).score(json.loads(sys.argv[1])).rewards)
"""


@pytest.mark.parametrize("user", USERS)
def test_every_backend_and_user(user):
    assert run_as(user, SCORE, json.dumps(BATCH)).splitlines() == [str([1.0, 0.0] * 4)] * 3


def test_a_pipeline_and_the_command(write):
    config = write("run.toml", '[[step]]\nname = "code"\nplugin = "builtin:code_tests"')
    with Pipeline.from_config(config) as pipeline:
        assert pipeline.score(BATCH).rewards == [1, 0] * 4
    rows = write(
        "rows.jsonl",
        "\n".join(json.dumps(dict(zip(BATCH, row, strict=True))) for row in zip(*BATCH.values(), strict=True)),
    )
    out = rows.with_name("out.jsonl")
    subprocess.run(
        [sys.executable, "-m", "rewardhost.cli", "score", rows, "--plugin", "builtin:code_tests", "-o", out], check=True
    )
    assert [json.loads(line)["reward"] for line in out.read_text().splitlines()] == [1, 0] * 4
