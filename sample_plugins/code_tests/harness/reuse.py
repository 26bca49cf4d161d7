"""Decides whether the tests' process may serve another row. A fork costs more than most rows' tests do.

It may if the row cannot have left a trace. The test code is trusted but may be careless, so any doubt means no.
"""

import opcode
import resource
import sys
from types import CodeType

OWN_MODULES = ("prompt", "tests", "__main__", "solution")

# Their functions change nothing. `random` is seeded for each row.
_STATELESS = {"bisect", "collections", "copy", "functools", "heapq", "itertools", "math", "random", "re", "string"}
_REACHING_OUT = {
    *(sys.stdlib_module_names - _STATELESS - {"typing"}),
    *("compile", "delattr", "eval", "exec", "getattr", "globals", "input", "locals", "open", "setattr", "vars"),
}
_CHANGING = (opcode.opmap["STORE_ATTR"], opcode.opmap["DELETE_ATTR"])
_MOST_GROWTH_KIB = 16 * 1024


class Traces:
    def __init__(self) -> None:
        self._modules = {*sys.modules, *OWN_MODULES}
        self._peak = _peak_kib()

    def left_by(self, codes: list[CodeType]) -> bool:
        grown = _peak_kib() > self._peak + _MOST_GROWTH_KIB
        return grown or not sys.modules.keys() <= self._modules or any(map(_may_change_state, codes))


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _may_change_state(code: CodeType) -> bool:
    operations = code.co_code[::2]
    return (
        any(operation in operations for operation in _CHANGING)
        or any(
            name.partition(".")[0] in _REACHING_OUT or (name[0] == "_" and name != "__doc__") for name in code.co_names
        )
        or any(_may_change_state(inner) for inner in code.co_consts if type(inner) is CodeType)
    )
