"""What every trainer's adapter does: own a pipeline, give it plain columns, and stand guard over `None`."""

import logging
import os
import threading
import uuid
import weakref
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ClassVar, get_args

from rewardhost.host import forks, wire
from rewardhost.host.errors import ConfigError
from rewardhost.host.paths import alternatives, first_present, head
from rewardhost.host.schema import TEXT_KINDS
from rewardhost.host.scores import Fault, FaultKind, Scores
from rewardhost.pipeline import Pipeline

_NO_FAULTS = {f"faults/{kind}": 0.0 for kind in get_args(FaultKind)}

# Trainers put live objects among the plain data of these: images in messages, tools in a rollout's notes.
_MIXED = {"prompt", "extra_info"}


class Loaded:
    """A running pipeline, and what an adapter needs to know about it on every call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pipeline = pipeline = Pipeline.from_config(path)
        try:
            self.inputs, self.reads_all = pipeline.inputs, pipeline.reads_all
        except BaseException:
            pipeline.close()
            raise
        self.grouped = [step.name for step in pipeline.steps if step.group_by]
        # A column that is read as text loses its live objects in the conversion.
        reads = [read for step in pipeline.steps for read in step.reads.values()]
        whole = (path for read in reads if read.type.kind not in TEXT_KINDS for path in read.paths)
        self._mixed = _MIXED if self.reads_all else {head(source) for source in whole} & _MIXED
        self.step_keys = {f"reward/{step.name}": step.name for step in pipeline.steps}

    def reads(self, name: str) -> bool:
        return self.reads_all or name in self.inputs

    def batch(self, columns: dict[str, Any]) -> dict[str, list[Any]]:
        """The columns, without the live objects that a step would get without having asked for them."""
        if not self._mixed:
            return columns
        batch = dict(columns)
        for name, values in columns.items():
            if name in self._mixed or (self.reads_all and name not in self.inputs):
                try:
                    batch[name] = _plain(values)
                except wire.Unsendable:
                    del batch[name]
                    say_left_out(name)
        return batch

    def refuse_groups(self, why: str) -> None:
        if self.grouped:
            raise ConfigError(f"{self.path}: step {self.grouped[0]!r} has a group_by and needs whole groups, but {why}")

    def numbers(self, scores: Scores, why: str) -> list[Any]:
        """The rewards, with `on_none` in place of `None`. `why` says why the trainer cannot take `None`."""
        if None not in scores.rewards:
            return scores.rewards
        if (on_none := self.pipeline.on_none) is not None:
            return [on_none if reward is None else reward for reward in scores.rewards]
        row = scores.rewards.index(None)
        faults = (f"step {f.step!r} faulted ({f.kind}): {f.message}" for f in scores.faults if f.row == row)
        raise ConfigError(
            f"a row has no reward, and {why}. Say what such a row is worth with a line such as `on_none = 0.0` "
            f"at the top of {self.path}. The row has none because {next(faults, 'no step applied to it')}"
        )

    def exports(self, scores: Scores) -> dict[str, list[Any]]:
        exported = {}
        for key, source in self.pipeline.export.items():
            absent = [None] * len(scores.rewards)  # a column that a plugin adds only to some rows
            exported[key] = first_present([scores.columns.get(path, absent) for path in alternatives(source)])
        return exported


def fault_counts(faults: Iterable[Fault]) -> dict[str, float]:
    """Every kind, even where it did not occur: trainers want the same keys from all rows and ranks."""
    counts = _NO_FAULTS.copy()
    for fault in faults:
        counts[f"faults/{fault.kind}"] += 1
    return counts


@lru_cache
def say_left_out(name: str) -> None:
    logging.getLogger("rewardhost.integrations").warning("%r is not plain data, so plugins do not get it", name)


def _plain(value: Any) -> Any:
    """The value without those entries of its maps that are no data. `Unsendable` if that is not enough."""
    try:
        wire.pack(value)
    except wire.Unsendable:
        if isinstance(value, list | tuple):
            return [_plain(item) for item in value]
        if not isinstance(value, Mapping):
            raise
        kept = {}
        for key, item in value.items():
            try:
                kept[key] = _plain(item)
            except wire.Unsendable:
                say_left_out(str(key))
        return kept
    return value


class Adapter:
    """Loads its pipeline on first use. All copies that pickling makes of it share one pipeline in each process."""

    _made: ClassVar["weakref.WeakValueDictionary[str, Adapter]"] = weakref.WeakValueDictionary()

    def __init__(self, config: str | os.PathLike[str], _identity: str | None = None) -> None:
        self._path = Path(config).expanduser().absolute()
        self.__name__ = self._path.stem
        # Not the path: an adapter that is made after the file was edited must not get the old pipeline.
        self._identity = _identity or uuid.uuid4().hex
        if _identity is None and not self._path.is_file():
            raise ConfigError(f"there is no config file {str(self._path)!r}")
        self._made[self._identity] = self
        self._loaded: Loaded | None = None
        self._lock = threading.Lock()
        forks.watch(self)

    def load(self) -> Loaded:
        """Start the plugins now, if they are not running, and not in the first training step."""
        if self._loaded is None:
            with self._lock:
                self._loaded = self._loaded or Loaded(self._path)
        return self._loaded

    def close(self) -> None:
        """Stop the plugins. A later call would load them again."""
        with self._lock:
            loaded, self._loaded = self._loaded, None
        if loaded:
            loaded.pipeline.close()

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __reduce__(self) -> Any:
        return _copy, (type(self), str(self._path), self._identity)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self._path}>"


@cache
def _copy(kind: type[Adapter], path: str, identity: str) -> Adapter:
    return kind._made.get(identity) or kind(path, identity)
