"""Policies, tools and scorers for the tests of episodes."""

import asyncio

from rewardhost import Scores
from rewardhost.env import Reply, TextEnv, arollout, rollout


def says(content, **more):
    return {"role": "assistant", "content": content, **more}


def calls(code, content=None):
    return says(content, tool_calls=[{"id": "1", "type": "function", "function": {"name": "echo", "arguments": code}}])


def result(content):
    return {"role": "tool", "tool_call_id": "1", "content": content}


def turn_of(history):
    return 1 + sum(message["role"] == "assistant" for message in history)


def script(*actions):
    return lambda histories: [actions[turn_of(history) - 1] for history in histories]


def made_async(policy):
    async def asked(histories):
        await asyncio.sleep(0)
        return policy(histories)

    return asked


class Echo(TextEnv):
    """Its tool gives back its arguments, and fails on the prompt "broken". Any other action ends the episode."""

    def respond(self, episode, action, reward):
        if episode.prompt == "broken":
            raise ConnectionError("the tool is down")
        if isinstance(action, dict) and "tool_calls" in action:
            return Reply(result(action["tool_calls"][0]["function"]["arguments"]))
        return Reply([], done=True)


class AsyncEcho(Echo):
    async def respond(self, episode, action, reward):
        await asyncio.sleep(0)
        return super().respond(episode, action, reward)


class Spy:
    def __init__(self, reward=0.5):
        self.reward = reward
        self.batches = []

    def score(self, batch):
        self.batches.append(batch)
        return Scores([self.reward] * len(batch["completion"]))


def within_reason(coroutine):
    """A test that would wait for ever fails."""
    return asyncio.run(asyncio.wait_for(coroutine, 30))


WAYS = {
    "rollout": rollout,
    "rollout, async policy": lambda env, policy, *a, **k: rollout(env, made_async(policy), *a, **k),
    "arollout": lambda *a, **k: within_reason(arollout(*a, **k)),
    "arollout, async policy": lambda env, policy, *a, **k: within_reason(arollout(env, made_async(policy), *a, **k)),
}
