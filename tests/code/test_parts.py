"""Finding the code, comparing outputs, and the codec between the tests and the solution."""

import collections
import datetime
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost.sample_plugins.code_tests.comparing import has_floats, same_json, same_text
from rewardhost.sample_plugins.code_tests.decoding import read_json, write_json
from rewardhost.sample_plugins.code_tests.extraction import find_solution
from rewardhost.sample_plugins.code_tests.harness.values import Table

HEAD = "import math\n\ndef f(x):\n    '''Doc.'''\n"


@pytest.mark.parametrize(
    "completion",
    [
        "x = 1",
        "First:\n```python\nx = 0\n```\nBetter:\n```python\nx = 1\n```\nDone.",
        "```py\nx = 1\n```\nIt prints:\n```\n1\n```\nRun it:\n```bash\npython x.py\n```",
        "```\nx = 1\n```",
        "```Python3 title='a'\r\nx = 1\r\n```\r\n",
        "~~~python\nx = 1\n~~~",
        "1. Step\n   ```python\n   x = 1\n   ```",
        "<answer>```python\nx = 1\n```</answer>",
        "Here: ```python\nx = 1```",
        "Use ```python blocks``` like so:\n```python\nx = 1\n```",
        "```python\n```python\nx = 1\n```\n```",
        "```python\nx = 0\n```\n```python\nx = 1",
        "```python\n    x = 1\n```",
    ],
)
def test_the_last_python_block(completion):
    assert find_solution(completion, "Solve it.", None).source.strip("\n") == "x = 1"


@pytest.mark.parametrize("code", ['def f():\n    """\n    ```\n    f()\n    ```\n    """', "x = '```'", "x = 1  # ```"])
def test_a_fence_inside_code_ends_nothing(code):
    assert find_solution(f"```python\n{code}\n```", "", None).source == code + "\n"


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [
        (HEAD, "    return math.floor(x)"),
        (HEAD.rstrip(), "\n    return math.floor(x)"),
        (HEAD + "    ", "return math.floor(x)"),
        (HEAD, "Like so:\n```python\n    return math.floor(x)\n```"),
        (HEAD, "def f(x): return math.floor(x)"),
        (HEAD, "from __future__ import annotations\ndef f(x): return math.floor(x)"),
        (HEAD, "```python\n    def f(x):\n        return math.floor(x)\n```"),
        (f"Complete this:\n\n{HEAD}", "    return math.floor(x)"),
        (f"Complete this:\n```python\n{HEAD}```\nThanks.", "    return math.floor(x)"),
        (f"```python\n{HEAD}", "    return math.floor(x)\n```\nThat is all."),
        ("import math\ndef f(x):", "def f(x): return math.floor(x)"),
        (f"{HEAD}\nWrite the body, please.", "def f(x): return math.floor(x)"),
        ([{"role": "user", "content": f"Complete:\n```python\n{HEAD}```"}], "def f(x): return math.floor(x)"),
    ],
)
def test_a_completion_has_the_prompts_code(grade, prompt, completion):
    tests = {"test": "def check(candidate): assert candidate(1.5) == 1", "entry_point": "f"}
    assert grade(completion, tests, prompt=prompt, fenced=False).verdict == "passed"


def test_a_body_continues_starter_code(grade):
    prompt = "Double it.\n```python\nclass Solution:\n    def f(self, x: List[int]):\n        \n```"
    assert (
        grade(
            "        return x * 2", {"fn_name": "f", "inputs": [[2]], "outputs": [4]}, prompt=prompt, fenced=False
        ).reward
        == 1
    )


@given(
    st.lists(st.sampled_from(["```", "```python", "~~~", "\n", "    ", "x", "def f(x):", "`", "\r", "#"])).map(" ".join)
)
def test_a_closing_block_always_wins(text):
    completion = f"```python\n{text}\n```\n\n```python\nx = 1\n```"
    assert find_solution(completion, text, "f").source == "x = 1\n"


@pytest.mark.parametrize("piece", ["`", "```\n", "```python\n", " ", "\n", "~", "` ", "a", "import a", "``` "])
def test_a_megabyte_of_one_thing(host, piece):
    """Quadratic work would run into the deadline."""
    text = piece * (2**20 // len(piece))
    batch = {
        "completion": [text, f"print({text!r})"],
        "prompt": [f"def f():\n{text}"] * 2,
        "tests": [[{"input": "", "output": "1.5"}]] * 2,
    }
    assert host.load("builtin:code_tests", workers=1, timeout=20).score(batch).rewards == [0, 0]


@pytest.mark.parametrize(
    ("output", "expected", "same"),
    [
        ("1  2 \r\n3\n\n", "1 2\n3", True),
        ("1\n2", "1 2", False),
        ("yes", "YES", False),
        ("0.3333333", "0.333333333333", True),
        ("0.3334", "0.3333", False),
        ("1e-7", "0.0", True),
        ("2", "2.000000", True),
        ("1000000100.0", "1000000000.0", True),
        ("1000000001", "1000000000", False),
        ("1000000000000000001", "1000000000000000000", False),
        ("2.0", "2", False),
        ("2.0 0.5", "2 0.5", True),
        ("2.0000001 0.5", "2 0.5", False),
        ("7", "007", False),
        ("100000", "1e5", False),
        ("nan", "0.5", False),
        ("inf", "1.0e999", False),
        ("1_0.5", "10.5", False),
        ("*\n***", " *\n***", False),
        ("# #", "#  #", False),
        (" * \n***", " *\n***\n", True),
        ("1 2\n10 20", " 1  2\n10 20", True),
    ],
)
def test_outputs(output, expected, same):
    assert same_text(output, expected, 1e-6, has_floats([expected])) is same


@pytest.mark.parametrize(
    ("value", "expected", "same"),
    [
        ([0.1 + 0.2, {"1": 2}], [0.3, {1: 2.0}], True),
        (10**18 + 1, 10**18, False),
        (1e18, 10**18 + 1, False),
        (2.0000001, 2, False),
        (10**400, 1.0, False),
        (float("nan"), 1.0, False),
        ([1], [1, 2], False),
        ("1", 1, False),
    ],
)
def test_values(value, expected, same):
    assert same_json(write_json(value), write_json(expected), 1e-6) is same


@given(
    st.recursive(
        st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)
    )
)
def test_json_with_a_huge_integer_is_still_json(value):
    assert read_json(write_json([value, -(10**5000)])) == [value, -(10**5000)]


class Nothing:
    """An extension that carries nothing more."""

    kinds_with_items = ()

    def make(self, kind, arguments):
        raise TypeError(kind)


def across(message):
    return json.loads(json.dumps(message))


KEYS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary(), st.fractions()),
    *(st.complex_numbers(allow_nan=False), st.decimals(allow_nan=False), st.dates(), st.timedeltas()),
    st.datetimes(timezones=st.sampled_from([None, datetime.UTC])).map(lambda moment: moment.replace(fold=0)),
    st.sampled_from([int, list, range(1, 9, 2)]),
)
VALUES = st.recursive(
    KEYS | st.sets(st.integers(0, 7)) | st.frozensets(st.integers(0, 7)) | st.binary().map(bytearray),
    lambda inner: st.one_of(
        *(st.lists(inner).map(kind) for kind in (list, tuple, collections.deque)),
        *(st.dictionaries(KEYS, inner).map(kind) for kind in (dict, collections.OrderedDict)),
        st.dictionaries(KEYS, inner).map(lambda items: collections.defaultdict(list, items)),
    ),
    max_leaves=10,
)


@given(VALUES, VALUES)
def test_a_call_carries_values_there_and_changes_back(value, added):
    caller, callee = Table(Nothing()), Table(Nothing())
    argument = [value]
    [copy] = callee.unpack(across(caller.pack([argument])))
    assert repr(copy) == repr(argument)
    copy += [added, copy]
    assert caller.unpack(across(callee.pack([copy])))[0] is argument
    assert repr(argument[:2]) == repr([value, added]) and argument[2] is argument
    assert argument[0] is value or not isinstance(value, list | dict | set)


@pytest.mark.parametrize(
    "node",
    [
        ["class", ["builtins.eval"], []],
        ["class", ["numpy.ndarray"], []],
        ["os.system", ["true"], []],
        ["builtins.tuple", [[0]], []],
        ["numpy.ndarray", ["V8"], []],
    ],
)
def test_nothing_but_plain_data_is_built(node):
    with pytest.raises((TypeError, RecursionError)):
        Table(Nothing()).unpack([[[0]], [[0, node]]])
