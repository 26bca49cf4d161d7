"""`rewardhost plan`: a config's steps, and the flow of columns between them."""

import json
import os
from collections.abc import Iterator

from rewardhost.data.readers import DataSet
from rewardhost.host.errors import suggest
from rewardhost.host.paths import head
from rewardhost.host.schema import FROM_ADAPTERS
from rewardhost.insight.batches import Batches
from rewardhost.pipeline import CompiledStep, Pipeline
from rewardhost.pipeline.secrecy import leaks

from .terminal import count, make_way_for_plugins, say, table


def show_plan(config: str, data: tuple[str, ...], columns: dict[str, str], format: str | None) -> None:
    stdout = make_way_for_plugins()
    with Pipeline.from_config(config, columns=columns) as pipeline:
        if data:
            pipeline.load()
        names = {step.name for step in pipeline.steps}
        for number, step in enumerate(pipeline.steps, 1):
            say(f"{number}. {step.name}: {step.plugin.removeprefix(os.getcwd() + os.sep)} on {step.backend}", stdout)
            say(table(_facts(step, names), indent="   ") + "\n", stdout)
        terms = (step.name if step.weight == 1 else f"{step.weight:g} * {step.name}" for step in pipeline.steps)
        say(f"reward = {' + '.join(terms).replace('+ -', '- ')}", stdout)
        if pipeline.require:
            say(f"A row faults unless one of these applies: {', '.join(pipeline.require)}", stdout)
        for leak in leaks(pipeline.steps, pipeline.may_store):
            say(f"--run would be refused: {leak}", stdout)
        for step in pipeline.steps if not data else ():
            for source in (gate.source for gate in step.gates if head(gate.source) not in names):
                if near := suggest(source, names):
                    say(f"Step {step.name!r} takes {source!r} for a column of the data, not a step{near}.", stdout)
        if data:
            with DataSet(data, format) as file:
                rows = Batches(file, pipeline, 1024).first()
                say(f"\nThe steps fit the first {count(len(rows), 'row')} of {file.name}.", stdout)


def _facts(step: CompiledStep, steps: set[str]) -> Iterator[tuple[str, str]]:
    if isinstance(step.when, str):
        yield "when", step.when
    for source, patterns in step.when.items() if isinstance(step.when, dict) else ():
        yield "when", f"{source} is {' or '.join(json.dumps(pattern, ensure_ascii=False) for pattern in patterns)}"
    if step.unless:
        yield "unless", f"{step.unless} has a value"
    for name, read in step.reads.items():
        if name in FROM_ADAPTERS:
            continue
        origin = ", or else ".join(f"step {path}" if head(path) in steps else path for path in read.paths)
        yield "reads", f"{name} ({read.type})" + ("" if origin == name else f" from {origin}")
    if step.reads_all:
        yield "reads", "every column of the data"
    added = [f"{step.name}.{name} ({column})" for name, column in (step.adds or {}).items()]
    yield "adds", ", ".join([step.name, *added])
    if step.description and step.description.group_by:
        yield "scores", f"whole groups of {step.description.group_by}"
    elif step.description and not step.description.splittable:
        yield "scores", "all rows in one call"
    if step.options.on_fault != "raise":
        yield "on fault", json.dumps(step.options.on_fault).replace('"', "")
    if step.meta.distribution.kind != "local":
        yield "runs on", str(step.meta.distribution)
    if not step.meta.journal:
        yield "journal", "off"
