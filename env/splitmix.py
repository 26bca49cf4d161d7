"""SplitMix64 (Steele, Lea and Flood, 2014): the same numbers from a seed in every Python and every language."""

_GAMMA = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1


def output(seed: int, position: int) -> int:
    """The number at that position of a seed's stream, counted from 1."""
    z = (seed + position * _GAMMA) & _MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & _MASK
    return z ^ (z >> 31)


class SplitMix64:
    """An endless iterator of 64-bit numbers. Not for secrets."""

    def __init__(self, seed: int) -> None:
        self._seed = seed & _MASK
        self._drawn = 0

    def take(self, count: int) -> list[int]:
        positions = range(self._drawn + 1, self._drawn + 1 + count)
        self._drawn += len(positions)
        return [output(self._seed, position) for position in positions]

    def __next__(self) -> int:
        return self.take(1)[0]

    def __iter__(self) -> "SplitMix64":
        return self
