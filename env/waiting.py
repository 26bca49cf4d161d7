"""Ways to wait for coroutines. None leaves a task behind when it fails or is cancelled."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import cache
from typing import Any, Generic, TypeVar, cast

from rewardhost.host.errors import ConfigError
from rewardhost.host.loop_thread import LoopThread

T = TypeVar("T")
R = TypeVar("R")

_LULL = 0.005  # seconds without a new item, after which no more are expected

_this_thread = threading.local()
_starting = threading.Lock()


@cache
def _lasting_loop() -> LoopThread:
    """One for the process, since a user's client or semaphore is bound to the first loop that it meets."""
    return LoopThread()


os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)
os.register_at_fork(after_in_child=_lasting_loop.cache_clear)


def run_here(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run, with no event loop, a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call suspended")


def block_on(start: Callable[[], Awaitable[T]]) -> T:
    """Await `start()` on another thread, so that this one may have a loop running already, as a notebook's has."""
    if getattr(_this_thread, "runs_the_loop", False):
        raise ConfigError("an async policy or tool cannot wait for `rollout` or `step`; await `arollout` or `astep`")
    ended = threading.Event()

    async def run() -> T:
        _this_thread.runs_the_loop = True
        try:
            return await start()
        finally:
            ended.set()

    with _starting:
        loop = _lasting_loop()
    future = loop.submit(run())
    try:
        return cast(T, future.result())
    finally:
        if future.cancel():  # Ctrl-C
            ended.wait()


async def to_its_end(future: asyncio.Future[T]) -> T:
    """If cancelled, this still waits for the future: a thread cannot be stopped, and must not outlive its caller."""
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise


async def map_at_once(work: Callable[[T], Awaitable[R]], items: Sequence[T], limit: int) -> list[R]:
    """The results in order, with at most `limit` in flight. The first error cancels the rest, and is raised."""
    if len(items) == 1:
        return [await work(items[0])]
    results: list[Any] = [None] * len(items)
    left = enumerate(items)

    async def worker() -> None:
        for index, item in left:
            results[index] = await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            workers = [group.create_task(worker()) for _ in range(min(limit, len(items)))]
    except ExceptionGroup as errors:
        error = errors.exceptions[0]
    else:
        for task in workers:
            task.result()  # a group overlooks a task that was cancelled from elsewhere
        return results
    raise error  # out here, so that it keeps its own cause


class Merger(Generic[T, R]):
    """Makes one call of `work` at a time, with all the items that are waiting.

    Before a call it waits for more items as long as they keep coming, for up to `linger` seconds.
    """

    def __init__(self, work: Callable[[list[T]], Awaitable[list[R]]], linger: float = 0.0) -> None:
        self._work = work
        self._linger = linger
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, item: T) -> R:
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, result))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._serve())
        return await result

    async def close(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _serve(self) -> None:
        while self._waiting:
            for _ in range(round(self._linger / _LULL)):
                count = len(self._waiting)
                await asyncio.sleep(_LULL)
                if len(self._waiting) == count:
                    break
            taken, self._waiting = self._waiting, []
            try:
                results = await self._work([item for item, _ in taken])
            except Exception as error:
                for _, future in taken:
                    if not future.done():
                        future.set_exception(error)
            except BaseException:
                for _, future in taken + self._waiting:
                    future.cancel()
                raise
            else:
                for (_, future), result in zip(taken, results, strict=True):
                    if not future.done():
                        future.set_result(result)
