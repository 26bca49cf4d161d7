"""A remote step, on a cluster of two nodes on this machine that is cut off from the network."""

import operator
import runpy
import time
from collections.abc import Iterator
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


def beside_tasks() -> Result:
    import ray

    path, scorer = str(verl_scorer_path()), {}

    @ray.remote(resources={"judge": 0.01})
    def task(text: str, gold: str) -> float:
        if not scorer:
            exec(Path(path).read_text(), scorer)  # once in each of Ray's workers
        return scorer["compute_score"](text, gold, "flexible")

    labels = table("gsm8k.jsonl", 1024)["label"]
    with Pipeline([Step("correct", PLUGIN, distribution=JUDGE)]) as pipeline:
        return compare(
            "a remote step, 1,024 short rows",
            "one Ray task for each row",
            lambda rows: pipeline.score(rows).rewards,
            lambda rows: ray.get(list(map(task.remote, rows["completion"], rows["answer"]))),
            fresh=afresh(batch("gsm8k.jsonl", 1024)),
            check=lambda *sides: all(sum(map(operator.eq, side, labels)) > 990 for side in sides),
            rows=1024,
            repeats=9,
            target=50,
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
        return [beside_tasks(), *overheads()]
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    report_to_parent(measure)
