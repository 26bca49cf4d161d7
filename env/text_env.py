"""The environment: episodes in memory, and one `score` call for each `step`."""

import threading
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

from rewardhost.host import forks
from rewardhost.host.columns import as_list
from rewardhost.host.errors import ConfigError, SchemaMismatch, show
from rewardhost.host.fault_watch import FaultWatch
from rewardhost.host.scores import Scorer, Scores

from .calling import Caller, LoopCaller
from .episodes import Episode, EpisodeError, EpisodeState, EpisodeStep, Reply, StepResult, StoredEpisode
from .faults import Failure, scorer_failures
from .ids import fresh_ids
from .messages import Text, is_text
from .scoring import Scored, batch_for
from .splitmix import SplitMix64, output
from .trajectory import add_verdict
from .waiting import run_here


class TextEnv:
    """Episodes of `max_turns` steps. Safe to use from many threads.

    `scorer` scores each turn, and `final` each episode that has ended. For a conversation, override `respond`.
    """

    def __init__(
        self, scorer: Scorer | None = None, max_turns: int = 1, seed: int = 0, *, final: Scorer | None = None
    ) -> None:
        for name, given in (("the scorer", scorer), ("final", final)):
            if given is not None and not callable(getattr(given, "score", None)):
                raise ConfigError(f"{name} should be a handle, a Pipeline or None, not {show(given)}")
        if type(max_turns) is not int or max_turns < 1:
            raise ConfigError(f"max_turns should be a whole number from 1 up, not {show(max_turns)}")
        if not hasattr(seed, "__index__"):
            raise ConfigError(f"the seed should be a whole number, not {show(seed)}")
        self.scorer = scorer
        self.final = final
        self.max_turns = max_turns
        self._seeds = SplitMix64(int(seed))
        self._episodes: dict[str, StoredEpisode] = {}
        self._watches: dict[object, FaultWatch] = {}
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._stepping: set[str] = set()

    @property
    def open_episodes(self) -> int:
        return len(self._episodes)

    def reset(self, prompts: Sequence[Text], columns: Mapping[str, Any] | None = None) -> list[Episode]:
        """Open an episode for each prompt. `columns` go to the scorer beside `prompt` and `completion`."""
        table = {"prompt": as_list("prompt", prompts)}
        count = len(table["prompt"])
        for name, values in ({} if columns is None else columns).items():
            if name in ("prompt", "completion"):
                raise SchemaMismatch(f"the environment supplies the column {name!r}, so leave it out of `columns`")
            table[name] = as_list(name, values)
            if len(table[name]) != count:
                raise SchemaMismatch(f"there are {count} prompts, but column {name!r} has {len(table[name])} rows")
        ids = fresh_ids(count)
        with self._lock:
            rows = zip(*table.values(), strict=True)
            stored = map(StoredEpisode, repeat(tuple(table)), rows, self._seeds.take(count))
            self._episodes.update(zip(ids, stored, strict=True))
        return list(map(Episode, ids, table["prompt"], [{} for _ in ids]))

    def step(self, steps: Iterable[EpisodeStep]) -> list[StepResult]:
        """Take one turn in each episode. If this raises, no episode has changed."""
        return run_here(self._step(steps, Caller()))

    async def astep(self, steps: Iterable[EpisodeStep]) -> list[StepResult]:
        """`step`, without blocking the event loop."""
        async with LoopCaller() as caller:
            return await self._step(steps, caller)

    def close(self, ids: Iterable[str] | None = None) -> None:
        """Forget these episodes, or all of them. An id that is not open is ignored."""
        if isinstance(ids, str):
            raise TypeError("close takes a list of ids, not one id")
        for episode_id in list(self._episodes) if ids is None else ids:
            self._episodes.pop(episode_id, None)

    def respond(self, episode: EpisodeState, action: Text, reward: float | None) -> Reply | Awaitable[Reply]:
        """The next observation, and whether the task is finished. One that is not by `max_turns` is truncated.

        It may be `async`. Work from `episode` and keep no state of your own: a step which raises can be retried, and
        many episodes may be answered at once.
        """
        return Reply(episode.prompt, done=episode.turn == self.max_turns)

    # These three are for a rollout, in which one episode may fail while the others go on.

    async def take_turn(
        self, ids: list[str], actions: list[Text], caller: Caller
    ) -> tuple[list[StepResult], dict[int, Failure]]:
        """A step without `final`. An episode that fails has its failure, and a result with no observation."""
        episodes = self._claim(ids)
        try:
            results, scored = await self._score(ids, episodes, actions, caller)
            failures = scorer_failures(scored)
            for row, failure in (await self._respond(episodes, actions, results, caller, failures)).items():
                failures[row] = failure
                fault = {"kind": failure.kind, "message": failure.message, "step": None}
                results[row].info.setdefault("faults", []).append(fault)
            for row in failures:
                results[row] = replace(results[row], observation=[], reward=None, done=True)
            _commit(episodes, actions, results)
            return results, failures
        finally:
            self._stepping.difference_update(ids)

    async def judge_ended(self, ids: list[str], truncated: list[bool], caller: Caller) -> Scored:
        """What `final` makes of episodes that take no more turns."""
        episodes = self._find(ids)
        before = [replace(episode, history=episode.history[:-1]) for episode in episodes]
        return await _scored(self.final, before, [episode.history[-1][0] for episode in episodes], caller, truncated)

    def fault_watch(self, step: str, max_share: float, private: bool) -> FaultWatch:
        """It lasts from one rollout to the next, so that many small ones cannot fault without end."""
        if (key := (step, max_share, private)) not in self._watches:
            self._watches[key] = FaultWatch(max_share, step=step, private=private)
        return self._watches[key]

    async def _step(self, steps: Iterable[EpisodeStep], caller: Caller) -> list[StepResult]:
        steps = list(steps)
        try:
            ids = [step.episode_id for step in steps]
        except AttributeError:
            raise TypeError(f"step takes a list of EpisodeStep(id, action), not {show(steps)}") from None
        actions = [step.action for step in steps]
        episodes = self._claim(ids)
        try:
            results, scored = await self._score(ids, episodes, actions, caller)
            if scored.error:
                raise scored.error
            for failure in (await self._respond(episodes, actions, results, caller, {})).values():
                raise failure.error
            if self.final is not None:
                await self._judge(episodes, actions, results, caller)
            _commit(episodes, actions, results)
            return results
        finally:
            self._stepping.difference_update(ids)

    def _find(self, ids: list[str]) -> list[StoredEpisode]:
        try:
            return [self._episodes[episode_id] for episode_id in ids]
        except KeyError as error:
            raise EpisodeError(error.args[0], "not open") from None

    def _claim(self, ids: list[str]) -> list[StoredEpisode]:
        with self._lock:
            episodes = self._find(ids)
            claimed = set(ids)
            if len(claimed) < len(ids) or not self._stepping.isdisjoint(claimed):
                seen = self._stepping.copy()
                for episode_id in ids:
                    if episode_id in seen:
                        raise EpisodeError(episode_id, "repeated")
                    seen.add(episode_id)
            if finished := [row for row, episode in enumerate(episodes) if episode.done]:
                raise EpisodeError(ids[finished[0]], "finished")
            self._stepping |= claimed
        return episodes

    async def _score(
        self, ids: list[str], episodes: list[StoredEpisode], actions: list[Text], caller: Caller
    ) -> tuple[list[StepResult], Scored]:
        """The results are what `respond` would make them unless it is overridden, without building its arguments."""
        scored = await _scored(self.scorer, episodes, actions, caller)
        limit = self.max_turns
        turns = [len(episode.history) + 1 for episode in episodes]
        nonces = map(output, [episode.seed for episode in episodes], turns)
        infos: list[dict[str, Any]] = [{"turn": t, "nonce": n} for t, n in zip(turns, nonces, strict=True)]
        scored.add_to(infos)
        prompts, done = [episode.values[0] for episode in episodes], [turn >= limit for turn in turns]
        return list(map(StepResult, ids, prompts, scored.scores.rewards, done, repeat(False), infos)), scored

    async def _respond(
        self,
        episodes: list[StoredEpisode],
        actions: list[Text],
        results: list[StepResult],
        caller: Caller,
        failed: Mapping[int, Failure],
    ) -> dict[int, Failure]:
        """Put the replies into the results of the rows that have not `failed`. Returns those that fail now."""
        if getattr(self.respond, "__func__", None) is TextEnv.respond:
            return {}
        rows = [row for row in range(len(results)) if row not in failed]
        calls = (
            (EpisodeState(result.episode_id, one.history, result.info, one.names, one.values), action, result.reward)
            for row, (one, action, result) in enumerate(zip(episodes, actions, results, strict=True))
            if row not in failed
        )
        failures = {}
        for row, reply in zip(rows, await caller.each(self.respond, calls), strict=True):
            if isinstance(reply, Exception):
                failures[row] = Failure.of(reply)
            else:
                _apply(reply, results[row])
        return failures

    async def _judge(
        self, episodes: list[StoredEpisode], actions: list[Text], results: list[StepResult], caller: Caller
    ) -> None:
        rows = [row for row, result in enumerate(results) if result.done]
        truncated = [results[row].truncated for row in rows]
        ended, last_actions = [episodes[row] for row in rows], [actions[row] for row in rows]
        scored = await _scored(self.final, ended, last_actions, caller, truncated)
        if scored.error:
            raise scored.error
        for row, verdict in zip(rows, scored.verdicts(), strict=True):
            add_verdict(results[row], verdict)


async def _scored(
    scorer: Scorer | None,
    episodes: list[StoredEpisode],
    actions: list[Text],
    caller: Caller,
    stopped: Sequence[bool] = (),
) -> Scored:
    if scorer is None or not episodes:
        return Scored(Scores([None] * len(episodes)))
    return await caller.score(scorer, batch_for(scorer, episodes, actions, stopped))


def _apply(reply: object, result: StepResult) -> None:
    if not isinstance(reply, Reply):
        raise TypeError(f"respond should return a Reply, not {show(reply)}")
    if not is_text(reply.observation):
        raise TypeError(f"an observation should be text or chat messages with roles, not {show(reply.observation)}")
    result.observation = reply.observation
    if reply.done:
        result.done = True
    else:
        result.truncated = result.done
    if reply.info:
        result.info.update(reply.info)


def _commit(episodes: list[StoredEpisode], actions: list[Text], results: list[StepResult]) -> None:
    for episode, action, result in zip(episodes, actions, results, strict=True):
        episode.history += ((action, result.observation),)
        episode.done = result.done
