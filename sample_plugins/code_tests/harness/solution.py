"""The solution's process, when the tests are code: it does what they ask. Nothing here is trusted."""

import copy
import io
import random
import sys
from types import ModuleType
from typing import Any

from .channel import receive_link
from .link import Link
from .operations import OPERATIONS
from .prompt import Prompt


def _state(value: Any) -> dict[str, Any]:
    state = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)  # its __dict__, and its slots
    return {name: item for part in parts if part for name, item in part.items()}


# The tests may do anything to the solution's objects.
_OPERATIONS: dict[str, Any] = {
    **OPERATIONS,
    "getattr": getattr,
    "setattr": setattr,
    "isinstance": isinstance,
    "deepcopy": copy.deepcopy,
    "state": _state,
}


class SolutionLink(Link):
    trusts_other_end = True

    def __init__(self, source: str, prompt: str) -> None:
        super().__init__(receive_link(), {**_OPERATIONS, "load": self._load, "names": self._names})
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
