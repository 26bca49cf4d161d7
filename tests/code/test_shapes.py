"""Every shape of `tests`, as data sets store it, with a right solution and a wrong one."""

import base64
import json
import os
import pickle
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import BadInput
from rewardhost.sample_plugins.code_tests import decoding
from rewardhost.sample_plugins.code_tests.shapes import read_tests

PROGRAM = "import sys; a, b = map(int, sys.stdin.read().split()); print(a + b)"
FUNCTION = "def add(a, b): return a + b"
METHOD = "class Solution:\n    def add(self, a: int, b: int) -> Optional[int]: return a + b"

STDIN = [{"input": "2 2\n", "output": "4\n"}, {"input": "1 5\n", "output": "6\n"}]
LIVE = [case | {"testtype": "stdin"} for case in STDIN]
CALLS = [{"input": i, "output": o, "testtype": "functional"} for i, o in (("2\n2", "4"), ("1\n5", "6"))]
ASSERTS = ["assert add(2, 2) == 4", "assert add(1, 5) == 6"]
CHECK = "def check(candidate):\n    assert candidate(2, 2) == 4\n    assert candidate(1, 5) == 6\n"


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


SHAPES = {
    "plain": (PROGRAM, STDIN),
    "plain, accepted texts": (PROGRAM, [{"input": "2 2", "output": ["four", "4"]}, {"input": "1 5", "output": ["6"]}]),
    "APPS": (PROGRAM, {"inputs": ["2 2", "1 5"], "outputs": ["4", "6"]}),
    "APPS, lines": (PROGRAM, {"inputs": [["2", "2"], ["1", "5"]], "outputs": [["4"], ["6"]], "fn_name": None}),
    "APPS, values": (FUNCTION, {"fn_name": "add", "inputs": [[2, 2], [1, 5]], "outputs": [4, 6]}),
    "APPS, wrapped": (METHOD, {"fn_name": "add", "inputs": [[2, 2], [1, 5]], "outputs": [[4], [6]]}),
    "APPS, JSON lists": (FUNCTION, {"fn_name": "add", "inputs": ["[2, 2]", "[1, 5]"], "outputs": ["[4]", "[6]"]}),
    "APPS, JSON lines": (METHOD, {"fn_name": "add", "inputs": ["2\n2", "1\n5"], "outputs": ["4", "6"]}),
    "LiveCodeBench": (PROGRAM, {"public_test_cases": json.dumps(LIVE[:1]), "private_test_cases": json.dumps(LIVE[1:])}),
    "LiveCodeBench, a packed list": (PROGRAM, {"public_test_cases": LIVE[:1], "private_test_cases": packed(LIVE[1:])}),
    "LiveCodeBench, packed calls": (
        METHOD,
        {
            "public_test_cases": "[]",
            "private_test_cases": packed(json.dumps(CALLS)),
            "metadata": '{"func_name": "add"}',
        },
    ),
    "open-r1": (PROGRAM, {"language": "python", "test_cases": [case | {"type": "stdin_stdout"} for case in STDIN]}),
    "CodeContests": (
        PROGRAM,
        {
            "public_tests": {"input": ["2 2"], "output": ["4"]},
            "private_tests": {"input": [], "output": []},
            "generated_tests": {"input": ["1 5"], "output": ["6"]},
        },
    ),
    "HumanEval": (FUNCTION, {"test": CHECK, "entry_point": "add"}),
    "HumanEval, which calls check": (FUNCTION, {"test": CHECK + "check(add)", "entry_point": "add"}),
    "HumanEval, a method": (METHOD.replace("Optional[int]", "int"), {"test": CHECK, "entry_point": "Solution().add"}),
    "MBPP": (FUNCTION, {"test_list": ASSERTS[:1], "test_setup_code": "", "challenge_test_list": ASSERTS[1:]}),
    "MBPP, set-up": (
        FUNCTION,
        {"test_list": [ASSERTS[0], "assert add(1, 5) == six"], "test_setup_code": "six = 6\r\n"},
    ),
    "MBPP, imports": (
        FUNCTION,
        {"test_list": [ASSERTS[0], "assert add(1, 5) == perm(3)"], "test_imports": ["from math import perm"]},
    ),
    "asserts": (FUNCTION, ASSERTS),
    "asserts in one text": (FUNCTION, '"""Tests."""\n' + "\n".join(ASSERTS)),
    "KodCode": (FUNCTION, f"from solution import add\ndef test_a(): {ASSERTS[0]}\ndef test_b(): {ASSERTS[1]}"),
}


@pytest.mark.parametrize("encode", [lambda tests: tests, json.dumps], ids=["as it is", "as JSON"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape(grade, shape, encode):
    code, tests = SHAPES[shape]
    total = 1 if shape.startswith("HumanEval") else 2
    right, wrong = grade(code, encode(tests)), grade(code.replace("a + b", "a * b"), encode(tests))
    assert vars(right) == {"reward": 1, "verdict": "passed", "passed": total, "total": total, "detail": ""}
    assert (wrong.reward, wrong.verdict, wrong.passed, wrong.total) == (0, "wrong_answer", total - 1, total)


@pytest.mark.parametrize("backend", ["sidecar", "python"])
def test_arrays_and_arrow_structs(host, backend):
    handle = host.load("builtin:code_tests", backend=backend)
    arrays = {"fn_name": "add", "inputs": np.array([[2, 2], [1, 5]]), "outputs": np.array([4, 6])}
    rows = [SHAPES[name] for name in ("APPS", "HumanEval", "MBPP", "open-r1", "CodeContests")]
    table = pa.table({"completion": [code for code, _ in rows], "tests": [tests for _, tests in rows]})
    assert handle.score({"completion": [FUNCTION] * 2, "tests": [arrays, np.array(ASSERTS)]}).rewards == [1, 1]
    assert handle.score({name: table[name] for name in table.column_names}).rewards == [1] * 5
    assert handle.score(dict(table.to_pandas().items())).rewards == [1] * 5


def test_one_list_of_json_may_be_the_only_argument(grade):
    tests = {"fn_name": "total", "inputs": ["[1, 2]", "[3, 4]"], "outputs": ["3", "7"]}
    assert grade("def total(numbers): return sum(numbers)", tests).reward == 1


def test_integers_beyond_64_bits(grade):
    assert grade(FUNCTION, {"fn_name": "add", "inputs": [(2**70, 1)], "outputs": [2**70 + 1]}).reward == 1


def test_huge_integers_in_json(grade):
    tests = f'{{"fn_name": "add", "inputs": [[1{"0" * 5000}, 1]], "outputs": [1{"0" * 4999}1]}}'
    assert (grade(FUNCTION, tests).reward, grade("def add(a, b): return a", tests).verdict) == (1, "wrong_answer")


class Hostile:
    def __reduce__(self):
        return os.getpid, ()


@pytest.mark.parametrize("code", [FUNCTION, ""])
@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        *((tests, "no tests") for tests in ([], {}, "", "[]", {"inputs": [], "outputs": []}, {"test_list": []})),
        (5, "not int"),
        ("{broken", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ({"cases": STDIN}, "keys cases"),
        ({"inputs": ["1"], "outputs": []}, "same length"),
        ([{"input": "1"}], "an `output`"),
        ([{"input": "1", "output": []}], "accepts no output"),
        ({"language": "cpp", "test_cases": STDIN}, "only Python"),
        ({"test_cases": [STDIN[0] | {"type": "interactive"}]}, "'interactive'"),
        ({"public_test_cases": CALLS}, "func_name"),
        ({"fn_name": "f", "inputs": ["{"], "outputs": ["1"]}, "not JSON"),
        ({"private_test_cases": packed([Hostile()])}, "names posix.getpid"),
        ({"private_test_cases": "AAAA"}, "cannot be read"),
        (["assert add(1, 2) =="], "SyntaxError"),
        (["add(1, 2) == 3"], "no assert"),
        ({"test": CHECK}, "entry_point"),
        ({"test": CHECK, "entry_point": "add); print("}, "not the name"),
        ({"test": "def check(f): assert f(encode(1)) == 1", "entry_point": "add"}, "encode()"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_tests_are_an_input_fault(grade, code, tests, cause):
    result = grade(code, tests)
    assert result.verdict == "input fault" and cause in result.detail


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("import scipy\nassert add(1, 2) == 3", "scipy"),
        ("from solution import add\ndef test_a(): assert True", "without using the solution"),
        ("def test_a(monkeypatch): assert add(1, 2) == 3", "monkeypatch"),
        ("async def test_a(): assert add(1, 2) == 4", "async"),
        ("import pytest\ndef test_a():\n    with pytest.warns(): add(1, 2)", "pytest.warns"),
    ],
)
def test_so_are_tests_that_cannot_run_here(grade, tests, cause):
    result = grade(FUNCTION, tests)
    assert result.verdict == "input fault" and cause in result.detail


def test_an_answer_that_could_not_be_printed_is_an_input_fault(grade):
    result = grade("print('x' * 2000)", [{"input": "", "output": "x" * 2000}], output_limit=1024)
    assert result.verdict == "input fault" and "output_limit" in result.detail


def test_packed_tests_have_a_size_limit(monkeypatch):
    monkeypatch.setattr(decoding, "LARGEST_UNPACKED", 1000)
    with pytest.raises(BadInput, match="more than 1,000 bytes"):
        read_tests({"private_test_cases": packed(" " * 2000)})


KEYS = st.sampled_from(
    "input output inputs outputs fn_name test test_list entry_point test_cases public_tests private_test_cases "  # noqa: SIM905
    "metadata func_name type testtype functional language checker".split()
)
LEAVES = st.none() | st.integers() | st.floats() | st.binary(max_size=2) | KEYS | st.sampled_from(["", "[1]", "{", '"'])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4))


@given(JUNK | st.dictionaries(KEYS, JUNK, min_size=2, max_size=4))
def test_anything_is_either_read_or_refused(tests):
    try:
        found = read_tests(tests)
    except BadInput as error:
        assert str(error)
    else:
        assert found[0]
