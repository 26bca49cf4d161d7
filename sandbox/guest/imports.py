"""Finds top-level modules in a table, since a program may not list the folders that they lie in.

Landlock's right to list a folder covers all below it, and site-packages often lies below the standard library.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location


class TableFinder:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self._files[name]) if name in self._files else None


def install(files: dict[str, str], folder: str) -> None:
    sys.meta_path.append(TableFinder(files))
    sys.path[:] = [folder]
    sys.path_importer_cache.clear()
