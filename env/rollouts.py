"""Plays a policy against a text environment."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from operator import attrgetter
from time import perf_counter
from typing import TYPE_CHECKING, Any

from rewardhost.host.columns import as_list
from rewardhost.host.errors import ConfigError, show
from rewardhost.host.events import emit
from rewardhost.host.meta import StepMeta
from rewardhost.host.options import LoadOptions, OnFault

from .calling import MAX_IN_FLIGHT, Caller, LoopCaller, is_async
from .checks import check_rollout, check_turn
from .episodes import ContextFull
from .faults import Failure, apply_on_fault, described, scorer_failures
from .messages import Text
from .policies import Player, Policy
from .scoring import compares_rows
from .text_env import TextEnv
from .trajectory import ENVIRONMENT, POLICY, RESULT_KEYS, Ledger, Trajectory
from .waiting import block_on, map_at_once, run_here

if TYPE_CHECKING:
    from .recording import Recorder

Act = Callable[[list[Trajectory]], Awaitable[list[Text | Exception]]]

_UNNAMED = StepMeta("rollout")
_LINGER = 0.05  # seconds for which a plain policy's batch may keep growing: little beside a call of a model


def rollout(
    env: TextEnv,
    policy: Policy,
    prompts: Sequence[Any],
    meta: StepMeta = _UNNAMED,
    *,
    columns: Mapping[str, Any] | None = None,
    run: str | None = None,
    on_fault: OnFault = "raise",
    max_fault_share: float = 0.5,
    timeout: float | None = None,
    max_in_flight: int = MAX_IN_FLIGHT,
) -> list[Trajectory]:
    """`arollout` for a caller that is not `async`. It also works where an event loop is running.

    With a plain policy, the episodes take their turns together: each turn is one call of it, on this thread.
    """
    options = _options(on_fault, max_fault_share, timeout, max_in_flight)
    game = _Rollout(env, policy, prompts, meta, columns, run, options)
    if is_async(policy):
        block_on(partial(game.play_on_loop, max_in_flight))
    else:
        run_here(game.play_here(max_in_flight))
    return game.conclude()


async def arollout(
    env: TextEnv,
    policy: Policy,
    prompts: Sequence[Any],
    meta: StepMeta = _UNNAMED,
    *,
    columns: Mapping[str, Any] | None = None,
    run: str | None = None,
    on_fault: OnFault = "raise",
    max_fault_share: float = 0.5,
    timeout: float | None = None,
    max_in_flight: int = MAX_IN_FLIGHT,
) -> list[Trajectory]:
    """Play an episode for each prompt, each at its own pace, until it is done or has taken `meta.max_turns` turns.

    The episodes are closed whatever happens.

    Args:
        columns: The episodes' own, as for `TextEnv.reset`.
        run: An id, under which each turn is journaled.
        on_fault: What becomes of an episode whose policy or `respond` fails. It is a plugin's setting of that name.
        max_fault_share: The same, over the environment's latest episodes.
        timeout: Seconds for each call of an `async` policy or `respond`.
        max_in_flight: The most episodes to play at once.
    """
    options = _options(on_fault, max_fault_share, timeout, max_in_flight)
    game = _Rollout(env, policy, prompts, meta, columns, run, options)
    await game.play_on_loop(max_in_flight)
    return game.conclude()


def _options(on_fault: OnFault, max_fault_share: float, timeout: float | None, max_in_flight: int) -> LoadOptions:
    if type(max_in_flight) is not int or max_in_flight < 1:
        raise ConfigError(f"max_in_flight should be a whole number from 1 up, not {show(max_in_flight)}")
    return LoadOptions.parse({"on_fault": on_fault, "max_fault_share": max_fault_share, "timeout": timeout})


class _Rollout:
    """Episodes are named by the place of their prompt. All that happens to them goes through `_enter`."""

    _ids: list[str]
    _ledger: Ledger
    _recorder: Recorder | None = None

    def __init__(
        self,
        env: TextEnv,
        policy: Policy,
        prompts: Sequence[Any],
        meta: StepMeta,
        columns: Mapping[str, Any] | None,
        run: str | None,
        options: LoadOptions,
    ) -> None:
        if not callable(policy):
            raise ConfigError(f"the policy should be a function of a list of histories, not {show(policy)}")
        self._env, self._policy, self._meta, self._run, self._options = env, policy, meta, run, options
        self._prompts = as_list("prompt", prompts)
        self._columns = {name: as_list(name, values) for name, values in ({} if columns is None else columns).items()}
        check_rollout(env, meta, {"prompt": self._prompts, **self._columns}, run)
        self._failures: dict[int, Failure] = {}
        self._began = perf_counter()

    async def play_here(self, limit: int) -> None:
        caller = Caller(limit, self._options.timeout)
        with self._opened() as episodes:
            await self._play(episodes, Player(self._policy, self._meta.name, caller).act, caller)
            await self._judge(episodes, caller)

    async def play_on_loop(self, limit: int) -> None:
        """A scorer that compares rows must get the same batches whatever the timing, so episodes wait for it."""
        async with LoopCaller(limit, self._options.timeout) as caller:
            turns_together = await caller.on_thread(compares_rows, self._env.scorer)
            verdicts_together = await caller.on_thread(compares_rows, self._env.final)
            player = Player(self._policy, self._meta.name, caller)

            async def act_in_a_batch(playing: list[Trajectory]) -> list[Text | Exception]:
                return [await caller.merger(player, player.act, _LINGER).submit(*playing)]

            async def play_alone(episode: int) -> None:
                await self._play([episode], player.act if is_async(self._policy) else act_in_a_batch, caller)
                if not verdicts_together:
                    await self._judge([episode], caller)

            with self._opened() as episodes:
                if turns_together:
                    await self._play(episodes, player.act, caller)
                else:
                    await map_at_once(play_alone, episodes, limit)
                await self._judge(episodes, caller)

    def conclude(self) -> list[Trajectory]:
        name, trajectories = self._meta.name, self._ledger.trajectories
        if stopped := sum(one.stopped_by is not None for one in trajectories):
            self._emit("budget spent", stopped)
        self._emit("finished", len(trajectories))
        watch = self._env.fault_watch(name, self._options.max_fault_share, private=not self._meta.journal)
        apply_on_fault(name, trajectories, self._failures, self._options, watch)
        return trajectories

    @contextmanager
    def _opened(self) -> Iterator[list[int]]:
        """All are reset at once, so that an episode's seed does not depend on when it is played."""
        env, meta = self._env, self._meta
        step = {"name": meta.name, "journal": meta.journal, "max_turns": meta.max_turns, "final": env.final is not None}
        with ExitStack() as stack:
            opened = env.reset(self._prompts, self._columns)
            self._ids, openings = [one.id for one in opened], [one.observation for one in opened]
            stack.callback(env.close, self._ids)
            if self._run is not None:
                from .recording import Recorder

                recorder = Recorder(self._run, step, {"prompts": openings, "columns": self._columns})
                self._recorder = stack.enter_context(closing(recorder))
            self._ledger = Ledger(step, openings, self._columns)
            episodes = list(range(len(opened)))
            emit("started", meta.name, len(episodes))
            try:
                yield episodes
            except Exception as error:
                unsettled = self._ledger.unsettled(episodes)
                self._emit("faulted", len(unsettled))
                self._enter(ENVIRONMENT, unsettled, fault=described(error))
                raise

    async def _play(self, episodes: list[int], act: Act, caller: Caller) -> None:
        """These episodes take their turns together, until all have ended."""
        ledger = self._ledger
        while episodes := [episode for episode in episodes if episode in ledger.playing]:
            actions: list[Any] = await act([ledger.trajectories[episode] for episode in episodes])
            if failed := {at: action for at, action in enumerate(actions) if isinstance(action, Exception)}:
                for at, error in failed.items():
                    self._policy_failed(episodes[at], error)
                episodes = [episode for at, episode in enumerate(episodes) if at not in failed]
                actions = [action for at, action in enumerate(actions) if at not in failed]
            if episodes:
                await self._take_turn(episodes, actions, caller)

    def _policy_failed(self, episode: int, error: Exception) -> None:
        # A model can fill its context by itself, and must not escape its verdict that way. A prompt that does is bad.
        if isinstance(error, ContextFull) and self._ledger.trajectories[episode].turns:
            self._enter(POLICY, [episode], context_full=True)
        else:
            self._fail(episode, Failure.of(error))

    async def _take_turn(self, episodes: list[int], actions: list[Text], caller: Caller) -> None:
        self._enter(POLICY, episodes, actions=actions)
        results, failures = await self._env.take_turn([self._ids[episode] for episode in episodes], actions, caller)
        if self._meta.output_schema:
            check_turn(self._meta.name, self._meta.output_schema, actions, results)
        self._enter(ENVIRONMENT, episodes, **{key: list(map(attrgetter(key), results)) for key in RESULT_KEYS})
        self._note_faults(episodes, [result.info for result in results], failures)

    async def _judge(self, episodes: list[int], caller: Caller) -> None:
        if self._env.final is not None and (episodes := self._ledger.unsettled(episodes)):
            stopped = [self._ledger.trajectories[episode].truncated for episode in episodes]
            scored = await self._env.judge_ended([self._ids[episode] for episode in episodes], stopped, caller)
            self._enter(ENVIRONMENT, episodes, verdicts=(verdicts := scored.verdicts()))
            self._note_faults(episodes, verdicts, scorer_failures(scored))

    def _note_faults(self, episodes: list[int], infos: list[dict[str, Any]], failures: dict[int, Failure]) -> None:
        for at, failure in failures.items():
            self._fail(episodes[at], failure)
        if passed := sum(["faults" in info for info in infos]) - len(failures):
            self._emit("faulted", passed)

    def _fail(self, episode: int, failure: Failure) -> None:
        self._failures[episode] = failure
        action = failure.action(self._options)
        self._enter(ENVIRONMENT, [episode], fault=failure.message, reward=None if isinstance(action, str) else action)
        self._emit("faulted", 1)

    def _enter(self, source: int, episodes: list[int], **record: Any) -> None:
        record["episodes"] = episodes
        if self._recorder:
            self._recorder.append(source, record)
        self._ledger.enter(record)

    def _emit(self, event: str, episodes: int) -> None:
        emit(event, self._meta.name, episodes, perf_counter() - self._began)
