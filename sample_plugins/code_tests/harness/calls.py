"""Makes a program of a function: its arguments come as JSON on stdin, and its result goes to stdout."""

import json
import os
import sys
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from types import CodeType, ModuleType
from typing import Any

# Solutions in LeetCode's style use these without importing them. Later names win, so `pow` is the built-in one.
_STARRED = "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys"
_STARRED += " json builtins typing"
_RECURSION_LIMIT = 50_000


def _usual_names() -> dict[str, Any]:
    modules = {name: import_module(name) for name in _STARRED.split()}
    names: dict[str, Any] = {}
    for module in modules.values():
        public = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
        names |= {name: getattr(module, name) for name in public}
    real = {name: getattr(modules["collections"], name) for name in ("ChainMap", "Counter", "OrderedDict")}
    return names | real | modules  # typing has only aliases of those


_USUAL_NAMES = _usual_names()


@lru_cache(1)
def _compile(source: str) -> CodeType:
    return compile(source, "solution.py", "exec", dont_inherit=True)


def _jsonable(value: Any) -> Any:
    if isinstance(value, deque | range):
        return list(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"the result holds a {type(value).__name__}, which is not among JSON's values")


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    import inspect

    parameters = list(inspect.signature(function).parameters.values())
    return len(parameters) == 1 and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL


def answer(source: str, name: str, may_be_one_list: bool) -> None:
    """With `may_be_one_list`, the data does not tell a list of arguments from an argument that is a list."""
    arguments = json.loads(sys.stdin.buffer.read())
    with open(os.dup(1), "w") as result:
        os.dup2(2, 1)  # what the function prints is no part of its answer
        sys.setrecursionlimit(_RECURSION_LIMIT)
        sys.modules["solution"] = module = ModuleType("solution")
        names = vars(module)
        names.update(_USUAL_NAMES)
        names.pop(name, None)  # or a task to write `gcd` would be solved already
        exec(_compile(source), names)
        if hasattr(names.get("Solution"), name):
            function = getattr(names["Solution"](), name)
        elif (function := names.get(name)) is None:
            raise NameError(f"the solution defines no {name}")
        value = function(arguments) if may_be_one_list and _takes_one_argument(function) else function(*arguments)
        result.write(json.dumps(value, default=_jsonable))
