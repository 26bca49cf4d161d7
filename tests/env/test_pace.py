"""Who waits for whom. Each test would hang, or count wrongly, if episodes were scheduled otherwise."""

import asyncio
import os
import random
import signal
import threading
import time

import pytest
from agents import WAYS, AsyncEcho, Echo, Spy, calls, made_async, script, within_reason

from rewardhost import ConfigError, StepMeta
from rewardhost.env import EpisodeStep, Reply, TextEnv, arollout, rollout
from rewardhost.pipeline import Pipeline, Step, replay

ALWAYS = script(*["x"] * 9)


class Jittery(TextEnv):
    async def respond(self, episode, action, reward):
        await asyncio.sleep(random.random() / 200)
        return Reply(str(episode.info["nonce"]), done=episode.info["nonce"] % 4 == 0)


@pytest.mark.parametrize("policy", [ALWAYS, made_async(ALWAYS)])
def test_an_episode_does_not_wait_for_a_slow_one(host, policy):
    quick_is_done = asyncio.Event()

    class Uneven(TextEnv):
        async def respond(self, episode, action, reward):
            if episode.prompt == "slow":
                await quick_is_done.wait()
            elif episode.turn == 4:
                quick_is_done.set()
            return Reply("on")

    env = Uneven(host.load("builtin:exact_match"), max_turns=4)
    played = within_reason(arollout(env, policy, ["slow", "quick"], columns={"answer": ["x", "y"]}))
    assert [(one.prompt, one.reward) for one in played] == [("slow", 4), ("quick", 0)]


@pytest.mark.parametrize(("settings", "limit"), [({}, 256), ({"max_in_flight": 3}, 3)])
def test_so_many_are_in_flight_and_no_more(play, settings, limit):
    held = []

    class Crowded(TextEnv):
        inside, full = 0, asyncio.Event()

        async def respond(self, episode, action, reward):
            self.inside += 1
            held.append(self.inside)
            if self.inside == limit:
                asyncio.get_running_loop().call_later(0.02, self.full.set)
            await self.full.wait()
            self.inside -= 1
            return Reply("", done=True)

    play(Crowded(), ALWAYS, ["p"] * 300, timeout=20, **settings)
    assert (len(held), max(held)) == (300, limit)


def test_plain_tools_run_side_by_side_off_the_loop():
    everyone = threading.Barrier(16, timeout=20)

    class Blocking(TextEnv):
        def respond(self, episode, action, reward):
            return Reply(str(everyone.wait()), done=True)

    played = within_reason(arollout(Blocking(), ALWAYS, ["p"] * 16))
    assert {one.turns[0].observation for one in played} == set(map(str, range(16)))


def test_scoring_is_merged(host):
    def sizes(completions):
        time.sleep(0.02)
        return [len(completions)] * len(completions)

    env = AsyncEcho(spy := Spy(0), final=host.load(sizes, backend="python", independent=True))
    played = within_reason(arollout(env, made_async(ALWAYS), ["p"] * 200))
    assert len(spy.batches) < 20 and sum(1 / one.reward for one in played) < 20


def test_a_plain_policy_gets_batches_one_at_a_time_even_from_two_rollouts():
    class Model:
        def __init__(self):
            self.busy, self.sizes = threading.Lock(), []

        def generate(self, histories):
            assert self.busy.acquire(blocking=False)
            self.sizes.append(len(histories))
            time.sleep(0.01)
            self.busy.release()
            return ALWAYS(histories)

    async def both():
        return await asyncio.gather(*(arollout(Jittery(max_turns=3), model.generate, ["p"] * 64) for _ in range(2)))

    model = Model()
    first, second = within_reason(both())
    assert sum(model.sizes) == sum(len(one.turns) for one in first + second)  # so none was asked for again
    assert max(model.sizes) == 64


def test_rollout_calls_a_plain_policy_on_its_own_thread_with_every_episode_in_play():
    seen = []

    def policy(histories):
        seen.append((threading.current_thread(), len(histories)))
        return ALWAYS(histories)

    played = rollout(Jittery(max_turns=3), policy, ["p"] * 30)
    assert seen == [(threading.current_thread(), sum(len(one.turns) > n for one in played)) for n in range(3)]


def test_a_seed_replays_whatever_the_timing(own_runs):
    meta = StepMeta("s", max_turns=3)
    plays = [
        play(Jittery(Spy(), max_turns=9, seed=5, final=Spy()), ALWAYS, ["p"] * 40, meta, max_in_flight=7, run=f"r{n}")
        for n, play in enumerate(WAYS.values())
    ]
    assert all(played == plays[0] == list(replay(f"r{n}")) for n, played in enumerate(plays))
    assert {(len(one.turns), one.stopped_by) for one in plays[0]} == {(1, None), (2, None), (3, None), (3, "s")}


@pytest.mark.parametrize("grouping", [{}, {"group_by": "prompt"}])
def test_a_scorer_that_compares_rows_gets_whole_groups(play, host, grouping):
    def peers(prompts, completions):
        return [prompts.count(prompt) for prompt in prompts]

    with Pipeline([Step("peers", peers, backend="python", **grouping)]) as pipeline:
        judged = play(Jittery(max_turns=3, final=pipeline), ALWAYS, ["p", "q"] * 8, max_in_flight=3)
    assert {one.reward for one in judged} == {8}
    scorer = host.load(peers, backend="python", **grouping)
    played = play(Jittery(scorer, max_turns=3), ALWAYS, ["p"] * 16, max_in_flight=3)
    in_play = [sum(len(one.turns) > n for one in played) for n in range(3)]
    assert all([turn.reward for turn in one.turns] == in_play[: len(one.turns)] for one in played)


@pytest.mark.parametrize("policy", [ALWAYS, made_async(ALWAYS), lambda histories: made_async(ALWAYS)(histories)])
def test_rollout_and_step_work_where_a_loop_is_running(kind, policy):
    async def cell():
        env = kind(Spy())
        (episode,) = env.reset(["p"])
        return rollout(env, policy, ["p"])[0].reward, env.step([EpisodeStep(episode.id, "x")])[0].reward

    assert within_reason(cell()) == (0.5, 0.5)


def test_rollouts_share_a_loop_but_not_with_a_forked_child():
    loops = set()

    async def policy(histories):
        loops.add(asyncio.get_running_loop())
        return ["x"]

    for _ in range(2):
        rollout(Echo(), policy, ["p"])
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            rollout(Echo(), policy, ["p"])
        finally:
            os._exit(len(loops))
    assert (len(loops), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == (1, 2)


def test_a_blocking_rollout_inside_an_async_policy_is_refused():
    async def policy(histories):
        return [rollout(AsyncEcho(), ALWAYS, ["p"])[0].turns[0].action]

    with pytest.raises(ConfigError, match="await `arollout`"):
        rollout(Echo(), policy, ["p"])


@pytest.mark.parametrize("place", ["policy", "plain policy", "tool", "plain tool", "scorer", "plugin"])
def test_cancelling_leaves_nothing_behind(place, host, own_runs):
    began, inside, leave = threading.Event(), [], threading.Event()

    async def wait(*_):
        began.set()
        await asyncio.Event().wait()

    async def plugin(completion: str) -> float:
        await wait()

    def block(*_):
        inside.append(1)
        began.set()
        leave.wait(20)
        inside.pop()
        raise RuntimeError("too late")

    env = Echo(host.load(plugin, backend="python") if place == "plugin" else Spy(), max_turns=3)
    if place == "scorer":
        env.scorer.score = block
    env.respond = {"tool": wait, "plain tool": block}.get(place, env.respond)
    policy = {"policy": wait, "plain policy": block}.get(place, made_async(script(calls("a"))))

    async def main():
        before = asyncio.all_tasks()
        task = asyncio.create_task(arollout(env, policy, ["p"] * 20, max_in_flight=8, on_fault=0, run="r"))
        await asyncio.to_thread(began.wait, 20)
        task.cancel()
        asyncio.get_running_loop().call_later(0.05, leave.set)
        with pytest.raises(asyncio.CancelledError):
            await task
        return asyncio.all_tasks() - before, len(inside), env.open_episodes

    assert within_reason(main()) == (set(), 0, 0)
    assert not any(one.done or one.reward is not None for one in replay("r"))


def test_ctrl_c_ends_an_async_policy_before_rollout_returns():
    ended = []

    async def policy(histories):
        try:
            await asyncio.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    env = Echo()
    with pytest.raises(KeyboardInterrupt):
        rollout(env, policy, ["p"])
    assert (ended, env.open_episodes) == ([True], 0)
