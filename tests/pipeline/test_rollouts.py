import ast
import logging
import random
import re
import subprocess
import sys

import pytest
from support import ROOT

from rewardhost import ConfigError, PluginFault, Schema, SchemaMismatch, StepMeta
from rewardhost.env import EchoEnv, MockRewardEnv, Reply, RolloutFault, TextEnv
from rewardhost.pipeline import JournalError, Pipeline, RunChanged, Step, replay, rollout, run_info


class UntilRight(TextEnv):
    def respond(self, episode, action, reward):
        return Reply(f"not {action}", done=reward == 1)


def count_up(histories):
    return [str(len(history) // 2 + 1) for history in histories]


def at_random(histories):
    return [str(random.random()) for _ in histories]


@pytest.fixture
def game(host):
    return UntilRight(host.load("builtin:exact_match"), max_turns=100)


def test_an_episode_that_spends_the_budget_is_stopped_and_the_others_go_on(game, caplog):
    sizes = []

    def policy(histories):
        sizes.append(len(histories))
        return count_up(histories)

    trajectories = rollout(game, policy, ["p"] * 3, StepMeta("guess", max_turns=3), columns={"answer": [9, 1, 3]})
    assert [(len(one.turns), one.done, one.truncated, one.stopped_by, one.reward) for one in trajectories] == [
        (3, True, True, "guess", 0.0),
        (1, True, False, None, 1.0),
        (3, True, False, None, 1.0),
    ]
    assert [message["content"] for message in trajectories[2].history] == ["p", "1", "not 1", "2", "not 2", "3"]
    assert (sizes, game.open_episodes) == ([3, 2, 2], 0)
    assert [(r.event, r.step, r.rows) for r in caplog.records if r.levelno == logging.WARNING] == [
        ("budget spent", "guess", 1)
    ]


@pytest.mark.parametrize(
    ("env", "budget", "expected"),
    [
        (UntilRight(max_turns=99), None, (24, True, "rollout")),
        (UntilRight(max_turns=2), 5, (2, True, None)),
        (UntilRight(max_turns=2), 2, (2, True, "rollout")),
        (EchoEnv(max_turns=2), 2, (2, False, None)),
        (EchoEnv(max_turns=3), 2, (2, True, "rollout")),
    ],
)
def test_the_smaller_limit_wins(env, budget, expected):
    meta = {} if budget is None else {"meta": StepMeta("rollout", max_turns=budget)}
    (one,) = rollout(env, count_up, ["p"], **meta)
    assert (len(one.turns), one.truncated, one.stopped_by) == expected


def test_histories_are_chat_messages_that_a_policy_cannot_spoil():
    prompt, seen = [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}], []

    def policy(histories):
        seen.append([(message["role"], message["content"]) for message in histories[0]])
        histories[0][0]["content"] += " spoiled"
        histories[0].insert(0, {"role": "system", "content": "spoiled"})
        return ("a",)

    rollout(EchoEnv(max_turns=2), policy, [prompt])
    assert seen[1] == [("system", "s"), ("user", "u"), ("assistant", "a"), ("user", "a")]
    assert len(prompt) == 2 and rollout(EchoEnv(), policy, []) == []


@pytest.mark.parametrize(
    ("policy", "answer", "error"),
    [
        (lambda histories: 1 / 0, "1", ZeroDivisionError),
        (lambda histories: [], "1", SchemaMismatch),
        (lambda histories: "a", "1", SchemaMismatch),
        (lambda histories: [None], "1", SchemaMismatch),
        (count_up, "", PluginFault),
    ],
)
def test_episodes_are_closed_and_the_error_recorded_whatever_goes_wrong(game, policy, answer, error):
    with pytest.raises(SchemaMismatch if error is SchemaMismatch else RolloutFault):
        rollout(game, policy, ["p"], columns={"answer": [answer]}, run="r")
    (one,) = replay("r")
    assert (game.open_episodes, one.done, one.reward) == (0, False, None)
    assert one.fault.startswith(error.__name__)


def test_a_skipped_fault_leaves_the_trajectory_without_a_reward(step):
    with Pipeline([step("a", "completion", "1 / (int(completion) - 2)", on_fault="skip")]) as pipeline:
        (one,) = rollout(TextEnv(pipeline, max_turns=3), count_up, ["p"], run="r")
    assert ([turn.reward for turn in one.turns], one.reward) == ([-1.0, None, 1.0], None)
    assert one.turns[1].info["faults"][0]["step"] == "a" and list(replay("r")) == [one]


def test_a_rollout_replays_but_never_resumes():
    meta = StepMeta("talk", max_turns=3)
    trajectories = rollout(MockRewardEnv(max_turns=5), at_random, ["p", "q"], meta, columns={"id": [1, 2]}, run="r")
    assert list(replay("r")) == trajectories
    assert (run_info("r").kind, run_info("r").rows) == ("rollout", 2)
    with pytest.raises(JournalError, match="never resumed"):
        rollout(EchoEnv(), at_random, ["p"], run="r")
    with pytest.raises(RunChanged, match="is a rollout"):
        Pipeline([Step("a", "builtin:exact_match")], run="r")


def test_an_unjournaled_rollout_stores_nothing():
    rollout(EchoEnv(), lambda histories: ["zq-marker"], ["zq-marker"], StepMeta("talk").without_journal(), run="r")
    assert b"zq-marker" not in run_info("r").path.read_bytes()
    with pytest.raises(JournalError, match="step 'talk' has journal = false"):
        replay("r")


def test_a_rollout_and_its_scorer_do_not_store_each_others_secrets(step):
    with Pipeline([step("closed", "completion", "1", journal=False)]) as pipeline:
        assert rollout(TextEnv(pipeline), count_up, ["p"])[0].reward == 1.0
        with pytest.raises(ConfigError, match=r"step 'rollout' would journal .* step 'closed'"):
            rollout(TextEnv(pipeline), count_up, ["p"], run="r")
        with pytest.raises(ConfigError, match=r"step 'rollout' would journal .* step 'closed'"):
            rollout(TextEnv(final=pipeline), count_up, ["p"], run="r")
    refusal = pytest.raises(ConfigError, match=r"step 'open' would journal .* step 'talk'")
    with Pipeline([step("open", "completion", "1")], run="s") as pipeline, refusal:
        rollout(TextEnv(pipeline), count_up, ["p"], StepMeta("talk").without_journal())


@pytest.mark.parametrize(
    ("prompt", "meta", "error", "words"),
    [
        (5, StepMeta("t"), SchemaMismatch, "text or chat messages"),
        ("p", {"answer": [1]}, ConfigError, "should be a StepMeta"),
        ("p", StepMeta("t", distribution={"tag": "gpu"}), ConfigError, "runs where its policy is"),
        ("p", StepMeta("t", input_schema=Schema(answer=str)), SchemaMismatch, "step 't': column 'answer' is missing"),
        ("p", StepMeta("t", input_schema=Schema(prompt=list)), SchemaMismatch, "'prompt' should hold list"),
        ("p", StepMeta("t", output_schema=Schema(reward=float)), SchemaMismatch, "breaks its output_schema"),
    ],
)
def test_a_rollout_is_held_to_its_meta(prompt, meta, error, words):
    with pytest.raises(error, match=words):
        rollout(TextEnv(), count_up, [prompt], meta)


def run_example(name):
    return subprocess.check_output([sys.executable, "-B", ROOT / "examples" / name], text=True).splitlines()


def test_the_conversational_example():
    assert run_example("guessing_game.py") == [
        "75: found after ['50', '75']",
        "12: found after ['50', '25', '12']",
        "100: out of turns after ['50', '75', '88', '94']",
    ]


@pytest.mark.heavy
def test_a_real_model_plays_the_example():
    games = [re.fullmatch(r"(\d): (found|out of turns) after (.*)", line) for line in run_example("guessing_model.py")]
    assert [game[1] for game in games] == ["1", "2", "3", "4"]
    for game in games:
        actions = ast.literal_eval(game[3])
        assert game[1] in actions[-1] if game[2] == "found" else len(actions) == 3


def test_a_null_in_a_declared_input():
    meta = StepMeta("quiz", input_schema={"answer": "str"})
    with pytest.raises(SchemaMismatch, match="in row 1, column 'answer' is null"):
        rollout(EchoEnv(), lambda histories: ["a", "b"], ["p", "q"], meta, columns={"answer": ["1", None]})
