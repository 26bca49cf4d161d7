import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from agents import Spy
from ulid import ULID

from rewardhost import ConfigError, PluginContract, PluginFault, SchemaMismatch, Scores
from rewardhost.env import EchoEnv, EpisodeError, EpisodeStep, MockRewardEnv, Reply, TextEnv


class UntilYes(TextEnv):
    def respond(self, episode, action, reward):
        if action == "boom":
            raise RuntimeError("boom")
        return Reply(f"{episode.turn}: {episode.history}", done=action == "yes", info={"said": action})


def act(env, episodes, *actions):
    return env.step([EpisodeStep(episode.id, action) for episode, action in zip(episodes, actions, strict=True)])


@pytest.mark.parametrize("backend", ["c", "python", "sidecar"])
def test_a_plugin_scores_each_action(host, backend):
    env = TextEnv(host.load("builtin:exact_match", backend=backend))
    episodes = env.reset(["2+2?", "3+3?"], columns={"answer": np.array([4, 6])})
    results = act(env, episodes[::-1], "6", "5")
    assert [episode.observation for episode in episodes] == ["2+2?", "3+3?"]
    assert [(r.episode_id, r.reward, r.done, r.truncated) for r in results] == [
        (episodes[1].id, 1.0, True, False),
        (episodes[0].id, 0.0, True, False),
    ]


def test_one_step_is_one_call_even_across_resets():
    env = TextEnv(spy := Spy())
    episodes = env.reset(["a"], {"answer": [1]}) + env.reset(["b"], {"tests": ["t"]})
    act(env, episodes, "x", "y")
    assert env.step([]) == []
    (batch,) = spy.batches
    expected = {"prompt": ["a", "b"], "answer": [1, None], "tests": [None, "t"], "completion": ["x", "y"]}
    assert {name: batch[name] for name in batch.keys() - {"history", "turn", "truncated"}} == expected


def test_without_a_scorer_there_is_no_reward():
    env = TextEnv()
    assert act(env, env.reset(["a"]), "x")[0].reward is None


def test_ids_are_distinct_ulids_that_count_up_within_a_batch():
    env = TextEnv()
    batch = [episode.id for episode in env.reset(["p"] * 2500)]
    numbers = [int(ULID.from_str(one)) for one in batch]
    assert numbers == list(range(numbers[0], numbers[0] + 2500))
    more = [episode.id for _ in range(500) for episode in env.reset(["p"] * 3)]
    assert len({*batch, *more}) == env.open_episodes == 4000


def test_a_plain_episode_is_done_after_max_turns_and_not_truncated():
    for env in (TextEnv(max_turns=3), EchoEnv(max_turns=3)):
        episodes = env.reset(["p"])
        results = [act(env, episodes, "x")[0] for _ in range(3)]
        assert [(r.info["turn"], r.done, r.truncated) for r in results] == [
            (1, False, False),
            (2, False, False),
            (3, True, False),
        ]


def test_a_subclass_ends_an_episode_early_or_runs_out_of_turns():
    env = UntilYes(max_turns=2)
    early, last, never = episodes = env.reset(["p"] * 3)
    assert [(r.done, r.truncated) for r in act(env, episodes, "yes", "no", "no")] == [(True, False)] + [
        (False, False)
    ] * 2
    results = act(env, [last, never], "yes", "no")
    assert [(r.done, r.truncated, r.info["said"]) for r in results] == [(True, False, "yes"), (True, True, "no")]
    assert results[0].observation == "2: (('no', '1: ()'),)"
    with pytest.raises(EpisodeError, match="finished"):
        act(env, [early], "x")


def test_step_refuses_ids_and_changes_nothing():
    env = TextEnv()
    good, finished, closed = env.reset(["p"] * 3)
    act(env, [finished], "x")
    env.close([closed.id, closed.id, "never opened"])
    for bad, reason in ((closed, "not open"), (finished, "finished"), (good, "repeated")):
        with pytest.raises(EpisodeError, match=reason) as refusal:
            act(env, [good, bad], "x", "x")
        copy = pickle.loads(pickle.dumps(refusal.value))
        assert (copy.episode_id, copy.reason) == (bad.id, reason)
    assert act(env, [good], "x")[0].info["turn"] == 1
    env.close()
    assert env.open_episodes == 0


def test_a_step_that_raises_can_be_retried(host):
    handle = host.load("builtin:exact_match")
    env, unbroken = UntilYes(handle, max_turns=2), UntilYes(handle, max_turns=2)
    episodes, same = (one.reset(["p", "q"], {"answer": ["yes", "yes"]}) for one in (env, unbroken))
    for action, error in ((None, PluginFault), ("boom", RuntimeError), ({}, SchemaMismatch)):
        with pytest.raises(error):
            act(env, episodes, "yes", action)
    retried, expected = act(env, episodes, "yes", "no"), act(unbroken, same, "yes", "no")
    assert [(r.observation, r.reward, r.info) for r in retried] == [(r.observation, r.reward, r.info) for r in expected]


def test_info_has_the_scorers_columns_and_a_fault_that_was_let_pass(host):
    env = TextEnv(host.load("builtin:numeric_answer", on_fault="skip"))
    good, bad = act(env, env.reset(["p", "q"], {"answer": ["4", "four"]}), "so 4", "4")
    assert (good.reward, good.info["extracted"], "faults" in good.info) == (1.0, "4", False)
    assert (bad.reward, [fault["kind"] for fault in bad.info["faults"]]) == (None, ["input"])


def test_an_episode_takes_one_step_at_a_time():
    inside, leave = threading.Event(), threading.Event()

    class Slow(Spy):
        def score(self, batch):
            if batch["completion"] == ["slow"]:
                inside.set()
                leave.wait(20)
            return super().score(batch)

    env = TextEnv(Slow(), max_turns=5)
    busy, other = env.reset(["p", "q"])
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(act, env, [busy], "slow")
        inside.wait(20)
        try:
            with pytest.raises(EpisodeError, match="repeated"):
                act(env, [busy], "x")
            assert act(env, [other], "x")[0].reward == 0.5
        finally:
            leave.set()
    assert slow.result()[0].info["turn"] == 1


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda: TextEnv("builtin:exact_match"), ConfigError, "handle"),
        (lambda: TextEnv(max_turns=0), ConfigError, "max_turns"),
        (lambda: TextEnv(seed=1.5), ConfigError, "seed"),
        (lambda: EchoEnv(float("nan")), ConfigError, "finite"),
        (lambda: TextEnv().reset("one prompt"), SchemaMismatch, "list"),
        (lambda: TextEnv().reset(["p"], {"answer": [1, 2]}), SchemaMismatch, "'answer' has 2 rows"),
        (lambda: TextEnv().reset(["p"], {"completion": ["x"]}), SchemaMismatch, "supplies"),
        (lambda: TextEnv().close("one id"), TypeError, "list of ids"),
    ],
)
def test_misuse_is_named(use, error, words):
    with pytest.raises(error, match=words):
        use()


def test_a_scorer_that_miscounts_is_a_breach():
    class Short:
        def score(self, batch):
            return Scores([1.0])

    env = TextEnv(Short())
    with pytest.raises(PluginContract, match="2 rewards"):
        act(env, env.reset(["p", "q"]), "x", "y")


def test_echo_env_gives_its_reward_and_the_action():
    env = EchoEnv(reward=0.25)
    assert [(r.observation, r.reward) for r in act(env, env.reset(["p", "q"]), "x", "y")] == [("x", 0.25), ("y", 0.25)]


def test_mock_env_goes_through_the_host_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REWARDHOST_CACHE_DIR", str(tmp_path))
    env = MockRewardEnv()
    as_chat = [{"role": "assistant", "content": "x"}]
    text, chat, other = (result.reward for result in act(env, env.reset(["p"] * 3), "x", as_chat, "\ud800"))
    assert text == chat != other
    assert not list(tmp_path.iterdir())
    handle = weakref.ref(env.scorer)
    del env
    gc.collect()
    assert handle() is None
