"""Honest tests of honest solutions. Each is also run in one plain namespace, which is the oracle."""

import subprocess
import sys

import pytest

NODE = "class Node:\n    def __init__(self, val, next=None): self.val, self.next, self.kids = val, next, []\n"
VECTOR = """
import dataclasses, functools
@functools.total_ordering
@dataclasses.dataclass(frozen=True)
class V:
    x: int
    def __add__(self, other): return V(self.x + other.x)
    def __mul__(self, n): return V(self.x * n)
    __rmul__ = __mul__
    def __lt__(self, other): return self.x < other.x
    def __abs__(self): return abs(self.x)
    def __contains__(self, n): return n < self.x
"""
CASES = {
    "a class": (
        "class Stack:\n    def __init__(self): self.items = []\n"
        "    def push(self, x, times=1): self.items += [x] * times\n"
        "    def __len__(self): return len(self.items)\n    def __str__(self): return 'stack'",
        "s = Stack()\nassert not s and isinstance(s, Stack) and not isinstance(1, Stack)\ns.push(1, times=2)\n"
        "assert len(s) == 2 and s.items == [1, 1] and f'{s}' == 'stack' and not hasattr(s, 'pop')",
    ),
    "operators": (
        VECTOR,
        "assert V(1) + V(2) == V(3) != V(4)\nassert 2 * V(2) == V(1) * 4 and abs(V(-1)) == 1 and 1 in V(2)\n"
        "assert sorted([V(2), V(1)]) == [V(1), V(2)] and len({V(1), V(1)}) == 1 and V(1) != 1",
    ),
    "its own nodes": (
        NODE + "def last(n): return last(n.next) if n.next else n\ndef kids(n): return [kid.val for kid in n.kids]",
        "a = Node(1); a.next = Node(2); a.next.next = c = Node(3)\nassert last(a) is c\n"
        "a.kids.append(Node(4)); a.kids.append(c)\nassert kids(a) == [4, 3]",
    ),
    "the tests' nodes": (
        "def reverse(n):\n    done = None\n    while n: n.next, done, n = done, n, n.next\n    return done",
        NODE + "head = first = Node(0)\nfor n in range(1, 5000): head = Node(n, head)\n"
        "assert reverse(head) is first and first.next.val == 1 and head.next is None",
    ),
    "nodes that both have": (
        NODE + "def grow(n): return Node(0, n)",
        NODE + "grown = grow(Node(1))\nassert isinstance(grown, Node) and grown.next.val == 1",
    ),
    "a test double": (
        "def use(store): store.put(store.size)",
        "class Store:\n    size = 2\n    def put(self, x): self.got = x\ns = Store(); use(s)\nassert s.got == 2",
    ),
    "exceptions": (
        "import json\nclass Low(ValueError):\n"
        "    def __init__(self, by): super().__init__(f'low by {by}'); self.by = by\n"
        "def f(x):\n    raise Low(x) if x else KeyError('k')\ndef g(): json.loads('{')",
        "import json\nfor call, kind, text in [(lambda: f(2), Low, 'low by 2'), (lambda: f(2), ValueError, 'low by 2'),"
        " (lambda: f(0), LookupError, \"'k'\"), (g, json.JSONDecodeError, 'line 1 column 2')]:\n"
        "    try: call()\n    except kind as e: assert text in str(e) and getattr(e, 'by', 2) == 2\n"
        "    else: assert False",
    ),
    "generators": (
        "def count(n=0):\n    while True: n = (yield n) or n + 1\ndef two(): yield 1; yield 2",
        "import itertools, types\ng = count()\nassert next(g) == 0 and g.send(5) == 5\n"
        "assert list(itertools.islice(g, 2)) == [6, 7] and isinstance(g, types.GeneratorType)\n"
        "assert list(two()) == [1, 2] and 2 in two()",
    ),
    "changed arguments": (
        "def f(rows, seen, table): rows[0].sort(); rows.append(rows[0]); seen.add(1); table['a'] = 1.0; return rows",
        "inner = [2, 1]; rows, seen, table = [inner], set(), {'a': 1}\nassert f(rows, seen, table=table) is rows\n"
        "assert inner == [1, 2] and rows[1] is inner and seen == {1} and repr(table) == \"{'a': 1.0}\"",
    ),
    "functions both ways": (
        "def twice(f): return lambda x: f(f(x))\ndef total(items, key): return sum(map(key, items))",
        "assert twice(lambda x: x + 1)(1) == 3 and total((word for word in ['a', 'bc']), len) == 3\n"
        "@twice\ndef double(x): return 2 * x\nassert double(1) == 4",
    ),
    "subclasses of plain types": (
        "import collections, enum, re\nP = collections.namedtuple('P', 'x y')\nclass C(enum.Enum): RED = 1\n"
        "def f(): return P(1, 2), C.RED, {1: 2}.keys(), re.match('a', 'ab')",
        "p, c, keys, match = f()\nassert p == (1, 2) and p.y == 2 and isinstance(p, tuple) and p < (2, 0)\n"
        "assert c is C.RED and c == C.RED and c.name == 'RED' and keys == {1} and match and match.group() == 'a'",
    ),
    "arrays": (
        "import numpy as np\ndef f(a): a *= 2; return a.T, a.sum()",
        "import numpy as np\na = np.arange(4.0).reshape(2, 2); t, s = f(a)\n"
        "assert np.array_equal(t, [[0, 4], [2, 6]]) and s == 12 and a[1, 1] == 6",
    ),
    "the tests' other objects": (
        "def f(p, path, file, color):\n    x, y = p\n    file.write(path.name + (path / 'c').name)\n"
        "    return x + p.y + p[0], p == (1, 2), color.name, color",
        "import collections, enum, io, pathlib\nP = collections.namedtuple('P', 'x y')\nclass C(enum.Enum): RED = 1\n"
        "assert f(P(1, 2), pathlib.Path('a/b'), file := io.StringIO(), C.RED) == (4, True, 'RED', C.RED)\n"
        "assert file.getvalue() == 'bc'",
    ),
    "a context manager": (
        "class Open:\n    def __enter__(self): self.open = True; return self\n"
        "    def __exit__(self, *_): self.open = False",
        "with Open() as o: assert o.open\nassert not o.open",
    ),
    "printing": (
        "print('at load')\ndef hello(): print('hello')",
        "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as out: hello()\n"
        "assert out.getvalue() == 'hello\\n'",
    ),
    "a function named like a builtin": ("def sum(a, b): return a + b", "assert int(sum(1, 2)) == 3"),
    "a function named like a module": ("def string(n): return 'a' * n", "assert string(2) == 'aa'"),
    "a constant": ("LIMIT = 5", "assert LIMIT == 5"),
    "a helper that asserts": ("def f(x): return x", "def verify(x): assert f(x) == x\nverify(1)\nverify(2)"),
    "threads and recursion": (
        "import sys, threading\nsys.setrecursionlimit(10**6)\ndef depth(n): return n and depth(n - 1) + 1\n"
        "def later(f): t = threading.Thread(target=f, args=[1]); t.start(); t.join()",
        "got = []; later(got.append)\nassert got == [1] and depth(10**5) == 10**5",
    ),
    "huge integers": ("def f(n): return n + 1", "assert f(10**9000) == 10**9000 + 1"),
}


@pytest.mark.parametrize("name", CASES)
def test_as_in_one_process(grade, name):
    code, tests = CASES[name]
    subprocess.run([sys.executable, "-c", f"{code}\n{tests}"], check=True, capture_output=True)
    result = grade(code, tests)
    assert (result.verdict, result.detail) == ("passed", "")


SOLUTION = """
class Odd(Exception): pass
def half(n):
    if n % 2: raise Odd(f"{n} is odd")
    print("halving")
    return n / 2
"""
PYTEST_FILE = """
import unittest
import numpy as np
import pytest
from solution import Odd, half
import solution

@pytest.fixture
def four():
    yield 4

@pytest.fixture()
def eight(four): return 2 * four

def test_fixtures(eight, four): assert solution.half(eight) == four
def test_plain_fails(): assert half(2) == 2
def test_prints(capsys):
    half(2)
    assert capsys.readouterr().out == "halving\\n"

@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n, h", [(2, 1), (4, 3), pytest.param(6, 3), pytest.param(1, 1, marks=pytest.mark.skip)])
def test_table(n, h, sign): assert half(sign * n) == sign * h

@pytest.mark.parametrize(("kind", "text", "n"), [(Odd, "3 is", 3), (Odd, "even", 3), (Odd, "", 2), (KeyError, "3", 3)])
def test_raises(kind, text, n):
    with pytest.raises(kind, match=text or None) as caught:
        half(n)
    assert caught.type is Odd and "odd" in str(caught.value)

@pytest.mark.parametrize("near", [
    pytest.approx(1 + 1e-7), pytest.approx(1 + 1e-5), pytest.approx(1.05, abs=0.1), pytest.approx(1.05, 0.01),
    pytest.approx(1 + 1e-7, abs=1e-9), pytest.approx([1]), pytest.approx(float("inf")), pytest.approx(float("nan")),
])
def test_approx(near): assert half(2) == near

def test_approx_of_many():
    assert [half(2), 0.1 + 0.2] == pytest.approx([1, 0.3]) and {"a": half(2)} == pytest.approx({"a": 1})
    assert np.array([half(2)]) == pytest.approx(np.array([1.0])) and [half(2)] != pytest.approx([1, 1])

@pytest.mark.skipif(True, reason="no")
def test_skipped(): assert False

class TestClass:
    def setup_method(self): self.n = 2
    def test_passes(self, four): assert half(four) == self.n
    def test_fails(self): assert half(self.n) == 0

class Old(unittest.TestCase):
    def setUp(self): self.n = 3
    def test_passes(self): self.assertRaises(Odd, half, self.n)
    def test_fails(self): self.assertAlmostEqual(half(2), 2)
"""


def test_a_pytest_file_counts_as_under_pytest(grade, write):
    write("solution.py", SOLUTION)
    file = write("test_it.py", PYTEST_FILE)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", file.name]
    summary = subprocess.run(command, cwd=file.parent, capture_output=True, text=True).stdout.splitlines()[-1]
    result = grade(SOLUTION, PYTEST_FILE, partial=True)
    assert summary.startswith(f"{result.total - result.passed} failed, {result.passed} passed, 3 skipped")
    assert result.detail == "test 2: def test_plain_fails(): assert half(2) == 2"
