"""Tells of a value, such as a misspelled `data_source`, for which no routed step applies."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rewardhost.host.errors import show

from .plan import Plan
from .table import Table
from .unseen import log

_MOST_VALUES = 1000  # that are remembered for a column


class Routes:
    """It only ever logs. `require` makes such rows faults."""

    def __init__(self, plan: Plan) -> None:
        self._gates: dict[str, dict[str, Callable[[Any], bool]]] = {}
        for step in plan.steps:
            for gate in step.gates:
                if isinstance(step.when, dict) and gate.source in step.when and plan.is_data(gate.source):
                    self._gates.setdefault(gate.source, {})[step.name] = gate.passes
        self._others = [step.name for step in plan.steps if not isinstance(step.when, dict)]
        self._seen: dict[str, set[object]] = {source: set() for source in self._gates}

    def note(self, table: Table) -> None:
        for source in self._gates:
            self._note(source, table.find(source, range(table.count)) or [])

    def _note(self, source: str, values: list[Any]) -> None:
        seen, gates = self._seen[source], self._gates[source]
        with suppress(TypeError):  # a value that no gate can judge, which scoring reports
            for value in [value for value in dict.fromkeys(values) if value not in seen][: _MOST_VALUES - len(seen)]:
                seen.add(value)
                if not any(passes(value) for passes in gates.values()):
                    left = f"only {', '.join(self._others)}" if self._others else "no reward"
                    text = "rows whose %r is %s match the 'when' of none of %s, so they get %s"
                    log.warning(text, source, show(value), ", ".join(gates), left, extra={"column": source})
