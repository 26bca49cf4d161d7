"""The errors that pipelines and journals add. All of them pickle."""

from collections.abc import Sequence

from rewardhost.host.errors import ConfigError, SchemaMismatch


def listed(problems: Sequence[object], where: str | None = None) -> str:
    """One message for all the problems, which were found in the file `where`."""
    head = f"{where}: " if where else ""
    if len(problems) == 1:
        return f"{head}{problems[0]}"
    return f"{head}{len(problems)} problems:" + "".join(f"\n- {problem}" for problem in problems)


class CompileError(ConfigError, SchemaMismatch):
    """Steps do not fit together. One list holds both wrong settings and impossible edges."""

    def __init__(self, problems: Sequence[str], where: str | None = None) -> None:
        super().__init__(problems, where)
        self.problems = list(problems)

    def __str__(self) -> str:
        return listed(*self.args)


class MissingColumn(SchemaMismatch):
    """The data lacks a column. `column` is the plugin's name for it, and `have` is what the data has."""

    def __init__(self, message: str, column: str = "", have: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.column = column
        self.have = list(have)
