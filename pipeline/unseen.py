"""Catches a misspelled path where its absence from one row is no fault: in a gate, or for an optional column."""

import logging
from typing import Any

from rewardhost.host.paths import ABSENT

_ROWS = 1000

# It has no handler of its own, so where logging is not set up, Python prints its warnings to stderr.
log = logging.getLogger("rewardhost.columns")


class UnseenPaths:
    """It only ever logs, since a row's outcome must not depend on the rows before it."""

    def __init__(self) -> None:
        self._lacking: dict[tuple[str, str], int] = {}
        self._decided: set[tuple[str, str]] = set()

    def note(self, step: str, path: str, values: list[Any]) -> None:
        if (key := (step, path)) in self._decided:
            return
        before = self._lacking.pop(key, 0)
        if any(value is not None and value is not ABSENT for value in values[: _ROWS - before]):
            self._decided.add(key)
        elif before + len(values) < _ROWS:
            self._lacking[key] = before + len(values)
        else:
            self._decided.add(key)
            _warn(step, path, _ROWS)

    def report(self) -> None:
        """At the end of a run that was too short to decide."""
        lacking, self._lacking = self._lacking, {}
        for (step, path), rows in lacking.items():
            if rows and (step, path) not in self._decided:
                _warn(step, path, rows)


def _warn(step: str, path: str, rows: int) -> None:
    text = "step %r looks for %r, which none of its first %s rows has. Is that misspelled?"
    log.warning(text, step, path, f"{rows:,}", extra={"step": step, "column": path})
