"""One training step's rewards: math, code and judged rows, beside TRL's and verl's own rewards and the `openai` client.

The peer runs all three at once. Its math and its code each have a pool with a process for each core.
"""

import asyncio
import json
import logging
import multiprocessing
import operator
import os
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any

import openai

from rewardhost.pipeline import Pipeline, Step
from rewardhost.sample_plugins.code_tests.shapes import read_tests

from .bench_code import prime_code
from .bench_judge import RIGHT, server
from .harness import Result, afresh, medians, read

Row = dict[str, Any]
LIMIT = 5  # seconds for a test and for a comparison, as in verl and TRL
SLOW = 0.25  # seconds, past which a row times its solution and not the grader
BESIDE = "TRL's math, verl's code and the `openai` client"


def mixed_rows(seed: int = 0) -> list[Row]:
    chance = random.Random(seed)
    math = [{**row, "data_source": "math"} for row in chance.sample(read("math_mixed.jsonl"), 512)]
    published = read("code/stdio_lcb_models.jsonl") + read("code/stdio_apps_models.jsonl")
    code = []
    for row in chance.sample([row for row in published if row["rerun"] is not None], 256):
        cases = read_tests(row["tests"]).cases  # in the one shape that verl reads
        tests = {"inputs": [case.input for case in cases], "outputs": [case.accepted[0] for case in cases]}
        fenced = row["completion"] if "```" in row["completion"] else f"```python\n{row['completion']}\n```"
        code.append(row | {"completion": fenced, "answer": json.dumps(tests), "label": row["rerun"]})
    judged = [
        {**row, "completion": f"{row['completion']} {RIGHT * row['label']}", "data_source": "general"}
        for row in chance.sample(read("gsm8k.jsonl"), 256)
    ]
    rows = [*math, *({**row, "data_source": "code"} for row in code), *judged]
    chance.shuffle(rows)
    return [{name: row[name] for name in ("data_source", "prompt", "completion", "answer", "label")} for row in rows]


def steps(judge: dict[str, str]) -> list[Step]:
    code = {"columns": {"tests": "answer"}, "config": {"time_limit": LIMIT}}
    return [
        Step("math", "builtin:math", when={"data_source": "math"}),
        Step("code", "builtin:code_tests", when={"data_source": "code"}, **code),
        Step("judge", "builtin:judge", when={"data_source": "general"}, config=judge),
    ]


def trls_math(row: Row) -> tuple[bool, float]:
    from trl.rewards.accuracy_rewards import _grade  # what `accuracy_reward` runs in its one process

    logging.getLogger("math_verify").setLevel(logging.ERROR)
    began = time.monotonic()
    return bool(_grade(f"${row['answer'].replace('$', '')}$", row["completion"])[0]), time.monotonic() - began


@cache
def verls_checker() -> Any:
    prime_code()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # it prints each error
    return sys.modules["prime_code"].apps_check_correctness


def verls_code(row: Row) -> tuple[bool, float]:
    """Its first pass alone. Its `compute_score` would run a failed solution again, for partial credit."""
    solution, began = row["completion"].split("```python")[-1].split("```")[0], time.monotonic()
    results, _ = verls_checker()(json.loads(row["answer"]), solution, timeout=LIMIT, debug=False)
    return all(result is True for result in results), time.monotonic() - began


class Peer(ExitStack):
    def __init__(self, judge: dict[str, str]) -> None:
        super().__init__()
        fork = multiprocessing.get_context("fork")
        self._pools = {name: self.enter_context(ProcessPoolExecutor(mp_context=fork)) for name in ("math", "code")}
        for pool in self._pools.values():
            pool.submit(int).result()  # it forks now, while this process is small
        self._client = openai.AsyncOpenAI(base_url=judge["url"], api_key="none")
        self._loop = self.enter_context(asyncio.Runner())
        self.callback(lambda: self._loop.run(self._client.close()))

    async def _one(self, row: Row) -> tuple[bool, float]:
        if pool := self._pools.get(row["data_source"]):
            grade = trls_math if row["data_source"] == "math" else verls_code
            return await asyncio.wrap_future(pool.submit(grade, row))
        question = f"Is this right?\n{row['prompt']}\n{row['completion']}\nReference: {row['answer']}"
        reply = await self._client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}])
        return json.loads(reply.choices[0].message.content)["verdict"] == "yes", 0

    def verdicts_and_seconds(self, rows: list[Row]) -> list[tuple[bool, float]]:
        async def gathered() -> list[tuple[bool, float]]:
            return await asyncio.gather(*map(self._one, rows))

        return self._loop.run(gathered())


def columns(rows: list[Row]) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in ("data_source", "prompt", "completion", "answer")}


def wrong_verdicts(side: str, rows: list[Row], verdicts: list[Any]) -> str:
    wrong = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict != row["label"]]
    kinds = [(kind, label) for kind in ("math", "code", "general") for label in (False, True)]
    counts = [sum((row["data_source"], row["label"]) == kind for row in wrong) for kind in kinds]
    return (
        f"| {side} | {len(wrong)} | {' | '.join(f'{a}, {b}' for a, b in zip(counts[::2], counts[1::2], strict=True))} |"
    )


def run() -> Iterator[Result | str]:
    with server(latency=0.2) as judge, Peer(judge) as peer, Pipeline(steps(judge)) as pipeline:
        every = mixed_rows()
        peer.verdicts_and_seconds(every[:16]), pipeline.score(columns(every[:16]))  # both sides load
        began = time.perf_counter()
        ours = pipeline.score(columns(every))
        between = time.perf_counter()
        verdicts, seconds = zip(*peer.verdicts_and_seconds(every), strict=True)
        whole = between - began, time.perf_counter() - between

        def without(left_out: list[bool], which: str, target: float | None) -> Result:
            rows = [row for row, is_out in zip(every, left_out, strict=True) if not is_out]

            def are_sound(*sides: list[Any]) -> bool:
                labels = [row["label"] for row in rows]
                return all(sum(map(operator.eq, side, labels)) > 0.85 * len(rows) for side in sides)

            sides = [
                lambda rows: pipeline.score(columns(rows)).rewards,
                lambda rows: [verdict for verdict, _ in peer.verdicts_and_seconds(rows)],
            ]
            times = medians(sides, afresh(rows), are_sound, repeats=3)
            return Result(f"without the {sum(left_out)} {which}", BESIDE, *times, "s", target=target)

        yield Result(f"a step's rewards, all {len(every):,} rows", BESIDE, *whole, "s")
        limited = [v == "time_limit" or s >= LIMIT for v, s in zip(ours.columns["code.verdict"], seconds, strict=True)]
        yield without(limited, "rows that reach a time limit, or take as long", target=4)
        slow = [row["data_source"] == "code" and s > SLOW for row, s in zip(every, seconds, strict=True)]
        yield without(list(map(operator.or_, limited, slow)), f"whose solution takes over {SLOW} s", target=None)
        yield "\n| verdicts unlike the label | all | math: paid, not paid | code | judged |"
        yield "| --- | ---: | --- | --- | --- |"
        yield wrong_verdicts("ours", every, ours.rewards)
        yield wrong_verdicts("theirs", every, list(verdicts))
