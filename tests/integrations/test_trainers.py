"""The adapters in the real trainers. verl and OpenRLHF import Ray, so their cases run without a network."""

import re
import subprocess
import sys

import pytest
from support import ROOT
from tiny_model import grpo

from rewardhost import ConfigError
from rewardhost.integrations.trl import reward_func

pytestmark = pytest.mark.heavy


CRASHES_ON_ONE_ROW = """
    import ctypes
    from pathlib import Path
    from rewardhost import reward

    @reward
    def score(completion_ids: list, trainer_state: dict, marks: str):
        mark = Path(marks, f"step{trainer_state['global_step']}")
        if not mark.exists():
            mark.touch()
            ctypes.string_at(0)
        return 10 + sum(completion_ids)
"""


def test_grpo_trains_on_while_a_row_segfaults(single, tmp_path):
    function = reward_func(single(CRASHES_ON_ONE_ROW, 'on_fault = "skip"\nworkers = 1'))
    trainer = grpo(function, [{"prompt": "1 ?", "marks": str(tmp_path)}] * 2, tmp_path)
    before = trainer.model.lm_head.weight.clone()
    trainer.train()
    logs = trainer.state.log_history[:3]
    assert [log["faults/crashed"] for log in logs] == [1, 1, 1]
    # TRL's mean equals ours, which leaves the row out, so it was masked and not counted as 0.
    assert [log["reward"] for log in logs] == pytest.approx([log["reward/only"] for log in logs])
    assert trainer.model.lm_head.weight.isfinite().all() and not trainer.model.lm_head.weight.equal(before)


def test_grpo_cannot_mask_beside_another_function(single, tmp_path):
    def other(completions, **kwargs):
        return [1.0] * len(completions)

    function = reward_func(single(CRASHES_ON_ONE_ROW, 'on_fault = "skip"'))
    with pytest.raises(ConfigError, match=r"TRL would count that as 0.*on_none"):
        grpo([function, other], [{"prompt": "1 ?", "marks": str(tmp_path)}], tmp_path).train()


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("think_format_reward", {}),
        ("accuracy_reward", {}),
        ("get_repetition_penalty_reward", {"ngram_size": 2}),
        ("get_soft_overlong_punishment", {"max_completion_len": 6, "soft_punish_cache": 4}),
    ],
)
def test_trls_own_rewards_load_without_edits(host, name, config):
    import trl.rewards

    theirs = getattr(trl.rewards, name)
    theirs = theirs(**config) if config else theirs
    chats = [[{"role": "assistant", "content": text}] for text in (r"<think>a</think> \boxed{4}", r"\boxed{5}")]
    columns = {"completion_ids": [[1, 2, 3], [1, 1, 1, 1, 1]], "solution": ["$4$", "$4$"]}
    expected = theirs(completions=chats, **columns)
    assert host.load(f"trl.rewards:{name}", config=config).score({"completion": chats, **columns}).rewards == expected
    assert expected[0] != expected[1]


def test_the_example_script():
    command = [sys.executable, ROOT / "examples" / "train_trl.py", "--steps", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"'reward/correct': .*'reward/short': ", done.stdout)


@pytest.mark.parametrize("file", ["offline_cases.py", "verl_cases.py", "recipe_cases.py"])
def test_verl_and_openrlhf(file):
    cases = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"tests/integrations/{file}"]
    done = subprocess.run([sys.executable, "tests/ray/offline.py", *cases], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
