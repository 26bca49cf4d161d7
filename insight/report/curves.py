"""The figures over training steps."""

import numpy as np

from rewardhost.data.rows import Row

from ..analysis import Analysis
from ..partition import Partition, known, plain

_MOST_POINTS = 250
MOST_CURVES = 8


class Curves:
    """A point for each training step, or in a long run, for each stretch of as many steps."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        steps = analysis.table["training_step"]
        distinct = np.unique(steps[known(steps)])
        self.steps = len(distinct)
        self.steps_a_point = max(-(-self.steps // _MOST_POINTS), 1)
        self._firsts = distinct[:: self.steps_a_point]
        size = len(self._firsts)
        codes = np.where(known(steps), np.searchsorted(self._firsts, steps, "right") - 1, size)
        self.points = Partition(codes.astype(np.int16), size)
        spans = zip(self._firsts, self.points.max(steps), strict=True)
        self.names = [f"{first:.12g}" + f" to {last:.12g}" * int(last != first) for first, last in spans]

    def figures(self) -> Row | None:
        if not self.steps:
            return None
        analysis = self._analysis
        each = zip(self._firsts.tolist(), self.names, analysis.breakdown(self.points), strict=True)
        by = []
        if analysis.categories:
            parts, _ = analysis.categories
            means = parts.crossed(self.points).mean(analysis.total).reshape(parts.size, -1)
            by = list(map(plain, means[:MOST_CURVES]))
        return {
            "steps": self.steps,
            "steps_a_point": self.steps_a_point,
            "points": [{"step": step, "name": name, **figures} for step, name, figures in each],
            "by": by,
        }

    def ends(self) -> list[Row]:
        """The figures of the run's first fifth, and of its last. Nothing for a run too short to have a trend."""
        size, codes = self.points.size, self.points.codes
        if not (fifth := size // 5):
            return []
        return self._analysis.breakdown(Partition.of_cases(codes < fifth, self.points.inside & (codes >= size - fifth)))
