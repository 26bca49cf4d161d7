"""Scores whole groups under TRL, where a rank has only its share of each."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from rewardhost.host.columns import convert
from rewardhost.host.errors import RewardHostError, SchemaMismatch
from rewardhost.host.job import group_key
from rewardhost.host.schema import Column
from rewardhost.host.scores import Columns, Fault, Scores
from rewardhost.pipeline.training import USUAL

from .source import Source, without_live_objects
from .trl_trainer import Trainer

_Result = TypeVar("_Result")
_CALLS_AT_ONCE = 32


def on_every_rank(trainer: Trainer, work: Callable[[], _Result]) -> list[_Result]:
    """Each rank's result. If one fails, all raise, so that none is left waiting for it."""
    if trainer.ranks == 1:
        return [work()]
    try:
        result = work()
    except Exception as error:
        trainer.gather((error if isinstance(error, RewardHostError) else RuntimeError(repr(error)), None))
        raise
    outcomes = trainer.gather((None, result))
    for rank, (failure, _) in enumerate(outcomes):
        if failure:
            failure.add_note(f"This happened on rank {rank}.")
            raise failure
    return [result for _, result in outcomes]


def score_in_groups(source: Source, trainer: Trainer, batch: Columns, about: Columns, has_images: bool) -> Scores:
    """This rank's scores. Each group is scored once, on one of the ranks."""

    def share() -> tuple[Columns, Columns, bool]:
        read = [name for name in batch if source.outline.reads(name) or name in USUAL]
        return without_live_objects(batch, read), about, has_images

    batches, abouts, images = zip(*on_every_rank(trainer, share), strict=True)
    whole, whole_about = _stacked(batches), _stacked(abouts)
    # The prompt of one question about two pictures is the same, so there only the trainer can tell its groups apart.
    apart = any(images) and "prompt" in source.outline.grouped.values() and "group" in whole_about
    units = _units(whole_about["group"] if apart else _keys(source, whole))[trainer.rank :: trainer.ranks]
    calls = units if apart else [sorted(row for unit in units for row in unit)]

    def score(rows: list[int]) -> tuple[list[int], Scores]:
        return rows, source.score(_taken(whole, rows), _taken(whole_about, rows))

    def score_all() -> list[tuple[list[int], Scores]]:
        if len(calls) == 1:
            return [score(calls[0])] if calls[0] else []
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:
            return list(threads.map(score, calls))

    counts = [len(part["completion"]) for part in batches]
    start = sum(counts[: trainer.rank])
    parts = [part for of_rank in on_every_rank(trainer, score_all) for part in of_rank]
    return _collected(parts, range(start, start + counts[trainer.rank]))


def _keys(source: Source, batch: Columns) -> list[Hashable]:
    """Equal at least for rows of one group. A plugin may group chats by their text alone."""
    name, *others = set(source.outline.grouped.values())
    if others or name not in batch:
        return [None] * len(batch["completion"])
    values = batch[name]
    with suppress(SchemaMismatch):
        values = convert(name, Column("str", nullable=True), values)[0]
    return list(map(group_key, values))


def _units(keys: list[Hashable]) -> list[list[int]]:
    units: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        units.setdefault(key, []).append(row)
    return list(units.values())


def _stacked(parts: tuple[Columns, ...]) -> Columns:
    return {
        name: [value for part in parts for value in part[name]] for name in parts[0] if all(name in p for p in parts)
    }


def _taken(columns: Columns, rows: list[int]) -> Columns:
    return {name: [values[row] for row in rows] for name, values in columns.items()}


def _collected(parts: list[tuple[list[int], Scores]], wanted: range) -> Scores:
    rewards: list[Any] = [None] * len(wanted)
    joined = Scores(rewards)
    for rows, scores in parts:
        places = {at: row - wanted.start for at, row in enumerate(rows) if row in wanted}
        for name, values in (("", scores.rewards), *scores.columns.items()):
            column = joined.columns.setdefault(name, [None] * len(wanted)) if name else rewards
            for at, place in places.items():
                column[place] = values[at]
        joined.faults += [Fault(places[f.row], f.kind, f.message, f.step) for f in scores.faults if f.row in places]
    joined.faults.sort(key=lambda fault: fault.row)
    return joined
