"""From a source to all that the page holds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from rewardhost.data.rows import DataError, Row
from rewardhost.host.errors import ConfigError, suggest

from ..analysis import Analysis
from ..groups import LENGTH_RANKS
from ..partition import known, plain
from ..roles import require_steps
from ..row_table import NO_VALUE, RowTable
from ..summary import Summary, step_names
from .curves import Curves
from .facets import Facet, crossings, facets_of
from .findings import findings
from .records import records
from .sample import choose
from .scored import USUAL_COLUMNS, ScoredBatch
from .sources import Source


@dataclass(frozen=True)
class Options:
    """For a column, `None` is the usual one if it is there, and "" is none."""

    group_by: str | None
    by: str | None
    label: str | None
    correct: Sequence[str]
    threshold: float
    columns: Mapping[str, str]


class Report(NamedTuple):
    figures: Row
    records: list[bytes]


def build(source: Source, options: Options) -> Report:
    summary, analysis = _first_pass(source, options)
    curves = Curves(analysis)
    facets = facets_of(analysis, curves, summary)
    figures = {
        "source": source.name,
        "unit": source.unit,
        "notes": [*source.notes, *_notes(analysis, curves)],
        "findings": [finding._asdict() for finding in findings(summary, analysis, curves)],
        "summary": summary,
        "steps": list(summary["steps"]),  # JavaScript would reorder keys that look like numbers
        "weights": analysis.weights,
        "threshold": options.threshold,
        "group_by": analysis.table.group_by if analysis.groups else None,
        "training": curves.figures(),
        "advantage_by_length": _advantage_by_length(analysis, facets),
        "facets": {key: facet.figures() for key, facet in facets.items()},
    }
    strata = chain(
        ((facet.rows, 8 if facet.trouble else 1) for facet in facets.values()),
        ((parts, 1 / 16) for parts in crossings(facets)),
    )
    sample = choose(summary["rows"], analysis.groups.members if analysis.groups else None, strata)
    shown = records(source.batches(), sample, analysis, facets, options.columns)
    return Report(figures | {"sampled": len(shown)}, shown)


def _first_pass(source: Source, given: Options) -> tuple[Row, Analysis]:
    began = time.perf_counter()
    batches = source.batches()
    if (first := next(batches, None)) is None:
        raise DataError(f"{source.name} has no rows yet")
    options = _settled(given, first, source.usual_label)
    summary = Summary((), source.unit, options.threshold)
    table = RowTable(options.group_by, options.by, options.columns)
    for batch in chain([first], batches):
        try:
            labels = batch.labels(options.label) if options.label else None
        except DataError:
            if given.label:
                raise
            batches.close()  # the column that was taken for labels holds something else, such as gold answers
            return _first_pass(source, replace(given, label=""))
        summary.add(batch.scores, batch.places, labels)
        table.add(batch.scores, batch.find, labels)
    analysis = Analysis(table, options.threshold, options.correct)
    # A column that was read unasked may turn out to say nothing.
    if analysis.groups and not given.group_by and analysis.groups.rows.max(initial=0) < 2:
        analysis.groups = None
    if analysis.categories and not given.by and analysis.categories[1] == [NO_VALUE]:
        analysis.categories = None
    figures = summary.report(time.perf_counter() - began, {})
    analysis.add_to(figures)
    return figures, analysis


def _settled(given: Options, first: ScoredBatch, usual_label: str | None) -> Options:
    """With what was given checked against the first rows, and the usual columns in place of the rest."""
    require_steps(given.correct, step_names(first.scores) or ["reward"])
    for name in given.columns.keys() - USUAL_COLUMNS:
        raise ConfigError(f"--column takes {', '.join(USUAL_COLUMNS)}, not {name!r}{suggest(name, USUAL_COLUMNS)}")
    named = [("--group-by", given.group_by), ("--by", given.by), ("--label", given.label)]
    for option, column in [*named, *(("--column", column) for column in given.columns.values())]:
        if column:
            first.require(column, option)

    def chosen(column: str | None, *usual: str | None) -> str | None:
        return next((name for name in usual if name and first.find(name)), None) if column is None else column

    return replace(
        given,
        group_by=chosen(given.group_by, "group", given.columns.get("prompt", "prompt")),
        by=chosen(given.by, "data_source"),
        label=chosen(given.label, usual_label),
    )


def _notes(analysis: Analysis, curves: Curves) -> list[str]:
    notes = []
    if not known(analysis.table["characters"]).any():
        notes.append("No completions were found. If they have another name, give --column completion=YOURS.")
    if not analysis.groups:
        notes.append("No rows are grouped. To compare the replies to one prompt, give --group-by COLUMN.")
    if curves.steps and (stray := np.count_nonzero(~curves.points.inside)):
        notes.append(f"The curves leave out the rows that have no training step: {stray:,}.")
    return notes


def _advantage_by_length(analysis: Analysis, facets: Mapping[str, Facet]) -> list[Row]:
    """For each step, in the groups that it decides, by a reply's length among the others."""
    if not (analysis.groups and "length" in facets and "decider" in facets):
        return []
    cells = facets["decider"].rows.crossed(facets["length"].rows)
    shape = (-1, len(LENGTH_RANKS))
    means, rows = cells.mean(analysis.groups.row_advantages).reshape(shape), cells.count().reshape(shape)
    each = zip(analysis.steps, means, rows, strict=True)
    return [{"step": name, "advantage": plain(mean), "rows": counts.tolist()} for name, mean, counts in each]
