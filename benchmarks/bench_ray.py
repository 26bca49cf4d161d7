"""A remote step, on a cluster of two nodes on this machine that is cut off from the network."""

import operator
import runpy
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rewardhost import PluginHost
from rewardhost.pipeline import Pipeline, Step

from .bench_trainers import counted
from .harness import ROOT, Result, afresh, compare, offline, report_to_parent, table, verl_scorer_path

OFFLINE = runpy.run_path(str(ROOT / "tests" / "ray" / "offline.py"))
PLUGIN = "builtin:numeric_answer"
JUDGE = {"tag": "judge"}


def run() -> Iterator[Result]:
    yield from offline(__name__)


def batch(name: str, rows: int) -> dict[str, list[Any]]:
    return {column: values for column, values in table(name, rows).items() if column in ("completion", "answer")}


def beside_tasks() -> Iterator[Result]:
    """Both sides run verl's flexible scorer."""
    import ray

    path, scorer, count = str(verl_scorer_path()), {}, 1024

    @ray.remote(resources={"judge": 0.01})
    def task(texts: list[str], golds: list[str]) -> list[float]:
        if not scorer:
            exec(Path(path).read_text(), scorer)  # once in each of Ray's workers
        return [scorer["compute_score"](text, gold, "flexible") for text, gold in zip(texts, golds, strict=True)]

    def in_tasks(size: int, rows: dict[str, list[str]]) -> list[float]:
        parts = [slice(start, start + size) for start in range(0, count, size)]
        tasks = [task.remote(rows["completion"][part], rows["answer"][part]) for part in parts]
        return [reward for rewards in ray.get(tasks) for reward in rewards]

    config = {"method": "flexible"}
    with Pipeline([Step("correct", path, config=config, distribution=JUDGE)]) as pipeline:
        for size, beside in (
            (count // 2, "a Ray task for each core, no timeouts"),
            (1, "a Ray task for each row"),
        ):
            yield compare(
                "a remote step, verl's flexible scorer, 1,024 short rows",
                beside,
                lambda rows: pipeline.score(rows).rewards,
                partial(in_tasks, size),
                fresh=afresh(batch("gsm8k.jsonl", count)),
                check=operator.eq,
                rows=count,
                repeats=9,
                target=50 if size == 1 else None,
            )


def overheads() -> Iterator[Result]:
    """What going to a node adds to a reward that costs next to nothing, and how much of that is the driver's."""
    with PluginHost() as host:
        there, here = host.load(PLUGIN, distribution=JUDGE), host.load(PLUGIN)
        for kind, rows in [("short", 1), ("short", 64), ("short", 1024), ("short", 100_000), ("long", 1024)]:
            fresh = afresh(batch("gsm8k_long.jsonl" if kind == "long" else "gsm8k.jsonl", rows))
            work = f"a remote plugin, {counted(rows, kind)}"
            repeats = 5 if rows > 1024 else 31
            sides = (there.score, here.score)
            yield compare(
                work, "the same here", *sides, fresh=fresh, check=lambda a, b: a == b, rows=rows, repeats=repeats
            )
            if rows in (1, 1024):
                costs = [processor_seconds(side, [fresh() for _ in range(50)]) / rows * 1e6 for side in sides]
                yield Result(f"{work}: the driver's processor time", "the same here", *costs)


def processor_seconds(score: Any, batches: list[Any]) -> float:
    began = time.process_time()
    for rows in batches:
        score(rows)
    return (time.process_time() - began) / len(batches)


def measure() -> list[Result]:
    import ray

    cluster = OFFLINE["cluster"]()
    cluster.add_node(include_dashboard=False)
    cluster.add_node(num_cpus=2, resources={"judge": 1})
    ray.init(address=cluster.address, log_to_driver=False)
    try:
        return [*beside_tasks(), *overheads()]
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    report_to_parent(measure)
