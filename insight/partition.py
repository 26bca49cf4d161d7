"""Rows divided into parts, such as groups or training steps, and the figures of each part."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
"""NaN stands for a missing value."""
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

# 0.1 + 0.2 and 0.3 are the same reward, and no trainer would tell them apart.
_ROUNDING = 1e-12


def exceeds(high: Floats, low: Floats) -> Flags:
    """By more than rounding, and false where either is missing."""
    above: Flags = high > low + _ROUNDING * np.abs(low)
    return above


def known(values: Floats) -> Flags:
    present: Flags = ~np.isnan(values)
    return present


def ratio(parts: NDArray[Any], wholes: NDArray[Any]) -> Floats:
    shares: Floats = np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=wholes > 0)
    return shares


def plain(values: NDArray[Any]) -> list[Any]:
    """For JSON, with `None` in place of NaN."""
    return [None if value != value else value for value in values.tolist()]


def average(values: Floats) -> float | None:
    present = values[known(values)]
    return float(present.mean()) if len(present) else None


@dataclass(frozen=True)
class Partition:
    """`codes` has each row's part, from 0. A row that is in no part has the code `size`."""

    codes: Ints
    size: int

    @classmethod
    def of_keys(cls, keys: NDArray[np.uint64]) -> Self:
        """A part for each key but 0."""
        distinct, codes = np.unique(keys, return_inverse=True)
        size = int(np.count_nonzero(distinct))
        return cls(np.where(keys == 0, size, codes - (len(distinct) - size)).astype(np.int32), size)

    @classmethod
    def of_cases(cls, *cases: Flags) -> Self:
        """A row is in the part of the first case that holds for it."""
        return cls(np.select(cases, list(np.arange(len(cases), dtype=np.int16)), len(cases)), len(cases))

    @property
    def inside(self) -> Flags:
        return self.codes < self.size

    def crossed(self, other: "Partition") -> "Partition":
        """A part for each pair of parts, numbered row by row."""
        size = self.size * other.size
        codes = self.codes.astype(np.int64) * other.size + other.codes
        return Partition(np.where(self.inside & other.inside, codes, size), size)

    def spread(self, values: NDArray[Any], outside: object = np.nan) -> NDArray[Any]:
        """For each row, the value of its part."""
        each: NDArray[Any] = np.append(values, np.array(outside, values.dtype))[self.codes]
        return each

    def count(self, where: Flags | None = None) -> Ints:
        return np.bincount(self.codes if where is None else self.codes[where], minlength=self.size)[: self.size]

    def sum(self, values: Floats) -> Floats:
        sums = np.bincount(self.codes, np.where(known(values), values, 0), self.size)
        return sums[: self.size].astype(np.float64)

    def mean(self, values: Floats) -> Floats:
        return ratio(self.sum(values), self.count(known(values)))

    def min(self, values: Floats) -> Floats:
        least = np.full(self.size + 1, np.nan)
        np.fmin.at(least, self.codes, values)
        return least[: self.size]

    def max(self, values: Floats) -> Floats:
        return -self.min(-values)

    def varies(self, values: Floats) -> Flags:
        return exceeds(self.max(values), self.min(values))

    def centred(self, values: Floats) -> Floats:
        means: Floats = self.spread(self.mean(values))
        return values - means

    def standardised(self, values: Floats) -> Floats:
        """Each value's distance from its part's mean, in sample standard deviations. NaN where a part is flat."""
        spans = np.where(self.varies(values), self.max(values) - self.min(values), 0)
        scaled = ratio(self.centred(values), self.spread(spans, 0))  # or the squares could overflow
        deviations = np.sqrt(ratio(self.sum(scaled**2), self.count(known(values)) - 1))
        return ratio(scaled, self.spread(deviations, 0))

    def ranks(self, values: Floats) -> Floats:
        """Each value's place within its part, from 0 for the least. Ties share the mean of their places."""
        rows = np.flatnonzero(self.inside & known(values))
        rows = rows[np.lexsort((values[rows], self.codes[rows]))]
        codes, ordered = self.codes[rows], values[rows]
        differs = np.ones(len(rows), bool)
        differs[1:] = (codes[1:] != codes[:-1]) | exceeds(ordered[1:], ordered[:-1])
        starts = np.flatnonzero(differs)
        tied = np.diff(starts, append=len(rows))
        ranks = np.full(len(values), np.nan)
        ranks[rows] = np.repeat(starts + (tied - 1) / 2, tied) - np.searchsorted(codes, codes)
        return ranks
