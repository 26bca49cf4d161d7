"""Makes a batch hook from a function of one row."""

import inspect
import os
import typing
from collections.abc import Callable, Iterable, MutableSequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from rewardhost.host.errors import PluginContract, show, suggest
from rewardhost.host.functions import globals_of, layers
from rewardhost.host.schema import Column

from .faults import describe, fatal_in, is_interrupt

_EMPTY = inspect.Parameter.empty


class RowReward:
    """A pluggy plugin. `interrupts` are exceptions that no row is to blame for."""

    def __init__(self, function: Callable[..., Any], declared: dict[str, Any], interrupts: tuple[type, ...]) -> None:
        self._function = function
        self._declared = declared
        self._interrupts = interrupts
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

    def rewardhost_describe(self, config: dict[str, Any]) -> dict[str, Any]:
        declared = self._declared.get("reads", {})
        names_the_rest = self._takes_rest and callable(declared)
        declared = declared(config) if callable(declared) else declared
        reads = {name: Column.of(kind) for name, kind in declared.items()} if names_the_rest else {}
        for name in declared.keys() - reads.keys() - self._signature.parameters.keys():
            raise PluginContract(
                "parameters as the keys of reads", f"{name!r}{suggest(name, self._signature.parameters)}"
            )
        for parameter in self._named:
            column = Column.of(declared.get(parameter.name) or self._type_of(parameter))
            reads[parameter.name] = column if parameter.default is _EMPTY else Column(column.kind, True, True)
        reads.pop("config", None)
        return {
            "adds": self._adds,
            **self._declared,
            "reads": reads,
            "reads_all": self._takes_rest and not names_the_rest,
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
        names = globals_of(self._function)
        with suppress(Exception):  # a name that exists only for type checkers
            return self._resolved(eval(annotation, vars(typing) | names))
        return object

    def _bind(self, batch: dict[str, list[Any]], config: object) -> tuple[Any, Iterable[tuple[Any, ...]]]:
        """A function of positional arguments only, and its arguments for each row. Those may have no end."""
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
        function = _by_position(self._function, keywords) if keywords else self._function
        return function, zip(*columns, strict=False) if columns else repeat(())

    def rewardhost_score(self, batch: Any, rows: int, config: object, progress: MutableSequence[int]) -> Any:
        function, arguments = self._bind(batch, config)
        numbered = zip(range(rows), arguments, strict=False)
        if self.asynchronous:
            return self._await_each(function, numbered)
        results: list[Any] = []
        faults = []
        process = os.getpid()
        for row, values in numbered:
            progress[0] = row
            if progress[1]:
                break
            try:
                result = function(*values)
            except BaseException as error:
                if os.getpid() != process or is_interrupt(error, self._interrupts):  # a forked child may be leaving
                    raise
                faults.append(_fault(row, error))
                result = None
            results.append(result if type(result) is float else _kept(result))
        progress[0] = -1
        return as_reply(results, faults, numbers_only=self._adds == {})

    async def _await_each(self, function: Any, numbered: Iterable[tuple[int, Any]]) -> dict[str, Any]:
        """The host sends such a reward one row a request, and many requests at once."""
        results: list[Any] = []
        faults = []
        for row, values in numbered:
            try:
                results.append(_kept(await function(*values)))
            except BaseException as error:
                if isinstance(error, MemoryError) and isinstance(error, self._interrupts):
                    raise
                faults.append(_fault(row, error))
                results.append(None)
        return as_reply(results, faults, numbers_only=self._adds == {})


def _kept(result: Any) -> Any:
    """The reward may fill the same dict again for its next row."""
    return dict(result) if isinstance(result, dict) else result


def _by_position(function: Callable[..., Any], keywords: list[str]) -> Callable[..., Any]:
    cut = -len(keywords)
    return lambda *values: function(*values[:cut], **dict(zip(keywords, values[cut:], strict=True)))


def _fault(row: int, error: BaseException) -> dict[str, Any]:
    """The fault for what a row raised, unless that ends the call."""
    if fatal := fatal_in(error):
        raise fatal.at(row=row) from None
    kind, message = describe(error)
    return {"row": row, "kind": kind, "message": message}


def as_reply(results: list[Any], faults: list[dict[str, Any]], numbers_only: bool = False) -> dict[str, Any]:
    reply: dict[str, Any] = {"rewards": results, "faults": faults} if faults else {"rewards": results}
    if not numbers_only and any(issubclass(kind, dict) for kind in set(map(type, results))):
        given = [result.keys() if isinstance(result, dict) else () for result in results]
        reply["columns"] = columns = _take_columns(results)
        # These rows may be of several calls, each of which is to get only the columns that its own rows added.
        reply["gaps"] = {name: [row for row, keys in enumerate(given) if name not in keys] for name in columns}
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
