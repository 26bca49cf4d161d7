"""verl's way from a finished rollout to its reward, without the GPUs that generate. Only for `tests/ray/offline.py`."""

import asyncio
from types import SimpleNamespace

from tiny_model import tokenizer_of

CHAT = [{"role": "user", "content": "2 + 2?"}]


def tokenizer_for(opening=""):
    return tokenizer_of(special=["<|im_start|>", "<think>", "</think>"], opening=opening)


def settings(overrides):
    """verl's own defaults, with overrides as on its command line."""
    import hydra

    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        return hydra.compose("ppo_trainer", overrides)


async def rolled_out(workers, tokenizer, reply, truth="4", turns=2, **fields):
    """What verl's agent loop gets from a reward worker for this reply."""
    from verl.experimental.agent_loop.agent_loop import AgentLoopMetrics, AgentLoopOutput, AgentLoopWorker

    fields = {"data_source": "gsm8k", "raw_prompt": CHAT, "reward_model": {"ground_truth": truth}, **fields}
    prompt = tokenizer.apply_chat_template(fields["raw_prompt"], add_generation_prompt=True, tokenize=False)
    ids = tokenizer.encode(reply)
    output = AgentLoopOutput(
        prompt_ids=tokenizer.encode(prompt),
        response_ids=ids,
        response_mask=[1] * len(ids),
        num_turns=turns,
        metrics=AgentLoopMetrics(),
    )
    loop = object.__new__(AgentLoopWorker)
    loop.reward_loop_worker_handles, loop.processor, loop.mm_processor_kwargs = workers, None, {}
    await loop._compute_score([output], fields)
    return {**output.extra_fields["reward_extra_info"], "score": output.reward_score}


def in_verl(overrides, rows, tokenizer=None):
    """Each row's result, with the manager in this process."""
    from verl.trainer.ppo.reward import load_reward_manager

    tokenizer = tokenizer or tokenizer_for()

    async def run():
        manager = load_reward_manager(settings(overrides), tokenizer)
        worker = SimpleNamespace(compute_score=SimpleNamespace(remote=manager.run_single))
        return await asyncio.gather(*(rolled_out([worker], tokenizer, **row) for row in rows))

    return asyncio.run(run())
