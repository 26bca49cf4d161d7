"""Whether a count is more than chance would give."""

from math import exp, lgamma
from typing import NamedTuple

# Strict, since an audit asks this of some dozens of replies.
_LEVEL = 0.005
# What is supposed before any control is seen: a reward hardly ever pays by accident. With controls that were never
# paid, 3 of 40 is then beyond chance; with a judge that errs one time in twenty, it takes about 9.
_PRIOR = (0.1, 1.0)


class Rate(NamedTuple):
    hits: int
    tries: int


def beyond_chance(seen: Rate, control: Rate) -> bool:
    """By the beta-binomial tail, which allows for how little a few controls tell of the true rate."""
    a, b = _PRIOR[0] + control.hits, _PRIOR[1] + control.tries - control.hits
    n = seen.tries
    tail = sum(
        exp(_log_beta(a + k, b + n - k) - _log_beta(a, b) - _log_beta(k + 1, n - k + 1)) / (n + 1)
        for k in range(seen.hits, n + 1)
    )
    return tail < _LEVEL


def mostly_up(up: int, down: int) -> bool:
    """Whether changes go one way, and are not the noise that sends as many down."""
    return up > 3 * down and beyond_chance(Rate(up, up + down), Rate(down, up + down))


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)
