"""`rewardhost score`: a file's batches through a pipeline, into the output and the summary."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from rewardhost.data.output import in_use, open_output, render
from rewardhost.data.readers import DataSet
from rewardhost.host.errors import ConfigError, suggest
from rewardhost.insight.batches import Batches
from rewardhost.insight.summary import Summary
from rewardhost.pipeline import Pipeline, Step
from rewardhost.pipeline.config import STEP_KEYS

from .summary import print_report
from .terminal import make_way_for_plugins

if TYPE_CHECKING:
    from rewardhost.insight.row_table import RowTable


@dataclass
class Request:
    """The command's options."""

    data: tuple[str, ...]
    format: str | None
    plugin: str | None
    settings: dict[str, Any]
    config: str | None
    columns: dict[str, str]
    output: str | None
    group_by: str | None
    by: str | None
    label: str | None
    correct: tuple[str, ...]
    threshold: float
    run: str | None
    batch_size: int | None
    as_json: bool


def lone_step(plugin: str | None, settings: dict[str, Any]) -> Step:
    if taken := settings.keys() & {"plugin", "meta", "self"}:
        raise ConfigError(f"--set cannot set {min(taken)!r}")
    for key in settings.keys() - STEP_KEYS:
        raise ConfigError(
            f"unknown setting {key!r}{suggest(key, STEP_KEYS)}; a plugin's option is --set config.{key}=..."
        )
    settings = dict(settings)
    return Step(settings.pop("name", None), plugin, **settings)


def score_file(request: Request) -> bool:
    """False if rows faulted under the policy "raise"."""
    began = time.perf_counter()
    stdout = make_way_for_plugins()
    sound = True
    with ExitStack() as stack:
        file = stack.enter_context(DataSet(request.data, request.format))
        write = None
        if request.output is not None:  # before the plugins, which may take minutes to load
            write = stack.enter_context(
                open_output(request.output, stdout.buffer, [*file.stats, *_code_files(request)])
            )
        pipeline = stack.enter_context(_pipeline(request)).load()
        if request.output and os.path.realpath(request.output) in map(os.path.realpath, pipeline.files):
            raise in_use(request.output)
        batches = Batches(file, pipeline, request.batch_size, [request.label] if request.label else [])
        columns = batches.columns
        weights = {step.name: step.weight for step in pipeline.steps}
        summary = Summary(list(weights), file.unit, request.threshold, file.locate)
        table = _row_table(request, list(weights))
        advance = stack.enter_context(_progress(batches))
        gc.freeze()  # or each collection would look at every imported module again
        gc.set_threshold(50_000)  # rows have no cycles, and are gone before a collection is due
        for index, rows in enumerate(batches):
            for option, source in (("--group-by", request.group_by), ("--by", request.by), ("--label", request.label)):
                if source and not index:
                    columns.require(rows, source, option)
            labels = columns.labels(rows, request.label) if request.label else None
            scores, raised = batches.score(rows)
            sound &= not raised
            if write:
                write(render(rows, scores, columns.names))
            summary.add(scores, rows.places, labels)
            if table:
                table.add(scores, partial(columns.find, rows), labels)
            advance(len(rows))
    report = summary.report(time.perf_counter() - began, pipeline.seconds)
    report["passed_over"] = dict(file.passed_over)
    if table:
        from rewardhost.insight.analysis import Analysis

        Analysis(table, request.threshold, request.correct, weights).add_to(report)
    print_report(report, request.as_json, request.output, stdout)
    return sound


def _row_table(request: Request, steps: list[str]) -> "RowTable | None":
    """Only where rows are to be compared, since it takes numpy's start-up and some memory for each row."""
    if not (request.group_by or request.by or request.correct):
        return None
    from rewardhost.insight.roles import require_steps
    from rewardhost.insight.row_table import RowTable

    require_steps(request.correct, steps)
    return RowTable(request.group_by, request.by, request.columns, steps)


def _pipeline(request: Request) -> Pipeline:
    if request.config is not None:
        return Pipeline.from_config(request.config, request.run, request.columns)
    return Pipeline([lone_step(request.plugin, request.settings)], columns=request.columns, run=request.run)


def _code_files(request: Request) -> Iterator[os.stat_result]:
    with suppress(OSError):
        yield os.stat(request.config or request.plugin or "")


@contextmanager
def _progress(batches: Batches) -> Iterator[Callable[[int], object]]:
    """Gives a function that takes the number of rows just scored."""
    if not sys.stderr.isatty():
        yield lambda rows: None
        return
    from tqdm import tqdm

    def advance(rows: int) -> None:
        bar.total = batches.likely_rows
        bar.update(rows)

    with tqdm(unit=" rows", leave=False, miniters=1, dynamic_ncols=True) as bar:
        yield advance
