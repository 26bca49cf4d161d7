"""The figures that need all rows at once. The terminal's summary and the report both show these."""

from collections.abc import Mapping, Sequence

import numpy as np

from rewardhost.data.rows import Row

from .groups import OUTCOMES, Groups
from .partition import Partition, average, known, plain
from .roles import checkers, fitted_weights, require_steps
from .row_table import RowTable

_MOST_CATEGORIES = 100


class Analysis:
    """A row is right if its label says so. Without one, if the step that checks it pays at least `threshold`.

    Args:
        correct: The steps that check answers, of which a row's first with a reward counts. By default, a guess.
        weights: The steps' weights in the total, where they are known.
    """

    def __init__(
        self, table: RowTable, threshold: float, correct: Sequence[str], weights: Mapping[str, float] | None = None
    ) -> None:
        self.table, self.threshold = table, threshold
        self.total = table["reward"]
        self.steps = table.steps or {"reward": self.total}
        self.weights = weights or fitted_weights(self.total, self.steps)
        self.lengths, self.length_unit = table.lengths()
        self.faulted = np.zeros(table.rows, bool)
        for kinds in table.faults.values():
            self.faulted |= known(kinds)

        require_steps(correct, self.steps)
        self.checkers = list(correct) or checkers(self.steps, self.weights)
        checked = np.full(table.rows, np.nan)
        for name in self.checkers:
            checked = np.where(known(checked), checked, self.steps[name])
        self.labelled = bool(known(table["label"]).any())
        self.right = np.select([known(table["label"]), known(checked)], [table["label"], checked >= threshold], np.nan)

        self.groups = None
        if table.group_by:
            members = table.groups.partition()
            self.groups = Groups(members, self.total, self.steps, self.weights, checked, self.right, self.lengths)
        self.categories = table.categories.commonest(_MOST_CATEGORIES) if table.by else None

    def add_to(self, summary: Row) -> None:
        """Completes what `Summary.report` gave."""
        summary["right"] = {"share": average(self.right), "steps": self.checkers, "labelled": self.labelled}
        summary["length"] = {"mean": average(self.lengths), "unit": self.length_unit}
        summary["truncated_share"] = average(self.table["truncated"])
        summary["faulted"] = int(self.faulted.sum())
        if self.groups:
            summary["groups"] = self.groups.total_figures()
            for name in self.table.steps:
                summary["steps"][name]["groups"] = self.groups.step_figures(name)
        if self.categories:
            parts, names = self.categories
            values = [{"value": name, **figures} for name, figures in zip(names, self.breakdown(parts), strict=True)]
            summary["by"] = {"column": self.table.by, "values": values}

    def breakdown(self, parts: Partition) -> list[Row]:
        """The main figures for each part of the rows."""
        figures = {
            "rows": parts.count(),
            "mean": parts.mean(self.total),
            "right_share": parts.mean(self.right),
            "faulted": parts.count(self.faulted),
            "length": parts.mean(self.lengths),
            "truncated_share": parts.mean(self.table["truncated"]),
        }
        nested: dict[str, Row] = {"steps": {name: parts.mean(rewards) for name, rewards in self.table.steps.items()}}
        if groups := self.groups:
            # A group counts in each part that has one of its rows.
            pairs = parts.crossed(groups.members)
            part, group = np.divmod(np.unique(pairs.codes[pairs.inside]), max(groups.members.size, 1))
            held = Partition(part, parts.size)
            cases = {"count": groups.rewarded > 0, "all_equal": groups.flat, "inverted": groups.inverted}
            cases |= {name: groups.outcomes.codes == code for code, name in enumerate(OUTCOMES)}
            nested["groups"] = {name: held.count(case[group]) for name, case in cases.items()}
        columns = {name: plain(values) for name, values in figures.items()}
        for name, inner in nested.items():
            lists = {key: plain(values) for key, values in inner.items()}
            columns[name] = [{key: values[part] for key, values in lists.items()} for part in range(parts.size)]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
