"""The spread of any number of rewards, in bounded memory."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

_MOST_BARS = 10
_MOST_KEPT = 16384  # above the 10,000 bins that it can end up with
_SLACK = 1e-6  # of a bar's width, since 0.3 / 0.1 is 2.9999999999999996


class Bar(NamedTuple):
    """The rewards from `low` up to `high`. Where the two are the same, those with just that value."""

    low: float
    high: float
    rows: int

    @property
    def edge(self) -> float:
        """The least reward that it counts."""
        return self.low - (self.high - self.low) * _SLACK

    def __str__(self) -> str:
        return f"{self.low:.7g}" if self.low == self.high else f"{self.low:.7g} to {self.high:.7g}"


class Histogram:
    """Counts each value until there are too many, and then fine decimal bins, which every bar is a sum of."""

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf
        self._counts: Counter[float] = Counter()
        self._width = 0.0

    def add(self, counts: Mapping[float, int]) -> None:
        self.low, self.high = min(self.low, min(counts)), max(self.high, max(counts))
        self._counts.update(counts)
        if len(self._counts) > _MOST_KEPT:
            self._width = self._power_of_ten() / 100
            self._counts = Counter({index * self._width: rows for index, rows in self._binned(self._width).items()})

    def bars(self) -> list[Bar]:
        if len(self._counts) <= _MOST_BARS and not self._width:
            return [Bar(value, value, rows) for value, rows in sorted(self._counts.items())]
        for width in (self._power_of_ten() * step for step in (1, 2, 5, 10, 20)):
            first = _index(self.low, width)
            last = max(-_index(-self.high, width) - 1, first)  # the last bar includes its upper edge
            if last - first < _MOST_BARS:
                break
        rows: Counter[int] = Counter()
        for index, count in self._binned(width).items():
            rows[min(max(index, first), last)] += count
        edges = [float(f"{index * width:.15g}") for index in range(first, last + 2)]
        return [Bar(edges[bar], edges[bar + 1], rows[first + bar]) for bar in range(last + 1 - first)]

    def _power_of_ten(self) -> float:
        """The largest that is at most a tenth of the range, and that floats of this size can resolve."""
        tenth = max(self.high / 10 - self.low / 10, max(self.high, -self.low) * 1e-6, 1e-300)
        return 10.0 ** math.floor(math.log10(tenth) + 1e-9)

    def _binned(self, width: float) -> Counter[int]:
        binned: Counter[int] = Counter()
        for value, rows in self._counts.items():
            binned[_index(value, width)] += rows
        return binned


def _index(value: float, width: float) -> int:
    return math.floor(value / width + _SLACK)
