"""The text environment and `rollout` beside skyrl-gym's GSM8K environments, which are one object an episode."""

import asyncio
import random
import string
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rewardhost import PluginHost, StepMeta
from rewardhost.env import EpisodeStep, Reply, TextEnv, Trajectory, arollout
from rewardhost.pipeline import rollout

from .harness import Result, afresh, compare, medians, table

CASES = [("short", rows) for rows in (1, 64, 1024, 100_000)] + [(kind, 1024) for kind in ("long", "non-ASCII", "chat")]
TURNS = 4
_CYRILLIC = str.maketrans(string.ascii_lowercase, "".join(map(chr, range(0x430, 0x430 + 26))))


def workload(kind: str, rows: int) -> dict[str, list[Any]]:
    """GSM8K rows whose completions end in `#### N`, the only form that skyrl-gym reads."""
    data = table("gsm8k_long.jsonl" if kind == "long" else "gsm8k.jsonl", rows)
    texts: list[Any] = [text.replace("\nA: ", "\n#### ") for text in data["completion"]]
    if kind == "long":
        texts = [f"{text}\n#### {answer}" for text, answer in zip(texts, data["answer"], strict=True)]
    elif kind == "non-ASCII":
        texts = [text.translate(_CYRILLIC) for text in texts]
    elif kind == "chat":
        texts = [[{"role": "assistant", "content": text}] for text in texts]
    return {"prompt": data["prompt"], "completion": texts, "answer": data["answer"]}


def effort(kind: str, rows: int) -> dict[str, int]:
    return {"repeats": 3 if rows > 1024 else 9 if kind == "long" else 21, "calls": max(1, 256 // rows)}


def agree(ours: list[float], theirs: list[float]) -> bool:
    """skyrl-gym compares text, so it misses a few such as `18.00`."""
    return (
        len(ours) == len(theirs)
        and sum((a == 1) != (b == 1) for a, b in zip(ours, theirs, strict=True)) <= len(ours) // 50
    )


def play(env: TextEnv, data: dict[str, list[Any]]) -> list[float | None]:
    ids = [episode.id for episode in env.reset(data["prompt"], {"answer": data["answer"]})]
    results = env.step(map(EpisodeStep, ids, data["completion"]))
    env.close(ids)
    return [result.reward for result in results]


def skyrl_envs(name: str, data: dict[str, list[Any]]) -> list[Any]:
    import skyrl_gym

    envs = [
        skyrl_gym.make(name, extras={"reward_spec": {"ground_truth": a}, "max_turns": TURNS}) for a in data["answer"]
    ]
    for env, prompt in zip(envs, data["prompt"], strict=True):
        env.init([{"role": "user", "content": prompt}])
    return envs


def text_of(completion: Any) -> str:
    return completion if isinstance(completion, str) else completion[-1]["content"]


def skyrl_play(data: dict[str, list[Any]]) -> list[float]:
    envs = skyrl_envs("gsm8k", data)
    rewards = [env.step(text_of(action))["reward"] for env, action in zip(envs, data["completion"], strict=True)]
    for env in envs:
        env.close()
    return rewards


class Retry(TextEnv):
    """The rule of skyrl-gym's multi-turn environment: try again until the answer is right."""

    def respond(self, episode: Any, action: Any, reward: float | None) -> Reply:
        return Reply("Try again.", done=reward == 1)


def scripted(data: dict[str, list[Any]]) -> Callable[[list[Any]], list[str]]:
    said = dict(zip(data["prompt"], map(text_of, data["completion"]), strict=True))
    return lambda histories: [said[history[0]["content"]] for history in histories]


def roll(env: TextEnv, data: dict[str, list[Any]]) -> list[float | None]:
    meta = StepMeta("retry", max_turns=TURNS)
    trajectories = rollout(env, scripted(data), data["prompt"], meta, columns={"answer": data["answer"]})
    return [trajectory.turns[-1].reward for trajectory in trajectories]


def skyrl_roll(data: dict[str, list[Any]]) -> list[float]:
    policy, envs = scripted(data), skyrl_envs("gsm8k_multi_turn", data)
    histories = [[{"role": "user", "content": prompt}] for prompt in data["prompt"]]
    rewards: list[list[float]] = [[] for _ in envs]
    playing = list(range(len(envs)))
    while playing:
        unfinished = []
        for index, action in zip(playing, policy([histories[index] for index in playing]), strict=True):
            result = envs[index].step(action)
            rewards[index].append(result["reward"])
            histories[index] += [{"role": "assistant", "content": action}, *result["observations"]]
            if not result["done"]:
                unfinished.append(index)
        playing = unfinished
    for env in envs:
        env.close()
    return [turns[-1] for turns in rewards]


def crowded(scorer: Any) -> Iterator[Result]:
    envs, memory = [TextEnv(scorer), TextEnv(scorer)], []
    for env, count in zip(envs, (100_000, 10_000), strict=True):
        prompts = ["p"] * count
        tracemalloc.start()
        env.reset(prompts, {"answer": prompts})
        memory.append(tracemalloc.get_traced_memory()[0] / 1e6)
        tracemalloc.stop()
    times = medians([partial(play, env) for env in envs], afresh(workload("short", 1024)), lambda a, b: a == b)
    beside = "10,000 open episodes"
    yield Result("1,024 episodes beside 100,000 open ones", beside, *(t / 1024 * 1e6 for t in times), at_most=1.5)
    yield Result("memory of 100,000 open episodes", beside, *memory, unit="MB", at_most=11)


class SlowTool(TextEnv):
    async def respond(self, episode: Any, action: Any, reward: float | None) -> Reply:
        await asyncio.sleep(episode.columns["waits"][episode.turn - 1])
        return Reply({"role": "tool", "content": "ok"}, done=episode.turn == TURNS)


def agents(scorer: Any, final: Any, episodes: int = 256) -> Result:
    """Both sides are `arollout`, with every turn scored and a verdict at the end. Each wait is 10 to 90 ms."""
    chance = random.Random(0)
    waits = [[chance.uniform(0.01, 0.09) for _ in range(2 * TURNS)] for _ in range(episodes)]
    slowest = max(range(episodes), key=lambda number: sum(waits[number]))
    env = SlowTool(scorer, TURNS, final=final)

    async def policy(histories: list[Any]) -> list[Any]:
        (history,) = histories
        number = int(history[0]["content"])
        await asyncio.sleep(waits[number][TURNS + len(history) // 2])
        return [{"role": "assistant", "content": rf"It is \boxed{{{number}}}."}]

    def side(numbers: list[int], _: None) -> list[Trajectory]:
        columns = {"answer": numbers, "waits": [waits[number] for number in numbers]}
        return asyncio.run(arollout(env, policy, list(map(str, numbers)), columns=columns))

    def check(everyone: list[Trajectory], alone: list[Trajectory]) -> bool:
        return [one.reward for one in everyone + alone] == [TURNS + 1] * (episodes + 1)

    times = medians([partial(side, list(range(episodes))), partial(side, [slowest])], lambda: None, check, repeats=5)
    work = f"`arollout` of {episodes} episodes of {TURNS} turns, with waits of about 50 ms in the policy and the tool"
    return Result(work, "the slowest of them alone", *(t * 1e3 for t in times), unit="ms", at_most=1.3)


def run() -> Iterator[Result]:
    with PluginHost() as host:
        scorer = host.load("builtin:numeric_answer")
        for work, beside, ours, peer in (
            ("`reset`, `step`, `close`", "skyrl-gym's `gsm8k`", partial(play, TextEnv(scorer)), skyrl_play),
            (
                f"`rollout` of up to {TURNS} turns",
                "a loop over `gsm8k_multi_turn`",
                partial(roll, Retry(scorer, 99)),
                skyrl_roll,
            ),
        ):
            for kind, rows in CASES:
                target = 1.5 if (peer, kind, rows) == (skyrl_play, "short", 1024) else None
                yield compare(
                    f"{work}, {kind} rows, {rows:,} a call",
                    beside,
                    ours,
                    peer,
                    fresh=afresh(workload(kind, rows)),
                    check=agree,
                    rows=rows,
                    target=target,
                    **effort(kind, rows),
                )
        yield from crowded(scorer)
        yield agents(scorer, host.load("builtin:math"))
