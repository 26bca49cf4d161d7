"""`builtin:code_tests`, contained, beside the graders that people use, and beside bubblewrap.

Each side of a one-worker comparison has one core, the same one.
"""

import importlib.util
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rewardhost import PluginHost
from rewardhost.sample_plugins.code_tests.shapes import read_tests
from rewardhost.sandbox import Sandbox

from .harness import Result, afresh, compare, read, verl_scorer_path

Row = dict[str, Any]
Peer = Callable[[Row], bool]

ROWS = 40
QUICK = 0.05  # seconds for all of a row's tests; a slower row times the solution, and not the grader
SUM = "import sys\nprint(sum(map(int, sys.stdin.buffer.read().split())))"
SORT = "import sys\nprint(*sorted(map(int, sys.stdin.buffer.read().split())))"


def prime_code() -> Peer:
    """Loaded by path, because importing verl takes all of PyTorch, which would slow each of its forks."""
    path = verl_scorer_path().with_name("prime_code") / "__init__.py"
    spec = importlib.util.spec_from_file_location("prime_code", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda row: module.compute_score(row["completion"], row["tests"], continuous=True)[0] is True


def human_eval(row: Row) -> bool:
    from human_eval.execution import check_correctness

    return check_correctness({"task_id": "", "prompt": row["prompt"], **row["tests"]}, row["completion"], 6)["passed"]


def bubblewrap(row: Row) -> bool:
    """A new sandbox for each test, with the quickest start that Python has."""
    visible = [path for path in ("/usr", "/lib", "/lib64", sys.base_prefix) if os.path.exists(path)]
    binds = [word for path in visible for word in ("--ro-bind", path, path)]
    python = [os.path.realpath(sys.executable), "-I", "-S", "-c", "import site; site.setquit()\n" + row["code"]]
    command = ["bwrap", "--unshare-all", "--die-with-parent", *binds, "--tmpfs", "/tmp", *python]
    return all(
        subprocess.run(command, input=given, capture_output=True, text=True, timeout=6).stdout.split() == output.split()
        for given, output in zip(row["tests"]["inputs"], row["tests"]["outputs"], strict=True)
    )


def stdin_row(code: str, inputs: list[str], outputs: list[str]) -> Row:
    tests = {"inputs": inputs, "outputs": outputs}
    return {"prompt": "", "completion": f"```python\n{code}\n```", "code": code, "tests": tests}


def passing_rows(name: str, peer: Peer) -> list[Row]:
    """The first that pass for everyone, in the one shape that verl reads."""
    rows = []
    with Sandbox(time_limit=QUICK) as sandbox:
        for published in read(f"code/{name}.jsonl"):
            if published["rerun"] and len(rows) < ROWS:
                cases = read_tests(published["tests"]).cases
                row = stdin_row(published["code"], [case.input for case in cases], [case.accepted[0] for case in cases])
                if sum(sandbox.run(row["code"], case.input).seconds for case in cases) < QUICK and peer(row):
                    rows.append(row)
    return rows


def made_up_rows(code: str, solve: Callable[[list[int]], list[int]], tests: int, numbers: int, rows: int) -> list[Row]:
    generator = random.Random(0)
    inputs = [[generator.randrange(10**9) for _ in range(numbers)] for _ in range(tests)]
    texts = [[" ".join(map(str, change(given))) + "\n" for given in inputs] for change in (list, solve)]
    return [stdin_row(code, *texts)] * rows


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def scorer(handle: Any) -> Callable[[list[Row]], list[float]]:
    names = ("prompt", "completion", "tests")
    return lambda rows: handle.score({name: [row[name] for row in rows] for name in names}).rewards


def versus(work: str, beside: str, ours: Any, peer: Any, rows: list[Row], repeats: int = 5, **target: Any) -> Result:
    def all_pass(*sides: list[Any]) -> bool:
        return all(side == [1] * len(rows) for side in sides)

    return compare(
        work, beside, ours, peer, fresh=afresh(rows), check=all_pass, rows=len(rows), repeats=repeats, **target
    )


def each(peer: Peer) -> Callable[[list[Row]], list[bool]]:
    return lambda rows: list(map(peer, rows))


def run() -> Iterator[Result]:
    if not shutil.which("bwrap") or not importlib.util.find_spec("human_eval"):
        raise SystemExit("this benchmark needs bubblewrap, and: pip install --no-deps human-eval")
    references = read("code/assert_humaneval_reference.jsonl")
    with one_core(), PluginHost() as host:
        ours = scorer(host.load("builtin:code_tests", workers=1))
        # First, since prime_code imports NumPy, which would slow each of human-eval's forks.
        yield versus("HumanEval's references", "human-eval", ours, each(human_eval), references, 3, target=2.5)
        verl = prime_code()
        real = {
            "APPS": passing_rows("stdio_apps_models", verl),
            "LiveCodeBench": passing_rows("stdio_lcb_models", verl),
        }
        for name, rows in real.items():
            work = f"{name}, passing, {sum(len(row['tests']['inputs']) for row in rows) / len(rows):.0f} tests a row"
            yield versus(work, "verl's `prime_code`", ours, each(verl), rows, 3, target=4)
            yield versus(work, "bubblewrap for each test", ours, each(bubblewrap), rows, 1, target=5)
        for work, rows in {
            "100 small tests a row": made_up_rows(SUM, lambda given: [sum(given)], tests=100, numbers=10, rows=2),
            "3 tests of a megabyte in and out": made_up_rows(SORT, sorted, tests=3, numbers=100_000, rows=2),
        }.items():
            plain = [row | {"completion": row["completion"].replace(".buffer", "")} for row in rows]  # verl has none
            yield versus(work, "verl's `prime_code`", ours, each(verl), plain, 3)
            yield versus(work, "bubblewrap for each test", ours, each(bubblewrap), rows, 1)

    with PluginHost() as host:
        two, one = (scorer(host.load("builtin:code_tests", workers=workers)) for workers in (2, 1))
        yield versus(
            "two workers, stdin rows", "one worker", two, one, [*real["APPS"], *real["LiveCodeBench"]] * 5, target=1.8
        )
        yield versus("two workers, HumanEval", "one worker", two, one, references * 2, target=1.8)
