"""What a run's rewards look like, for the total and for each step: the figures that take one batch at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rewardhost.data.rows import Row
from rewardhost.host.scores import Scores

from .histogram import Histogram

_MOST_NAMED = 100


class _Tally:
    """One column of rewards."""

    def __init__(self) -> None:
        self.scored = 0
        self.sum = 0.0
        self.histogram = Histogram()
        self.faults: dict[str, Row] = {}
        self.verdicts: Counter[tuple[bool, bool]] = Counter()
        self.disagreements: dict[bool, list[int]] = {True: [], False: []}
        """The first places at which the reward says true, or false, against the label."""

    def add(self, rewards: list[float | None]) -> None:
        counts: Counter[Any] = Counter(rewards)
        self.scored += len(rewards) - counts.pop(None, 0)
        if counts:
            self.sum += sum(value * rows for value, rows in counts.items())
            self.histogram.add(counts)

    def add_labels(
        self, rewards: list[float | None], labels: Sequence[bool | None], places: Sequence[int], threshold: float
    ) -> None:
        said = [None if reward is None else reward >= threshold for reward in rewards]
        for (verdict, label), rows in Counter(zip(said, labels, strict=True)).items():
            if verdict is None or label is None:
                continue
            self.verdicts[verdict, label] += rows
            if verdict != label and len(named := self.disagreements[verdict]) < _MOST_NAMED:
                each = zip(places, said, labels, strict=True)
                named += [place for place, *pair in each if pair == [verdict, label]][: _MOST_NAMED - len(named)]

    def add_fault(self, kind: str, first: Row) -> None:
        self.faults.setdefault(kind, {"count": 0, "first": first})["count"] += 1


class Summary:
    """`unit` is what the places of rows count: lines or rows. `locate` is that of a `DataSet`."""

    def __init__(
        self, steps: Sequence[str], unit: str, threshold: float = 0.5, locate: Callable[[int], Row] | None = None
    ) -> None:
        self._total = _Tally()
        self._steps = defaultdict(_Tally, {name: _Tally() for name in steps})
        self._unit = unit
        self._locate = locate or (lambda place: {unit: place})
        self._threshold = threshold
        self._rows = 0
        self._labelled = False

    def add(self, scores: Scores, places: Sequence[int], labels: Sequence[bool | None] | None = None) -> None:
        self._rows += len(scores.rewards)
        self._labelled |= labels is not None
        steps = [(self._steps[name], scores.columns[name]) for name in step_names(scores)]
        for tally, rewards in [(self._total, scores.rewards), *steps]:
            tally.add(rewards)
            if labels is not None:
                tally.add_labels(rewards, labels, places, self._threshold)
        for fault in scores.faults:
            first = {**self._locate(places[fault.row]), "step": fault.step, "message": fault.message}
            self._total.add_fault(fault.kind, first)
            if fault.step and fault.step in self._steps:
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
            for kind, said in (("false_positive", True), ("false_negative", False)):
                places = list(map(self._locate, tally.disagreements[said]))
                section["labels"][f"{kind}_{self._unit}s"] = [one.get("line") or one["row"] for one in places]
                if places and "file" in places[0]:
                    section["labels"][f"{kind}_files"] = [one["file"] for one in places]
        return section


def step_names(scores: Scores) -> list[str]:
    """What a step adds has a dot in its name, and a step has none."""
    return [name for name in scores.columns if "." not in name]


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
