"""The first rows that each step of a pipeline would be sent, under its plugin's names for the columns."""

from itertools import compress

from rewardhost.data.readers import DataSet
from rewardhost.data.rows import DataError, Rows
from rewardhost.host.paths import first_present, follow, head, split
from rewardhost.pipeline import CompiledStep, Pipeline

from .batches import Batch, Batches


def first_inputs(data: DataSet, pipeline: Pipeline, most: int) -> list[Batch]:
    """A step's batch is empty if no row reaches it. Rows are scored only for the steps that depend on others."""
    batches = Batches(data, pipeline, most)
    reaching: list[list[Rows]] = [[] for _ in pipeline.steps]
    checked = False
    for rows in batches:
        batch = batches.batch(rows)
        if not checked:
            batches.check(rows, batch)
            checked = True
        for step, kept in zip(pipeline.steps, reaching, strict=True):
            if len(kept) < most:
                passing = compress(range(len(rows)), batches.reaching(step, rows, batch))
                kept += [rows[index : index + 1] for index in passing]
        if all(len(kept) >= most for kept in reaching):
            break
    if not checked:
        raise DataError(f"{data.name} has no rows")
    names = {step.name for step in pipeline.steps}
    return [
        _inputs(batches, step, Rows.join(kept), names) if kept else {}
        for step, kept in zip(pipeline.steps, reaching, strict=True)
    ]


def _inputs(batches: Batches, step: CompiledStep, rows: Rows, steps: set[str]) -> Batch:
    batch = batches.batch(rows)
    inputs = dict(batch)
    if earlier := [source for source in step.sources if head(source) in steps]:
        added = batches.score(rows)[0].columns
        for source in earlier:
            column, keys = split(source, added.__contains__) or (head(source), [])
            batch[source] = follow(added[column], keys)
    passes = batches.reaching(step, rows, batch)
    for name, read in step.reads.items():
        if found := list(filter(None, (batches.find(rows, batch, path) for path in read.paths))):
            inputs[name] = values = first_present(found)
            if not read.type.nullable and set(read.paths) & set(earlier):
                passes = [so_far and value is not None for so_far, value in zip(passes, values, strict=True)]
    return {name: list(compress(values, passes)) for name, values in inputs.items()} if any(passes) else {}
