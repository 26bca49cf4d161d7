"""Imports run in one direction, and the manual lists every public name."""

import ast
import importlib
import importlib.util
import re

import pytest
from support import ROOT

import rewardhost

MAY_IMPORT = {
    "host": set(),
    "backends": {"host"},
    "client": set(),
    "sandbox": set(),
    "sample_plugins": {"client", "sandbox"},
    "c_plugins": set(),
    "journal": {"host"},
    "env": {"host", "journal"},
    "pipeline": {"host", "journal", "env"},
    "integrations": {"host", "pipeline", "env", "client"},
    "data": {"host"},
    "insight": {"host", "journal", "pipeline", "data"},
    "cli": {"host", "backends", "journal", "env", "pipeline", "data", "insight", "integrations"},
}
PACKAGE = ROOT / "src" / "rewardhost"


def our_imports(folder):
    """Each file of a folder, with the parts below `rewardhost` of each dotted name that it imports."""
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(["rewardhost", *path.relative_to(ROOT).parts[:-1]])
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{name}" for name in names]
            yield from ((path, name.split(".")[1:]) for name in names if name.startswith("rewardhost."))


def test_the_package_is_its_folders_and_the_public_names():
    links = {path.name: path.resolve() for path in PACKAGE.iterdir() if path.is_symlink()}
    assert links == {folder: (ROOT / folder).resolve() for folder in MAY_IMPORT}
    files = {path.name for path in PACKAGE.iterdir() if path.is_file()}
    assert files == {"__init__.py", "py.typed", "testing.py"}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_those_below_it_offer(folder):
    for path, (other, *inside) in our_imports(folder):
        if other in MAY_IMPORT and other != folder:
            assert other in MAY_IMPORT[folder], f"{path} imports {other}"
            package = importlib.import_module(f"rewardhost.{other}")
            offered = {*package.__all__, *re.findall(r"`(\w+)`", package.__doc__)}
            assert inside[0] in offered, f"{path} imports {other}.{inside[0]}"


def test_sample_plugins_use_only_the_public_api():
    names = {parts[0] for _, parts in our_imports("sample_plugins")}
    assert names and names <= {*rewardhost.__all__, "sample_plugins", *MAY_IMPORT["sample_plugins"]}


@pytest.mark.parametrize("part", ["", ".client", ".env", ".pipeline", ".sandbox", ".testing"])
def test_public_names_are_listed(part):
    module = f"rewardhost{part}"
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in importlib.import_module(module).__all__ if f"`{name}`" not in page] == []
