"""The numbers of every row, without its text: what is needed to compare rows that may lie far apart."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, repeat
from typing import Any

import numpy as np
import xxhash

from rewardhost.data.rows import encode
from rewardhost.host.scores import Scores

from .partition import Floats, Partition, known
from .replies import characters
from .summary import step_names

Find = Callable[[str], list[Any] | None]
"""A batch's column by name or dotted path, if it has one."""

NO_VALUE = "(none)"
_MOST_NAMES = 100_000
_LONGEST_NAME = 80
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


class NumberColumns:
    """Columns that may start late or skip batches. They can be read once the last batch is in."""

    def __init__(self) -> None:
        self._columns: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def put(self, name: str, start: int, values: Sequence[Any]) -> None:
        self._padded(name, start).frombytes(_numbers(values).tobytes())

    def arrays(self, rows: int) -> dict[str, Floats]:
        return {name: np.frombuffer(self._padded(name, rows)) for name in self._columns}

    def _padded(self, name: str, rows: int) -> "array[float]":
        column = self._columns[name]
        column.extend(repeat(np.nan, rows - len(column)))
        return column


class GroupKeys:
    """A digest of each row's group. A prompt that comes round again in a later training step is another group."""

    def __init__(self) -> None:
        self._keys = array("Q")

    def add(self, values: Sequence[Any], training_steps: Sequence[Any] | None) -> None:
        for (value, step), rows in groupby(zip(values, training_steps or repeat(None), strict=False)):
            self._keys.extend([0 if value is None else _digest([_whole(value), _whole(step)])] * len(list(rows)))

    def partition(self) -> Partition:
        return Partition.of_keys(np.frombuffer(self._keys, np.uint64))


class Categories:
    """Each row's value in a column such as `data_source`."""

    def __init__(self) -> None:
        self._keys = array("Q")
        self._names: dict[int, str] = {}

    def add(self, values: Sequence[Any]) -> None:
        texts = [value if type(value) is str else NO_VALUE if value is None else _spelled(value) for value in values]
        keys = {text: _digest(text) for text in dict.fromkeys(texts)}
        self._keys.extend(map(keys.__getitem__, texts))
        if len(self._names) < _MOST_NAMES:
            self._names |= {key: _shortened(text) for text, key in keys.items()}

    def commonest(self, most: int) -> tuple[Partition, list[str]]:
        """The values with the most rows, the first seen among equals, and then one part for all the others."""
        keys, first, codes, rows = np.unique(np.frombuffer(self._keys, np.uint64), True, True, True)
        order = np.lexsort((first, -rows))
        kept = [index for index in order[:most] if int(keys[index]) in self._names]
        names = [self._names[int(keys[index])] for index in kept]
        parts = np.full(len(keys), len(kept), np.int16)
        parts[kept] = range(len(kept))
        if others := len(keys) - len(kept):
            names.append(f"({others:,} more)")
        return Partition(parts[codes], len(names)), names


class RowTable:
    """`renamed` gives the data's names for the usual columns, such as `completion` and `training_step`."""

    def __init__(
        self, group_by: str | None, by: str | None, renamed: Mapping[str, str], steps: Sequence[str] = ()
    ) -> None:
        self.group_by, self.by = group_by, by
        self.rows = 0
        self.groups = GroupKeys()
        self.categories = Categories()
        self.fault_kinds: list[str] = []
        self._renamed = renamed
        self._steps, self._faults, self._facts = NumberColumns(), NumberColumns(), NumberColumns()
        for name in steps:  # so that they are there even if no row is
            self._steps.put(name, 0, [])

    def add(self, scores: Scores, find: Find, labels: Sequence[bool | None] | None) -> None:
        start, count = self.rows, len(scores.rewards)
        usual = ("training_step", "truncated", "completion_length", "completion")
        facts: dict[str, Sequence[Any] | None] = {name: find(self._renamed.get(name, name)) for name in usual}
        facts["characters"] = list(map(characters, facts.pop("completion") or ()))
        for name, values in (facts | {"reward": scores.rewards, "label": labels}).items():
            if values:
                self._facts.put(name, start, values)
        for name in step_names(scores):
            self._steps.put(name, start, scores.columns[name])
        for step, kinds in self._kinds_by_step(scores).items():
            self._faults.put(step, start, kinds)
        if self.group_by:
            self.groups.add(find(self.group_by) or [None] * count, facts["training_step"])
        if self.by:
            self.categories.add(find(self.by) or [None] * count)
        self.rows += count

    def _kinds_by_step(self, scores: Scores) -> dict[str, list[int | None]]:
        kinds: dict[str, list[int | None]] = defaultdict(lambda: [None] * len(scores.rewards))
        for fault in scores.faults:
            if fault.kind not in self.fault_kinds:
                self.fault_kinds.append(fault.kind)
            kinds[fault.step or "reward"][fault.row] = self.fault_kinds.index(fault.kind)
        return kinds

    @property
    def steps(self) -> dict[str, Floats]:
        return self._steps.arrays(self.rows)

    @property
    def faults(self) -> dict[str, Floats]:
        """For each step that faulted, each row's place in `fault_kinds`. The total's own are under `reward`."""
        return self._faults.arrays(self.rows)

    def __getitem__(self, name: str) -> Floats:
        """`reward`, `label`, `training_step` or `truncated`. All of it is missing if the data has no such column."""
        return self._facts.arrays(self.rows).get(name, np.broadcast_to(np.nan, self.rows))

    def lengths(self) -> tuple[Floats, str]:
        """With their unit: tokens, if the trainer counted those of most rows."""
        tokens, letters = self["completion_length"], self["characters"]
        return (tokens, "tokens") if 2 * known(tokens).sum() > known(letters).sum() else (letters, "characters")


def _numbers(values: Sequence[Any]) -> Floats:
    """These columns are read unasked, so what is no finite number is missing, and no error."""
    try:
        numbers = np.fromiter(values, np.float64, len(values))
    except (ValueError, TypeError, OverflowError):
        numbers = np.fromiter(map(_number, values), np.float64, len(values))
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _number(value: Any) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        return float(value)
    return _TRUTHS.get(str(value).strip().lower(), np.nan)


def _whole(value: Any) -> Any:
    """pandas writes the integers of a column with gaps as floats."""
    return int(value) if type(value) is float and value.is_integer() else value


def _spelled(value: Any) -> str:
    return encode(_whole(value)).decode()


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."


def _digest(value: Any) -> int:
    return xxhash.xxh3_64_intdigest(encode(value)) or 1
