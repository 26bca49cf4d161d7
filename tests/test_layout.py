"""Imports run in one direction, and the manual lists every public name."""

import ast
import importlib
import importlib.util

import pytest
from support import ROOT

import rewardhost

MAY_IMPORT = {
    "host": set(),
    "backends": {"host"},
    "env": {"host"},
    "sample_plugins": {"host"},
    "c_plugins": set(),
    "pipeline": {"host", "env"},
    "integrations": {"host", "pipeline"},
    "cli": {"host", "backends", "env", "sample_plugins", "c_plugins", "pipeline", "integrations"},
}


def our_imports(folder):
    """Each file of a folder, with each dotted name below `rewardhost` that it imports."""
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(["rewardhost", *path.relative_to(ROOT).parts[folder == "host" : -1]])
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{name}" for name in names]
            yield from ((path, name.split(".")[1]) for name in names if name.startswith("rewardhost."))


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_import_directions(folder):
    for path, name in our_imports(folder):
        assert (name if name in MAY_IMPORT else "host") in {folder, *MAY_IMPORT[folder]}, f"{path} imports {name}"


def test_sample_plugins_use_only_the_public_api():
    names = {name for _, name in our_imports("sample_plugins")}
    assert names and names <= {*rewardhost.__all__, "sample_plugins"}


@pytest.mark.parametrize("module", ["rewardhost", "rewardhost.env", "rewardhost.pipeline", "rewardhost.testing"])
def test_public_names_are_listed(module):
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in importlib.import_module(module).__all__ if f"`{name}`" not in page] == []
