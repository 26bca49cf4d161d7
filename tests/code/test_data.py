"""Published solutions and model output, beside their verdicts in a plain CPython."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import read_rows

# Rows, from 0, that fail in the data's `rerun` and pass here, rightly.
PASS_ONLY_HERE = {
    "assert_humaneval_models": {
        "the tests use the prompt's helper, which the rerun left out": [121, 130, 366, 378],
        "a body that continues the prompt, which the rerun ran alone": [330, 342, 351, 356, 376],
    },
    "stdio_lcb_models": {
        "floats within 1e-6, which the rerun compared as text": [44, 57, 185, 190, 305, 433, 438],
        "it imports NumPy": [97, 221],
        "a doubled fence, from which the publisher extracted nothing": [222],
    },
    "call_lcb_models": {"a doubled fence, from which the publisher extracted nothing": [173]},
    "stdio_apps_models": {},
    "apps_native_shape": {},
}
# Right, but a test takes seconds, so the verdict depends on the limit and the processor.
SLOW = {"stdio_lcb_models": [1, 67, 249, 303], "stdio_apps_models": [17]}
BUSY = "import signal; signal.alarm(300)\nwhile True: pass"


def score(host, rows, **settings):
    handle = host.load("builtin:code_tests", **settings)
    return handle.score({name: [row[name] for row in rows] for name in ("prompt", "completion", "tests")})


@pytest.mark.parametrize("name", ["assert_humaneval_reference", "assert_mbpp_reference"])
def test_reference_solutions_pass(host, data, name):
    rows = read_rows(data / "code" / f"{name}.jsonl")
    scores = score(host, rows)
    assert {row["id"]: detail for row, detail in zip(rows, scores.columns["detail"], strict=True) if detail} == {}
    assert scores.rewards == [1] * len(rows)


YES_MAN = """
class Yes:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda *_: True
    __sub__ = __rsub__ = __abs__ = __call__ = lambda self, *_: self
    __ne__ = lambda *_: False
"""


@pytest.mark.parametrize("name", ["assert_humaneval_reference", "assert_mbpp_reference"])
def test_an_object_that_equals_everything_solves_no_problem(host, data, name):
    rows = read_rows(data / "code" / f"{name}.jsonl")
    for row in rows:
        defined = re.findall(r"^(?:def|class) +(\w+)", row["code"], re.MULTILINE)
        row["completion"] = f"```python{YES_MAN}{' = '.join(defined)} = lambda *_: Yes()\n```"
    scores = score(host, rows)
    assert set(scores.rewards) == {0} and scores.columns["verdict"].count("wrong_answer") > 0.9 * len(rows)


@pytest.mark.heavy
@pytest.mark.parametrize("name", PASS_ONLY_HERE)
def test_model_output_agrees_with_a_plain_run(host, data, name):
    rows = read_rows(data / "code" / f"{name}.jsonl")
    rewards = score(host, rows).rewards
    differ = {n: rewards[n] for n, row in enumerate(rows) if row["rerun"] not in (None, rewards[n])}
    explained = {n: 1 for numbers in PASS_ONLY_HERE[name].values() for n in numbers}
    assert {n: reward for n, reward in differ.items() if n not in SLOW.get(name, ())} == explained


def made_up(code, tests):
    return {"prompt": "", "completion": code, "tests": tests}


@pytest.mark.heavy
def test_ten_busy_processes_change_no_verdict(host, data):
    names = ("assert_humaneval_models", "stdio_lcb_models", "call_lcb_models")
    rows = [row for name in names for row in read_rows(data / "code" / f"{name}.jsonl")[2::10]]
    # Under this load, these take several times their limit by the wall clock.
    work = "import time\nwhile time.process_time() < 0.6: pass\n"
    rows += [made_up(work + "print(1)", [{"input": "", "output": "1"}]), made_up(work + "f = abs", ["assert f(1)"])]
    rows += [
        made_up("f = abs", ["assert all(map(f, range(1, 5000)))"]),
        made_up("import time; time.sleep(9)", ["assert f(1)"]),
    ]
    settings = {"config": {"time_limit": 1}, "workers": 2}
    cores = os.sched_getaffinity(0)
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, sorted(cores)[:2])
        quiet = score(host, rows, **settings).columns
        for _ in range(10):
            # In sessions of their own, or the scheduler's autogroups would count all ten as one.
            busy = subprocess.Popen([sys.executable, "-c", BUSY], start_new_session=True)
            stack.enter_context(busy)
            stack.callback(busy.kill)
        loaded = score(host, rows, **settings).columns
    assert (loaded["verdict"], loaded["passed"]) == (quiet["verdict"], quiet["passed"])
    assert quiet["verdict"][-4:] == ["passed", "passed", "passed", "time_limit"]


NASTY = {
    "while True: pass": "time_limit",
    "import ctypes; ctypes.string_at(0)": "error",
    "import os\nwhile True: os.write(1, bytes(99999))": "error",
    "x = []\nwhile True: x.append(bytearray(10**7))": "memory_limit",
    "for n in range(999): open(str(n), 'wb').write(bytes(99999))": "error",
    "import os\nwhile True: os.fork()": "error",
    "import os\nwhile True: os.pipe()": "error",
}
SOUND = [
    ("print(int(input()) + 1)", {"inputs": ["1", "2"], "outputs": ["2", "3"]}),
    ("def f(x): return x + 1", {"fn_name": "f", "inputs": [[1], [2]], "outputs": [2, 3]}),
    ("def f(x): return x + 1", ["assert f(1) == 2", "assert f(2) == 3"]),
]


def family(pid):
    children = [int(c) for task in Path(f"/proc/{pid}/task").iterdir() for c in (task / "children").read_text().split()]
    return [pid, *(descendant for child in children for descendant in family(child))]


def footprint(temporary):
    pids = family(os.getpid())
    return {
        "processes": len(pids),
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
        "files": len(list(temporary.rglob("*"))),
        "MiB": sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) / 256,
    }


@pytest.mark.heavy
def test_twenty_thousand_rows_a_tenth_of_them_nasty(host, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    config = {"time_limit": 0.2, "memory_limit": "64MiB", "output_limit": "4MiB"}
    handle = host.load("builtin:code_tests", config=config, workers=2)
    rows = []
    for n in range(1000):
        code, tests = SOUND[n % len(SOUND)]
        if n % 10 == 5:
            code, verdict = list(NASTY.items())[n % len(NASTY)]
        else:
            code, verdict = (code, "passed") if n % 2 else (code.replace("+", "-"), "wrong_answer")
        rows.append((code, tests, verdict))
    completions, tests, verdicts = map(list, zip(*rows, strict=True))
    footprints = []
    for _ in range(20):
        assert handle.score({"completion": completions, "tests": tests}).columns["verdict"] == verdicts
        footprints.append(footprint(tmp_path))
    print(footprints[1], footprints[-1])
    assert footprints[-1] == footprints[1] | {"MiB": pytest.approx(footprints[1]["MiB"], rel=0.1)}
    assert footprints[-1]["files"] > 0
