"""What a Python plugin imports."""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any, TypeVar, overload

import pluggy

Function = TypeVar("Function", bound=Callable[..., Any])

MARK = "__rewardhost__"

hookimpl = pluggy.HookimplMarker("rewardhost")
"""pluggy's marker. A function named `rewardhost_*` is a hook with or without it."""


@overload
def reward(function: Function, /) -> Function: ...


@overload
def reward(
    *,
    name: str | None = None,
    reads: Mapping[str, Any] | Callable[[dict[str, Any]], Mapping[str, Any]] | None = None,
    adds: Mapping[str, Any] | None = None,
    options: Mapping[str, str] | None = None,
    timeout: float | None = None,
    concurrency: int | None = None,
    accepts_blank: bool | None = None,
    self_timed: bool | None = None,
) -> Callable[[Function], Function]: ...


def reward(function: Any = None, /, **declared: Any) -> Any:
    """Mark a function of one row as the module's reward. It stays an ordinary function.

    Each parameter is a column, optional if it has a default; one named `config` gets the config.
    The function returns a number, `None` for "does not apply", or a dict of `reward` and further columns.

    Args:
        name: The plugin's name. By default, that of its file.
        reads: Column types that an annotation cannot spell, by parameter. Or a function of the config that gives
            them, and the only further columns that `**kwargs` is to get.
        adds: The further columns and their types, so that a pipeline can check who reads them.
        options: What each config key means. Any other key is then refused at load.
        timeout: Its own default for that setting, in seconds.
        concurrency: Its own default for that setting, if it is `async`.
        accepts_blank: A blank `answer` is a gold answer like any other, and no fault.
        self_timed: It is `async`, and has its own deadlines and retries. No row is cancelled, or run again.
    """

    def mark(function: Function) -> Function:
        if not callable(function):
            raise TypeError(f"@reward takes a function, not {function!r}; name a plugin with name=...")
        # A bound method or a frozen object takes no attribute.
        marked: Any = function if isinstance(function, FunctionType) else partial(function)
        setattr(marked, MARK, {key: value for key, value in declared.items() if value is not None})
        return marked  # type: ignore[no-any-return]

    return mark if function is None else mark(function)
