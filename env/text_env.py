"""The environment: episodes in memory, and one `score` call for each `step`."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from rewardhost.host import forks
from rewardhost.host.columns import as_list
from rewardhost.host.errors import ConfigError, PluginContract, SchemaMismatch, show
from rewardhost.host.scores import Scorer, Scores

from .episodes import Episode, EpisodeError, EpisodeState, EpisodeStep, Reply, StepResult, Text
from .ids import fresh_ids
from .splitmix import SplitMix64, output


@dataclass(slots=True)
class _Stored:
    names: tuple[str, ...]
    values: tuple[Any, ...]
    """Its row of the columns `names`, of which the first is the prompt."""
    seed: int
    history: tuple[tuple[Text, Text], ...] = ()
    done: bool = False


class TextEnv:
    """Episodes of `max_turns` steps, each scored by `scorer`. Safe to use from many threads.

    For a conversation, override `respond`.
    """

    def __init__(self, scorer: Scorer | None = None, max_turns: int = 1, seed: int = 0) -> None:
        if scorer is not None and not callable(getattr(scorer, "score", None)):
            raise ConfigError(f"the scorer should be a handle, a Pipeline or None, not {show(scorer)}")
        if type(max_turns) is not int or max_turns < 1:
            raise ConfigError(f"max_turns should be a whole number from 1 up, not {show(max_turns)}")
        if not hasattr(seed, "__index__"):
            raise ConfigError(f"the seed should be a whole number, not {show(seed)}")
        self.scorer = scorer
        self.max_turns = max_turns
        self._seeds = SplitMix64(int(seed))
        self._episodes: dict[str, _Stored] = {}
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
            stored = map(_Stored, repeat(tuple(table)), zip(*table.values(), strict=True), self._seeds.take(count))
            self._episodes.update(zip(ids, stored, strict=True))
        return list(map(Episode, ids, table["prompt"], [{} for _ in ids]))

    def step(self, steps: Iterable[EpisodeStep]) -> list[StepResult]:
        """Take one turn in each episode. If this raises, no episode has changed."""
        steps = list(steps)
        try:
            ids = [step.episode_id for step in steps]
        except AttributeError:
            raise TypeError(f"step takes a list of EpisodeStep(id, action), not {show(steps)}") from None
        actions = [step.action for step in steps]
        episodes = self._claim(ids)
        try:
            scores = self._score(episodes, actions) if ids else Scores([])
            results = self._results(ids, episodes, actions, scores)
            for episode, action, result in zip(episodes, actions, results, strict=True):
                if result.done:
                    episode.done = True
                else:
                    episode.history += ((action, result.observation),)
            return results
        finally:
            self._stepping.difference_update(ids)

    def close(self, ids: Iterable[str] | None = None) -> None:
        """Forget these episodes, or all of them. An id that is not open is ignored."""
        if isinstance(ids, str):
            raise TypeError("close takes a list of ids, not one id")
        for episode_id in list(self._episodes) if ids is None else ids:
            self._episodes.pop(episode_id, None)

    def respond(self, episode: EpisodeState, action: Text, reward: float | None) -> Reply:
        """The next observation, and whether the task is finished. One that is not by `max_turns` is truncated.

        Work from `episode` and keep no state of your own, so that a step which raises can be retried.
        """
        return Reply(episode.prompt, done=episode.turn == self.max_turns)

    def _claim(self, ids: list[str]) -> list[_Stored]:
        with self._lock:
            try:
                episodes = [self._episodes[episode_id] for episode_id in ids]
            except KeyError as error:
                raise EpisodeError(error.args[0], "not open") from None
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

    def _score(self, episodes: list[_Stored], actions: list[Text]) -> Scores:
        if self.scorer is None:
            return Scores([None] * len(actions))
        layouts = [episode.names for episode in episodes]
        if layouts.count(layouts[0]) == len(layouts):
            rows = [episode.values for episode in episodes]
            batch = {name: [row[index] for row in rows] for index, name in enumerate(layouts[0])}
        else:
            tables = [dict(zip(episode.names, episode.values, strict=True)) for episode in episodes]
            batch = {name: [table.get(name) for table in tables] for names in dict.fromkeys(layouts) for name in names}
        batch["completion"] = actions
        scores = self.scorer.score(batch)
        if len(scores.rewards) != len(actions):
            raise PluginContract(f"{len(actions)} rewards, one an episode", str(len(scores.rewards)))
        return scores

    def _results(
        self, ids: list[str], episodes: list[_Stored], actions: list[Text], scores: Scores
    ) -> list[StepResult]:
        limit = self.max_turns
        turns = [len(episode.history) + 1 for episode in episodes]
        nonces = map(output, [episode.seed for episode in episodes], turns)
        infos: list[dict[str, Any]] = [{"turn": t, "nonce": n} for t, n in zip(turns, nonces, strict=True)]
        for name, values in scores.columns.items():
            for info, value in zip(infos, values, strict=True):
                info.setdefault(name, value)
        faults: dict[int, list[Any]] = {}
        for fault in scores.faults:
            infos[fault.row]["faults"] = faults.setdefault(fault.row, [])
            faults[fault.row].append({"kind": fault.kind, "message": fault.message, "step": fault.step})

        # What `respond` would say unless it is overridden, without building its arguments.
        prompts, done = [episode.values[0] for episode in episodes], [turn >= limit for turn in turns]
        results = list(map(StepResult, ids, prompts, scores.rewards, done, repeat(False), infos))
        if getattr(self.respond, "__func__", None) is not TextEnv.respond:
            self._respond_to_each(episodes, actions, results)
        return results

    def _respond_to_each(self, episodes: list[_Stored], actions: list[Text], results: list[StepResult]) -> None:
        for episode, action, result in zip(episodes, actions, results, strict=True):
            state = EpisodeState(result.episode_id, episode.history, result.info, episode.names, episode.values)
            reply = self.respond(state, action, result.reward)
            if not isinstance(reply, Reply):
                raise TypeError(f"respond should return a Reply, not {show(reply)}")
            result.observation = reply.observation
            if reply.done:
                result.done = True
            else:
                result.truncated = result.done
            if reply.info:
                result.info.update(reply.info)
