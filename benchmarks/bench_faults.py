"""What one bad row in 64 costs, for us and for the usual process pools; and a long run full of them."""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress

import pebble

from rewardhost import PluginHost

from . import rewards
from .soak import descendants, soak

TIMEOUT = 1.0
Scoring = tuple[Callable[[list[str]], list], Callable[[], object]]


def outcomes(futures: list) -> list:
    return [future.result() if future.done() and not future.exception() else None for future in futures]


def ours() -> Scoring:
    host = PluginHost()
    handle = host.load(f"{rewards.__file__}:faulty", workers=2, timeout=TIMEOUT, on_fault="skip")
    return lambda texts: handle.score({"completion": texts}).rewards, host.close


def executor() -> Scoring:
    pool = ProcessPoolExecutor(2)

    def score(texts):
        futures = []
        with suppress(RuntimeError):  # the pool may break before every row is in
            futures.extend(pool.submit(rewards.faulty, text) for text in texts)
        wait(futures, TIMEOUT)
        return outcomes(futures)

    return score, lambda: pool.shutdown(wait=False, cancel_futures=True)


def pebble_pool() -> Scoring:
    pool = pebble.ProcessPool(2)

    def score(texts):
        futures = [pool.schedule(rewards.faulty, [text], timeout=TIMEOUT) for text in texts]
        wait(futures)
        return outcomes(futures)

    return score, lambda: (pool.stop(), pool.join())


def trial(make: Callable[[], Scoring], fault: str) -> str:
    others = descendants().keys()
    score, close = make()
    good = [str(row) for row in range(64)]
    for _ in range(3):
        began = time.perf_counter()
        score(good)
        clean = time.perf_counter() - began
    began = time.perf_counter()
    found = score([*good[:20], fault, *good[21:]])
    lost = time.perf_counter() - began - clean
    works = score(good) == list(range(64))
    close()
    time.sleep(0.3)
    left = [pid for pid, state in descendants().items() if pid not in others and state != "Z"]
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    kept = sum(reward == row for row, reward in enumerate(found))
    return f"{kept} | {max(lost, 0) * 1e3:,.0f} | {'works' if works else 'fails'} | {len(left)}"


def run() -> Iterator[str]:
    logging.getLogger("rewardhost.plugin").setLevel(logging.ERROR)
    yield f"| row 20 of 64 | pool, {TIMEOUT:g} s timeout | rows kept, of 63 | ms lost | next call | processes left |"
    yield "| --- | --- | ---: | ---: | --- | ---: |"
    for fault in ("raises", "hangs", "segfaults", "exits"):
        for name, make in (("rewardhost", ours), ("`ProcessPoolExecutor`", executor), ("pebble", pebble_pool)):
            yield f"| {fault} | {name} | {trial(make, fault)} |"

    found = soak(1_000_000, 1000, timeout=0.2)
    if found.wrong:
        raise AssertionError(f"{found.wrong} rows of the soak were wrong")
    yield f"\nThe soak, a million rows: {found.faults:,} crashes and hangs, {found.wrong} wrong or misplaced results.\n"
    yield "| the most seen in the | first tenth | last tenth |\n| --- | ---: | ---: |"
    for name, seen in (
        ("host's MB", found.megabytes),
        ("descriptors", found.descriptors),
        ("processes", found.processes),
    ):
        yield f"| {name} | {max(seen[:100]):.0f} | {max(seen[-100:]):.0f} |"
