"""A pipeline beside direct calls of the host, and its journal beside a JSON Lines log."""

import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from rewardhost import PluginHost, Scores
from rewardhost.pipeline import Pipeline, Step, delete_run, replay, run_info

from .bench_env import CASES, effort, workload
from .harness import ROOT, Result, afresh, compare, medians

CORRECT = Step("correct", "builtin:numeric_answer")
BATCHES = 32  # of 1,024 rows in a timed run: enough for SQLite to checkpoint, which syncs the disk

LONG_RUN = """
import sys, time
from benchmarks.bench_pipeline import CORRECT, Pipeline, afresh, workload

fresh, spent = afresh(workload("short", 1000)), 0
with Pipeline([CORRECT], run=sys.argv[1]) as pipeline:
    for _ in range(int(sys.argv[1]) // 1000):
        batch, began = fresh(), time.perf_counter()
        pipeline.score(batch)
        spent += time.perf_counter() - began
    began = time.perf_counter()
spent += time.perf_counter() - began  # closing syncs what is left, a larger share of the shorter run
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(spent, int(peak.split()[1]) / 1000)
"""


def one_step(host: PluginHost) -> Iterator[Result]:
    handle = host.load(CORRECT.plugin)
    with Pipeline([CORRECT]) as pipeline:
        for kind, rows in CASES:
            yield compare(
                f"a one-step pipeline, {kind} rows, {rows:,} a call",
                "`host.score`",
                lambda batch: pipeline.score(batch).rewards,
                lambda batch: host.score(handle, batch).rewards,
                fresh=afresh(workload(kind, rows)),
                check=operator.eq,
                rows=rows,
                at_most=1.2 if rows >= 1024 else None,
                **effort(kind, rows),
            )


def gated(host: PluginHost) -> Iterator[Result]:
    steps = [CORRECT, Step("repeats", "builtin:repetition", weight=0.5, when="correct")]
    correct, repeats = (host.load(step.plugin) for step in steps)

    def by_hand(batch: dict[str, list[Any]]) -> list[Any]:
        total: list[Any] = host.score(correct, batch).rewards
        rows = [row for row, reward in enumerate(total) if reward]
        penalties = host.score(repeats, {"completion": [batch["completion"][row] for row in rows]}).rewards
        for row, penalty in zip(rows, penalties, strict=True):
            total[row] += 0.5 * penalty
        return total

    with Pipeline(steps) as pipeline:
        for kind, rows in CASES[:4]:
            yield compare(
                f"two steps, one gated, {kind} rows, {rows:,} a call",
                "two `host.score` calls, joined by hand",
                lambda batch: pipeline.score(batch).rewards,
                by_hand,
                fresh=afresh(workload(kind, rows)),
                check=operator.eq,
                rows=rows,
                at_most=1.2 if rows >= 1024 else None,
                **effort(kind, rows),
            )


class JsonLog:
    """What a user would otherwise write: a line for each row, flushed after each batch."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, batches: list[dict[str, list[Any]]], results: list[Scores]) -> None:
        with open(self.path, "w") as file:
            for batch, scores in zip(batches, results, strict=True):
                columns = (
                    batch["prompt"],
                    batch["completion"],
                    batch["answer"],
                    scores.rewards,
                    scores.columns["correct.extracted"],
                )
                for prompt, completion, answer, reward, extracted in zip(*columns, strict=True):
                    row = {
                        "prompt": prompt,
                        "completion": completion,
                        "answer": answer,
                        "reward": reward,
                        "extracted": extracted,
                    }
                    file.write(json.dumps(row) + "\n")
                file.flush()

    def resume(self, batches: list[dict[str, list[Any]]]) -> list[float]:
        rewards = []
        with open(self.path) as file:
            for batch in batches:
                for inputs in zip(batch["prompt"], batch["completion"], batch["answer"], strict=True):
                    row = json.loads(next(file))
                    assert (row["prompt"], row["completion"], row["answer"]) == inputs
                    rewards.append(row["reward"])
        return rewards

    def replay(self) -> list[float]:
        with open(self.path) as file:
            return [json.loads(line)["reward"] for line in file]


def journal(folder: Path, kind: str, rows: int) -> Iterator[Result]:
    """Opening a run is left out of the time, as loading a plugin is."""
    calls = 1 if rows > 1024 else 3 if kind == "long" else BATCHES if rows == 1024 else 256
    fresh, log = afresh([workload(kind, rows)] * calls), JsonLog(folder / "log.jsonl")
    case, total, repeats = f"{kind} rows, {rows:,} a call", rows * calls, 5 if kind == "short" and rows <= 1024 else 3

    def score(pipeline: Pipeline, batches: list[Any]) -> list[Scores]:
        return [pipeline.score(batch) for batch in batches]

    with Pipeline([CORRECT]) as plain, Pipeline([CORRECT], run="written") as journaled:
        results = score(plain, fresh())
        rewards = [reward for scores in results for reward in scores.rewards]
        bare, with_journal, dumps = medians(
            [partial(score, plain), partial(score, journaled), lambda batches: log.write(batches, results)],
            fresh,
            lambda a, b, _: a == b == results and log.replay() == rewards,
            repeats,
        )
    delete_run("written")
    target = 2 if (kind, rows) == ("short", 1024) else 1 if rows >= 1024 else None
    cost = (with_journal - bare) / total * 1e6
    yield Result(f"journaling, {case}", "`json.dumps`, a line a row", cost, dumps / total * 1e6, target=target)

    with Pipeline([CORRECT], run="read") as journaled:
        score(journaled, fresh())
    with ExitStack() as opened:

        def reopened() -> tuple[Pipeline, list[Any]]:
            opened.close()
            return opened.enter_context(Pipeline([CORRECT], run="read")), fresh()

        same = {"check": lambda a, b: a == b == rewards, "rows": total, "repeats": repeats, "target": target and 1}
        yield compare(
            f"resume, {case}",
            "`json.loads`, and comparing the inputs",
            lambda given: [reward for scores in score(*given) for reward in scores.rewards],
            lambda given: log.resume(given[1]),
            fresh=reopened,
            **same,
        )
    yield compare(
        f"replay, {case}",
        "`json.loads`",
        lambda _: [reward for batch in replay("read") for reward in batch.scores.rewards],
        lambda _: log.replay(),
        fresh=lambda: None,
        **same,
    )
    delete_run("read")


def long_run() -> Iterator[Result]:
    def measured(rows: str) -> list[float]:
        printed = subprocess.check_output([sys.executable, "-c", LONG_RUN, rows], cwd=ROOT)
        assert run_info(rows).rows == int(rows)
        delete_run(rows)
        return list(map(float, printed.split()))

    rounds = [[*measured("1000000"), *measured("100000")] for _ in range(7)]
    middle = list(map(statistics.median, zip(*rounds, strict=True)))
    seconds, peaks = middle[::2], middle[1::2]
    yield Result("a journaled run of a million rows", "100,000 rows", *seconds, unit="s", at_most=11)
    yield Result("its peak memory", "100,000 rows", *peaks, unit="MB", at_most=1.2)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, REWARDHOST_CACHE_DIR=folder):
        with PluginHost() as host:
            yield from one_step(host)
            yield from gated(host)
        for kind, rows in CASES:
            yield from journal(Path(folder), kind, rows)
        yield from long_run()
