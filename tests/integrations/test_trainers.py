"""The adapters in the real trainers. verl and OpenRLHF import Ray, so their cases run without a network."""

import re
import subprocess
import sys

import pytest
from support import ROOT

from rewardhost import ConfigError
from rewardhost.integrations.trl import reward_func

pytestmark = pytest.mark.heavy


def grpo(functions, rows, folder):
    """A trainer of a tiny random model, whose every step has four completions for each of the rows."""
    from datasets import Dataset
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
    from trl import GRPOConfig, GRPOTrainer

    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["<pad>", "<eos>", *"?1234"])}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<eos>")
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=7, pad_token_id=0, eos_token_id=1, **shape))
    sizes = {"per_device_train_batch_size": 4 * len(rows), "num_generations": 4, "max_completion_length": 6}
    args = GRPOConfig(str(folder), max_steps=3, logging_steps=1, save_strategy="no", use_cpu=True, bf16=False, **sizes)
    return GRPOTrainer(model, functions, args, Dataset.from_list(rows), processing_class=tokenizer)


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


def test_grpo_in_one_process_hands_over_whole_groups(single, tmp_path):
    path = single("""
        def rewardhost_describe():
            return {"reads": ["prompt"], "group_by": "prompt"}

        def rewardhost_score(batch):
            return [batch["prompt"].count(prompt) for prompt in batch["prompt"]]
    """)
    trainer = grpo(reward_func(path), [{"prompt": "1 ?"}, {"prompt": "2 ?"}], tmp_path)
    trainer.train()
    assert trainer.state.log_history[0]["reward"] == 4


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


def test_verl_and_openrlhf():
    cases = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tests/integrations/offline_cases.py"]
    done = subprocess.run([sys.executable, "tests/ray/offline.py", *cases], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
