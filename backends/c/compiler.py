"""Turns a C plugin into a shared library in the cache, named after everything that it was made from.

The dynamic loader hands out the old code for a path that it has seen, so no path is ever used twice.
"""

import hashlib
import json
import os
import platform
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from rewardhost.host.cache import cache_dir, writable_folder
from rewardhost.host.errors import LoadError

_FOLDER = "libraries"
_FLAGS = ("-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-Werror=implicit-function-declaration")


class Built(NamedTuple):
    library: Path
    sources: dict[str, bytes]


def include_dir() -> Path:
    """The folder that holds rewardhost.h."""
    return Path(str(files("rewardhost.c_plugins")))


def build(path: str, cflags: Sequence[str] = ()) -> Built:
    """The library for a `.c` file, or a private copy of a shared library. Safe in many processes at once."""
    try:
        return _compiled(path, cflags) if path.endswith(".c") else _copied(path)
    except OSError as error:
        raise LoadError(f"cannot build {path!r} in the cache ($REWARDHOST_CACHE_DIR): {error}") from None


def _copied(path: str) -> Built:
    sources = _read([path])
    library = cache_dir() / _FOLDER / f"{_digest(sources[path])}.so"
    if not os.path.exists(library):
        library = writable_folder(_FOLDER) / library.name
        _publish(library, sources[path])
    return Built(library, sources)


def _compiled(path: str, cflags: Sequence[str]) -> Built:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, *_FLAGS, f"-I{include_dir()}", path, *cflags, "-lm"]
    search = [os.environ.get(name) for name in ("CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH")]
    recipe = json.dumps([command, search, platform.machine(), platform.libc_ver()]).encode()
    folder = os.path.dirname(path)

    def library_in(cache: Path, sources: dict[str, bytes]) -> Path:
        return cache / f"{_digest(recipe, *sources.values())}.so"

    # The list of includes is remembered, so that a library which is up to date costs no compiler run.
    manifest = f"{_digest(recipe)}.json"

    def cached(cache: Path) -> Built | None:
        with suppress(OSError, ValueError):
            sources = _read(json.loads((cache / manifest).read_bytes()))
            if library_in(cache, sources).exists():
                return Built(library_in(cache, sources), sources)
        return None

    if built := cached(cache_dir() / _FOLDER):
        return built
    if built := cached(cache := writable_folder(_FOLDER)):
        return built

    linked = [os.path.join(folder, flag) for flag in cflags if flag.endswith((".a", ".o"))]
    inputs = [os.path.join(folder, name) for name in _prerequisites(_run([*command, "-MM"], folder))]
    sources = _read(map(os.path.abspath, [*inputs, *linked]))
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        output = Path(scratch, "plugin.so")
        _run([*command, "-o", str(output)], folder, output)
        if _read(sources) != sources:
            raise LoadError(f"{path!r} or a file that it includes changed during compilation; load it again")
        _publish(library_in(cache, sources), output.read_bytes())
    _publish(cache / manifest, json.dumps(list(sources)).encode())
    return Built(library_in(cache, sources), sources)


def _run(command: list[str], folder: str, output: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="surrogateescape"
        )
    except (FileNotFoundError, PermissionError):
        raise LoadError(
            f"there is no C compiler {command[0]!r}. Install one or set $CC, "
            "or load a library made elsewhere with `rewardhost build`"
        ) from None
    if done.returncode or (output and not output.exists()):  # where SIGCHLD is ignored, every status reads as 0
        raise LoadError(f"compilation failed:\n$ {shlex.join(command)}\n{done.stderr}")
    return done.stdout


def _prerequisites(rules: str) -> list[str]:
    """The files that the compiler's make rules name."""
    words = re.findall(r"(?:\\[ #]|\S)+", rules.replace("\\\n", " "))
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if not word.endswith(".o:")]


def _read(paths: Iterable[str]) -> dict[str, bytes]:
    return {path: Path(path).read_bytes() for path in paths}


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def _publish(target: Path, content: bytes) -> None:
    """Others see the file whole or not at all."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        with open(Path(scratch, "new"), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, target)
