"""Finds a Python plugin's code and reads it, with the sibling modules that it imports. Nothing is run."""

import ast
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rewardhost.host.errors import LoadError

if TYPE_CHECKING:
    from rewardhost.host.reference import Reference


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
        self.folders = [root] if root else []
        """Where its own modules are, by precedence: `root`, and the folders that it has put on `sys.path`."""
        self._appended: set[str] = set()
        self._homes: dict[str, str | None] = {}

    def as_map(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("module", "path", "root", "package", "files")}

    def read(self, path: str) -> bytes:
        if path not in self.files:
            with open(path, "rb") as file:
                self.files[path] = file.read()
        return self.files[path]

    def adopt(self, folder: str, appended: bool) -> None:
        """Take the modules in a folder as the plugin's own. If `appended`, they give way to installed ones."""
        if folder not in self.folders:
            self.folders.insert(len(self.folders) if appended else 0, folder)
            self._appended |= {folder} if appended else set()
            self._homes = {top: home for top, home in self._homes.items() if home}

    def owns(self, module: str) -> bool:
        return self._home(module.partition(".")[0]) is not None

    def _home(self, top: str) -> str | None:
        if top not in self._homes:
            self._homes[top] = None  # looking for an installed package of that name asks again
            # A sibling named `math.py` or `code.py` must not hide the standard library from anyone.
            if top not in sys.stdlib_module_names and top not in ("rewardhost", "__main__", ""):
                self._homes[top] = next((folder for folder in self.folders if self._holds(folder, top)), None)
        return self._homes[top]

    def _holds(self, folder: str, top: str) -> bool:
        if folder == self.root and self.package is not None:
            return top == self.package
        base = os.path.join(folder, top)
        found = _source_file(base, self.files)
        if not found:
            if (spec := importlib.machinery.PathFinder.find_spec(top, [folder])) is None:
                return False
            found = spec.origin
        if found and folder not in self._appended:
            return True
        # As in Python itself, this and a folder with no __init__.py give way to an installed package.
        with suppress(ValueError):
            other = importlib.util.find_spec(top)
            return other is None or (
                other.origin == found if found else base in (other.submodule_search_locations or ())
            )
        return False

    def file_of(self, module: str) -> str | None:
        """The source file of a module, if it is one of the plugin's own."""
        home = self._home(module.partition(".")[0])
        return home and _source_file(os.path.join(home, *module.split(".")), self.files)

    def gather(self) -> None:
        """Read every module of its own that the plugin's import statements lead to."""
        unread, seen = [(self.module, self.path)], {self.path}
        while unread:
            for module in _imports(*unread.pop(), self):
                if module.endswith("*"):
                    self._read_all(module[:-1].rpartition(".")[0])
                elif (path := self.file_of(module) or self._bundled_part(module)) and path not in seen:
                    seen.add(path)
                    unread.append((module, path))

    def _bundled_part(self, module: str) -> str | None:
        """A bundled reward's other files are imported as usual. They are read so that a run can tell if they change."""
        package = ".".join(self.module.split(".")[:2])
        if not (package.startswith("rewardhost.") and module.startswith(f"{package}.")):
            return None
        installed = os.path.dirname(importlib.import_module("rewardhost").__path__[0])
        return _source_file(os.path.join(installed, *module.split(".")), {})

    def _read_all(self, package: str) -> None:
        """The name of a module is worked out at run time, so it may be any in that package, or any at all."""
        for folder in self.folders:
            top = package or (self.package if folder == self.root else None) or ""
            for below, packages, names in os.walk(os.path.join(folder, *top.split("."))):
                packages[:] = sorted(p for p in packages if os.path.isfile(os.path.join(below, p, "__init__.py")))
                for name in sorted(name for name in names if name.endswith(".py")):
                    with suppress(OSError):
                        self.read(os.path.join(below, name))


def _source_file(base: str, known: dict[str, bytes]) -> str | None:
    candidates = (os.path.join(base, "__init__.py"), f"{base}.py")
    return next((path for path in candidates if path in known), None) or next(filter(os.path.isfile, candidates), None)


def snapshot(plugin: "Reference") -> Code:
    importlib.invalidate_caches()
    try:
        code = _of_file(plugin.path) if plugin.path else _of_module(str(plugin.module))
        code.gather()
    except OSError as error:
        raise LoadError(f"cannot read the source: {error}") from None
    return code


def snapshots(modules: list[str]) -> list[Code]:
    """The user's own among these modules, which a function imports, with theirs."""
    found = []
    for module in modules:
        with suppress(LoadError, OSError):  # it was made at run time
            if (code := _of_module(module)).root and code.module == module:
                code.gather()
                found.append(code)
    return found


def _of_file(path: str) -> Code:
    root, name = os.path.split(path.removesuffix(".py"))
    code = Code(name, path, root, None, {})
    if "." in name or code.file_of(name) != path or name in ("msgpack", "pluggy"):
        code.module = f"_plugin_{name.replace('.', '_')}"
    return code


def _of_module(module: str) -> Code:
    top, *rest = module.split(".")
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


def _called(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def _spelling(node: ast.expr) -> str:
    """The text of an expression, with `*` from where it is not known."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr([first, *_]) | ast.BinOp(first, ast.Add()):
            return _spelling(first).removesuffix("*") + "*"
    return "*"


def _imports(module: str, path: str, code: Code) -> Iterator[str]:
    """Every module that a file may import, also from inside its functions, and their parents."""
    package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
    names = [module]
    with suppress(SyntaxError, ValueError, RecursionError):  # importing it gives the better message
        for node in ast.walk(ast.parse(code.read(path))):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{base}.{alias.name}" for alias in node.names if alias.name != "*"]
            elif isinstance(node, ast.Call) and node.args and _called(node) in ("import_module", "__import__"):
                written = _spelling(node.args[0])
                names.append(f"{package}.*" if written.startswith(".") and package else written.lstrip("."))
    for name in names:
        while name:
            yield name
            name = name.rpartition(".")[0]
