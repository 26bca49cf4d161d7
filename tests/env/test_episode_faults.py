import asyncio
import pickle

import pytest
from agents import Echo, Spy, calls, script, within_reason

from rewardhost import BadInput, ConfigError, Fault, PluginBroken, PluginFault, Scores, StepMeta
from rewardhost.env import Reply, RolloutFault, TextEnv, arollout, rollout
from rewardhost.pipeline import replay

TWO_TURNS = script(calls("a"), "done")


def picky(histories):
    if any(history[0]["content"] == "poison" for history in histories):
        raise RuntimeError("HTTP 500")
    return TWO_TURNS(histories)


def test_the_others_finish_and_then_it_raises(play, kind, own_runs):
    env = kind(max_turns=3, final=Spy())
    with pytest.raises(RolloutFault, match=r"2 of 4 episodes \(2 raised\).*Episode 1: ConnectionError") as caught:
        play(env, picky, ["p", "broken", "poison", "q"], run="r")
    assert isinstance(caught.value.__cause__, ConnectionError)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.scores.rewards == [0.5, None, None, 0.5]
    assert [(fault.row, "Traceback" in fault.message) for fault in error.faults] == [(1, True), (2, True)]
    _, broken, poisoned, _ = error.trajectories
    assert (broken.done, broken.history[-1], poisoned.fault) == (False, calls("a"), "RuntimeError: HTTP 500")
    assert (list(replay("r")), env.open_episodes) == (error.trajectories, 0)


@pytest.mark.parametrize(("on_fault", "reward"), [("skip", None), (-1, -1), ({"raised": 0}, 0)])
def test_a_fault_passes_if_asked_but_never_silently(play, on_fault, reward, caplog, own_runs):
    env = Echo(Spy(), max_turns=3)
    trajectories = play(env, picky, ["p", "broken", "poison"], on_fault=on_fault, run="r")
    assert [one.reward for one in trajectories] == [1, reward, reward]
    assert list(replay("r")) == trajectories
    (logged,) = [record for record in caplog.records if record.name == "rewardhost.faults"]
    assert logged.rows == 2 and "the tool is down" in logged.getMessage()


def test_the_cause_is_not_logged_for_a_private_rollout(caplog):
    rollout(Echo(), TWO_TURNS, ["broken"], StepMeta("secret").without_journal(), on_fault="skip")
    assert "1 row faulted" in caplog.text and "the tool is down" not in caplog.text


def test_faults_cannot_pass_without_end_over_many_rollouts():
    env = Echo()
    for _ in range(5):
        assert {one.reward for one in rollout(env, TWO_TURNS, ["broken"] * 100, on_fault=0)} == {0}
    with pytest.raises(PluginBroken, match="max_fault_share"):
        rollout(env, TWO_TURNS, ["broken"], on_fault=0)
    assert rollout(env, TWO_TURNS, ["broken"], on_fault=0, max_fault_share=1)[0].reward == 0


def test_faults_have_kinds():
    class Moody(TextEnv):
        async def respond(self, episode, action, reward):
            if episode.prompt == "bad":
                raise BadInput("no such database")
            waited = asyncio.get_running_loop().create_future()
            if episode.prompt == "cancelled":
                waited.cancel()
            await waited

    on_fault = {"timeout": 1, "input": 2, "raised": 3}
    played = rollout(Moody(), script("x"), ["hangs", "bad", "cancelled"], on_fault=on_fault, timeout=0.05)
    assert [one.reward for one in played] == [1, 2, 3]
    with pytest.raises(RolloutFault, match="1 timeout"):
        rollout(Moody(), script("x"), ["hangs", "bad"], on_fault={"input": 0}, timeout=0.05)


def test_a_tool_may_raise_stop_iteration(play):
    class Exhausted(TextEnv):
        def respond(self, episode, action, reward):
            return next(iter(()))

    assert play(Exhausted(), script("x"), ["p"], on_fault="skip")[0].fault.startswith("StopIteration")


def test_a_batch_is_narrowed_to_its_bad_histories():
    prompts = ["poison"] * 40 + ["p"] * 59 + ["poison"]
    played = rollout(Echo(max_turns=2), picky, prompts, on_fault="skip")
    assert [one.done for one in played] == [prompt == "p" for prompt in prompts]


def test_a_policy_that_always_fails_is_not_asked_for_every_episode():
    sizes = []
    with pytest.raises(RolloutFault, match="1000 of 1000"):
        rollout(Echo(), lambda histories: sizes.append(len(histories)) or 1 / 0, ["p"] * 1000)
    assert sizes == [1000] + [1] * 24


@pytest.mark.parametrize("role", ["scorer", "final"])
def test_a_scorers_fault_follows_the_scorers_own_setting(play, host, role):
    def outcome(on_fault):
        other = {"scorer": "final", "final": "scorer"}[role]
        env = Echo(**{role: host.load("builtin:numeric_answer", on_fault=on_fault), other: Spy()})
        return [one.reward for one in play(env, script("4"), ["p", "q"], columns={"answer": ["4", ""]}, on_fault=0)]

    assert (outcome("skip"), outcome(-1)) == ([1.5, None], [1.5, -0.5])
    with pytest.raises(RolloutFault, match="the scorer's on_fault") as caught:
        outcome("raise")
    assert (caught.value.scores.rewards, caught.value.faults[0].kind) == ([1.5, None], "input")


def test_a_fault_in_a_merged_call_stays_with_its_episode(play):
    class Own:
        def score(self, batch):
            rewards = [None if prompt == "bad" else 1.0 for prompt in batch["prompt"]]
            faults = [Fault(row, "raised", "no") for row, reward in enumerate(rewards) if reward is None]
            if faults:
                raise PluginFault("faulted", Scores(rewards, faults=faults))
            return Scores(rewards)

    with pytest.raises(RolloutFault) as caught:
        play(TextEnv(Own(), max_turns=2), script("a", "b"), ["p", "q", "bad", "r"])
    assert caught.value.scores.rewards == [2, 2, None, 2]


def test_nothing_softens_a_fatal_error_and_it_ends_the_other_episodes(own_runs):
    async def policy(histories):
        if histories[0][0]["content"] == "waits":
            await asyncio.Event().wait()
        raise ConfigError("a wrong key")

    async def main():
        before = asyncio.all_tasks()
        with pytest.raises(ConfigError, match="a wrong key"):
            await arollout(Echo(), policy, ["waits", "p"], on_fault=0, run="r")
        return asyncio.all_tasks() - before

    assert within_reason(main()) == set()
    assert [(one.reward, one.fault) for one in replay("r")] == [(None, "ConfigError: a wrong key")] * 2


@pytest.mark.parametrize("reply", ["text", Reply(None), Reply({"content": "no role"})])
def test_a_wrong_reply_is_a_bug_and_no_fault(play, reply):
    class Wrong(TextEnv):
        def respond(self, episode, action, reward):
            return reply

    with pytest.raises(TypeError, match="should"):
        play(Wrong(), script("x"), ["p", "q"], on_fault=0)


@pytest.mark.parametrize("setting", [{"on_fault": "ignore"}, {"max_in_flight": 0}, {"timeout": -1}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        rollout(Echo(), TWO_TURNS, ["p"], **setting)
