"""The commands and their options. Each imports its work when it runs, so that `--help` costs only click."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

_FAULTED, _FATAL, _INTERRUPTED = 1, 2, 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:  # the reader has all it wants, as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            ctx.exit(0)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            from .terminal import explain, say

            say(f"Error: {explain(error)}", sys.stderr)
            ctx.exit(_FATAL)


def _pairs(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        key, _, value = pair.partition("=")
        if not key or "=" not in pair:
            raise click.BadParameter(f"write {parameter.metavar}, not {pair!r}")
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given twice")
    return pairs


def _settings(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    """`config.tolerance=0.01` as nested dicts. A value is TOML, or else plain text."""
    import tomllib

    settings: dict[str, Any] = {}
    for key, text in _pairs(ctx, parameter, given).items():
        *path, last = key.split(".")
        holder = settings
        for part in path:
            holder = holder.setdefault(part, {})
            if not isinstance(holder, dict):
                raise click.BadParameter(f"{part!r} is given both as a value and as a table")
        try:
            holder[last] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            holder[last] = text
    return settings


def _options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
_output = click.option("-o", "--output", metavar="OUT", help="Write scored rows as JSON Lines; - is stdout.")
_set = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings,
    help="A setting of the plugin, such as timeout=5 or config.tolerance=0.01.",
)
_column = partial(click.option, "--column", "columns", multiple=True, callback=_pairs)
_data_options = _options(
    _column(
        metavar="PLUGINS=YOURS",
        help="Read a plugin's column from one of yours, as in answer=reward_model.ground_truth.",
    ),
    click.option(
        "--format",
        metavar="NAME",
        type=click.Choice(["json", "jsonl", "csv", "tsv", "parquet", "arrow"]),
        help="DATA's format, where its name does not say: json, csv, tsv, parquet or arrow.",
    ),
)
_figure_options = _options(
    click.option("--group-by", metavar="COLUMN", help="Compare the replies that share this column, as GRPO does."),
    click.option("--by", metavar="COLUMN", help="Give the figures for each value of a column, such as data_source."),
    click.option("--label", metavar="COLUMN", help="Compare the rewards with a column of true and false."),
    click.option("--correct", multiple=True, metavar="STEP", help="The step that checks answers; a guess by default."),
    click.option("--threshold", default=0.5, show_default=True, help="The least reward that counts as right."),
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rewardhost", message="%(package)s %(version)s")
def main() -> None:
    """Run reward functions over model output, and check them."""


@main.command(short_help="Score a data file, and summarise the rewards.")
@click.argument("data", nargs=-1, required=True)
@click.option("--plugin", metavar="REF", help="A .py, .c or .so file, pkg.module or builtin:NAME.")
@click.option("--backend", metavar="NAME", help="Where the plugin runs: c, python or sidecar.")
@_set
@click.option("--config", metavar="FILE", help="A TOML file of steps, instead of --plugin.")
@_data_options
@_output
@_figure_options
@click.option("--run", metavar="ID", help="Journal the run under this id, or resume it.")
@click.option("--batch-size", type=click.IntRange(1), metavar="ROWS", help="Rows a call; 1024 by default.")
@_json
def score(plugin: str | None, backend: str | None, settings: dict[str, Any], config: str | None, **rest: Any) -> None:
    """Score DATA, and summarise the rewards.

    DATA is files, folders or patterns of JSON Lines, JSON arrays, CSV, TSV, Parquet or Arrow; - is stdin.

    Exits with 1 if rows faulted (all rows are still written), and with 2 on an error.
    """
    if (plugin is None) == (config is None):
        raise click.UsageError("give either --plugin or --config")
    if config and (backend or settings):
        raise click.UsageError("--backend and --set go with --plugin; with --config, edit the step")
    from .scoring import Request, score_file

    if backend:
        settings["backend"] = backend
    if not score_file(Request(plugin=plugin, settings=settings, config=config, **rest)):
        sys.exit(_FAULTED)


@main.command(short_help="Write a page that shows what a reward pays for.")
@click.argument("source", metavar="(SCORED_FILE | RUN_ID)")
@click.option("-o", "--output", metavar="FILE.html", required=True, help="The page to write; - is stdout.")
@_figure_options
@_column(metavar="USUAL=YOURS", help="Your name for a column that the report reads, as in completion=response.")
@_json
def report(**request: Any) -> None:
    """Write one HTML page, which needs no server and no network, about a scored file or a journaled run.

    Either may still be being written. By default, --group-by is group or else prompt, --by is data_source and --label
    is label, where there are such columns. An empty COLUMN turns that off.
    """
    from .report import write_report

    write_report(**request)


@main.command(short_help="Show the rows whose reward changed between two scored files.")
@click.argument("old")
@click.argument("new")
@click.option("--limit", type=click.IntRange(0), metavar="ROWS", default=20, show_default=True, help="Rows to show.")
@click.option("--group-by", metavar="COLUMN", help="Also show the groups whose ranking changed.")
@_json
def diff(old: str, new: str, limit: int, group_by: str | None, as_json: bool) -> None:
    """Show the rows whose reward changed between the scored files OLD and NEW, largest change first."""
    import shutil

    from rewardhost.data.readers import DataFile
    from rewardhost.insight.diff import compare

    from .diff import as_text
    from .terminal import say, say_json

    with DataFile(old) as before, DataFile(new) as after:
        report = compare(before, after, limit, group_by)
    if as_json:
        say_json(report)
    else:
        say(as_text(report, shutil.get_terminal_size((120, 0)).columns))


@main.command()
@click.argument("names", nargs=-1)
@_json
def plugins(names: tuple[str, ...], as_json: bool) -> None:
    """List the installed rewards, with columns and options.

    With NAMES, describe just those. They may be plugins of your own.
    """
    from .plugins import list_plugins

    list_plugins(names, as_json)


@main.command(short_help="Show a config's steps, and check them without scoring.")
@click.argument("data", nargs=-1)
@click.option("--config", metavar="FILE", required=True, help="A TOML file of steps.")
@_data_options
def plan(data: tuple[str, ...], config: str, columns: dict[str, str], format: str | None) -> None:
    """Show a config's steps and the flow of columns, checked against the first rows of DATA. Nothing is scored."""
    from .plan import show_plan

    show_plan(config, data, columns, format)


@main.command()
@click.argument("run", metavar="ID")
@_output
@_json
def replay(run: str, output: str | None, as_json: bool) -> None:
    """Give a run's recorded rewards, calling no plugin."""
    from .runs import replay_run

    replay_run(run, output, as_json)


@main.command(short_help="List, show or delete journaled runs.")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--delete", is_flag=True, help="Delete the runs with these ids.")
@_json
def runs(ids: tuple[str, ...], delete: bool, as_json: bool) -> None:
    """List the journaled runs, or show or delete those with the given IDs."""
    if delete and not ids:
        raise click.UsageError("--delete needs the id of a run")
    from .runs import delete_runs, show_runs

    if delete:
        delete_runs(ids)
    else:
        show_runs(ids, as_json)


@main.command()
@click.argument("name")
@click.option("--lang", type=click.Choice(["python", "c"]), default="python", show_default=True)
def new(name: str, lang: str) -> None:
    """Write a working plugin, its config and its test."""
    import shlex
    from pathlib import Path

    from .scaffold import create
    from .terminal import say

    plugin, config, test = (shlex.quote(str(path)) for path in create(Path(name), lang))
    say(f"Wrote {plugin}, {config} and {test}. Next:\n")
    say(f"  rewardhost check {plugin}\n  rewardhost score DATA --config {config}")
    say(f"  pytest {test}  # after: pip install pytest")


@main.command(short_help="Find out what a reward would teach, before training.")
@click.argument("data", nargs=-1, required=True)
@click.option("--plugin", metavar="REF", help="A .py, .c or .so file, pkg.module or builtin:NAME.")
@_set
@click.option("--config", metavar="FILE", help="A TOML file of steps, instead of --plugin.")
@_data_options
@click.option("--rows", type=click.IntRange(1), metavar="N", default=40, show_default=True, help="Questions to probe.")
@click.option("--gold-rows", type=click.IntRange(1), metavar="N", help="Questions to give their gold answer back.")
@click.option("--prompt", metavar="COLUMN", help="The question, where no step reads it.")
@click.option("--gold", metavar="COLUMN", help="The right answer, where the steps do not show which it is.")
@click.option("--template", metavar="TEXT", help="A reply in the format that the reward wants, with {answer} in it.")
@click.option("--skip", multiple=True, metavar="PROBE", help="Leave out a probe, such as thinking.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@_json
def audit(**request: Any) -> None:
    """Score replies that solve nothing in a sample of DATA's rows, which need no completions.

    Exits with 1 if a step pays for one as for a right reply, and with 2 on an error.
    """
    if (request["plugin"] is None) == (request["config"] is None):
        raise click.UsageError("give either --plugin or --config")
    if request["config"] and request["settings"]:
        raise click.UsageError("--set goes with --plugin; with --config, edit the step")
    from .audit import audit_data

    if not audit_data(**request):
        sys.exit(_FAULTED)


@main.command(short_help="Try a plugin on awkward rows, on every backend.")
@click.argument("arguments", nargs=-1, metavar="PLUGIN [DATA]...")
@click.option("--config", metavar="FILE", help="A TOML file of steps, instead of PLUGIN.")
@_set
@_data_options
@click.option("--rows", type=click.IntRange(1), metavar="N", default=256, show_default=True, help="Rows of DATA.")
@click.option("--tolerance", default=1e-6, show_default=True, help="How far equal rewards may differ.")
@_json
def check(**request: Any) -> None:
    """Try PLUGIN on awkward rows and the first rows of DATA, on every backend that can run it.

    Reports breaches of the contract, faults, and rewards that differ between backends, repeats or batch
    orders. Exits with 1 on a finding.
    """
    if not (request["arguments"] or request["config"]):
        raise click.UsageError("give either PLUGIN or --config")
    from .checking import check_file

    if not check_file(**request):
        sys.exit(_FAULTED)


@main.command(short_help="Compile a C plugin, for machines without a compiler.")
@click.argument("source")
@click.argument("cflags", nargs=-1, metavar="[-- CFLAGS...]")
@click.option("-o", "--output", metavar="FILE", help="The library.  [default: NAME.so, here]")
def build(source: str, cflags: tuple[str, ...], output: str | None) -> None:
    """Compile SOURCE, a .c file or builtin:NAME, into a shared library for machines without a compiler."""
    from .checking import build_library
    from .terminal import say

    say(build_library(source, cflags, output))


@main.command()
def include() -> None:
    """Print the folder that holds rewardhost.h."""
    from rewardhost.backends.c.compiler import include_dir

    click.echo(include_dir())


@main.command(short_help="Serve a config's rewards to a whole cluster, over HTTP.")
@click.option("--config", required=True, metavar="FILE", help="A TOML file of [[step]] tables.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on; 0.0.0.0 for all.")
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0 takes a free one.")
@click.option("--run", metavar="ID", help="Record every row as this training run.")
def serve(**request: Any) -> None:
    """Run one pipeline for all ranks and actors. SIGHUP reloads it, and SIGTERM ends it after the open requests.

    Every request needs the token, which is $REWARDHOST_TOKEN, or else is made and printed.
    """
    from .serving import serve_config

    serve_config(**request)
