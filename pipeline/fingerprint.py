"""What a pipeline's records depend on beside their inputs, and how two such headers differ."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rewardhost.host import wire
from rewardhost.host.handle import Handle
from rewardhost.host.options import DESCRIPTIVE
from rewardhost.host.schema import FROM_ADAPTERS

from .loaded import LoadedSteps
from .plan import CompiledStep

_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|lua|php|julia|Rscript|bash|dash|zsh|sh)[\d.]*")
_SCRIPT = re.compile(r".*\.(cjs|go|jar|jl|js|lua|mjs|php|pl|py|r|rb|sh|ts|wasm)", re.IGNORECASE | re.DOTALL)
_LARGE = 16 << 20  # bytes, past which a data file is known by its size and time

# They decide nothing that is recorded, though a journal may have digests of them.
_MAY_CHANGE = {"settings": {"weight", "on_fault"}, "sources": {"rewardhost.h"}, "data": set()}


def header_of(loaded: LoadedSteps) -> dict[str, Any]:
    steps = list(map(_entry, loaded.plan.steps, loaded.handles))
    return {"kind": "pipeline", "require": list(loaded.settings.require), "steps": steps}


def _entry(step: CompiledStep, handle: Handle) -> dict[str, Any]:
    if not step.meta.journal:
        return {"name": step.name, "journal": False}
    options = step.options
    # Settings that only say where, how fast or for how long a plugin runs may change: a longer timeout, say.
    settings = {
        "plugin": [handle.description.name, handle.reference.attribute],
        "command": options.command,
        "cflags": options.cflags,
        "columns": sorted((name, read.source) for name, read in step.reads.items() if name not in FROM_ADAPTERS),
        "when": step.when,
        "unless": step.unless,
        **step.meta.model_dump(include={"input_schema", "output_schema"}),
        **options.model_dump(include=set(DESCRIPTIVE), exclude_none=True),
        **{f"config.{key}": value for key, value in options.config.items()},
        **{f"env.{key}": value for key, value in options.env.items()},
    }
    return {
        **step.term._asdict(),
        "journal": True,
        # Digests, because a config may hold a key to some service.
        "settings": {key: hashlib.sha256(wire.pack(value)).digest() for key, value in settings.items()},
        "sources": dict(_sources(handle)),
        "data": {os.path.relpath(path, _root(handle)): _data_digest(path) for path in handle.data_files},
    }


def _root(handle: Handle) -> str:
    """Names are relative to this, and not to where the project or the package lies, so a run survives a move."""
    if function := handle.reference.function:
        return function.folder + os.sep
    return os.path.dirname(handle.reference.path or next(iter(handle.sources), "")) + os.sep


def _data_digest(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            if (status := os.fstat(file.fileno())).st_size > _LARGE:
                return wire.pack([status.st_size, status.st_mtime_ns])
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # the plugin tried too, and did without it
        return b""


def _sources(handle: Handle) -> Iterator[tuple[str, bytes]]:
    if function := handle.reference.function:
        yield f"function {function.name}", function.digest()
    root = _root(handle)
    digests: dict[str, list[bytes]] = {}
    for path, content in handle.sources.items():
        name = path.removeprefix(root) if path.startswith(root) else os.path.basename(path)
        digests.setdefault(name, []).append(hashlib.sha256(content).digest())
    yield from ((name, b"".join(found)) for name, found in digests.items())

    if command := handle.options.command:
        # Other files among the arguments may be the program's output.
        search = handle.options.env.get("PATH")
        program = shutil.which(command[0], path=search if isinstance(search, str) else None) or command[0]
        scripts = [word for word in command[1:] if _SCRIPT.fullmatch(word)]
        if _INTERPRETER.fullmatch(os.path.basename(program)):
            scripts += [word for word in command[1:] if not word.startswith("-")][:1]
        for path in (program, *scripts):
            with suppress(OSError), open(path, "rb") as file:
                yield path, hashlib.file_digest(file, "sha256").digest()


def changes(recorded: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    before, after = ([step["name"] for step in header["steps"]] for header in (recorded, now))
    if before != after:
        yield f"the steps were {before}, and are now {after}"
        return
    if recorded["require"] != now["require"]:
        yield f"'require' was {recorded['require']}, and is now {now['require']}"
    for old, new in zip(recorded["steps"], now["steps"], strict=True):
        who = f"step {new['name']!r}"
        if old["journal"] != new["journal"]:
            yield f"the setting 'journal' of {who} changed"
        elif new["journal"]:
            for part, what in (("settings", "setting"), ("sources", "source file"), ("data", "file")):
                # A journal that does not list the files that plugins read cannot say that they changed.
                was, now_is = old.get(part, new[part]), new[part]
                for key in {**was, **now_is}:
                    if was.get(key) != now_is.get(key) and key not in _MAY_CHANGE[part]:
                        how = "is new" if key not in was else "is gone" if key not in now_is else "changed"
                        yield f"the {what} {key!r} of {who} {how}"
