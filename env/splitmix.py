"""SplitMix64 (Steele, Lea and Flood, 2014): the same numbers from a seed in every Python and every language."""

import sys
from array import array
from collections.abc import Sequence

_GAMMA = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1
_LOW_HALVES = slice(sys.byteorder == "big", None, 2)


def outputs(seeds: Sequence[int], positions: Sequence[int]) -> list[int]:
    """For each seed, the output at that position of its stream, counted from 1.

    All streams are worked on at once in one huge integer, which is several times as fast as a loop. Each
    has a lane of 128 bits, so that a product of two 64-bit numbers never spills into the next.
    """
    mask = int.from_bytes(_MASK.to_bytes(16) * len(seeds))
    z = _lanes(seeds) + _lanes(positions) * _GAMMA & mask
    z = ((z ^ z >> 30) & mask) * 0xBF58476D1CE4E5B9 & mask
    z = ((z ^ z >> 27) & mask) * 0x94D049BB133111EB & mask
    return array("Q", (z ^ z >> 31).to_bytes(16 * len(seeds), sys.byteorder))[_LOW_HALVES].tolist()


def _lanes(numbers: Sequence[int]) -> int:
    halves = array("Q", bytes(16 * len(numbers)))
    halves[_LOW_HALVES] = array("Q", numbers)
    return int.from_bytes(halves, sys.byteorder)


class SplitMix64:
    """An endless iterator of 64-bit numbers. Not for secrets."""

    def __init__(self, seed: int) -> None:
        self._seed = seed & _MASK
        self._drawn = 0

    def take(self, count: int) -> list[int]:
        positions = range(self._drawn + 1, self._drawn + 1 + count)
        self._drawn += len(positions)
        return outputs([self._seed] * count, list(positions))

    def __next__(self) -> int:
        return self.take(1)[0]

    def __iter__(self) -> "SplitMix64":
        return self
