"""`rewardhost check` and `rewardhost build`, as thin layers over `rewardhost.testing` and the compiler."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from rewardhost.backends.c.compiler import build
from rewardhost.data.output import whole_file
from rewardhost.host.errors import ConfigError, PluginContract
from rewardhost.host.plugin_host import PluginHost
from rewardhost.host.reference import resolve
from rewardhost.testing import Report, check_plugin

from .terminal import make_way_for_plugins, say, say_json

if TYPE_CHECKING:
    from rewardhost.insight.batches import Batch
    from rewardhost.pipeline import Step


def check_file(
    arguments: Sequence[str],
    config: str | None,
    settings: dict[str, Any],
    columns: dict[str, str],
    format: str | None,
    rows: int,
    tolerance: float,
    as_json: bool,
) -> bool:
    """False if there are findings. `arguments` are the data, after the plugin or the config if `config` is None."""
    from rewardhost.pipeline.config import read

    from .scoring import lone_step

    stdout = make_way_for_plugins()
    checked, *data = arguments if config is None else (config, *arguments)
    if config is None and not checked.lower().endswith(".toml"):
        inputs = _first_rows([lone_step(checked, settings)], data, format, columns, rows) if data else None
        report = check_plugin(checked, inputs[0] if inputs else None, tolerance=tolerance, **settings)
        if as_json:
            say_json(asdict(report), stdout)
        else:
            say(str(report), stdout)
        return not report.findings

    if settings:
        raise ConfigError("--set goes with a plugin; with a config, edit the step")
    steps, _ = read(checked)
    inputs = _first_rows(steps, data, format, columns, rows) or []
    reports = {step.meta.name: _check_step(step, batch, tolerance) for step, batch in zip_longest(steps, inputs)}
    findings = [{"step": name, **asdict(finding)} for name, report in reports.items() for finding in report.findings]
    if as_json:
        say_json({"findings": findings, "steps": {name: asdict(report) for name, report in reports.items()}}, stdout)
    else:
        say("\n\n".join(f"Step {name!r}\n{report}" for name, report in reports.items()), stdout)
    return not findings


def _check_step(step: "Step", batch: "Batch | None", tolerance: float) -> Report:
    if batch == {}:
        return Report(step.label, skipped={"any": "no row of the data reaches this step"})
    settings = {key: getattr(step.options, key) for key in step.options.model_fields_set - {"backend", "on_fault"}}
    return check_plugin(step.label if step.plugin else None, batch, tolerance=tolerance, **settings)


def _first_rows(
    steps: Sequence["Step"], data: Sequence[str], format: str | None, columns: dict[str, str], most: int
) -> "list[Batch] | None":
    """For each step, what `rewardhost score` would send to its plugin. With no data, they are only compiled."""
    from rewardhost.data.readers import DataSet
    from rewardhost.insight.inputs import first_inputs
    from rewardhost.pipeline import Pipeline

    for step in steps:  # what crashes must not run in this process
        step.options = step.options.model_copy(update={"backend": "sidecar"})
    # The check will meet a breach too, and report it.
    with suppress(PluginContract), Pipeline(steps, columns=columns) as pipeline:
        if data:
            with DataSet(data, format) as files:
                return first_inputs(files, pipeline.load(), most)
    return None


def build_library(source: str, cflags: Sequence[str], output: str | None) -> str:
    """The path of the library, which has been loaded once to see that it can be."""
    plugin = resolve(source, "c")
    if not (plugin.path or "").endswith(".c"):
        raise ConfigError(f"{source!r} is not a C source file")
    output = output or f"{plugin.name}.so"
    if not output.endswith(".so"):
        raise ConfigError(f"a library is loaded by its suffix, so {output!r} should end with .so")
    library = build(str(plugin.path), cflags).library
    with PluginHost() as host:
        try:
            host.load(library, backend="sidecar")
        except ConfigError as error:
            if type(error) is not ConfigError:  # else it only wants its config
                raise
    with whole_file(output) as file:
        file.write(library.read_bytes())
    return os.path.normpath(output)
