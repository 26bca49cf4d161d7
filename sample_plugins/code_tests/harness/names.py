"""Decides which of the names in test code are the solution's. All the others come from trusted code.

Whatever the tests take from the solution, it can define to suit itself. So they take as little as they can.
"""

import ast
import builtins
import re
import symtable
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from .prompt import Prompt

PROMPT_MODULE = "prompt"

# Tests use these without an import, counting on the solution's.
_ALIASES = {"np": "numpy", "numpy": "numpy", "pytest": "pytest"}
_HOMES = {
    **dict.fromkeys(("Counter", "OrderedDict", "defaultdict", "deque", "namedtuple"), "collections"),
    "Decimal": "decimal",
    "Fraction": "fractions",
    "deepcopy": "copy",
    "isclose": "math",
}
_USES_MODULE = re.compile(r"^[ \t]*(?:from solution import (?!\*)|import solution\b)", re.MULTILINE)


class Unreadable(BaseException):
    """The tests are at fault, whatever the solution does."""


def divide(source: str, entry_point: str | None, prompt: Prompt) -> tuple[list[str], dict[str, Any]]:
    """The names to take from the solution, and the globals of the prompt's code, which has the others."""
    trusted = vars(builtins) | {"__name__": PROMPT_MODULE}
    sys.modules[PROMPT_MODULE] = ModuleType(PROMPT_MODULE)  # dataclasses look their module up
    prompt.run(trusted)
    free = free_names(source)
    for name in free - trusted.keys():
        if name in _HOMES:
            trusted[name] = getattr(import_module(_HOMES[name]), name)
        elif (name in _ALIASES or name in sys.stdlib_module_names) and not re.search(rf"(?<![\w.]){name}\(", source):
            trusted[name] = import_module(_ALIASES.get(name, name))
    theirs = {name for name in free - trusted.keys() if not name.startswith("__")}
    if entry_point:
        subject = re.split(r"\W", entry_point)[0]
        # Taken from the solution, `encode` in `assert decode(encode(s)) == s` would be the identity.
        missing = sorted(name for name in theirs - {subject} if re.search(rf"(?<![\w.])(?![A-Z]){name}\(", source))
        if missing and "import *" not in source:
            raise Unreadable(f"the tests call {missing[0]}(), which neither they nor the `prompt` column define")
        theirs.add(subject)
    else:
        definitions = [
            node for node in ast.parse(prompt.source).body if isinstance(node, ast.FunctionDef | ast.ClassDef)
        ]
        defined = {node.name: node for node in definitions if node.name in free}
        theirs |= {name for name, node in defined.items() if _is_stub(node)}
        if not theirs and not _USES_MODULE.search(source):
            theirs = _subject(source, free, list(defined))
    for name in theirs:
        trusted.pop(name, None)
    return sorted(theirs), trusted


def free_names(source: str) -> set[str]:
    """The globals that the code reads and never sets."""
    top = symtable.symtable(source, "tests.py", "exec")
    read, bound = set(), set()
    tables = [top]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if table is top or symbol.is_global():
                if symbol.is_assigned() or symbol.is_imported():
                    bound.add(symbol.get_name())
                elif symbol.is_referenced():
                    read.add(symbol.get_name())
    return read - bound


def _is_stub(definition: ast.AST) -> bool:
    """A function whose body is left to write, or a class with such a method."""
    if isinstance(definition, ast.ClassDef):
        return any(map(_is_stub, definition.body))
    return isinstance(definition, ast.FunctionDef) and all(
        isinstance(line, ast.Pass | ast.Raise) or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
        for line in definition.body
    )


def _subject(source: str, free: set[str], defined: list[str]) -> set[str]:
    """Every name has a trusted meaning, so the task must be to write one of them anew: the prompt's last function,
    or else one with a name like `sum`."""
    if defined:
        return {defined[-1]}
    asserts = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assert)]
    calls = (name for node in asserts for name in _calls(node.test) if name in free)
    return {name} if (name := next(calls, None)) else set()


def _calls(node: ast.AST) -> Iterator[str]:
    """The functions that an expression calls by name, in the order in which it calls them."""
    for child in ast.iter_child_nodes(node):
        yield from _calls(child)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        yield node.func.id
