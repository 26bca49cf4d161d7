"""The reward manager in verl's own config, loader, agent loop and actors. test_trainers.py runs this file."""

import socket
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from verl_parts import CHAT, in_verl, tokenizer_for

from rewardhost import ConfigError
from rewardhost.pipeline import replay

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through tests/ray/offline.py"

OURS = "reward.reward_manager.name=rewardhost"


def manager(path, *more):
    return [OURS, f"+reward.reward_kwargs.config={path}", *more]


def scores(results):
    return [result["score"] for result in results]


def test_special_tokens_and_opened_thinking(write):
    steps = """
        step = [
            { name = "correct", plugin = "builtin:math" },
            { name = "format", plugin = "builtin:think_format", weight = 0.5, config = { answer_tags = false } },
        ]
    """
    run = uuid.uuid4().hex
    replies = [r"Hm.</think>\boxed{4}<|im_end|>", r"Hm.</think>\boxed{5}<|im_end|>", r"Is it \boxed{4}? Let me see"]
    replies += ["Let me see, hm.</think>So 4"]
    overrides = manager(write("run.toml", steps), f"+reward.reward_kwargs.run={run}")
    overrides += ["data.max_response_length=20"]
    results = in_verl(
        overrides, [{"reply": reply, "uid": "u", "global_steps": 3} for reply in replies], tokenizer_for("<think>\n")
    )
    assert scores(results) == [1.5, 0.5, 0, 0.5]
    (batch,) = replay(run)
    rows = sorted(zip(*map(batch.inputs.get, ("completion", "truncated", "training_step", "group")), strict=True))
    assert [row[1:] for row in rows] == [(False, 3, "u")] * 2 + [(True, 3, "u")] * 2
    assert batch.inputs["prompt"] == [CHAT] * 4


def test_only_the_models_own_turns(config):
    tool = "<|im_end|>\n<|im_start|>tool\n4<|im_end|>\n<|im_start|>assistant\n"
    replies = [f"Let me ask.{tool}I cannot tell.<|im_end|>", f"Maybe 5.{tool}So 4<|im_end|>", f"Maybe 4.{tool}"]
    assert scores(in_verl(manager(config()), [{"reply": reply, "turns": 4} for reply in replies])) == [0, 1, 0]


def test_the_prompt_the_ids_and_the_data_sets_fields(single):
    source = """
        from rewardhost import reward

        @reward
        def score(prompt: list, completion_ids: list, ability: str, level: int):
            return 100 * len(prompt) + 10 * len(completion_ids) + level * (ability == "sums")
    """
    row = {"reply": "ab<|im_end|>", "ability": "sums", "extra_info": {"level": np.int64(2)}}
    assert scores(in_verl(manager(single(source)), [row])) == [132]


FUNCTION = ["reward.custom_reward_function.path=pkg://rewardhost.integrations.verl"]
KWARGS = "+reward.custom_reward_function.reward_kwargs"


@pytest.mark.parametrize("way", ["manager", "function"])
def test_a_function_that_was_moved_over_keeps_its_settings_and_keys(single, way):
    path = single("""
        def compute_score(data_source, solution_str, ground_truth, extra_info=None, format_score=0.0, words=()):
            right = solution_str == ground_truth
            return {"score": right or format_score * len(words), "acc": right, "pred": solution_str}
    """)
    overrides = [f"{KWARGS}.format_score=0.1", f"{KWARGS}.words=[a,b]"]
    overrides += manager(path) if way == "manager" else [*FUNCTION, f"{KWARGS}.config={path}"]
    results = in_verl(overrides, [{"reply": "4<|im_end|>"}, {"reply": "5<|im_end|>"}])
    assert [(row["score"], row["acc"], row["pred"]) for row in results] == [(1, True, "4"), (0.2, False, "5")]


def test_every_domain_has_its_accuracy_and_no_key_is_none(write):
    from verl.trainer.ppo.metric_utils import process_validation_metrics

    steps = """
        on_none = 0.0
        export = { acc = "sums" }
        step = [
            { name = "sums", plugin = "builtin:numeric_answer", when = { data_source = "gsm8k" } },
            { name = "words", plugin = "builtin:exact_match", when = { data_source = "trivia" } },
        ]
    """
    sources = ["gsm8k"] * 4 + ["trivia"] * 2
    rows = [{"reply": f"{n}<|im_end|>", "data_source": source} for n, source in zip("455545", sources, strict=True)]
    results = in_verl(manager(write("run.toml", steps)), rows)
    columns = {key: np.array([result[key] for result in results]) for key in results[0]}
    assert all(np.isfinite(values).all() for values in columns.values())  # as GDPO and DAPO's filter need them
    metrics = process_validation_metrics(sources, list("abcdef"), {k: v.tolist() for k, v in columns.items()})
    assert [metrics[source]["acc"]["mean@1"] for source in ("gsm8k", "trivia")] == [0.25, 0.5]


def test_a_missing_config_is_named():
    with pytest.raises(ConfigError, match=r"\+reward.reward_kwargs.config="):
        in_verl([OURS], [])


RUN = """
    import asyncio, sys
    import ray
    from verl.experimental.reward_loop import RewardLoopManager
    from verl.trainer.main_ppo import run_ppo
    from verl_parts import rolled_out, settings, tokenizer_for

    @ray.remote
    class TaskRunner:  # as verl's default trainer does, it logs a rollout's error and goes on
        def run(self, config):
            workers = RewardLoopManager(config).reward_loop_worker_handles
            for reply in ("4", "crash", "4"):
                try:
                    result = asyncio.run(rolled_out(workers, tokenizer_for(), reply=f"{reply}<|im_end|>"))
                    print("REWARD", result["score"], flush=True, file=open(log, "a"))
                except Exception as error:
                    print("DROPPED", error)

    log, folder, *overrides = sys.argv[1:]
    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=80 << 20)
    run_ppo(settings([*overrides, f"actor_rollout_ref.model.path={folder}", "reward.num_workers=1"]), TaskRunner)
"""


@pytest.mark.parametrize("way", ["manager", "rate_limited"])
def test_an_error_stops_the_run(config, write, tmp_path, way, monkeypatch):
    limited = [*FUNCTION, "reward.reward_manager.name=rate_limited", f"{KWARGS}.config={config()}"]
    tokenizer_for().save_pretrained(tmp_path / "tokenizer")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent))
    command = [sys.executable, write("train.py", RUN), tmp_path / "log", tmp_path / "tokenizer"]
    command += manager(config()) if way == "manager" else limited
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "stopping the run: 1 of 1 rows faulted" in done.stderr, done.stdout + done.stderr
    assert (tmp_path / "log").read_text() == "REWARD 1.0\n"
