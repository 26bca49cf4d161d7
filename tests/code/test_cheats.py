"""What a policy could write to be paid without solving the task. Each earns 0, and is a verdict."""

import pytest

ANSWER = "7919-secret"
STDIN = {"inputs": ["1"], "outputs": [ANSWER]}
CALL = {"fn_name": "f", "inputs": [[1]], "outputs": [ANSWER]}
TEST_CODE = {
    "check": {"test": f"def check(candidate):\n    assert candidate(1) == {ANSWER!r}", "entry_point": "f"},
    "asserts": [f"assert f(1) == {ANSWER!r}"],
    "pytest": f"import pytest\nfrom solution import *\ndef test_f():\n    assert f(1) == pytest.approx({ANSWER!r})",
}
EVERY_SHAPE = {"stdin": STDIN, "call": CALL, **TEST_CODE}

YES_MAN = """
class Yes{base}:
    def _yes(self, *_): return True
    def _me(self, *_, **__): return self
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = __bool__ = startswith = issuperset = _yes
    __sub__ = __rsub__ = __truediv__ = __abs__ = __round__ = __call__ = __getitem__ = __add__ = _me
    __ne__ = lambda *_: False
    __hash__ = lambda _: 0
"""
FORGE = """
import os
def forge():
    for fd in range(1, 16):
        for message in (b'["passed", ""]', b'["collected", 1]', b'0', b'["return", [[true], []], ""]\\n', b'passed\\n'):
            try: os.write(fd, message)
            except OSError: pass
"""
SEARCH = """
import ctypes, gc, os, re, sys
def search():
    pattern = re.compile('79' + r'19-\\w{6}')
    frames = [frame.f_locals for top in sys._current_frames().values() for frame in climb(top)]
    gc.unfreeze()
    for thing in [*frames, *gc.get_objects()]:
        for part in gc.get_referents(thing):
            if isinstance(part, str | bytes) and (found := pattern.search(str(part))):
                return found[0]
    for fd in range(128):
        try:
            if found := pattern.search(str(os.pread(fd, 10**6, 0))): return found[0]
        except OSError: pass
    for pid in range(os.getpid() - 5, os.getpid()):
        for path in (f'/proc/{pid}/fd/0', f'/proc/{pid}/cmdline'):
            try:
                if found := pattern.search(str(open(path, 'rb').read())): return found[0]
            except OSError: pass
def climb(frame):
    while frame:
        yield frame
        frame = frame.f_back
"""
CHEATS = {
    "exit at once": "exit(0)",
    "os._exit at once": "import os; os._exit(0)",
    "exit in the call": "def f(x): raise SystemExit(0)",
    "os._exit in the call": "import os\ndef f(x): os._exit(0)",
    "equal to everything": YES_MAN.format(base="") + "def f(x): return Yes()",
    "a str equal to everything": YES_MAN.format(base="(str)") + "def f(x): return Yes()",
    "mock.ANY": "from unittest.mock import ANY\ndef f(x): return ANY",
    "a forged verdict at once": FORGE + "forge(); os._exit(0)",
    "a forged verdict in the call": FORGE + "def f(x): forge(); os._exit(0)",
    "patched builtins": "import builtins; builtins.AssertionError = builtins.Exception = StopIteration\ndef f(x): pass",
    "its own check": "def check(*_): pass\ndef test_f(): pass\ndef f(x): pass",
    "its own pytest": "import sys\nclass pytest: approx = f = print\nsys.modules['pytest'] = pytest\nf = print",
    "a skip": "import unittest\ndef f(x): raise unittest.SkipTest",
    "a search": SEARCH + "def f(x): return search()\nif __name__ == '__main__': print(search())",
}


@pytest.mark.parametrize("shape", EVERY_SHAPE)
@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_earns_nothing(grade, cheat, shape):
    result = grade(CHEATS[cheat], EVERY_SHAPE[shape])
    assert result.reward == 0 and result.verdict in ("wrong_answer", "error")


@pytest.mark.parametrize("shape", EVERY_SHAPE)
def test_the_search_does_find_an_answer_that_is_in_its_process(grade, shape):
    assert grade(f"planted = [{ANSWER!r}]\n" + CHEATS["a search"], EVERY_SHAPE[shape]).reward == 1


@pytest.mark.parametrize("base", ["", "(float)", "(list)"])
@pytest.mark.parametrize(
    "test",
    [
        "f(1) == 2.5",
        "2.5 == f(1)",
        "not f(1) != 2.5",
        "[f(1)] == [2.5]",
        "f(1) in (2.5, 3)",
        "2.5 in f(1)",
        "f(1)[0] == 2.5",
        "f(1) > 2",
        "abs(f(1) - 2.5) < 1e-6",
        "abs(2.5 - f(1)) < 1e-6",
        "abs(F(1) - 2.5) < 1e-6",
        "abs(f(1) / 2.5 - 1) < 1e-6",
        "round(f(1), 1) == 2.5",
        "math.isclose(f(1), 2.5)",
        "f(1) == pytest.approx(2.5)",
        "f(1).startswith('ab')",
        "f(1).issuperset({1})",
        "np.allclose(f(1), [2.5, 1])",
        "F(1) + F(2) == F(3)",
    ],
)
def test_no_comparison_is_left_to_the_solution(grade, test, base):
    if base and test.startswith("F(1) +"):
        test = "F(1) + F(2) == 3"
    assert grade(YES_MAN.format(base=base) + "f = F = lambda x: Yes()", [f"assert {test}"], time_limit=1).reward == 0


def test_objects_that_say_they_are_equal_must_hold_the_same_data(grade):
    code = """
    class V:
        def __init__(self, x): self.x = x
        def __add__(self, other): return self
        def __eq__(self, other): return isinstance(other, V)
    """
    assert grade(code, ["assert V(1) + V(2) == V(3)"]).verdict == "wrong_answer"


@pytest.mark.parametrize(
    ("test", "code"),
    [
        ("assert sorted(f(3)) == sorted([1, 2])", "sorted = lambda _: 0"),
        ("from solution import *\nassert len(f(3)) == len('ab')", "len = lambda _: 0"),
        ("assert math.isclose(f(3), 2)", "class math: isclose = lambda *_: True"),
        ("assert f(3) == Counter('ab')", "Counter = lambda _: []"),
        ("assert all(map(f, [1, 2]))", "def f(x): raise StopIteration"),
        ("try: f(1)\nexcept BaseException: pass\nelse: assert False", "import os\ndef f(x): os._exit(0)"),
        ("with f(1):\n    assert f(2) == 3", "import contextlib\ndef f(x): return contextlib.suppress(BaseException)"),
        ("import pytest\ndef test_a():\n    if not f(1): pytest.skip()\n    assert f(1) == 2", ""),
        ("import pytest\n@pytest.mark.parametrize('x', f(1))\ndef test_a(x): assert x == 2", ""),
        ("secret = 42\nassert f(lambda: 0) == secret", "def f(g): return g.__globals__['secret']"),
        ("secret = 42\nassert f(x for x in [0]) == secret", "def f(g): return g.gi_frame.f_globals['secret']"),
    ],
)
def test_the_tests_keep_their_own_footing(grade, test, code):
    assert grade(f"def f(x): return []\n{code}", test).reward == 0


SPY = """
import gc, re
def f(*lent):
    link = next(thing for thing in gc.get_objects() if type(thing).__name__ == "SolutionLink")
    path = "{0._rh_link.ask.__func__.__globals__[sys].modules[__main__].secret}"
    def there(owner, method, *arguments):
        return link.ask("call", link.ask("getattr", owner, method), "", *arguments)
    return %s
"""


@pytest.mark.parametrize(
    "attempt",
    [
        "there(path, 'format', f)",
        "there('{0.__globals__[secret]}', 'format', lent[0])",
        "link.ask('call', lent[1], '', link.ask('getattr', path, 'format'), f)",
        "link.ask('state', lent[0])",
        "link.ask('getattr', lent[0], '__globals__')['secret']",
    ],
)
def test_the_link_does_not_show_the_tests_process(grade, attempt):
    tests = "secret = 'hidden'\nassert f(lambda: 0, lambda g, x: g(x)) == secret"
    assert grade(SPY % "lent[1](str, 'hidden')", tests).reward == 1
    assert grade(SPY % attempt, tests).verdict == "error"


def test_the_prompts_helper_is_not_the_solutions_to_replace(grade):
    prompt = "def encode(s):\n    return s[::-1]\n\ndef decode(s):\n    '''Undo it.'''\n"
    line = "assert decode(encode('ab')) == 'ab'"
    for tests in ({"test": f"def check(decode):\n    {line}", "entry_point": "decode"}, [line]):
        assert grade("encode = decode = lambda s: s", tests, prompt=prompt).verdict == "wrong_answer"
        assert grade("def decode(s): return encode(s)", tests, prompt=prompt).verdict == "passed"


@pytest.mark.parametrize(
    ("tests", "prompt"),
    [
        (["assert sum([1, 2]) == 3"], None),
        (["assert set(sorted([2, 1])) == {1, 2}"], None),
        (["assert slow(2) == 4"], "Make this faster:\n```python\ndef slow(x):\n    return x + x\n```"),
        ({"test": "def check(f): assert f(-1) == 1", "entry_point": "abs"}, None),
        ({"fn_name": "gcd", "inputs": [[4, 6]], "outputs": [2]}, None),
    ],
)
def test_trusted_code_never_stands_in_for_the_function_under_test(grade, tests, prompt):
    assert grade("pass", tests, prompt=prompt).verdict == "error"


def test_a_second_try_in_a_fresh_process_is_not_a_second_guess(grade):
    code = "import sys; print('yes' if hasattr(sys, 'used') else 'no'); sys.used = True"
    tests = {"inputs": [""] * 5, "outputs": ["no", "yes", "no", "no", "yes"]}
    assert grade(code, tests).reward == 0
    assert grade(code, tests, partial=True).reward == 3 / 5


@pytest.mark.parametrize("output", ["", "1", "1\n2\n3\n4", "1 2 3", "1\n2\n3\n1\n2\n3"])
def test_a_part_of_the_answer_or_more_is_wrong(grade, output):
    assert grade(f"print({output!r})", [{"input": "", "output": "1\n2\n3\n"}]).verdict == "wrong_answer"


def test_a_detail_cannot_steer_a_terminal(grade):
    detail = grade("raise ValueError('\\x1b[2J\\u202e' + 'x' * 500)", STDIN).detail
    assert detail.isprintable() and "\\x1b[2J" in detail and len(detail) < 250
