"""Where an adapter's rewards come from: a pipeline in this process, or one on a server. Either may be recorded."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

from rewardhost.host import wire
from rewardhost.host.errors import ConfigError, PluginBroken, PluginFault
from rewardhost.host.schema import FROM_ADAPTERS
from rewardhost.host.scores import Columns, Scores
from rewardhost.pipeline import Pipeline
from rewardhost.pipeline.outline import Outline
from rewardhost.pipeline.training import TrainingRecorder

# Trainers put live objects among the plain data of these: images in messages, tools in a rollout's notes.
_MIXED = {"prompt", "extra_info"}
_ON_REQUEST = (*FROM_ADAPTERS, "truncated")  # a step that takes every column gets these only if it names them


class Backing(Protocol):
    name: str

    @property
    def outline(self) -> Outline: ...

    def score(self, batch: Columns, about: Columns) -> Scores: ...

    async def ascore(self, batch: Columns, about: Columns) -> Scores: ...

    def close(self) -> None: ...


class Local:
    """It closes the pipeline only if it `owns` it."""

    def __init__(self, pipeline: Pipeline, name: str, owns: bool) -> None:
        self.name = name
        self.pipeline = pipeline
        self._owns = owns
        try:
            self._outlined = Outline.of(pipeline), pipeline.steps
        except BaseException:
            self.close()
            raise

    @property
    def outline(self) -> Outline:
        if self._outlined[1] is not self.pipeline.steps:  # it has been reloaded
            self._outlined = Outline.of(self.pipeline), self.pipeline.steps
        return self._outlined[0]

    def score(self, batch: Columns, about: Columns) -> Scores:
        return self.pipeline.score(for_steps(self.outline, batch, about))

    async def ascore(self, batch: Columns, about: Columns) -> Scores:
        return await self.pipeline.ascore(for_steps(self.outline, batch, about))

    def close(self) -> None:
        if self._owns:
            self.pipeline.close()


class Source:
    """`batch` is the rows' data, and `about` is what the trainer knows of them: see `ABOUT` and `FROM_ADAPTERS`."""

    def __init__(self, backing: Backing, run: str | None) -> None:
        self.name = backing.name
        self._backing = backing
        self._run = run
        self._recording: tuple[Outline, TrainingRecorder] | None = None
        try:
            self._recorder()
        except BaseException:
            backing.close()
            raise

    @property
    def outline(self) -> Outline:
        return self._backing.outline

    def score(self, batch: Columns, about: Columns) -> Scores:
        try:
            return self._recorded(batch, about, self._backing.score(batch, about))
        except (PluginFault, PluginBroken) as error:
            self._recorded(batch, about, getattr(error, "scores", None) or Scores([]))
            raise

    async def ascore(self, batch: Columns, about: Columns) -> Scores:
        try:
            return self._recorded(batch, about, await self._backing.ascore(batch, about))
        except (PluginFault, PluginBroken) as error:
            self._recorded(batch, about, getattr(error, "scores", None) or Scores([]))
            raise

    def _recorded(self, batch: Columns, about: Columns, scores: Scores) -> Scores:
        if recorder := self._recorder():
            recorder.record(without_live_objects(batch, recorder.columns), about, scores)
        return scores

    def _recorder(self) -> TrainingRecorder | None:
        """A reload may have changed what can be stored, so it starts a new log."""
        if self._run is None:
            return None
        outline, old = self.outline, self._recording
        if old is None or old[0] is not outline:
            self._recording = outline, TrainingRecorder(self._run, outline)
            if old:
                old[1].close()
        return self._recording and self._recording[1]

    def refuse_groups(self, why: str) -> None:
        for step in self.outline.grouped:
            raise ConfigError(f"{self.name}: step {step!r} has a group_by and needs whole groups, but {why}")

    def numbers(self, scores: Scores, why: str) -> list[Any]:
        """The rewards, with `on_none` in place of `None`. `why` says why the trainer cannot take `None`."""
        if None not in scores.rewards:
            return scores.rewards
        if (on_none := self.outline.on_none) is not None:
            return [on_none if reward is None else reward for reward in scores.rewards]
        row = scores.rewards.index(None)
        faults = (f"step {f.step!r} faulted ({f.kind}): {f.message}" for f in scores.faults if f.row == row)
        raise ConfigError(
            f"a row has no reward, and {why}. Say what such a row is worth with a line such as `on_none = 0.0` "
            f"at the top of {self.name}. The row has none because {next(faults, 'no step applied to it')}"
        )

    def close(self) -> None:
        if self._recording:
            self._recording[1].close()
        self._backing.close()


def for_steps(outline: Outline, batch: Columns, about: Columns) -> Columns:
    """The columns that steps read, without the live objects that they would get without having asked for them."""
    if outline.reads_all:
        unasked = [name for name in batch if name in _MIXED or name not in outline.inputs]
    else:
        unasked = [name for name in _MIXED if name in outline.whole]
    if unasked:
        batch = {name: values for name, values in batch.items() if name not in unasked} | without_live_objects(
            batch, unasked
        )
    return batch | {name: about[name] for name in _ON_REQUEST if name in about and name in outline.inputs}


def without_live_objects(batch: Columns, names: list[str]) -> Columns:
    """Those of the named columns that are, or can be made, plain data."""
    kept = {}
    for name in names:
        if name in batch:
            try:
                kept[name] = plain_data(batch[name])
            except wire.Unsendable:
                say_left_out(name)
    return kept


@lru_cache
def say_left_out(name: str) -> None:
    logging.getLogger("rewardhost.integrations").warning("%r is not plain data, so plugins do not get it", name)


def plain_data(value: Any) -> Any:
    """The value without those entries of its maps that are no data. `Unsendable` if that is not enough."""
    try:
        wire.pack(value)
    except wire.Unsendable:
        if isinstance(value, list | tuple):
            return [plain_data(item) for item in value]
        if not isinstance(value, Mapping):
            raise
        kept = {}
        for key, item in value.items():
            try:
                kept[key] = plain_data(item)
            except wire.Unsendable:
                say_left_out(str(key))
        return kept
    return value
