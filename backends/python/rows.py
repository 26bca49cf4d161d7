"""Makes a batch hook from a function of one row."""

import inspect
import os
import sys
import typing
from collections.abc import Callable, MutableSequence
from contextlib import suppress
from functools import cache, partial
from itertools import repeat
from typing import Any

from rewardhost.host.errors import PluginContract, show, suggest
from rewardhost.host.schema import Column

from .faults import describe, is_fatal

_EMPTY = inspect.Parameter.empty


class RowReward:
    """A pluggy plugin. `fatal` are the exceptions that end the call, not just their row."""

    def __init__(self, function: Callable[..., Any], declared: dict[str, Any], fatal: tuple[type, ...]) -> None:
        self._function = function
        self._declared = declared
        self._fatal = fatal
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        self._named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._defaults = [(p.name, p.default) for p in self._named]
        self._keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        self._takes_rest = any(p.kind is p.VAR_KEYWORD for p in parameters)
        returned = Column.of(self._resolved(self._signature.return_annotation))
        self._adds = declared.get("adds", {} if returned.kind in ("float", "int", "bool") else None)
        self.takes_config = "config" in self._signature.parameters
        self.asynchronous = any(map(inspect.iscoroutinefunction, layers(function)))
        self.concurrency = sys.maxsize
        self._slots: tuple[object, Any] = (None, None)

    def rewardhost_describe(self) -> dict[str, Any]:
        for name in self._declared.get("reads", {}).keys() - self._signature.parameters.keys():
            raise PluginContract(
                "parameters as the keys of reads", f"{name!r}{suggest(name, self._signature.parameters)}"
            )
        reads = {}
        for parameter in self._named:
            column = Column.of(self._declared.get("reads", {}).get(parameter.name) or self._type_of(parameter))
            reads[parameter.name] = column if parameter.default is _EMPTY else Column(column.kind, True, True)
        reads.pop("config", None)
        return {
            "adds": self._adds,
            **self._declared,
            "reads": reads,
            "reads_all": self._takes_rest,
            "per_row": True,
            "asynchronous": self.asynchronous,
        }

    def _type_of(self, parameter: inspect.Parameter) -> object:
        if parameter.annotation is _EMPTY and parameter.name in ("completion", "prompt"):
            return str
        return self._resolved(parameter.annotation)

    def _resolved(self, annotation: object) -> object:
        if not isinstance(annotation, str):
            return annotation
        names = getattr(layers(self._function)[-1], "__globals__", {})
        with suppress(Exception):  # a name that exists only for type checkers
            return self._resolved(eval(annotation, vars(typing) | names))
        return object

    def _bind(self, batch: dict[str, list[Any]], config: object) -> tuple[Any, list[Any]]:
        """A function of positional arguments only, and a column for each of them."""
        columns: list[Any] = []
        for name, default in self._defaults:
            if name == "config":
                columns.append(repeat(config))
            elif default is _EMPTY:
                columns.append(batch[name])
            elif name not in batch:
                columns.append(repeat(default))
            else:
                columns.append([default if value is None else value for value in batch[name]])
        keywords = self._keywords
        if self._takes_rest:
            rest = [name for name in batch if name not in self._signature.parameters]
            keywords = keywords + rest
            columns += [batch[name] for name in rest]
        return _by_position(self._function, keywords) if keywords else self._function, columns

    def rewardhost_score(self, batch: Any, rows: int, config: object, progress: MutableSequence[int]) -> Any:
        function, columns = self._bind(batch, config)
        numbered = zip(range(rows), *columns)  # noqa: B905 (some columns are endless)
        if self.asynchronous:
            return self._gather(function, list(numbered))
        results: list[Any] = []
        faults = []
        process = os.getpid()
        progress[0] = -1
        while True:
            try:
                _loop(len(columns), self._adds == {})(function, numbered, progress, results)
                break
            except BaseException as error:
                # No row is to blame if a signal handler raised between two, or if a forked child is leaving.
                if len(results) != progress[0] or os.getpid() != process or is_fatal(error, self._fatal):
                    raise
                faults.append(_fault(len(results), error))
                results.append(None)
        progress[0] = -1
        return as_reply(results, faults, numbers_only=self._adds == {})

    async def _gather(self, function: Any, rows: list[Any]) -> dict[str, Any]:
        import asyncio

        if self._slots[0] is not (loop := asyncio.get_running_loop()):
            self._slots = loop, asyncio.Semaphore(self.concurrency)
        results: list[Any] = [None] * len(rows)
        faults = []
        waiting = iter(rows)

        async def drain() -> None:
            for row, *values in waiting:
                async with self._slots[1]:
                    try:
                        results[row] = _kept(await function(*values))
                    except BaseException as error:
                        if isinstance(error, MemoryError) and isinstance(error, self._fatal):
                            raise
                        faults.append(_fault(row, error))
                if (task := asyncio.current_task()) and task.cancelling() and outer.cancelling():
                    raise asyncio.CancelledError

        outer: Any = asyncio.current_task()
        if len(rows) == 1:
            await drain()
        else:
            await asyncio.gather(*(drain() for _ in range(min(len(rows), self.concurrency))))
        return as_reply(results, faults, numbers_only=self._adds == {})


def layers(function: Any) -> list[Any]:
    """A callable, and what it wraps, down to the function that was written."""
    if hasattr(function, "__wrapped__"):
        return [function, *layers(function.__wrapped__)]
    if isinstance(function, partial):
        return [function, *layers(function.func)]
    return layers(type(function).__call__) if inspect.isfunction(type(function).__call__) else [function]


@cache
def _loop(arity: int, numbers_only: bool) -> Any:
    """The loop over rows, written out for one number of arguments: a call with `*values` costs twice as much.

    It goes on where it left off if it is called again after a row has raised.
    """
    values = "".join(f"value{index}, " for index in range(arity))
    source = f"""def loop(function, numbered, progress, results):
        for progress[0], {values} in numbered:
            if progress[1]:
                return
            results.append({"" if numbers_only else "kept"}(function({values})))
    """
    names: dict[str, Any] = {"kept": _kept}
    exec(compile(source, __file__, "exec"), names)
    return names["loop"]


def _kept(result: Any) -> Any:
    """The reward may fill the same dict again for its next row."""
    return dict(result) if isinstance(result, dict) else result


def _by_position(function: Callable[..., Any], keywords: list[str]) -> Callable[..., Any]:
    cut = -len(keywords)
    return lambda *values: function(*values[:cut], **dict(zip(keywords, values[cut:], strict=True)))


def _fault(row: int, error: BaseException) -> dict[str, Any]:
    kind, message = describe(error)
    return {"row": row, "kind": kind, "message": message}


def as_reply(results: list[Any], faults: list[dict[str, Any]], numbers_only: bool = False) -> dict[str, Any]:
    reply: dict[str, Any] = {"rewards": results, "faults": faults} if faults else {"rewards": results}
    if not numbers_only and any(issubclass(kind, dict) for kind in set(map(type, results))):
        reply["columns"] = _take_columns(results)
    return reply


def _take_columns(results: list[Any]) -> dict[str, list[Any]]:
    """Replace each dict among the results by its reward, and return what else they held."""
    columns: dict[str, list[Any]] = {}
    for row, result in enumerate(results):
        if not isinstance(result, dict):
            continue
        if "reward" not in result:
            raise PluginContract("a number, None, or a dict with the key 'reward'", show(result), row)
        for name, value in result.items():
            if name == "reward":
                results[row] = value
                continue
            if name not in columns:
                columns[name] = [None] * len(results)
            columns[name][row] = value
    return columns
