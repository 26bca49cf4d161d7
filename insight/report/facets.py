"""The ways to select rows. Each figure on the page links to a value of a facet, or of two."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from rewardhost.data.rows import Row

from ..analysis import Analysis
from ..groups import LENGTH_RANKS, OUTCOMES, Groups
from ..histogram import Bar
from ..partition import Flags, Floats, Partition, known
from .curves import MOST_CURVES, Curves


class Facet(NamedTuple):
    title: str
    values: Sequence[str]
    rows: Partition
    groups: Partition | None = None
    """Where it selects whole groups."""
    trouble: bool = False
    """Whether its rows are the ones to be read, of which the sample should hold many."""

    def figures(self) -> Row:
        groups = self.groups and self.groups.count().tolist()
        return {"title": self.title, "values": self.values, "rows": self.rows.count().tolist(), "groups": groups}


def facets_of(analysis: Analysis, curves: Curves, summary: Row) -> dict[str, Facet]:
    """Those that select any row."""
    every = [*_row_facets(analysis, curves), *_reward_facets(analysis, summary)]
    if analysis.groups:
        every += _group_facets(analysis, analysis.groups)
    return {key: facet for key, facet in every if facet.rows.inside.any()}


def crossings(facets: dict[str, Facet]) -> Iterator[Partition]:
    """The rows behind the figures that two facets select, such as the faults of one training step."""
    pairs = product(("step", "by"), ("right", "faulted", "truncated", "outcome", "flat"))
    for first, second in [*pairs, ("decider", "length")]:
        if first in facets and second in facets:
            yield facets[first].rows.crossed(facets[second].rows)
    if "step" in facets and "by" in facets:
        drawn = Partition(np.minimum(facets["by"].rows.codes, MOST_CURVES), MOST_CURVES)
        yield facets["step"].rows.crossed(drawn)


def _row_facets(analysis: Analysis, curves: Curves) -> Iterator[tuple[str, Facet]]:
    table, right, cases = analysis.table, analysis.right, Partition.of_cases
    yield "right", Facet("Verdict", ["right", "wrong"], cases(right == 1, right == 0))
    yield "step", Facet("Training step", curves.names, curves.points)
    if analysis.categories:
        parts, names = analysis.categories
        yield "by", Facet(table.by or "", names, parts)
    yield "truncated", Facet("Truncation", ["truncated"], cases(table["truncated"] == 1))
    yield "faulted", Facet("Faults", ["any fault"], cases(analysis.faulted), trouble=True)
    for name, kinds in table.faults.items():
        by_kind = cases(*(kinds == code for code in range(len(table.fault_kinds))))
        yield f"fault:{name}", Facet(f"Faults of {name}", table.fault_kinds, by_kind, trouble=True)


def _reward_facets(analysis: Analysis, summary: Row) -> Iterator[tuple[str, Facet]]:
    label = analysis.table["label"]
    for name, rewards in {"reward": analysis.total, **analysis.table.steps}.items():
        bars = [Bar(**bar) for bar in summary["steps"].get(name, summary)["histogram"]]
        yield f"reward:{name}", Facet(name, [*map(str, bars), "none"], _by_bar(rewards, bars))
        if name == "reward" or name in analysis.checkers:
            paid, unpaid = rewards >= analysis.threshold, rewards < analysis.threshold
            against = Partition.of_cases(paid & (label == 0), unpaid & (label == 1))
            values = ["false positive", "false negative"]
            yield f"label:{name}", Facet(f"{name} against labels", values, against, trouble=True)


def _by_bar(rewards: Floats, bars: list[Bar]) -> Partition:
    bar = np.searchsorted([bar.edge for bar in bars[1:]], rewards, "right")
    return Partition(np.where(known(rewards), bar, len(bars)).astype(np.int16), len(bars) + 1)


def _group_facets(analysis: Analysis, groups: Groups) -> Iterator[tuple[str, Facet]]:
    def whole(title: str, values: Sequence[str], parts: Partition, trouble: bool = False) -> Facet:
        return Facet(title, values, groups.rows_of(parts), parts, trouble)

    def only(title: str, value: str, chosen: Flags, trouble: bool = False) -> Facet:
        return whole(title, [value], Partition.of_cases(chosen), trouble)

    yield "outcome", whole("Group", [name.replace("_", " ") for name in OUTCOMES], groups.outcomes)
    yield "flat", only("Ranking", "flat", groups.flat)
    yield "decider", whole("Ranking decided by", list(analysis.steps), groups.deciders)
    yield "hidden", only("Ranking", f"flat by {' or '.join(analysis.checkers)} alone", groups.hidden_flat)
    yield "inverted", only("Ranking", "wrong above right", groups.inverted, trouble=True)
    yield "inverter", whole("Wrong lifted above right by", list(analysis.steps), groups.inverters)
    upsets = Partition.of_cases(groups.outranking_rows, groups.outranked_rows)
    yield "upset", Facet("Upset", ["outranks a right reply", "outranked by a wrong reply"], upsets, trouble=True)
    yield "length", Facet("Length in its group", LENGTH_RANKS, groups.row_length_ranks())
    for name, rewards in analysis.table.steps.items():
        yield f"flat:{name}", only("Ranking", f"{name} is flat", groups.flat_in(rewards))
