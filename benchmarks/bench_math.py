"""`builtin:math` beside math-verify as TRL calls it, and on the worst that a model can write."""

import logging
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rewardhost import PluginHost

from . import degenerate
from .harness import Result, afresh, compare, read

PEERS_TIMEOUT = 5  # seconds, the shortest that TRL gives it
SETS = ("math_mixed", "math_instruct", "math_base", "math_groups")
GOLDS = ("42", "x+1", r"\lfloor n/2 \rfloor", r"\{1, 2\}")


def trls(batch: dict[str, list[Any]]) -> list[float | None]:
    from trl.rewards.accuracy_rewards import _grade

    return [
        _grade(f"${gold.replace('$', '')}$", reply)[0]
        for gold, reply in zip(batch["answer"], batch["completion"], strict=True)
    ]


def in_time(row: dict[str, Any]) -> bool:
    began = time.monotonic()
    trls({name: [value] for name, value in row.items()})
    return time.monotonic() - began < PEERS_TIMEOUT


def beside_trl(handle: Any, name: str) -> Result:
    every = read(f"{name}.jsonl")
    rows = list(filter(in_time, every))

    def check(*sides: list[float | None]) -> bool:
        wrong = [sum(bool(reward) != row["label"] for reward, row in zip(side, rows, strict=True)) for side in sides]
        return wrong[0] <= 0.015 * len(rows) and wrong[1] <= 0.15 * len(rows)

    return compare(
        f"math, {name}, {len(rows):,} of {len(every):,} rows",
        "math-verify, as TRL calls it",
        lambda batch: handle.score(batch).rewards,
        trls,
        fresh=afresh({column: [row[column] for row in rows] for column in ("prompt", "completion", "answer")}),
        check=check,
        rows=len(rows),
        repeats=3,
        target=20,
    )


def worst_rows(handle: Any) -> Iterator[str]:
    def milliseconds(completion: str, gold: str) -> float:
        began = time.process_time()
        if handle.score({"completion": [completion], "answer": [gold]}).rewards != [0]:
            raise AssertionError("a degenerate completion was paid")
        return 1000 * (time.process_time() - began)

    times: dict[bool, list[tuple[float, str]]] = {False: [], True: []}
    for name, completion in degenerate.completions():
        slowest = max(statistics.median(milliseconds(completion, gold) for _ in range(3)) for gold in GOLDS)
        times[any(token in name for token in degenerate.CHAT_TOKENS)].append((slowest, name))
    yield "\n| degenerate completions | how many | the worst | ms | target |\n| --- | ---: | --- | ---: | --- |"
    for kind, found in (("towers, digits, nesting, marks", times[False]), ("a chat template's tokens", times[True])):
        spent, name = max(found)
        shown = name.replace("|", r"\|")
        yield f"| {kind} | {len(found)} | `{shown}` | {spent:.0f} | at most 50{' **missed**' * (spent > 50)} |"


def verdicts(handle: Any) -> Iterator[str]:
    rows = [row for name in SETS for row in read(f"{name}.jsonl")]
    rewards = handle.score({name: [row[name] for row in rows] for name in ("prompt", "completion", "answer")}).rewards
    unlike = Counter(reward for reward, row in zip(rewards, rows, strict=True) if reward != row["label"])
    yield (
        f"\nOf {len(rows):,} real rows, none faults, {unlike[1]} are paid against their label, and {unlike[0]} are not "
        "paid against it."
    )


def run() -> Iterator[Result | str]:
    logging.getLogger("math_verify").setLevel(logging.ERROR)  # it logs the whole text of each row that times out
    with PluginHost() as host:
        handle = host.load("builtin:math", workers=1)
        for name in SETS:
            yield beside_trl(handle, name)
        yield from verdicts(handle)
        yield from worst_rows(host.load("builtin:math", backend="python"))
