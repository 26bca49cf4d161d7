"""Many callers at once, and steps that run side by side."""

import asyncio
import operator
import threading
from collections.abc import Iterator

from rewardhost import Handle, PluginHost
from rewardhost.pipeline import Pipeline, Step

from . import rewards
from .harness import Result, afresh, compare, table

CALLS = 256


def one_row_batches(count: int) -> list[dict[str, list[str]]]:
    rows = table("gsm8k.jsonl", count)
    return [
        {"completion": [text], "answer": [gold]} for text, gold in zip(rows["completion"], rows["answer"], strict=True)
    ]


async def all_at_once(handle: Handle, batches: list[dict[str, list[str]]]) -> list[float | None]:
    return [scores.rewards[0] for scores in await asyncio.gather(*map(handle.ascore, batches))]


def merging(host: PluginHost, backend: str) -> Result:
    plugin = f"{rewards.__file__}:ten_milliseconds_a_call"
    merged, unmerged = (host.load(plugin, backend=backend, independent=flag) for flag in (True, False))
    return compare(
        f"{CALLS} one-row calls at once to an `independent` plugin that takes 10 ms a call, on `{backend}`",
        "the same calls, unmerged",
        lambda batches: asyncio.run(all_at_once(merged, batches)),
        lambda batches: asyncio.run(all_at_once(unmerged, batches)),
        fresh=afresh(one_row_batches(CALLS)),
        check=operator.eq,
        rows=CALLS,
        repeats=3,
        target=20,
    )


def side_by_side(backend: str, awaited: bool) -> Result:
    steps = [Step(f"step{n}", f"{rewards.__file__}:waits", backend=backend) for n in range(4)]
    method = "ascore" if awaited else "score"
    with Pipeline(steps) as four, Pipeline(steps[:1]) as one:

        def scoring(pipeline: Pipeline):
            return (lambda batch: asyncio.run(pipeline.ascore(batch))) if awaited else pipeline.score

        return compare(
            f"four independent steps that wait 0.3 s each, on `{backend}`, through `{method}`",
            "one of them",
            scoring(four),
            scoring(one),
            fresh=afresh(one_row_batches(1)[0]),
            check=lambda ours, theirs: ours.rewards == [4 * theirs.rewards[0]],
            rows=1,
            repeats=3,
            at_most=1.2,
        )


def threads(host: PluginHost) -> Result:
    """Counted whenever a call ends, so with all of the others still in flight."""
    handle = host.load(f"{rewards.__file__}:judge", concurrency=1000)
    counts = []

    async def one(batch: dict[str, list[str]]) -> None:
        await handle.ascore(batch)
        counts.append(threading.active_count())

    async def main() -> None:
        await asyncio.gather(*map(one, one_row_batches(1000)))

    asyncio.run(main())
    return Result("1,000 `ascore` calls at once to a judge", "the limit", max(counts), 16, "threads", at_most=1)


def run() -> Iterator[Result]:
    with PluginHost() as host:
        yield threads(host)
        for backend in ("sidecar", "python"):
            yield merging(host, backend)
    for backend in ("sidecar", "python"):
        for awaited in (False, True):
            yield side_by_side(backend, awaited)
