"""The in-process Python backend beside a bare loop, and what a new process pays before its first score."""

import operator
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rewardhost import PluginHost

from .harness import Result, afresh, compare, medians, table, verl_scorer_path

PLUGIN = """
import runpy
from rewardhost import reward

compute_score = runpy.run_path({path!r})["compute_score"]

@reward
def flexible(completion: str, answer: str) -> float:
    return compute_score(completion, answer, "flexible")
"""

FIRST_SCORE = """
from rewardhost import PluginHost
with PluginHost() as host:
    print(host.load("builtin:exact_match", backend={backend!r}).score(dict(completion=["4"], answer=["4"])).rewards)
"""


def in_process() -> Iterator[Result]:
    source = PLUGIN.format(path=str(verl_scorer_path()))
    names: dict = {}
    exec(source, names)
    with tempfile.TemporaryDirectory() as folder, PluginHost() as host:
        Path(folder, "flexible.py").write_text(source)
        handle = host.load(Path(folder, "flexible.py"), backend="python")
        cases = [("short", "gsm8k.jsonl", rows) for rows in (1, 64, 1024, 100_000)] + [
            ("long", "gsm8k_long.jsonl", 1024)
        ]
        for kind, name, rows in cases:
            yield compare(
                f"verl's flexible scorer on `python`, {kind} rows, {rows:,} a call",
                "a bare loop over the same function",
                lambda batch: host.score(handle, batch).rewards,
                lambda batch: [
                    names["flexible"](*row) for row in zip(batch["completion"], batch["answer"], strict=True)
                ],
                fresh=afresh(table(name, rows)),
                check=operator.eq,
                rows=rows,
                repeats=31 if rows <= 1024 else 5,
                calls=max(1, 256 // rows),
                at_most=1.15 if rows >= 1024 else None,
            )


def start_up() -> Iterator[Result]:
    programs = {
        "a pydantic model": "import pydantic\nclass Options(pydantic.BaseModel): workers: int",
        "`import rewardhost`": "import rewardhost",
        **{f"import, load and score on `{b}`": FIRST_SCORE.format(backend=b) for b in ("c", "python", "sidecar")},
    }
    floor, *spent = medians(
        [lambda _, code=code: subprocess.check_output([sys.executable, "-c", code]) for code in programs.values()],
        lambda: None,
        lambda *printed: printed[2:] == (b"[1.0]\n",) * 3,
        repeats=9,
    )
    for work, seconds in zip(list(programs)[1:], spent, strict=True):
        yield Result(f"a new process: {work}", "one that defines a pydantic model", seconds * 1e3, floor * 1e3, "ms")


def run() -> Iterator[Result]:
    yield from in_process()
    yield from start_up()
