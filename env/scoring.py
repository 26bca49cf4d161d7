"""What a scorer is given of episodes, and what its scores mean for them. Nothing here calls one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol, TypeGuard

from rewardhost.host.errors import PluginContract, PluginFault
from rewardhost.host.handle import Handle
from rewardhost.host.scores import Columns, Scorer, Scores

from .episodes import StoredEpisode
from .messages import Text, as_cells, conversation, cut_off

_OFFERED = ("history", "turn", "truncated")


class Pipeline(Protocol):
    """What is needed of `rewardhost.pipeline.Pipeline`, which lies above this package."""

    run: str | None
    steps: Sequence[Any]
    inputs: Mapping[str, bool]
    reads_all: bool

    def load(self) -> "Pipeline": ...


def is_pipeline(scorer: object) -> TypeGuard[Pipeline]:
    # Asked of the class, since reading these properties would load the plugins.
    return all(hasattr(type(scorer), name) for name in ("steps", "inputs", "reads_all", "load"))


def compares_rows(scorer: Scorer | None) -> bool:
    """Whether a row's reward may depend on the others in its batch."""
    if is_pipeline(scorer):
        descriptions = [step.description for step in scorer.load().steps]
    else:
        descriptions = [scorer.description] if isinstance(scorer, Handle) else []
    return any(one.group_by is not None or not one.splittable for one in descriptions)


def _wanted(scorer: Scorer) -> dict[str, bool]:
    """Those of the offered columns that it reads, and whether each must have a value."""
    reads: Mapping[str, bool] = {}
    everything = True
    if isinstance(scorer, Handle):
        reads = {name: not column.optional for name, column in scorer.description.needs.items()}
        everything = scorer.description.reads_all
    elif is_pipeline(scorer):
        reads, everything = scorer.inputs, scorer.reads_all
    return {name: reads.get(name, False) for name in _OFFERED if everything or name in reads}


def batch_for(
    scorer: Scorer, episodes: list[StoredEpisode], actions: list[Text], stopped: Sequence[bool] = ()
) -> Columns:
    """`episodes` are as they were before these actions. `stopped` says which of them a limit has ended since."""
    batch = _own_columns(episodes)
    batch["prompt"], batch["completion"] = as_cells(batch["prompt"]), as_cells(actions)
    wanted = {name: required for name, required in _wanted(scorer).items() if name not in batch}
    if "turn" in wanted:
        batch["turn"] = [len(episode.history) + 1 for episode in episodes]
    if "history" in wanted:
        batch["history"] = [
            conversation(episode.values[0], (*episode.history, (action, [])))
            for episode, action in zip(episodes, actions, strict=True)
        ]
    if "truncated" in wanted:
        truncated = list(map(cut_off, actions))
        if stopped:
            truncated = [by_limit or cut for by_limit, cut in zip(stopped, truncated, strict=True)]
        # To say "not cut off" without knowing would let unfinished thinking pass for a reply.
        batch["truncated"] = list(map(bool, truncated)) if wanted["truncated"] else truncated
    return batch


def _own_columns(episodes: list[StoredEpisode]) -> Columns:
    layouts = [episode.names for episode in episodes]
    if layouts.count(layouts[0]) == len(layouts):
        rows = [episode.values for episode in episodes]
        return {name: [row[index] for row in rows] for index, name in enumerate(layouts[0])}
    tables = [dict(zip(episode.names, episode.values, strict=True)) for episode in episodes]
    return {name: [table.get(name) for table in tables] for names in dict.fromkeys(layouts) for name in names}


class Scored(NamedTuple):
    scores: Scores
    error: PluginFault | None = None
    """What the scorer raised, since its `on_fault` does not let some of these faults pass."""

    def add_to(self, infos: list[dict[str, Any]]) -> None:
        """Give each row its columns, where it has no key of that name, and its `faults`."""
        for name, values in self.scores.columns.items():
            for info, value in zip(infos, values, strict=True):
                info.setdefault(name, value)
        faults: dict[int, list[Any]] = {}
        for fault in self.scores.faults:
            infos[fault.row]["faults"] = faults.setdefault(fault.row, [])
            faults[fault.row].append({"kind": fault.kind, "message": fault.message, "step": fault.step})

    def verdicts(self) -> list[dict[str, Any]]:
        verdicts: list[dict[str, Any]] = [{"reward": reward} for reward in self.scores.rewards]
        self.add_to(verdicts)
        return verdicts


def checked(batch: Columns, scores: Scores, error: PluginFault | None = None) -> Scored:
    if len(scores.rewards) != (count := len(batch["completion"])):
        raise error or PluginContract(f"{count} rewards, one an episode", str(len(scores.rewards)))
    if error and not any(scores.rewards[fault.row] is None for fault in scores.faults):
        raise error  # it blames no row, so no episode can carry it
    return Scored(scores, error)


def joined(batches: list[Columns]) -> Columns:
    return {name: [value for batch in batches for value in batch[name]] for name in batches[0]}


def split(scored: Scored, batches: list[Columns]) -> list[Scored]:
    """The part of a joined batch's scores that belongs to each batch."""
    scores, error = scored
    parts = []
    for start, stop in pairwise(accumulate((len(batch["completion"]) for batch in batches), initial=0)):
        columns = {name: values[start:stop] for name, values in scores.columns.items()}
        faults = [replace(fault, row=fault.row - start) for fault in scores.faults if start <= fault.row < stop]
        parts.append(Scored(Scores(scores.rewards[start:stop], columns, faults), error if faults else None))
    return parts
