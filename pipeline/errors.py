"""The errors that pipelines and journals add. All of them pickle."""

from collections.abc import Sequence

from rewardhost.host.errors import ConfigError, SchemaMismatch


def listed(problems: Sequence[object]) -> str:
    """One message for all the problems."""
    if len(problems) == 1:
        return str(problems[0])
    return f"{len(problems)} problems:" + "".join(f"\n- {problem}" for problem in problems)


class CompileError(ConfigError, SchemaMismatch):
    """Steps do not fit together. One list holds both wrong settings and impossible edges."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    def _problem(self, place: str | None) -> str:
        return listed(self.problems)


class GateMismatch(SchemaMismatch):
    _joint = " "

    def _problem(self, place: str | None) -> str:
        return f"is gated by {self.column!r}, which should hold {self.expected}, but {place} holds {self.came}"


class Mismatches(SchemaMismatch):
    """It speaks for all that is wrong with a batch, if that is more than one thing."""

    together: Sequence[SchemaMismatch] = ()

    def render(self, rows: Sequence[str] | None = None) -> str:
        return listed([SchemaMismatch.render(problem, rows) for problem in self.together or [self]])


class MissingColumn(Mismatches):
    """The data lacks a column. `column` is the plugin's name for it, and `have` is what the data has."""

    have: Sequence[str] = ()
    _joint = " "
