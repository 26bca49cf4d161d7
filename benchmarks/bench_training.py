"""What the adapters cost inside verl and TRL. verl imports Ray, so this runs without a network."""

import asyncio
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from rewardhost.integrations import trl
from rewardhost.pipeline import delete_run, run_info
from rewardhost.pipeline.training import TrainingRecorder

from .bench_trainers import checker, config, users_config
from .harness import Result, compare, offline, report_to_parent, table

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run() -> Iterator[Result]:
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)
        yield from offline(__name__, folder)
        yield recording(folder)


def managers(folder: str) -> Iterator[Result]:
    from transformers import AutoTokenizer
    from verl.trainer.ppo.reward import load_reward_manager
    from verl_parts import rolled_out, settings

    tokenizer, rows = AutoTokenizer.from_pretrained(folder), 512
    data, samples, loop = table("gsm8k.jsonl", rows), [], asyncio.new_event_loop()
    asyncio.set_event_loop(loop)

    async def keep(sample: Any) -> dict[str, Any]:
        samples.append(sample)
        return {"reward_score": 0, "reward_extra_info": {}}

    worker = SimpleNamespace(compute_score=SimpleNamespace(remote=keep))
    for prompt, text, gold in zip(data["prompt"], data["completion"], data["answer"], strict=True):
        reply = f"{text.replace('A: ', '#### ')}<|im_end|>"  # the form that verl's scorer wants
        fields = {"data_source": "openai/gsm8k", "raw_prompt": [{"role": "user", "content": prompt}]}
        loop.run_until_complete(rolled_out([worker], tokenizer, reply, gold, **fields))

    def scoring(overrides: list[str], at_once: int) -> Any:
        manager = load_reward_manager(settings(overrides), tokenizer)

        async def score(batch: list[Any]) -> list[float]:
            results = []
            for start in range(0, rows, at_once):
                results += await asyncio.gather(*map(manager.run_single, batch[start : start + at_once]))
            return [result["reward_score"] for result in results]

        return lambda batch: loop.run_until_complete(score(batch))

    plugins = {"`numeric_answer`": config(folder, "c"), "verl's scorer in a sidecar": users_config(folder)}
    for name, path in plugins.items():
        for at_once in (1, 64):
            yield compare(
                f"the verl manager, {name}, {at_once} at once",
                "verl's `naive` manager with its GSM8K scorer",
                scoring(["reward.reward_manager.name=rewardhost", f"+reward.reward_kwargs.config={path}"], at_once),
                scoring([], at_once),
                fresh=samples.copy,
                check=checker(data),
                rows=rows,
                repeats=9,
                target=1 if name == "`numeric_answer`" else None,
            )


def recording(folder: str) -> Result:
    """The model is tiny, so a real step is far longer, and recording a smaller part of it."""
    from tiny_model import grpo, tokenizer_of

    spent, record, run = [], TrainingRecorder.record, uuid.uuid4().hex

    def timed(*arguments: Any) -> None:
        began = time.perf_counter()
        record(*arguments)
        spent.append(time.perf_counter() - began)

    TrainingRecorder.record = timed
    data, steps = table("gsm8k.jsonl", 16), 5
    rows = [{"prompt": prompt, "answer": gold} for prompt, gold in zip(data["prompt"], data["answer"], strict=True)]
    function = trl.reward_func(config(folder, "c"), run=run)
    settings = {"max_steps": steps, "max_completion_length": 128, "disable_tqdm": True, "logging_steps": 100}
    seconds = grpo(function, rows, folder, tokenizer_of(), **settings).train().metrics["train_runtime"] / steps
    function.close()
    assert run_info(run).rows == 64 * steps
    delete_run(run)
    work = "recording 64 rows under `GRPOTrainer`, with a tiny model"
    return Result(work, "the whole step", statistics.mean(spent) * 1e3, seconds * 1e3, "ms", at_most=0.01)


if __name__ == "__main__":
    report_to_parent(managers)
