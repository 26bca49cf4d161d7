"""What a pipeline's records depend on beside their inputs, and how two such headers differ."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from rewardhost.host import wire
from rewardhost.host.handle import Handle

from .plan import CompiledStep

_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|lua|php|julia|Rscript|bash|dash|zsh|sh)[\d.]*")
_SCRIPTS = (
    ".cjs",
    ".go",
    ".jar",
    ".jl",
    ".js",
    ".lua",
    ".mjs",
    ".php",
    ".pl",
    ".py",
    ".r",
    ".rb",
    ".sh",
    ".ts",
    ".wasm",
)


def header_of(steps: Sequence[CompiledStep], handles: Sequence[Handle], require: Sequence[str]) -> dict[str, Any]:
    return {"kind": "pipeline", "require": list(require), "steps": list(map(_entry, steps, handles))}


def _entry(step: CompiledStep, handle: Handle) -> dict[str, Any]:
    if not step.meta.journal:
        return {"name": step.name, "journal": False}
    options = step.options
    # Settings that only say where, how fast or for how long a plugin runs may change: a longer timeout, say.
    settings = {
        "plugin": [handle.description.name, handle.reference.attribute],
        "command": options.command,
        "cflags": options.cflags,
        "weight": step.weight,
        "on_fault": step.term.on_fault,
        "columns": sorted((name, read.source) for name, read in step.reads.items()),
        "when": step.when,
        "unless": step.unless,
        **step.meta.model_dump(include={"input_schema", "output_schema"}),
        **{f"config.{key}": value for key, value in options.config.items()},
        **{f"env.{key}": value for key, value in options.env.items()},
    }
    return {
        **step.term._asdict(),
        "journal": True,
        # Digests, because a config may hold a key to some service.
        "settings": {key: hashlib.sha256(wire.pack(value)).digest() for key, value in settings.items()},
        "sources": dict(_sources(handle)),
    }


def _sources(handle: Handle) -> Iterator[tuple[str, bytes]]:
    """Names do not depend on where the project or the package lies, so a run survives a move."""
    root = os.path.dirname(handle.reference.path or next(iter(handle.sources), "")) + os.sep
    digests: dict[str, list[bytes]] = {}
    for path, content in handle.sources.items():
        name = path.removeprefix(root) if path.startswith(root) else os.path.basename(path)
        digests.setdefault(name, []).append(hashlib.sha256(content).digest())
    yield from ((name, b"".join(found)) for name, found in digests.items())

    if command := handle.options.command:
        # Other files among the arguments may be the program's output.
        program = shutil.which(command[0], path=handle.options.env.get("PATH")) or command[0]
        scripts = [word for word in command[1:] if word.lower().endswith(_SCRIPTS)]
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
            for part, what in (("settings", "setting"), ("sources", "source file")):
                for key in {**old[part], **new[part]}:
                    if old[part].get(key) != new[part].get(key):
                        how = "is new" if key not in old[part] else "is gone" if key not in new[part] else "changed"
                        yield f"the {what} {key!r} of {who} {how}"
