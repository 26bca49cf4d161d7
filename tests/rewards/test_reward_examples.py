import pytest
from support import ROOT

from rewardhost.pipeline import Pipeline

EXAMPLES = ROOT / "examples"


def test_format_and_answer():
    completions = ["<think>a</think><answer>9</answer>", "It is 9", "<think>a</think><answer>8</answer>", "<think>9"]
    with Pipeline.from_config(EXAMPLES / "format_and_answer.toml") as pipeline:
        scores = pipeline.score({"completion": completions, "answer": ["9"] * 4})
    assert scores.rewards == pytest.approx([1, 0.9, 0.1, 0])


def test_shortest_correct_compares_within_a_prompt(host):
    handle = host.load(str(EXAMPLES / "shortest_correct.py"), workers=2)
    batch = {"prompt": list("pqpqp"), "completion": ["a", "aaaa", "aaa", "a", "aa"], "correct": [1, 1, 1, 0, 1]}
    assert handle.score(batch).rewards == [1, 1, 0.5, 0, 0.75]


@pytest.mark.heavy
def test_the_reward_model_prefers_the_completion_that_answers(host):
    handle = host.load(f"{EXAMPLES / 'reward_model.py'}:RewardModel", config={"batch_size": 2})
    completions = ["Bananas are rich in potassium. " * 300, "Paris is the capital of France.", ""]
    prompts = ["What is the capital of France?"] * 3
    beside, answers, empty = handle.score({"prompt": prompts, "completion": completions}).rewards
    assert answers > max(beside, empty)
    alone = handle.score({"prompt": prompts[:1], "completion": completions[1:2]}).rewards
    assert alone == pytest.approx([answers], abs=1e-3)
