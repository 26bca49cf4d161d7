"""Works out what a plugin reference names, and which backend will run it."""

import os
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from .errors import ConfigError, LoadError, show, suggest
from .functions import Function

Language = Literal["python", "c", "command"]
Plugin = str | os.PathLike[str] | Callable[..., Any]

_FILE = re.compile(r"(?P<path>.+\.(?:py|c|dylib|so(?:\.\d+)*))(?::(?P<attribute>[\w.]+))?", re.DOTALL)
_MODULE = re.compile(r"(?P<module>\w+(?:\.\w+)*)(?::(?P<attribute>[\w.]+))?")


class Reference(NamedTuple):
    """A file (`path`), an importable Python `module`, a `function`, or a command."""

    name: str
    """What to call the plugin until it has described itself."""
    language: Language
    path: str | None = None
    module: str | None = None
    attribute: str | None = None
    bundled: bool = False
    function: Function | None = None
    track_reads: bool = False
    """Find out which other files it reads while it loads. That needs an audit hook, which cannot be removed."""


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    """What installed packages offer under `rewardhost.GROUP`."""
    return {point.name: point for point in _entry_points() if point.group == f"rewardhost.{group}"}


@cache
def _entry_points() -> list[EntryPoint]:
    # One pass over the installed packages serves every group.
    found = entry_points()
    groups = [group for group in found.groups if group.startswith("rewardhost.")]
    return [point for group in groups for point in found.select(group=group)]


def builtins() -> list[str]:
    """The names that may follow `builtin:`."""
    return sorted({*registered("c_plugins"), *registered("python_plugins")})


def is_file(plugin: str) -> bool:
    """Whether a reference is a path, which a config file would give relative to itself."""
    return not plugin.startswith("builtin:") and _FILE.fullmatch(plugin) is not None


def normalized(plugin: Plugin | Function | None) -> str | Function | None:
    """A plugin as the user gave it, in the form that `choose` takes."""
    if isinstance(plugin, os.PathLike):
        return os.fspath(plugin)
    if plugin is None or isinstance(plugin, str | Function):
        return plugin
    if not callable(plugin):
        raise ConfigError(f"give a function, or name the plugin's file as in 'my_reward.py', not {show(plugin)}")
    return Function.of(plugin)


def resolve(plugin: str | Function, backend: str | None = None) -> Reference:
    """Runs no plugin code. `backend` chooses where a bundled reward is written in both languages."""
    if isinstance(plugin, Function):
        return Reference(plugin.name, "python", attribute="target", function=plugin)
    if plugin.startswith("builtin:"):
        return _builtin(plugin.removeprefix("builtin:"), backend)
    if plugin.endswith(".toml"):
        raise LoadError(f"{plugin!r} is a config and no plugin; give it to Pipeline.from_config or --config")
    if match := _FILE.fullmatch(plugin):
        path = os.path.abspath(os.path.expanduser(match["path"]))
        if not os.path.isfile(path):
            raise LoadError(f"there is no plugin file {path!r}")
        name = match["attribute"] or os.path.basename(path).partition(".")[0]
        if path.endswith(".py"):
            return Reference(name, "python", path=path, attribute=match["attribute"])
        if not match["attribute"]:
            return Reference(name, "c", path=path)
    elif match := _MODULE.fullmatch(plugin):
        name = match["attribute"] or match["module"].rpartition(".")[2]
        return Reference(name, "python", module=match["module"], attribute=match["attribute"])
    raise LoadError(
        f"{plugin!r} is not a plugin. Give a .py or .c file, a shared library, pkg.module, "
        "pkg.module:name or builtin:NAME; for a program, set command = [...]"
    )


def _builtin(name: str, backend: str | None) -> Reference:
    in_c, in_python = registered("c_plugins").get(name), registered("python_plugins").get(name)
    if in_python and not (in_c and backend in ("c", None)):
        return Reference(name, "python", module=in_python.module, attribute=in_python.attr, bundled=True)
    if in_c:
        return Reference(name, "c", path=str(files(in_c.module) / f"{in_c.attr}.c"), bundled=True)
    known = builtins()
    raise LoadError(f"there is no builtin:{name}{suggest(name, known)}; installed are {', '.join(known)}")


_OWN_BACKEND = {"python": "'python' or 'sidecar'", "c": "'c' or 'sidecar'", "command": "'sidecar'"}
_IN_PROCESS_C = frozenset({"workers", "cflags"})


def choose(
    plugin: str | Function | None, command: list[str] | None, backend: str | None, settings: set[str]
) -> tuple[Reference, str]:
    """The plugin and the name of its backend, given the `settings` that the user wrote."""
    if command and plugin is None:
        reference = Reference(os.path.basename(command[0]), "command")
    elif plugin is not None and not command:
        if backend is None and not settings <= _IN_PROCESS_C:
            backend = "sidecar"
        reference = resolve(plugin, backend)
    else:
        raise ConfigError("give either a plugin or a command")
    if backend is None:
        backend = "c" if reference.bundled and reference.language == "c" else "sidecar"

    backends = registered("backends")
    if backend not in backends:
        raise ConfigError(f"unknown backend {backend!r}{suggest(backend, backends)}; installed are {[*backends]}")
    runner = backends[backend].load()
    if reference.language not in runner.languages:
        raise ConfigError(
            f"backend {backend!r} cannot run {reference.name!r}, a {reference.language} plugin; "
            f"use {_OWN_BACKEND[reference.language]}"
        )
    if "cflags" in settings and not (reference.path or "").endswith(".c"):
        raise ConfigError(f"'cflags' is for a .c file, and {reference.name!r} is not one")
    if refused := sorted(settings - runner.settings):
        raise ConfigError(
            f"backend {backend!r} cannot honour {', '.join(map(repr, refused))}; "
            "remove the setting, or use backend 'sidecar'"
        )
    return reference, backend
