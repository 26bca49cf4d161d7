"""Calls a user's policy, tool or scorer.

The logic of a turn is written once, as coroutines that call through a `Caller`. With the plain one they never suspend,
so `step` and `rollout` run them on the user's own thread. `astep` and `arollout` pass a `LoopCaller`.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

from rewardhost.host.errors import Fatal, PluginFault
from rewardhost.host.scores import Columns, Scorer

from .scoring import Scored, checked, joined, split
from .waiting import Merger, block_on, map_at_once, to_its_end

MAX_IN_FLIGHT = 256


def is_async(function: Callable[..., Any]) -> bool:
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _attempt(function: Callable[..., Any], arguments: Iterable[Any]) -> Any:
    try:
        return function(*arguments)
    except Fatal:
        raise
    except Exception as error:
        return error


def _score(scorer: Scorer, batch: Columns) -> Scored:
    try:
        return checked(batch, scorer.score(batch))
    except PluginFault as error:
        return checked(batch, error.scores, error)


class Caller:
    """Blocks. Plain functions run here, one after another, and `async` ones at once."""

    def __init__(self, limit: int = MAX_IN_FLIGHT, timeout: float | None = None) -> None:
        self.limit = limit
        self._timeout = timeout

    async def each(self, function: Callable[..., Any], calls: Iterable[Iterable[Any]]) -> list[Any]:
        """For each call's arguments, what the function returns or the error that it raises. A `Fatal` is raised."""
        if is_async(function):
            return block_on(partial(self._each_async, function, calls))
        results = [_attempt(function, arguments) for arguments in calls]
        if any(hasattr(kind, "__await__") for kind in set(map(type, results))):  # a lambda around an async function
            return block_on(partial(map_at_once, self._awaited, results, self.limit))
        return results

    async def score(self, scorer: Scorer, batch: Columns) -> Scored:
        return _score(scorer, batch)

    async def _each_async(self, function: Callable[..., Any], calls: Iterable[Iterable[Any]]) -> list[Any]:
        return await map_at_once(lambda arguments: self._awaited(_attempt(function, arguments)), [*calls], self.limit)

    async def _awaited(self, result: Any) -> Any:
        if not inspect.isawaitable(result):
            return result
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                return await result
        except Fatal:
            raise
        except Exception as error:
            return TimeoutError(f"it took more than {self._timeout:g} s") if deadline.expired() else error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = RuntimeError("it awaited something that was cancelled")
            failure.__cause__ = error
            return failure


class LoopCaller(Caller):
    """Never blocks the running loop: plain functions run on threads. Leaving it waits for all that it started."""

    def __init__(self, limit: int = MAX_IN_FLIGHT, timeout: float | None = None) -> None:
        super().__init__(limit, timeout)
        self._threads = ThreadPoolExecutor(limit, "rewardhost-env")
        self._mergers: dict[object, Merger[Any, Any]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for merger in self._mergers.values():
            await merger.close()
        self._threads.shutdown(wait=False)

    async def each(self, function: Callable[..., Any], calls: Iterable[Iterable[Any]]) -> list[Any]:
        if is_async(function):
            return await self._each_async(function, calls)

        async def call(arguments: Iterable[Any]) -> Any:
            return await self._awaited(await self.on_thread(_attempt, function, arguments))

        return await map_at_once(call, [*calls], self.limit)

    async def score(self, scorer: Scorer, batch: Columns) -> Scored:
        if ascore := getattr(scorer, "ascore", None):  # the host merges the calls that wait for a plugin
            try:
                return checked(batch, await ascore(batch))
            except PluginFault as error:
                return checked(batch, error.scores, error)

        async def score_together(batches: list[Columns]) -> list[Scored]:
            return split(await self.on_thread(_score, scorer, joined(batches)), batches)

        scored: Scored = await self.merger((id(scorer), *batch), score_together).submit(batch)
        return scored

    def merger(self, key: object, work: Callable[[Any], Awaitable[Any]], linger: float = 0.0) -> Merger[Any, Any]:
        """The same one for the same key."""
        if key not in self._mergers:
            self._mergers[key] = Merger(work, linger)
        return self._mergers[key]

    async def on_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        run = contextvars.copy_context().run
        return await to_its_end(asyncio.get_running_loop().run_in_executor(self._threads, run, function, *arguments))
