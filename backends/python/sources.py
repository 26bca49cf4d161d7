"""Finds a Python plugin's code and reads it, with the sibling modules that it imports. Nothing is run."""

import ast
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rewardhost.errors import LoadError

if TYPE_CHECKING:
    from rewardhost.reference import Reference


class Code:
    """A plugin's source as it was when read. Everything that runs the plugin takes its code from here.

    Modules in the folder `root` are the plugin's own: all of them for a file, and those of its `package`
    for `pkg.module`. A module of an installed library has no root, and owns only itself.
    """

    def __init__(self, module: str, path: str, root: str | None, package: str | None, files: dict[str, bytes]):
        self.module = module
        self.path = path
        self.root = root
        self.package = package
        self.files = files
        self._owned: dict[str, bool] = {}

    def as_map(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("module", "path", "root", "package", "files")}

    def read(self, path: str) -> bytes:
        if path not in self.files:
            with open(path, "rb") as file:
                self.files[path] = file.read()
        return self.files[path]

    def owns(self, module: str) -> bool:
        top = module.partition(".")[0]
        if top not in self._owned:
            self._owned[top] = False  # looking for an installed package of that name asks again
            self._owned[top] = self._is_sibling(top)
        return self._owned[top]

    def _is_sibling(self, top: str) -> bool:
        # A sibling named `math.py` or `code.py` must not hide the standard library from anyone.
        if self.root is None or top in sys.stdlib_module_names or top in ("rewardhost", "__main__", ""):
            return False
        if self.package is not None:
            return top == self.package
        if self.file_of(top):
            return True
        spec = importlib.machinery.PathFinder.find_spec(top, [self.root])
        if spec is None or spec.origin:
            return spec is not None
        # As in Python itself, a folder with no __init__.py gives way to an installed package.
        with suppress(ValueError):
            installed = importlib.util.find_spec(top)
            return installed is None or os.path.join(self.root, top) in (installed.submodule_search_locations or ())
        return False

    def file_of(self, module: str) -> str | None:
        """The source file of one of the plugin's own modules."""
        return _source_file(os.path.join(self.root or "", *module.split(".")), self.files)


def _source_file(base: str, known: dict[str, bytes]) -> str | None:
    candidates = (os.path.join(base, "__init__.py"), f"{base}.py")
    return next((path for path in candidates if path in known), None) or next(filter(os.path.isfile, candidates), None)


def snapshot(plugin: "Reference") -> Code:
    importlib.invalidate_caches()
    try:
        code = _of_file(plugin.path) if plugin.path else _of_module(str(plugin.module))
        unread = [(code.module, code.path)]
        code.read(code.path)
        while unread:
            for module in _imports(*unread.pop(), code):
                if code.owns(module) and (path := code.file_of(module)) and path not in code.files:
                    code.read(path)
                    unread.append((module, path))
    except OSError as error:
        raise LoadError(f"cannot read the source: {error}") from None
    return code


def _of_file(path: str) -> Code:
    root, name = os.path.split(path.removesuffix(".py"))
    code = Code(name, path, root, None, {})
    if "." in name or not code.owns(name) or code.file_of(name) != path or name in ("msgpack", "pluggy"):
        code.module = f"_plugin_{name.replace('.', '_')}"
    return code


def _of_module(module: str) -> Code:
    top, *rest = module.split(".")
    if top == "rewardhost":  # its subpackages need not be subfolders
        top, rest = ".".join([top, *rest[:1]]), rest[1:]
    spec = None
    with suppress(ValueError):
        spec = importlib.util.find_spec(top) or importlib.machinery.PathFinder.find_spec(top, [os.getcwd()])
    bases = [*(spec.submodule_search_locations or [os.path.splitext(spec.origin or "")[0]])] if spec else []
    for base in map(os.path.abspath, bases):
        if path := _source_file(os.path.join(base, *rest), {}):
            root, folder = os.path.split(base)
            if folder != top or top == "rewardhost" or os.path.basename(root) in ("site-packages", "dist-packages"):
                return Code(module, path, None, None, {})
            return Code(module, path, root, top, {}) if os.path.isdir(base) else _of_file(path)
    raise LoadError(
        f"there is no Python module {module!r}. A file needs its ending, as in {module}.py, "
        f"and a bundled reward its prefix, as in builtin:{module}"
    )


def _imports(module: str, path: str, code: Code) -> Iterator[str]:
    """Every module that a file may import, also from inside its functions, and their parents."""
    package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
    names = [module]
    with suppress(SyntaxError, ValueError, RecursionError):  # importing it gives the better message
        for node in ast.walk(ast.parse(code.files[path])):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{base}.{alias.name}" for alias in node.names]
    for name in names:
        while name:
            yield name
            name = name.rpartition(".")[0]
