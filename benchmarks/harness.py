"""Times two ways of doing the same work in one run, interleaved, and checks that both did it right."""

import gc
import importlib.util
import itertools
import json
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("REWARDHOST_SHARED", ROOT.parent / "shared")) / "data"


@dataclass
class Result:
    """`ours` and `peer` are costs in `unit`. A target is how many times faster, or a bound on ours / peer."""

    work: str
    beside: str
    ours: float
    peer: float
    unit: str = "µs/row"
    target: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_most is not None:
            return self.ours / self.peer <= self.at_most
        return None if self.target is None else self.peer / self.ours >= self.target


def medians(
    sides: Sequence[Callable[[Any], Any]],
    fresh: Callable[[], Any],
    check: Callable[..., bool],
    repeats: int = 31,
    calls: int = 1,
) -> list[float]:
    """Each side's median seconds a call. `check(result_of_each_side, ...)` sees a warm-up round and the last one.

    Every call gets an input of its own from `fresh`, made outside the timer: Python caches a string's UTF-8,
    which would hide the cost of encoding. `calls` of them are timed together, for work too short to time alone.
    """
    times: list[list[float]] = [[] for _ in sides]
    for repeat in range(repeats + 1):
        results = []
        for side, spent in zip(sides, times, strict=True):
            inputs = [fresh() for _ in range(calls)]
            gc.collect(0)
            began = time.perf_counter()
            for item in inputs:
                result = side(item)
            spent.append((time.perf_counter() - began) / calls)
            results.append(result)
            del result
        if repeat in (0, repeats) and not check(*results):
            raise AssertionError("a side gave wrong results")
    return [statistics.median(spent[1:]) for spent in times]


def compare(
    work: str,
    beside: str,
    ours: Callable[[Any], Any],
    peer: Callable[[Any], Any],
    *,
    fresh: Callable[[], Any],
    check: Callable[[Any, Any], bool],
    rows: int,
    repeats: int = 31,
    calls: int = 1,
    target: float | None = None,
    at_most: float | None = None,
) -> Result:
    mine, theirs = medians([ours, peer], fresh, check, repeats, calls)
    return Result(work, beside, mine / rows * 1e6, theirs / rows * 1e6, target=target, at_most=at_most)


@cache
def read(name: str) -> list[dict[str, Any]]:
    with open(DATA / name, "rb") as lines:
        return [json.loads(line) for line in lines]


def table(name: str, rows: int) -> dict[str, list[Any]]:
    """The columns of a data set's first rows, from the top again where it is too short."""
    chosen = list(itertools.islice(itertools.cycle(read(name)), rows))
    return {column: [row[column] for row in chosen] for column in chosen[0]}


def afresh(value: Any) -> Callable[[], Any]:
    """A `fresh` that decodes a new copy of `value` each time."""
    text = json.dumps(value)
    return lambda: json.loads(text)


def offline(module: str, *arguments: str) -> list[Result]:
    """The results of a module that calls `report_to_parent`, run where Ray cannot reach outside the machine."""
    run = runpy.run_path(str(ROOT / "tests" / "ray" / "offline.py"))["run"]
    with tempfile.NamedTemporaryFile() as results:
        run([sys.executable, "-m", module, results.name, *arguments], cwd=ROOT, check=True, stdout=sys.stderr)
        return [Result(**fields) for fields in json.load(results)]


def report_to_parent(measure: Callable[..., Iterable[Result]]) -> None:
    Path(sys.argv[1]).write_text(json.dumps([asdict(result) for result in measure(*sys.argv[2:])]))


def verl_scorer_path() -> Path:
    """verl's GSM8K scorer. It is loaded by path, because importing verl takes all of PyTorch."""
    spec = importlib.util.find_spec("verl")
    if spec is None or spec.origin is None:
        raise SystemExit("this benchmark needs: pip install --no-deps verl")
    return Path(spec.origin).parent / "utils" / "reward_score" / "gsm8k.py"


@cache
def verl_scorer() -> Callable[..., float]:
    """`compute_score(solution_str, ground_truth, method="strict" or "flexible")`, picklable in forked workers."""
    spec = importlib.util.spec_from_file_location("verl_gsm8k", verl_scorer_path())
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.compute_score
