"""Which rows the page shows: whole groups for each figure in turn, and at least one row for every figure."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..partition import Flags, Ints, Partition

MOST_ROWS = 8000
_MOST_OF_A_GROUP = 64


class Sample(NamedTuple):
    """In both, the most wanted rows come first, so that they can be cut off anywhere."""

    rows: Ints
    essential: Ints
    """A row for every figure."""


def choose(count: int, members: Partition | None, strata: Iterable[tuple[Partition, float]]) -> Sample:
    """`strata` are partitions of the rows, each with its claim on the sample, which its parts share equally."""
    rows = np.arange(count)
    # A row that is in no group is a group of its own.
    groups = np.where(members.inside, members.codes, members.size + rows) if members else rows
    # One order of the groups for all strata, so that the same few groups stand for many figures.
    luck = np.random.default_rng(0).permutation(groups.max(initial=0) + 1)[groups]
    shuffled = np.argsort(luck, kind="stable")

    turn = np.full(count, np.inf)
    essential = np.zeros(count, bool)
    for parts, claim in strata:
        chosen = shuffled[parts.inside[shuffled]]
        chosen = chosen[np.argsort(parts.codes[chosen], kind="stable")]
        chosen = chosen[_starts(parts.codes[chosen]) | _starts(groups[chosen])]
        place = _places(parts.codes[chosen])
        essential[chosen[place == 0]] = True
        # Each of many parts gets fewer groups than each of a few, though not so few that a training step has none.
        wait = np.sqrt(np.count_nonzero(place == 0)) / claim
        turn[chosen] = np.minimum(turn[chosen], (place + 0.5) * wait)

    by_group = Partition(groups, count + (members.size if members else 0))
    beside = np.empty(count, bool)
    beside[shuffled] = _places(luck[shuffled]) < _MOST_OF_A_GROUP
    turn = np.where(beside, by_group.spread(by_group.min(turn)), turn)
    order = np.lexsort((luck, turn))
    return Sample(order[:MOST_ROWS], order[essential[order]])


def _starts(codes: Ints) -> Flags:
    starts = np.ones(len(codes), bool)
    starts[1:] = codes[1:] != codes[:-1]
    return starts


def _places(ordered: Ints) -> Ints:
    """Each code's place among those that equal it."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
