"""What each step is for, as far as its rewards tell: its weight in the total, and whether it checks the answer."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from rewardhost.host.errors import ConfigError, suggest

from .partition import Floats, known

_SHAPING = re.compile(r"format|style|len(gth)?\b|long|short|brev|repe[ta]|tags?\b|think|lang|penal", re.IGNORECASE)


def fitted_weights(total: Floats, steps: Mapping[str, Floats]) -> dict[str, float]:
    """A scored file does not hold the weights. But the total is a weighted sum, so least squares finds them."""
    rows = known(total)
    columns = [*steps.values(), total]
    # In units of each column's largest value, or a penalty in the millionths would be lost beside a length.
    scales = [float(np.fmax.reduce(np.abs(column[rows]), initial=0)) or 1.0 for column in columns]
    triangle: Floats = np.zeros((0, len(columns)))
    for start in range(0, len(total), 65536):  # a piece at a time, so as not to copy every column at once
        piece = slice(start, start + 65536)
        block = np.nan_to_num(np.column_stack([column[piece] for column in columns])[rows[piece]]) / scales
        if len(block):
            triangle = np.linalg.qr(np.vstack([triangle, block])).R
    fit = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-10)[0]
    weights = np.where(np.abs(fit) < 1e-11, 0, fit) * scales[-1] / scales[:-1]
    return {name: float(f"{weight:.6g}") for name, weight in zip(steps, weights, strict=True)}


def checkers(steps: Mapping[str, Floats], weights: Mapping[str, float]) -> list[str]:
    """The steps that seem to check the answer: the one that can pay most, and others for the rows that it skips.

    A penalty, or a step that is named for form rather than substance, is the last resort.
    """

    def claim(name: str) -> tuple[bool, bool, float, bool]:
        rewards = steps[name][known(steps[name])]
        most, least = rewards.max(), rewards.min()
        penalty = weights[name] < 0 or least < 0 >= most
        graded = ((least < rewards) & (rewards < most)).any()
        # A reward model's scale says nothing, and among equals, a check is the one that passes or fails.
        pay = weights[name] * (min(most, 1) if graded else most)
        return bool(penalty), bool(_SHAPING.search(name.replace("_", " "))), -pay, bool(graded)

    claims = {name: claim(name) for name, rewards in steps.items() if known(rewards).any()}
    chosen: list[str] = []
    for name in sorted(claims, key=claims.__getitem__):
        overlaps = any((known(steps[name]) & known(steps[other])).any() for other in chosen)
        if not chosen or not (overlaps or any(claims[name][:2])):
            chosen.append(name)
    return chosen


def require_steps(named: Iterable[str], steps: Iterable[str]) -> None:
    steps = list(steps)
    for name in named:
        if name not in steps:
            raise ConfigError(f"--correct names no step: {name!r}{suggest(name, steps)}. There are: {', '.join(steps)}")
