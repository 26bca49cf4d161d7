"""SplitMix64 (Steele, Lea and Flood, 2014): the same numbers from a seed in every Python and every language."""

from collections.abc import Iterable

GAMMA = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1


def mix(states: Iterable[int]) -> list[int]:
    """The output for each state. A stream's n-th output is that of `seed + n * GAMMA`."""
    outputs = []
    for z in states:
        z &= _MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
        outputs.append(z ^ z >> 31)
    return outputs


class SplitMix64:
    """An endless iterator of 64-bit numbers. Not for secrets."""

    def __init__(self, seed: int) -> None:
        self._state = seed & _MASK

    def take(self, count: int) -> list[int]:
        first = self._state + GAMMA
        self._state = self._state + count * GAMMA & _MASK
        return mix(range(first, first + count * GAMMA, GAMMA))

    def __next__(self) -> int:
        return self.take(1)[0]

    def __iter__(self) -> "SplitMix64":
        return self
