"""Plays a policy against a text environment, a batch of episodes at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress, repeat
from operator import attrgetter
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from rewardhost.host.columns import as_list, select
from rewardhost.host.enforcement import check_inputs, check_outputs
from rewardhost.host.errors import ConfigError, SchemaMismatch, show, tidy
from rewardhost.host.events import emit
from rewardhost.host.meta import StepMeta
from rewardhost.host.schema import Schema
from rewardhost.journal.errors import JournalError

from .episodes import EpisodeStep, StepResult
from .text_env import TextEnv
from .trajectory import ENVIRONMENT, POLICY, RESULT_KEYS, History, Trajectory, advance, begin, histories

if TYPE_CHECKING:
    from rewardhost.journal.file import Journal

Policy = Callable[[list[History]], Sequence[str]]
"""From the histories of the episodes that are still being played to a completion for each."""


def rollout(
    env: TextEnv,
    policy: Policy,
    prompts: Sequence[Any],
    meta: StepMeta = StepMeta("rollout"),  # noqa: B008 (it is frozen)
    *,
    columns: Mapping[str, Any] | None = None,
    run: str | None = None,
) -> list[Trajectory]:
    """Play an episode for each prompt, until it is done or has taken `meta.max_turns` turns.

    `columns` are the episodes' own, as for `TextEnv.reset`. With a `run` id, each turn is journaled.
    The episodes are closed whatever happens.
    """
    prompts = as_list("prompt", prompts)
    columns = {name: as_list(name, values) for name, values in ({} if columns is None else columns).items()}
    _check(env, meta, {"prompt": prompts, **columns}, run)
    began = perf_counter()
    with ExitStack() as stack:
        journal = None if run is None else stack.enter_context(_begun(run, meta, len(prompts)))
        episodes = env.reset(prompts, columns)
        ids = [episode.id for episode in episodes]
        stack.callback(env.close, ids)
        openings = [episode.observation for episode in episodes]
        recorder = _Recorder(journal if meta.journal else None, meta.name, {"prompts": openings, "columns": columns})
        playing = trajectories = begin(openings, columns)
        emit("started", meta.name, len(playing))
        while playing:
            with recorder.effect(POLICY, len(playing)) as record:
                actions = record["actions"] = _completions(policy(histories(playing)), len(playing), meta)
            with recorder.effect(ENVIRONMENT, len(playing)) as record:
                results = env.step(map(EpisodeStep, ids, actions))
                if meta.output_schema:
                    _check_turn(meta.name, meta.output_schema, actions, results)
                record |= {key: list(map(attrgetter(key), results)) for key in RESULT_KEYS}
            del results  # or the collector would walk them for another turn
            advance(playing, actions, record, meta.name, meta.max_turns)
            if faulted := sum(["faults" in info for info in record["info"]]):
                emit("faulted", meta.name, faulted, perf_counter() - began)
            going_on = [not one.done for one in playing]
            ids, playing = list(compress(ids, going_on)), list(compress(playing, going_on))
    if stopped := sum(one.stopped_by is not None for one in trajectories):
        emit("budget spent", meta.name, stopped, perf_counter() - began)
    emit("finished", meta.name, len(trajectories), perf_counter() - began)
    return trajectories


def _check(env: TextEnv, meta: StepMeta, inputs: dict[str, list[Any]], run: str | None) -> None:
    if not isinstance(meta, StepMeta):
        raise ConfigError(f"meta should be a StepMeta, not {show(meta)}; give the episodes' columns as columns=...")
    who = f"step {meta.name!r}"
    if meta.distribution.kind == "remote":
        raise ConfigError(f"{who} is a rollout, which runs where its policy is; place the environment's plugin instead")
    for row, prompt in enumerate(inputs["prompt"]):
        if not isinstance(prompt, str) and not (
            hasattr(prompt, "__len__") and all(isinstance(m, Mapping) for m in prompt)
        ):
            raise SchemaMismatch(f"{who}: a prompt should be text or chat messages, but row {row} is {show(prompt)}")
    if schema := meta.input_schema:
        try:
            select(inputs, schema, everything=False)
        except SchemaMismatch as error:
            raise error.at(step=meta.name) from None
        for row, problem in check_inputs(meta.name, schema, inputs).items():
            raise SchemaMismatch(f"{who}: in row {row}, {problem}")

    if isinstance(env.scorer, _Pipeline):
        _check_secrecy(env.scorer, meta, run)


@runtime_checkable
class _Pipeline(Protocol):
    """A scorer whose steps may keep a journal of their own."""

    run: str | None
    steps: Sequence[Any]


def _check_secrecy(scorer: _Pipeline, meta: StepMeta, run: str | None) -> None:
    """The rollout and the steps that score it see the same text, so neither may store what the other must not."""
    for step in scorer.steps:
        keeper, private, kept = (meta, step.meta, run) if meta.journal else (step.meta, meta, scorer.run)
        if kept is not None and keeper.journal and not private.journal:
            raise ConfigError(
                f"step {keeper.name!r} would journal the completions and rewards of step {private.name!r}, "
                f"which has journal = false; turn off the journal of {keeper.name!r} too"
            )


def _check_turn(step: str, schema: Schema, actions: list[Any], results: list[StepResult]) -> None:
    outputs = {name: [result.info.get(name) for result in results] for name in schema}
    outputs |= {"completion": actions, "reward": [result.reward for result in results]}
    check_outputs(step, schema, outputs, [row for row, result in enumerate(results) if "faults" not in result.info])


def _completions(returned: Any, count: int, meta: StepMeta) -> list[str]:
    is_column = hasattr(returned, "__iter__") and not isinstance(returned, str | Mapping)
    actions = list(returned) if is_column else []
    if len(actions) != count or not all(map(isinstance, actions, repeat(str))):
        raise SchemaMismatch(
            f"step {meta.name!r}: the policy should return {count} strings, one for each history, "
            f"but returned {show(actions or returned)}"
        )
    return actions


@contextmanager
def _begun(run: str, meta: StepMeta, episodes: int) -> Iterator[Journal]:
    from rewardhost.journal.file import Journal

    with Journal(run, write=True) as journal:
        if journal.effects:
            raise JournalError(
                f"run {run!r} exists, and a rollout is never resumed, since its policy may have changed; "
                "use a new run id, or delete that run"
            )
        step = {"name": meta.name, "journal": meta.journal, "max_turns": meta.max_turns}
        journal.begin({"kind": "rollout", "steps": [step], "episodes": episodes * meta.journal})
        yield journal


class _Recorder:
    """Records each call's results. A call's inputs are the `opening`, and the results before it."""

    def __init__(self, journal: Journal | None, step: str, opening: object) -> None:
        self._journal, self._step, self._opening = journal, step, opening
        self._turn = 0

    @contextmanager
    def effect(self, caller: int, episodes: int) -> Iterator[dict[str, Any]]:
        results: dict[str, Any] = {}
        try:
            yield results
        except Exception as error:
            emit("faulted", self._step, episodes)
            self._record(caller, {"fault": tidy(f"{type(error).__name__}: {error}")})
            raise
        self._record(caller, results)

    def _record(self, caller: int, results: dict[str, Any]) -> None:
        if self._journal:
            from rewardhost.journal.file import pack

            turn, inputs = self._turn, pack(self._step, self._opening)
            self._journal.append(caller, turn, turn + 1, inputs, pack(self._step, results))
            self._turn, self._opening = turn + (caller == ENVIRONMENT), None
