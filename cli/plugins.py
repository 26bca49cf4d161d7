"""`rewardhost plugins`: what plugins say about themselves."""

import shutil
import textwrap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rewardhost.data.rows import Row
from rewardhost.host.errors import ConfigError, Fatal
from rewardhost.host.plugin_host import PluginHost
from rewardhost.host.reference import builtins, registered

from .terminal import make_way_for_plugins, say, say_json


def list_plugins(names: Sequence[str], as_json: bool) -> None:
    stdout = make_way_for_plugins()
    references = [f"builtin:{name}" if name in builtins() else name for name in names or builtins()]
    # A first load is mostly a wait for a compiler or an import, in another process.
    with PluginHost() as host, ThreadPoolExecutor(4) as threads:
        entries = list(threads.map(lambda reference: _entry(host, reference, listing=not names), references))
    if as_json:
        say_json(entries, stdout)
    else:
        say("\n\n".join(map(_as_text, entries)), stdout)


def _entry(host: PluginHost, reference: str, listing: bool) -> Row:
    try:
        handle = host.load(reference)
    except Fatal as error:
        if not listing:
            raise
        return {"plugin": reference, "error": str(error), "needs_config": isinstance(error, ConfigError)}
    languages: list[str] = [handle.reference.language]
    if handle.reference.bundled:
        languages = [kind for kind in ("c", "python") if handle.reference.name in registered(f"{kind}_plugins")]
    return {"plugin": reference, "languages": languages, "backend": handle.backend, **handle.description.model_dump()}


def _as_text(entry: Row) -> str:
    if "error" in entry:
        label = "needs" if entry["needs_config"] else "fails"
        return f"{entry['plugin']}\n{_field(label, entry['error'].splitlines()[0])}"
    languages = " and ".join(map(str.capitalize, entry["languages"]))
    reads = [f"{name} ({kind})" for name, kind in entry["reads"].items()] + ["every column"] * entry["reads_all"]
    lines = [
        f"{entry['plugin']} ({languages})",
        _wrapped(entry["summary"], "  "),
        _field("reads", ", ".join(reads)),
        _field("adds", ", ".join(f"{name} ({kind})" for name, kind in (entry["adds"] or {}).items())),
        *(_field("config", f"{key}: {meaning}") for key, meaning in (entry["options"] or {}).items()),
    ]
    return "\n".join(filter(None, lines))


def _field(label: str, text: str) -> str:
    return _wrapped(text, f"  {label:<8}")


def _wrapped(text: str, start: str) -> str:
    width = min(shutil.get_terminal_size((120, 0)).columns, 120)
    return textwrap.fill(text, width, initial_indent=start, subsequent_indent=" " * len(start))
