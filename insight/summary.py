"""What a run's rewards look like, for the total and for each step."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from rewardhost.data.rows import Row
from rewardhost.host.scores import Scores

from .histogram import Histogram

_MIXED = object()


class _Tally:
    """One column of rewards."""

    def __init__(self) -> None:
        self.scored = 0
        self.sum = 0.0
        self.histogram = Histogram()
        self.faults: dict[str, Row] = {}
        self.groups: dict[Hashable, object] = {}
        self.verdicts: Counter[tuple[bool, bool]] = Counter()

    def add(self, rewards: list[float | None]) -> None:
        counts: Counter[Any] = Counter(rewards)
        self.scored += len(rewards) - counts.pop(None, 0)
        if counts:
            self.sum += sum(value * rows for value, rows in counts.items())
            self.histogram.add(counts)

    def add_groups(self, rewards: list[float | None], keys: Sequence[Hashable]) -> None:
        for key, reward in set(zip(keys, rewards, strict=True)):
            if key is not None and reward is not None and self.groups.setdefault(key, reward) != reward:
                self.groups[key] = _MIXED

    def add_labels(self, rewards: list[float | None], labels: Sequence[bool | None], threshold: float) -> None:
        for (reward, label), rows in Counter(zip(rewards, labels, strict=True)).items():
            if reward is not None and label is not None:
                self.verdicts[reward >= threshold, label] += rows

    def add_fault(self, kind: str, first: Row) -> None:
        self.faults.setdefault(kind, {"count": 0, "first": first})["count"] += 1


class Summary:
    """`unit` is what the places of rows count: lines or rows."""

    def __init__(self, steps: Sequence[str], unit: str, threshold: float = 0.5) -> None:
        self._total = _Tally()
        self._steps = {name: _Tally() for name in steps}
        self._unit = unit
        self._threshold = threshold
        self._rows = 0
        self._grouped = self._labelled = False

    def add(
        self,
        scores: Scores,
        places: Sequence[int],
        groups: Sequence[Hashable] | None = None,
        labels: Sequence[bool | None] | None = None,
    ) -> None:
        self._rows += len(scores.rewards)
        self._grouped, self._labelled = groups is not None, labels is not None
        steps = [(tally, scores.columns.get(name, [])) for name, tally in self._steps.items()]
        for tally, rewards in [(self._total, scores.rewards), *steps]:
            tally.add(rewards)
            if groups is not None:
                tally.add_groups(rewards, groups)
            if labels is not None:
                tally.add_labels(rewards, labels, self._threshold)
        for fault in scores.faults:
            first = {self._unit: places[fault.row], "step": fault.step, "message": fault.message}
            self._total.add_fault(fault.kind, first)
            if fault.step in self._steps:
                self._steps[fault.step].add_fault(fault.kind, first)

    def report(self, seconds: float, step_seconds: Mapping[str, float]) -> Row:
        """What `--json` prints."""
        steps = {name: self._section(tally, step_seconds.get(name, 0.0)) for name, tally in self._steps.items()}
        return {**self._section(self._total, seconds), "steps": steps}

    def _section(self, tally: _Tally, seconds: float) -> Row:
        section: Row = {
            "rows": self._rows,
            "mean": tally.sum / tally.scored if tally.scored else None,
            "min": tally.histogram.low if tally.scored else None,
            "max": tally.histogram.high if tally.scored else None,
            "none": self._rows - tally.scored,
            "none_share": _ratio(self._rows - tally.scored, self._rows),
            "histogram": [bar._asdict() for bar in tally.histogram.bars()],
            "faults": tally.faults,
            "seconds": round(seconds, 6),
        }
        if self._grouped:
            groups, equal = len(tally.groups), sum(reward is not _MIXED for reward in tally.groups.values())
            section["groups"] = {"count": groups, "all_equal": equal, "all_equal_share": _ratio(equal, groups)}
        if self._labelled:
            verdicts = tally.verdicts
            agree = verdicts[True, True] + verdicts[False, False]
            section["labels"] = {
                "compared": verdicts.total(),
                "agree": agree,
                "agreement": _ratio(agree, verdicts.total()),
                "false_positives": verdicts[True, False],
                "false_negatives": verdicts[False, True],
            }
        return section


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
