"""Takes a plugin to a machine that shares no disk with this one. It knows nothing of Ray."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from rewardhost.backends.python.sources import snapshot
from rewardhost.host import wire
from rewardhost.host.cache import writable_folder
from rewardhost.host.errors import LoadError
from rewardhost.host.functions import Function
from rewardhost.host.handle import Handle
from rewardhost.host.options import LoadOptions
from rewardhost.host.plugin_host import PluginHost
from rewardhost.host.reference import Reference

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_FOLDER_FLAGS = ("-I", "-iquote", "-isystem")


class Shipment(NamedTuple):
    plugin: str | None
    """What to load. A path is the sender's, as are those below."""
    settings: dict[str, Any]
    files: dict[str, bytes]
    installed: bool = False
    """The receiver has the plugin too, and `files` only say which version is meant."""
    import_root: str | None = None
    function: bytes | None = None
    version: str = metadata.version("rewardhost")

    @classmethod
    def of(cls, plugin: Reference, backend: str, options: LoadOptions) -> "Shipment":
        settings = options.model_dump(exclude_unset=True)
        settings |= {"backend": backend}
        if plugin.function:
            return cls(None, settings, {}, function=plugin.function.pack().pickled)
        if plugin.language == "command":
            return cls(None, settings, {})
        attribute = f":{plugin.attribute}" if plugin.attribute else ""
        code = snapshot(plugin) if plugin.language == "python" else None
        files = code.files if code else _c_sources(str(plugin.path), options.cflags)
        if plugin.bundled:
            return cls(f"builtin:{plugin.name}", settings, files, installed=True)
        if code is None:
            return cls(plugin.path, settings, files)
        if code.root and not code.package:
            return cls(code.path + attribute, settings, files)
        return cls(code.module + attribute, settings, files, installed=code.root is None, import_root=code.root)

    @property
    def folder(self) -> str:
        """Where the receiver keeps the files, each under the sender's absolute path.

        It is named after them, so that C which has not changed is not compiled again.
        """
        return str(writable_folder("shipped") / hashlib.sha256(wire.pack(self.files)).hexdigest()[:32])

    def load(self, host: PluginHost) -> Handle:
        """On the receiver, in a process that holds no other plugin."""
        if self.version != (own := metadata.version("rewardhost")):
            raise LoadError(f"it has rewardhost {own}, and the driver has {self.version}; install the same on both")
        if self.function:
            return host.load(Function.unpack(self.function), **self.settings)
        if self.installed or not self.files:
            handle = host.load(self.plugin, **self.settings)
            for path, source in self.files.items():
                if source not in handle.sources.values():
                    raise LoadError(f"its copy of {path} differs from the driver's; install the same version on both")
            return handle

        folder = self.folder
        self._write(Path(folder))
        if self.import_root:
            sys.path.insert(0, folder + self.import_root)
            return host.load(self.plugin, **self.settings)
        moved: dict[str, Any] = {"cflags": [_moved(flag, folder) for flag in self.settings.get("cflags", [])]}
        return host.load(f"{folder}{self.plugin}", **self.settings | moved)

    def _write(self, folder: Path) -> None:
        """Others see the folder whole or not at all."""
        try:
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                for path, source in self.files.items():
                    target = Path(f"{scratch}/new{path}")
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(source)
                os.rename(f"{scratch}/new", folder)
        except OSError as error:
            if not folder.is_dir():
                raise LoadError(f"cannot keep the plugin's files ($REWARDHOST_CACHE_DIR): {error}") from None


def _split(flag: str) -> tuple[str, str]:
    """A compiler flag as an option that names a folder, if it has one, and the rest."""
    option = next((option for option in _FOLDER_FLAGS if flag.startswith(option)), "")
    return option, flag.removeprefix(option)


def _moved(flag: str, folder: str) -> str:
    option, path = _split(flag)
    return option + folder + path if os.path.isabs(path) and os.path.exists(folder + path) else flag


def _c_sources(path: str, cflags: Sequence[str]) -> dict[str, bytes]:
    """A library; or a C file, the files that its flags name, and whatever local ones they may include.

    This reads the `#include` lines itself, because the sender need have no compiler.
    """
    named = [os.path.join(os.path.dirname(path), rest) for _, rest in map(_split, cflags) if rest]
    folders = list(filter(os.path.isdir, named))
    files: dict[str, bytes] = {}

    def add(candidates: Iterable[str]) -> None:
        for file in map(os.path.normpath, candidates):
            if file not in files and os.path.isfile(file):
                files[file] = Path(file).read_bytes()
                for name in _INCLUDE.findall(files[file]) if path.endswith(".c") else ():
                    add(os.path.join(base, os.fsdecode(name)) for base in (os.path.dirname(file), *folders))

    try:
        add([path, *named])
    except OSError as error:
        raise LoadError(f"cannot read the source: {error}") from None
    return files
