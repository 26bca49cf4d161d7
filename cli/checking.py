"""`rewardhost check` and `rewardhost build`, as thin layers over `rewardhost.testing` and the compiler."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rewardhost.backends.c.compiler import build
from rewardhost.data.output import whole_file
from rewardhost.data.readers import DataFile
from rewardhost.host.errors import ConfigError, PluginContract
from rewardhost.host.plugin_host import PluginHost
from rewardhost.host.reference import resolve
from rewardhost.testing import check_plugin

from .terminal import make_way_for_plugins, say, say_json


def check_file(
    plugin: str,
    data: str | None,
    settings: dict[str, Any],
    columns: dict[str, str],
    format: str | None,
    rows: int,
    tolerance: float,
    as_json: bool,
) -> bool:
    """False if there are findings."""
    stdout = make_way_for_plugins()
    batch = None if data is None else _first_rows(DataFile(data, format), rows, plugin, settings, columns)
    report = check_plugin(plugin, batch, tolerance=tolerance, **settings)
    if as_json:
        say_json(asdict(report), stdout)
    else:
        say(str(report), stdout)
    return not report.findings


def _first_rows(
    file: DataFile, most: int, plugin: str, settings: dict[str, Any], columns: dict[str, str]
) -> dict[str, list[Any]] | None:
    """Just what `rewardhost score` would send to the plugin."""
    from rewardhost.insight.batches import Batches
    from rewardhost.pipeline import Pipeline

    from .scoring import lone_step

    try:
        pipeline = Pipeline([lone_step(plugin, {**settings, "backend": "sidecar"})], columns=columns)
    except PluginContract:
        return None  # the check will meet this breach too, and report it
    with file, pipeline:
        batches = Batches(file, pipeline, most)
        rows = batches.first()
        batch = batches.batch(rows)
        found = {
            name: batch.get(read.paths[0]) or batches.columns.find(rows, read.paths[0])
            for name, read in pipeline.steps[0].reads.items()
        }
        return batch | {name: values for name, values in found.items() if values is not None}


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
