"""Each large reward through each way of calling it, beside `host.score`, from one row to ten thousand."""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from serving import Served

from rewardhost import PluginHost
from rewardhost.integrations import trl, verl

from .bench_judge import server
from .harness import Result, afresh, medians, table

Batch = dict[str, list[Any]]
SIZES = (1, 64, 1024, 10_240)
DATA = {
    "math": "math_groups.jsonl",
    "multiple_choice": "multiple_choice.jsonl",
    "instructions": "instructions.jsonl",
    "judge": "gsm8k.jsonl",
    "code_tests": "code/assert_mbpp_reference.jsonl",
}


def rows_for(name: str, count: int) -> Batch:
    data = table(DATA[name], count)
    if name == "judge":  # or equal requests would be sent once
        data["completion"] = [f"{row}. {text}" for row, text in enumerate(data["completion"])]
    gold = "tests" if name == "code_tests" else "answer"
    return {"prompt": data["prompt"], "completion": data["completion"], gold: data[gold]}


def interfaces(config: Path, stack: ExitStack) -> dict[str, Callable[[Batch], list[float]]]:
    def in_trl(source: Any) -> Callable[[Batch], list[float]]:
        function = stack.enter_context(closing(trl.reward_func(source)))
        return lambda batch: function(prompts=batch.pop("prompt"), completions=batch.pop("completion"), **batch)

    async def in_verl(batch: Batch) -> list[float]:
        rows = (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
        calls = (verl.acompute_score("", row["completion"], row.get("answer"), row, config=config) for row in rows)
        return [result["score"] for result in await asyncio.gather(*calls)]

    def command(batch: Batch) -> list[float]:
        lines = (json.dumps(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True))
        words = [sys.executable, "-m", "rewardhost.cli", "score", "-", "--config", config, "-o", "-"]
        done = subprocess.run(words, input="\n".join(lines).encode(), capture_output=True, check=True)
        return [json.loads(line)["reward"] for line in done.stdout.splitlines()]

    return {
        "the TRL adapter": in_trl(config),
        "the TRL adapter on a server": in_trl(stack.enter_context(Served(config)).url),
        "verl's function, a row a call": lambda batch: asyncio.run(in_verl(batch)),
        "the command, with its start": command,
    }


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, server() as judge:
        for name in DATA:
            settings, config = judge if name == "judge" else {}, Path(folder, f"{name}.toml")
            keys = ", ".join(f'{key} = "{value}"' for key, value in settings.items())
            config.write_text(f'[[step]]\nname = "step"\nplugin = "builtin:{name}"\nconfig = {{ {keys} }}\n')
            with ExitStack() as stack:
                handle = stack.enter_context(PluginHost()).load(f"builtin:{name}", config=settings)
                ways = interfaces(config, stack)
                sides = [lambda batch, handle=handle: handle.score(batch).rewards, *ways.values()]
                for size in SIZES[:-1] if name == "code_tests" else SIZES:  # its ten thousand rows would take minutes
                    fresh, repeats = afresh(rows_for(name, size)), 3 if size < 1024 else 1
                    direct, *times = medians(sides, fresh, lambda first, *rest: rest == (first,) * len(rest), repeats)
                    for way, seconds in zip(ways, times, strict=True):
                        work = f"`{name}` through {way}, {size:,} in all"
                        yield Result(work, "`host.score`", seconds * 1e3, direct * 1e3, "ms")
