"""Imports a plugin from its snapshot: never from an edited file, and never from a `.pyc`."""

import builtins
import importlib
import importlib.util
import inspect
import itertools
import os
import sys
import typing
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from rewardhost.host.functions import Function, layers

from .sources import Code

_serial = itertools.count()


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: "Importer") -> None:
        super().__init__(name, path)
        self._importer = importer

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._importer.code.read(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        self._importer.prepare(module)
        super().exec_module(module)


def _data_among(paths: Iterable[str], folders: Iterable[str], code: Iterable[str]) -> list[str]:
    """Those that lie in or below the folders, and are neither code nor part of an installation."""
    own = {os.path.realpath(folder) + os.sep: folder for folder in folders}
    installations = [sys.prefix, sys.base_prefix, *(entry for entry in sys.path if "-packages" in str(entry))]
    # A project may hold its virtual environment, and may itself lie under a prefix such as /usr.
    inner = tuple(real + os.sep for real in map(os.path.realpath, installations) if real.startswith(tuple(own)))
    found = set()
    for path in paths:
        # The file itself may be a link to elsewhere, as into a model hub's cache, and so may the project's folder.
        through_links = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        for real, folder in own.items():
            if path.startswith(folder + os.sep) and not through_links.startswith(inner):
                found.add(path)
            elif through_links.startswith(real) and not through_links.startswith(inner):
                found.add(os.path.join(folder, through_links.removeprefix(real)))
    return sorted(path for path in found.difference(code) if not path.endswith(".pyc"))


class FunctionImporter:
    """Stands in for an importer where the plugin is a function, which comes as it is or pickled.

    In a worker, `helpers` are the user's modules that it imports, as they were when it was loaded.
    """

    def __init__(self, function: Function | bytes, folder: str, helpers: Iterable[Code] = ()) -> None:
        self._function = function
        self._folder = folder
        self._helpers = [Importer(code) for code in helpers]

    def load(self) -> ModuleType:
        for helper in self._helpers:
            helper.load()
        function = self._function if isinstance(self._function, Function) else Function.unpack(self._function)
        module = ModuleType(function.name, inspect.getdoc(layers(function.target)[-1]))
        vars(module).update(function.hooks, target=function.target)
        return module

    def settle(self) -> None:
        for helper in self._helpers:
            helper.settle()

    def data_among(self, paths: Iterable[str]) -> list[str]:
        return _data_among(paths, [self._folder], [path for helper in self._helpers for path in helper.code.files])

    def close(self) -> None:
        pass


class Importer:
    """For a process that runs one plugin: its modules have their real names."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._prefix = ""
        self._entry = code.module
        self._path: list[str] | None = None  # while loading: what was on `sys.path` that the plugin did not put there

    def load(self) -> ModuleType:
        self._path = sys.path.copy()
        sys.meta_path.insert(0, self)
        return importlib.import_module(self._entry)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = None
        if name == self._entry:
            file = self.code.path
        elif name.startswith(self._prefix):
            self._follow_path()
            file = self.code.file_of(name.removeprefix(self._prefix))
        if file is None:
            return None
        return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file, self))

    def _follow_path(self) -> list[str]:
        """Adopt the folders that the plugin has put on `sys.path` while loading, and return them."""
        if (before := self._path) is None or before == sys.path:
            return []
        added = [entry for entry in sys.path if entry not in before and "-packages" not in str(entry)]
        last = max((index for index, entry in enumerate(sys.path) if entry in before), default=0)
        for entry in [
            *(e for e in reversed(added) if e in sys.path[:last]),
            *(e for e in added if e in sys.path[last:]),
        ]:
            self.code.adopt(os.path.abspath(entry), appended=entry not in sys.path[:last])
        return added

    def settle(self) -> None:
        """Loading is over, so fix the modules that the plugin may yet import from those folders."""
        self._follow_path()
        self._path = None
        if self.code.folders not in ([], [self.code.root]):
            self.code.gather()

    def data_among(self, paths: Iterable[str]) -> list[str]:
        """Those that lie beside the plugin."""
        return _data_among(paths, self.code.folders or [os.path.dirname(self.code.path)], self.code.files)

    def prepare(self, module: ModuleType) -> None:
        """Called before each of the plugin's modules runs."""

    def close(self) -> None:
        """Forget the plugin's modules, where others share the process."""


class PrivateImporter(Importer):
    """For a shared process: the plugin's modules live in a package of their own.

    Each of them gets an `__import__` that sends `import helper` there, so two plugins with a `helper.py`
    each get their own, even when they import it late.
    """

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._package = f"_rewardhost_{next(_serial)}"
        self._prefix = f"{self._package}."
        # A library's module stays in its package, so that its relative imports work.
        self._entry = self._prefix + code.module if code.root else code.module + self._package
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            __getattr__=lambda name: getattr(importlib, name),
            import_module=lambda name, package=None: importlib.import_module(self._name(name), package),
        )

    def load(self) -> ModuleType:
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = self.code.folders
        sys.modules[self._package] = importlib.util.module_from_spec(spec)
        return super().load()

    def prepare(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins

    def settle(self) -> None:
        for entry in self._follow_path():  # or the next plugin would find this one's modules
            sys.path.remove(entry)
        super().settle()

    def _name(self, name: str) -> str:
        self._follow_path()
        return self._prefix + name if self.code.owns(name) else name

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level and globals and globals.get("__package__") == self._package:  # as in a worker
            raise ImportError("attempted relative import with no known parent package")
        if level or self._name(name) == name:
            before = () if self._path is None or level else sys.path.copy()
            module = builtins.__import__(name, globals, locals, fromlist, level)
            if before and self._path is not None:  # what a library adds is not the plugin's
                self._path += [entry for entry in sys.path if entry not in before]
            return self._importlib if module is importlib else module
        module = builtins.__import__(self._prefix + name, globals, locals, fromlist)
        return module if fromlist else sys.modules[self._prefix + name.partition(".")[0]]

    def close(self) -> None:
        # A new list, because another thread may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        for name in list(sys.modules):
            if name in (self._package, self._entry) or name.startswith(self._prefix):
                del sys.modules[name]
        # An annotation such as `Optional[Model]` stays in a cache, and through that class, so would its module.
        for clear in getattr(typing, "_cleanups", ()):
            clear()
