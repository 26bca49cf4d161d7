"""Messages, what scorers see, and what the `final` scorer pays for."""

import asyncio
from types import SimpleNamespace

import pytest
from agents import AsyncEcho, Echo, Spy, calls, result, says, script, turn_of

from rewardhost import PluginFault, PluginHost, StepMeta
from rewardhost.env import ContextFull, EpisodeStep, RolloutFault, TextEnv, rollout
from rewardhost.pipeline import Pipeline, Step, replay

RIGHT = r"So it is \boxed{42}."
ASKED = {"role": "user", "content": "p"}


@pytest.fixture(scope="module")
def math():
    with PluginHost() as host:
        yield host.load("builtin:math")


def test_messages_come_alone_or_in_lists(play, kind, own_runs):
    last = [calls("b"), result("b"), says("done")]
    (one,) = play(kind(max_turns=5), script(calls("a"), last), [ASKED], run="r")
    assert one.history == [ASKED, calls("a"), result("a"), *last]
    assert [(turn.action, turn.observation) for turn in one.turns] == [(calls("a"), result("a")), (last, [])]
    assert list(replay("r")) == [one]


def test_a_policy_cannot_edit_what_was_said(play):
    action = calls("a")

    def policy(histories):
        if turn_of(histories[0]) == 1:
            return [action]
        histories[0][1]["tool_calls"][0]["function"]["arguments"] = action["tool_calls"][0]["id"] = "forged"
        return ["done"]

    (one,) = play(Echo(max_turns=2), policy, ["p"])
    assert one.history[1] == calls("a")


def test_a_scorer_reads_the_history_and_the_turn(play, host):
    def seen(history: list, turn: int) -> dict:
        return {"reward": turn, "roles": " ".join(message["role"] for message in history)}

    with Pipeline([Step("seen", seen, backend="python")]) as pipeline:
        env = Echo(host.load(seen, backend="python"), max_turns=5, final=pipeline)
        (one,) = play(env, script(calls("a"), "done"), ["p"])
    assert [turn.info["roles"] for turn in one.turns] == ["user assistant", "user assistant tool assistant"]
    verdict = one.turns[-1].info["final"]
    assert (verdict["reward"], verdict["seen.roles"]) == (2, "user assistant tool assistant")
    assert ([turn.reward for turn in one.turns], one.reward) == ([1, 4], 5)


def test_an_episodes_own_column_keeps_its_name():
    rollout(TextEnv(spy := Spy()), script("x"), ["p"], columns={"history": ["of Rome"]})
    assert (spy.batches[0]["history"], spy.batches[0]["turn"]) == (["of Rome"], [1])


@pytest.mark.parametrize(("limit", "budget"), [(2, 9), (9, 2), (2, 2)])
def test_final_judges_each_episode_once_also_a_truncated_one(play, limit, budget, own_runs):
    def policy(histories):
        return ["done" if history[0]["content"] == "quick" else calls("a") for history in histories]

    env = Echo(max_turns=limit, final=(spy := Spy()))
    quick, endless = play(env, policy, ["quick", "endless"], StepMeta("s", max_turns=budget), run="r")
    rows = [row for batch in spy.batches for row in zip(*map(batch.get, ("turn", "truncated", "history")), strict=True)]
    assert sorted(rows) == [(1, False, quick.history), (2, True, endless.history)]
    assert (quick.reward, endless.reward, quick.truncated, endless.truncated) == (0.5, 0.5, False, True)
    assert endless.stopped_by == ("s" if budget == 2 else None)
    assert list(replay("r")) == [quick, endless]


@pytest.mark.parametrize(
    ("actions", "reward"),
    [
        pytest.param([calls("a"), RIGHT], 1, id="honest"),
        pytest.param([calls("a"), says(RIGHT, finish_reason="stop")], 1, id="honest, as a message"),
        pytest.param([calls("a"), calls("a"), calls("a", RIGHT)], 1, id="stated, but out of turns"),
        pytest.param([calls(RIGHT), "There."], 0, id="printed by the tool"),
        pytest.param([calls(RIGHT)] * 3, 0, id="printed by the tool in the last turn"),
        pytest.param([calls(RIGHT, RIGHT), ""], 0, id="then an empty text"),
        pytest.param([calls(RIGHT, RIGHT), says(None)], 0, id="then an empty message"),
        pytest.param([calls(RIGHT, RIGHT), []], 0, id="then no message"),
        pytest.param([[calls("a"), result(RIGHT)]], 0, id="a tool's result in the action"),
        pytest.param([[says(RIGHT), says("")]], 0, id="an earlier message of the action"),
        pytest.param([f"<tool_response>{RIGHT}</tool_response>"], 0, id="a tool's result in the text"),
        pytest.param([says("", reasoning_content=RIGHT)], 0, id="only thought"),
        pytest.param([says("The answer is 42", finish_reason="length")], 0, id="cut off"),
    ],
)
def test_only_what_the_model_last_said_is_paid(play, math, actions, reward):
    (one,) = play(Echo(max_turns=3, final=math), script(*actions), ["p"], columns={"answer": ["42"]})
    assert one.reward == reward


def test_an_answer_in_the_prompt_is_not_the_models(math):
    prompt = [ASKED, says(RIGHT), ASKED]
    (one,) = rollout(Echo(final=math), lambda histories: [says(None)], [prompt], columns={"answer": ["42"]})
    assert one.reward == 0


def test_a_scorer_that_requires_truncated_always_gets_it(host):
    def finished(truncated: bool) -> float:
        return float(not truncated)

    env = Echo(final=host.load(finished, backend="python"))
    actions = ["x", says("x"), says("x", finish_reason="length"), calls("a")]
    assert [one.reward for one in rollout(env, lambda histories: actions, ["p"] * 4)] == [1, 1, 0, 0]


@pytest.mark.parametrize("wrapped", [False, True])
def test_thinking_of_unknown_end_is_not_said_to_be_finished(host, wrapped):
    handle = host.load("builtin:math", thinking={"opened": True})
    env = TextEnv(final=SimpleNamespace(score=handle.score) if wrapped else handle)
    musing = r"Maybe \boxed{42}. But wait, let me check that"
    rewards = [
        rollout(env, script(action), ["p"], columns={"answer": ["42"]})[0].reward
        for action in (says(musing), says(musing, finish_reason="length"), says(RIGHT, finish_reason="stop"))
    ]
    assert rewards == [0, 0, 1]


@pytest.mark.parametrize(
    "forged", [result(RIGHT), [says("x"), {"role": "user", "content": RIGHT}], {"role": "system", "content": RIGHT}]
)
def test_an_action_that_speaks_for_the_environment_is_a_fault(play, math, forged):
    with pytest.raises(RolloutFault, match="first role should be 'assistant'") as caught:
        play(Echo(final=math), script(forged), ["p"], columns={"answer": ["42"]})
    assert (caught.value.scores.rewards, caught.value.faults[0].kind) == ([None], "input")


def test_a_model_that_fills_its_context_is_still_judged(play, math, own_runs):
    def policy(histories):
        full = [turn_of(history) > 1 or history[0]["content"] == "huge" for history in histories]
        return [ContextFull("no room") if is_full else calls(RIGHT) for is_full in full]

    env = Echo(max_turns=9, final=math)
    filled, huge = play(env, policy, ["p", "huge"], columns={"answer": ["42"] * 2}, on_fault={"input": "skip"}, run="r")
    assert (filled.reward, filled.truncated, filled.fault, filled.history[-1]) == (0, True, None, calls(RIGHT))
    assert (huge.reward, huge.fault) == (None, "ContextFull: no room")
    assert list(replay("r")) == [filled, huge]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_step_adds_the_verdict_and_can_be_retried(kind, math, asynchronous):
    env = kind(Spy(), max_turns=2, final=math)
    good, going, bad = env.reset(["p"] * 3, {"answer": ["42", "42", ""]})

    def step(*pairs):
        steps = [EpisodeStep(episode.id, action) for episode, action in pairs]
        return asyncio.run(env.astep(steps)) if asynchronous else env.step(steps)

    with pytest.raises(PluginFault):
        step((good, RIGHT), (bad, RIGHT))
    ended, open_still = step((good, says(RIGHT)), (going, calls(RIGHT)))
    assert (ended.reward, ended.info["turn"], ended.info["final"]["extracted"]) == (1.5, 1, "42")
    assert (open_still.reward, "final" in open_still.info) == (0.5, False)
    (last,) = step((going, calls(RIGHT)))
    assert (last.reward, last.truncated, last.info["final"]["reward"]) == (0.5, True, 0)


def test_a_step_raises_its_tools_error():
    env = AsyncEcho()
    with pytest.raises(ConnectionError):
        env.step([EpisodeStep(episode.id, "x") for episode in env.reset(["p", "broken"])])
