"""Every error that rewardhost raises. All of them pickle."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .scores import Fault, Scores


class RewardHostError(Exception):
    """The base of every error below."""


class Fatal(RewardHostError):
    """Retrying cannot help, and no `on_fault` policy softens it."""


class ConfigError(Fatal):
    """A setting is unknown, has a wrong value, or cannot be honoured."""


class LoadError(ConfigError):
    """A plugin could not be found, compiled, imported or started."""


class SchemaMismatch(Fatal):
    """A column is missing or has the wrong type."""


class HandleClosed(Fatal):
    """The plugin was unloaded, or its host was closed."""


class PluginBroken(Fatal):
    """A plugin kills its worker on row after row, so the rows are not to blame."""


class PluginContract(Fatal):
    """A plugin's answer broke the contract, so nothing that it said can be trusted.

    Whoever finds the breach gives `expected` and `came`; the handle adds `plugin` and `backend`.
    """

    def __init__(self, expected: str, came: str, row: int | None = None) -> None:
        super().__init__(expected, came, row)
        self.expected = expected
        self.came = came
        self.row = row
        self.plugin: str | None = None
        self.backend: str | None = None

    def __str__(self) -> str:
        who = f"plugin {self.plugin!r} on backend {self.backend!r}" if self.plugin else "a plugin"
        where = "" if self.row is None else f" at row {self.row}"
        return f"{who} broke the contract{where}: expected {self.expected}, but got {self.came}"


class PluginFault(RewardHostError):
    """Rows raised, timed out or crashed. `scores` holds every other row's result."""

    def __init__(self, message: str, scores: Scores) -> None:
        super().__init__(message, scores)
        self.scores = scores

    @property
    def faults(self) -> list[Fault]:
        return self.scores.faults

    def __str__(self) -> str:
        return str(self.args[0])


class BadInput(RewardHostError):
    """Raise this in a reward when a row cannot be judged, as with a gold answer that does not parse.

    The row becomes a fault of kind `input`.
    """


class CallFailed(RewardHostError):
    """A backend's word that a whole call gave no result. Users see it as a `PluginFault`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message


def show(value: object) -> str:
    """A short picture of a value and its type, safe to print."""
    if value is None:
        return "None"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    return f"{short.repr(value)} ({type(value).__name__})"


def suggest(name: str, known: Iterable[str]) -> str:
    """` (did you mean 'x'?)` if one of `known` is near `name`, else nothing."""
    import difflib

    near = difflib.get_close_matches(name, list(known), n=1)
    return f" (did you mean {near[0]!r}?)" if near else ""


_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """`text` with the characters that steer a terminal, or that cannot be encoded, spelled out."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()
