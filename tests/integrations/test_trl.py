"""What the adapter finds out from TRL's real trainers: tokens, templates, ranks and groups."""

import asyncio
import json
import multiprocessing
import uuid
from collections import Counter

import pytest
from ranks import on_two_ranks
from tiny_model import grpo, tokenizer_of

from rewardhost import ConfigError
from rewardhost.integrations.trl import reward_func
from rewardhost.pipeline import replay

pytestmark = pytest.mark.heavy

CHAT = [{"role": "user", "content": "?"}]
GROUP_SIZE = """
    def rewardhost_describe():
        return {"reads": ["prompt"], "group_by": "prompt"}

    def rewardhost_score(batch):
        return [batch["prompt"].count(prompt) for prompt in batch["prompt"]]
"""


@pytest.mark.parametrize("special", [True, False])
def test_thinking_that_the_template_opened_earns_nothing(single, tmp_path, special):
    tags = ["</think>"]
    tokenizer = tokenizer_of(["?", "4", *tags * (not special)], tags * special, opening="<think>\n")
    function = reward_func(
        single("""
            from rewardhost import FinalText, reward

            @reward
            def score(completion: FinalText, truncated: bool):
                return ("4" in completion) + 10 * truncated
        """)
    )
    seen = []

    def spy(**call):
        seen.extend(zip(call["completion_ids"], rewards := function(**call), strict=True))
        return rewards

    grpo(spy, [{"prompt": CHAT}] * 8, tmp_path, tokenizer).train()
    kinds = Counter()
    for ids, reward in seen:
        text = " ".join(tokenizer.convert_ids_to_tokens(ids))
        said = text.rpartition("</think>")[2] if "</think>" in text else ""
        assert reward == ("4" in said) + 10 * (not text.endswith(("<|im_end|>", "<pad>"))), text
        kinds["4" in text, reward] += 1
    assert {(True, 0), (True, 1), (True, 10), (True, 11)} <= set(kinds)


def test_one_question_about_two_pictures_is_two_groups(single, tmp_path):
    rows = [{"prompt": "1 ?", "picture": name} for name in "ab"]
    function = reward_func(single(GROUP_SIZE))

    def with_images(picture, **call):  # the tiny model has no eyes
        return function(image=[object() for _ in picture], **call)

    sizes = []
    for each in (function, with_images):
        trainer = grpo(each, rows, tmp_path, max_steps=1)
        trainer.train()
        sizes.append(trainer.state.log_history[0]["reward"])
    assert sizes == [8, 4]


TWO_RANKS = """
    import json, os, sys
    from tiny_model import grpo
    from rewardhost import PluginFault
    from rewardhost.integrations.trl import reward_func

    folder, run = sys.argv[1:]
    rows = [{"prompt": f"{n} ?", "data_source": "first" if n == 1 else "other"} for n in (1, 2, 3)]
    seen = {}
    # Three groups of four over two ranks, so that one group is split.
    trainer = grpo(reward_func(f"{folder}/groups.toml", run=run), rows, folder, per_device_train_batch_size=6)
    trainer.train()
    seen["logs"] = trainer.state.log_history[:3]
    try:
        grpo(reward_func(f"{folder}/fails.toml"), rows, folder, per_device_train_batch_size=6).train()
    except PluginFault as fault:
        seen["fault"] = str(fault)
    with open(f"{folder}/rank{os.environ['RANK']}.json", "w") as file:
        json.dump(seen, file)
"""


def test_two_ranks(write, tmp_path):
    write("size.py", GROUP_SIZE)
    write("one.py", "def compute_score(solution_str):\n    return 1")
    write("rank.py", "import os\ndef compute_score(solution_str):\n    return 1 / (os.environ['RANK'] == '0')")
    write(
        "groups.toml",
        """
        step = [
            { name = "size", plugin = "size.py" },
            { name = "rare", plugin = "one.py", when = { data_source = "first" } },
        ]
        """,
    )
    write("fails.toml", 'step = [{ name = "rank", plugin = "rank.py", env = { RANK = true } }]')
    run = uuid.uuid4().hex
    on_two_ranks(write("train.py", TWO_RANKS), tmp_path, run)

    for rank in (0, 1):
        seen = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert [(log["reward/size"], log["reward/rare"]) for log in seen["logs"]] == [(4, 1)] * 3
        assert "ZeroDivisionError" in seen["fault"]
    (batch,) = replay(run)
    groups = Counter(zip(*map(batch.inputs.get, ("training_step", "group", "prompt")), strict=True))
    assert list(groups.values()) == [4] * 9 and len({group for _, group, _ in groups}) == 9
    assert Counter(step for step, _, _ in groups) == {0: 3, 1: 3, 2: 3}


def scored_by_the_async_trainer(functions, texts, folder):
    """The advantages that its rollout loop gives one group. The rest of that trainer needs a GPU."""
    from datasets import Dataset
    from trl.trainer.async_grpo_config import AsyncGRPOConfig
    from trl.trainer.async_grpo_trainer import AsyncRolloutLoop, RolloutGroup

    tokenizer, count = tokenizer_of(), len(texts)
    config = AsyncGRPOConfig(str(folder), use_cpu=True, bf16=False, num_generations=count)
    queue, value, event = multiprocessing.Queue, multiprocessing.Value, multiprocessing.Event
    shared = queue(), value("i", 7), value("q", 0), value("d", 0), event(), queue(), queue()
    loop = AsyncRolloutLoop(config, "tiny", Dataset.from_list([{"prompt": CHAT}]), functions, tokenizer, [1], *shared)
    group = RolloutGroup(
        prompts=[CHAT] * count,
        reward_kwargs={"answer": ["4"] * count},
        completions=[[{"role": "assistant", "content": text}] for text in texts],
        completions_ids=[[*tokenizer.encode(text), 1] for text in texts],
        completions_sequences=[[]] * count,
        tool_call_counts=[0] * count,
        tool_failure_counts=[0] * count,
        model_version=7,
        group_id=0,
        row_index=0,
        env_rewards=[None] * count,
        rollout_rewards=[None] * count,
    )
    asyncio.run(loop._score_group(group))
    return group.rewards.tolist(), loop.compute_advantages(group).tolist()


def test_the_async_trainer_masks_a_fault_only_where_it_can(config, single, tmp_path):
    def other(completions, **call):
        return [1.0] * len(completions)

    path, run = config(risky='on_fault = "skip"'), uuid.uuid4().hex
    _, advantages = scored_by_the_async_trainer([reward_func(path, run=run)], ["4", "crash", "5"], tmp_path)
    assert advantages == pytest.approx([1, 0, -1])
    assert next(replay(run)).inputs["training_step"] == [7] * 3
    with pytest.raises(ConfigError, match=r"count that as 0.*on_none"):
        scored_by_the_async_trainer([reward_func(path), other], ["4", "crash", "5"], tmp_path)
    assert scored_by_the_async_trainer([reward_func(single(GROUP_SIZE))], ["4", "5"], tmp_path)[0] == [2, 2]
