"""The solution's process, when the tests are code: it does what they ask. Nothing here is trusted."""

import copy
import io
import operator
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from .channel import receive_link
from .link import Link
from .prompt import Prompt
from .remote import ARITHMETIC, ORDER, PLAIN_BASES, UNARY, base_of, call


def _plain(value: Any) -> Any:
    base = PLAIN_BASES[base_of(value) or ""]
    return "".join(value) if base is str else base(value)


def _state(value: Any) -> dict[str, Any]:
    state = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)  # its __dict__, and its slots
    return {name: item for part in parts if part for name, item in part.items()}


def _equals(value: Any, other: Any) -> bool:
    with suppress(Exception):
        if value == object():
            return False
    return bool(value == other)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **UNARY,
    **{name: getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *ORDER)},
    **{name: getattr(operator, name) for name in ("getitem", "setitem", "delitem", "contains")},
    "call": call,
    "getattr": getattr,
    "setattr": setattr,
    "isinstance": isinstance,
    "hash": hash,
    "deepcopy": copy.deepcopy,
    "enter": lambda manager: manager.__enter__(),
    "exit": lambda manager, error: manager.__exit__(error and type(error), error, None),
    "plain": _plain,
    "state": _state,
    "equals": _equals,
}


class SolutionLink(Link):
    def __init__(self, source: str, prompt: str) -> None:
        super().__init__(receive_link(), _OPERATIONS | {"load": self._load, "names": self._names})
        self._source = source
        self._prompt = prompt
        sys.modules["solution"] = self._module = ModuleType("solution")
        self._printed = io.BytesIO()
        sys.stdout = self._stdout = io.TextIOWrapper(self._printed, "utf-8", "replace", write_through=True)

    def take_printed(self) -> str:
        if self._printed.closed or not self._printed.tell():
            return ""
        text = self._printed.getvalue().decode(errors="replace")
        self._printed.seek(0)
        self._printed.truncate()
        return text

    def record_class(self, name: str) -> type:
        if name not in self.records:
            own = vars(self._module).get(name)
            self.records[name] = own if isinstance(own, type) else type(name, (), {})
        return self.records[name]

    def _load(self, under_test: list[str], records: list[str]) -> dict[str, Any]:
        names = vars(self._module)
        if not self._source.startswith(self._prompt.rstrip()):
            Prompt(self._prompt).run(names)
            for name in under_test:  # the prompt's own version may work, as in a task to make it faster
                names.pop(name, None)
        exec(compile(self._source, "solution.py", "exec", dont_inherit=True), names)
        for name in records:
            self.record_class(name)
        return self._names(under_test)

    def _names(self, wanted: list[str]) -> dict[str, Any]:
        return {name: vars(self._module)[name] for name in wanted if name in vars(self._module)}


def main(source: str, prompt: str) -> None:
    random.seed(0)
    SolutionLink(source, prompt).serve()
