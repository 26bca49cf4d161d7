"""Every error that rewardhost raises. All of them pickle."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeVar

if TYPE_CHECKING:
    from .scores import Fault, Scores

_LONGEST_MESSAGE = 8000
_Error = TypeVar("_Error", bound=BaseException)


class RewardHostError(Exception):
    """The base of every error below.

    Whoever raises one says what is wrong. Each layer that it passes adds the fields that it knows, with `at`.
    Only `render` makes a sentence of them.
    """

    file: str | None = None
    plugin: str | None = None
    backend: str | None = None
    node: str | None = None
    step: str | None = None
    column: str | None = None
    row: int | None = None

    _joint = ": "  # a space, where the problem is a sentence whose subject is the plugin or the step

    def __init__(self, *args: object, **fields: Any) -> None:
        super().__init__(*args)
        self.at(**fields)

    def at(self, **fields: Any) -> Self:
        vars(self).update(fields)
        return self

    def __str__(self) -> str:
        return self.render()

    def render(self, rows: Sequence[str] | None = None) -> str:
        """The message. `rows` are other names for the batch's rows, such as their lines in a file."""
        place = None
        if self.row is not None:
            place = f"row {self.row}" if rows is None else rows[self.row]
        text = self._problem(place)
        if who := self._who():
            text = who + self._joint + tidy(text)
        return f"{self.file}: {text}" if self.file else text

    def _who(self) -> str:
        step = None if self.step is None else f"step {self.step!r}"
        node = None if self.node is None else f"on node {self.node}"
        return ": ".join(filter(None, [step, self._plugin(), node]))

    def _plugin(self) -> str | None:
        return None if self.plugin is None else f"plugin {self.plugin!r} on backend {self.backend!r}"

    def _problem(self, place: str | None) -> str:
        message = super().__str__()
        return f"{message} ({place})" if place else message


class Fatal(RewardHostError):
    """Retrying cannot help, and no `on_fault` policy softens it."""


class ConfigError(Fatal):
    """A setting is unknown, has a wrong value, or cannot be honoured."""


class LoadError(ConfigError):
    """A plugin could not be found, compiled, imported or started."""


class SchemaMismatch(Fatal):
    """A column is missing or has the wrong type. Where one value is wrong, it is in `column` at `row`."""

    expected: str | None = None
    came: str | None = None

    def _plugin(self) -> str | None:
        return None if self.step else super()._plugin()  # the data is at fault, and the step says enough

    def _problem(self, place: str | None) -> str:
        if self.expected is not None:
            return f"column {self.column!r} should hold {self.expected}, but {place} holds {self.came}"
        if self.column is not None and place:
            return f"column {self.column!r}, {place} {super()._problem(None)}"
        return super()._problem(place)


class HandleClosed(Fatal):
    """The plugin was unloaded, or its host was closed."""


class PluginBroken(Fatal):
    """So many rows fault that the plugin is to blame, and not they. A later call tries it again."""

    scores: Scores | None = None
    """The call's results, if it got to its end."""


class PluginContract(Fatal):
    """A plugin's answer broke the contract, so nothing that it said can be trusted."""

    _joint = " "

    def __init__(self, expected: str, came: str, row: int | None = None) -> None:
        super().__init__(expected, came, row=row)
        self.expected = expected
        self.came = came

    def _who(self) -> str:
        return self._plugin() or "a plugin"

    def _problem(self, place: str | None) -> str:
        where = f" in step {self.step!r}" if self.step else ""
        where += f" on node {self.node}" if self.node else ""
        where += f" at {place}" if place else ""
        return f"broke the contract{where}: expected {self.expected}, but got {self.came}"


class PluginFault(RewardHostError):
    """Rows raised, timed out or crashed. `scores` holds every other row's result."""

    _joint = " "

    def __init__(self, message: str, scores: Scores) -> None:
        super().__init__(message, scores)
        self.scores = scores

    @property
    def faults(self) -> list[Fault]:
        return self.scores.faults

    def _who(self) -> str:
        return self._plugin() or ""  # a pipeline's message names every step that faulted

    def _problem(self, place: str | None) -> str:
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


def copied(error: _Error) -> _Error:
    """An error for one more caller, so that the fields that each adds stay its own."""
    twin = type(error).__new__(type(error), *error.args)
    twin.args = error.args
    vars(twin).update(vars(error))
    return twin.with_traceback(error.__traceback__)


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
    return _suggest(name, tuple(known))


@lru_cache(64)  # every row of a batch may ask the same
def _suggest(name: str, known: tuple[str, ...]) -> str:
    import difflib

    near = difflib.get_close_matches(name, known, n=1)
    return f" (did you mean {near[0]!r}?)" if near else ""


_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """`text` with the characters that steer a terminal, or that cannot be encoded, spelled out."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def tidy(message: str) -> str:
    """A message, short enough to keep and safe to print. It may quote a model's output."""
    if len(message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]} [...] {message[-half:]}"
    return printable(message.rstrip())
