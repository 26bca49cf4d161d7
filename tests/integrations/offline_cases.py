"""verl's and OpenRLHF's own loaders and callers. pytest does not collect this file; test_trainers.py runs it."""

import asyncio
import socket
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from serving import Served

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through tests/ray/offline.py"


class Characters:
    """A tokenizer with one token for each character."""

    def __call__(self, text, **options):
        return {"input_ids": torch.tensor([list(map(ord, text))])}

    def decode(self, ids, **options):
        return "".join(map(chr, ids))


def verl_rewards(function, rows):
    from omegaconf import OmegaConf
    from verl import DataProto
    from verl.trainer.ppo.reward import load_reward_manager

    def sample(text, truth):
        ids = Characters()(text)["input_ids"]
        columns = {"data_source": "gsm8k", "reward_model": {"ground_truth": truth}}
        columns["extra_info"] = {"level": np.int64(1)}
        arrays = {name: np.array([value], dtype=object) for name, value in columns.items()}
        return DataProto.from_dict({"responses": ids, "attention_mask": torch.ones_like(ids)}, arrays)

    async def run():
        manager = {"source": "register", "name": "naive"}
        config = OmegaConf.create({"reward": {"custom_reward_function": function, "reward_manager": manager}})
        manager = load_reward_manager(config, Characters())
        return await asyncio.gather(*(manager.run_single(sample(*row)) for row in rows))

    return asyncio.run(run())


@pytest.mark.parametrize("name", ["compute_score", "acompute_score"])
def test_verls_loader_manager_and_metrics(config, name):
    from verl.trainer.ppo.metric_utils import process_validation_metrics

    path = config('on_none = -1.0\nexport = { acc = "correct", pred = "risky.seen" }', 'on_fault = "skip"')
    function = {"path": "pkg://rewardhost.integrations.verl", "name": name, "reward_kwargs": {"config": path}}
    results = verl_rewards(function, [("crash", "4"), *[("4", "4"), ("5", "4"), ("4", "4")] * 21])
    assert [result["reward_score"] for result in results] == [-1, *[1.5, 0.5, 1.5] * 21]

    infos = [result["reward_extra_info"] for result in results[:4]]
    columns = {key: np.array([info[key] for info in infos]).tolist() for key in infos[0]}
    metrics = process_validation_metrics(["gsm8k"] * 4, list("abcd"), columns)["gsm8k"]
    assert (metrics["acc"]["mean@1"], metrics["faults/crashed"]["mean@1"]) == (0.5, 0.25)


@pytest.mark.parametrize(("name", "config"), [("gsm8k", {"method": "flexible"}), ("math_dapo", {})])
def test_verls_own_scorers_load_without_edits(host, name, config):
    from importlib import import_module

    module = import_module(f"verl.utils.reward_score.{name}")
    texts = ["Answer: 4", "Answer: 5"]
    results = [module.compute_score(text, "4", **config) for text in texts]
    expected = [result["score"] if isinstance(result, dict) else result for result in results]
    handle = host.load(module.__file__, config=config)
    assert handle.score({"completion": texts, "answer": ["4", "4"]}).rewards == expected
    assert expected[0] > expected[1]


@pytest.fixture(params=["file", "server"])
def reward_url(request, config, write):
    if request.param == "server":
        with Served(config()) as server:
            yield server.route("openrlhf")
    else:
        source = f"from rewardhost.integrations import openrlhf\nreward_func = openrlhf.reward_func({config()!r})"
        yield str(write("reward.py", source))


def test_openrlhfs_loader_client_and_executor(reward_url):
    from openrlhf.utils.agent import SingleTurnAgentExecutor

    executor = SingleTurnAgentExecutor(reward_url)

    async def rollout(response, max_length):
        async def generate(*args, **options):
            output = SimpleNamespace(token_ids=list(map(ord, response)), finish_reason="stop", logprobs=None)
            return SimpleNamespace(outputs=[output])

        prompt = "Here is a question that goes on for long enough to be cut short. An example: \\boxed{4}\n"
        sampling = SimpleNamespace(max_tokens=30, logprobs=None)
        return await executor.execute(
            prompt, "4", sampling, max_length, Characters(), SimpleNamespace(generate=generate)
        )

    for max_length in (1000, 90):
        right, wrong = (asyncio.run(rollout(text, max_length)) for text in ("So 4<|im_end|>", "No idea<|im_end|>"))
        assert (right["reward"], wrong["reward"]) == (1, 0)
        assert torch.tensor([right["reward"], right["scores"], *right["extra_logs"].values()]).ndim == 1
