"""The sidecar, with timeouts on and two workers, beside the usual process pools."""

import asyncio
import operator
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pebble

from rewardhost import Handle, PluginHost

from . import rewards
from .harness import Result, afresh, compare, medians, table, verl_scorer

POOL_MAP = "`ProcessPoolExecutor.map`, best chunk size"


def pairs(name: str, rows: int) -> dict[str, list]:
    columns = table(name, rows)
    return {"completion": columns["completion"], "answer": columns["answer"]}


def load(host: PluginHost, name: str, **settings: object) -> Handle:
    return host.load(f"{rewards.__file__}:{name}", **settings)


def scoring(handle: Handle):
    return lambda batch: handle.score(batch).rewards


def beside_pool_map(work: str, handle: Handle, pool: ProcessPoolExecutor, batch: dict, target: float | None) -> Result:
    rows = len(batch["answer"])

    def mapped(size, batch):
        texts = batch["completion"]
        if not isinstance(texts[0], str):
            texts = [messages[-1]["content"] for messages in texts]
        return list(pool.map(rewards.trivial, texts, batch["answer"], chunksize=size))

    sizes = [size for size in (1, 16, 32, 64, 128, 256, 512, 1024, 4096) if rows / 400 <= size <= rows]
    ours, *theirs = medians(
        [scoring(handle), *(partial(mapped, size) for size in sizes)],
        afresh(batch),
        lambda first, *others: all(other == first for other in others),
        repeats=31 if rows <= 1024 else 5,
        calls=max(1, min(50, 4096 // rows)),
    )
    return Result(work, POOL_MAP, ours / rows * 1e6, min(theirs) / rows * 1e6, target=target)


def trivial(host: PluginHost) -> Iterator[Result]:
    handle = load(host, "trivial", workers=2)
    short = pairs("gsm8k.jsonl", 1024)
    with ProcessPoolExecutor(2) as pool:
        for rows, target in ((1, None), (64, None), (1024, 1.5), (100_000, None)):
            work = f"a trivial Python reward, short rows, {rows:,} a call"
            yield beside_pool_map(work, handle, pool, pairs("gsm8k.jsonl", rows), target)
        others = {
            "long rows": (pairs("gsm8k_long.jsonl", 1024), None),
            "non-ASCII rows": (
                {**short, "completion": [text.replace("e", "е下") for text in short["completion"]]},
                None,
            ),
            "chat messages": (
                {**short, "completion": [[{"role": "assistant", "content": text}] for text in short["completion"]]},
                None,
            ),
        }
        for kind, (batch, target) in others.items():
            yield beside_pool_map(f"the same, {kind}, 1,024 a call", handle, pool, batch, target)

        async def ours(batch):
            return [(await handle.ascore(row)).rewards[0] for row in batch]

        async def theirs(batch):
            run = asyncio.get_running_loop().run_in_executor
            return [await run(pool, rewards.trivial, row["completion"][0], row["answer"][0]) for row in batch]

        with asyncio.Runner() as loop:
            yield compare(
                "the same through `ascore`, 1 a call",
                "`run_in_executor` on a `ProcessPoolExecutor`",
                lambda batch: loop.run(ours(batch)),
                lambda batch: loop.run(theirs(batch)),
                fresh=afresh([pairs("gsm8k.jsonl", 1)] * 100),
                check=operator.eq,
                rows=100,
            )
            yield compare(
                "the same through `ascore`, 1,024 a call",
                "`ProcessPoolExecutor.map` in two chunks, through `to_thread`",
                lambda batch: loop.run(handle.ascore(batch)).rewards,
                lambda batch: loop.run(
                    asyncio.to_thread(lambda: list(pool.map(rewards.trivial, *batch.values(), chunksize=512)))
                ),
                fresh=afresh(short),
                check=operator.eq,
                rows=1024,
                calls=4,
            )

    with pebble.ProcessPool(2) as pool:
        yield compare(
            "a trivial Python reward, short rows, 1,024 a call",
            "pebble, one row a task with a timeout",
            lambda batches: [scoring(handle)(batch) for batch in batches],
            lambda batches: [list(pool.map(rewards.trivial, *b.values(), timeout=30).result()) for b in batches],
            fresh=afresh([short] * 4),
            check=operator.eq,
            rows=4096,
            repeats=9,
            target=50,
        )


def others(host: PluginHost) -> Iterator[Result]:
    labelled, flexible = table("gsm8k.jsonl", 1024), verl_scorer()
    labels = labelled.pop("label")
    yield compare(
        "`numeric_answer` in a sidecar, 1,024 a call",
        "verl's flexible scorer, in-process",
        scoring(host.load("builtin:numeric_answer", backend="sidecar", workers=2)),
        lambda batch: [flexible(*row, "flexible") for row in zip(batch["completion"], batch["answer"], strict=True)],
        fresh=afresh(labelled),
        check=lambda ours, theirs: ours == labels and sum(map(operator.eq, theirs, labels)) > 1000,
        rows=1024,
        calls=4,
    )
    same = {"fresh": afresh(pairs("gsm8k.jsonl", 1024)), "check": operator.eq, "rows": 1024, "repeats": 3}
    two, one = (scoring(load(host, "millisecond", workers=workers)) for workers in (2, 1))
    yield compare("1 ms of CPU a row, 1,024 a call", "one worker", two, one, target=1.8, **same)

    async def gathered(batch):
        slots = asyncio.Semaphore(256)

        async def limited(row):
            async with slots:
                return await rewards.judge(*row)

        return await asyncio.gather(*map(limited, zip(*batch.values(), strict=True)))

    yield compare(
        "an async judge that waits 0.5 s, `concurrency = 256`",
        "a bare `asyncio.gather` with that limit",
        scoring(load(host, "judge", workers=2, concurrency=256)),
        lambda batch: asyncio.run(gathered(batch)),
        at_most=1.1,
        **same,
    )


def start_up(host: PluginHost) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        plugin = Path(folder, "tiny.py")
        plugin.write_text("from rewardhost import reward\n@reward\ndef tiny(completion: str): return 1\n")
        for work, reference, bound in (("Python", plugin, 4), ("C", "builtin:numeric_answer", None)):
            ours, bare = medians(
                [
                    lambda _, reference=reference: host.load(reference, backend="sidecar"),
                    lambda _: subprocess.run([sys.executable, "-c", "pass"]),
                ],
                lambda: None,
                lambda handle, done: bool(handle.score({"completion": ["1"], "answer": [1]}).rewards[0]),
                repeats=15,
            )
            yield Result(f"a {work} worker is ready", "`python -c pass`", ours * 1e3, bare * 1e3, "ms", at_most=bound)


def run() -> Iterator[Result]:
    for part in (trivial, others, start_up):
        with PluginHost() as host:
            yield from part(host)
