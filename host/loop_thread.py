"""A lasting event loop on a thread of its own, for an `async` plugin or a client that runs in this process."""

import asyncio
import sys
import threading
from collections.abc import Awaitable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any


class LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        # asyncio's few threads would cap `to_thread` far below `concurrency`.
        self._loop.set_default_executor(ThreadPoolExecutor(sys.maxsize))
        self._stopping = False
        threading.Thread(target=self._serve, name="rewardhost-loop", daemon=True).start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            while not self._stopping:
                with suppress(SystemExit, KeyboardInterrupt):  # a task raised it, and its waiter hears of it
                    self._loop.run_forever()

    def submit(self, awaitable: Awaitable[Any]) -> Future[Any]:
        async def awaited() -> Any:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop)

    def close(self) -> None:
        def stop() -> None:
            self._stopping = True
            self._loop.stop()

        self._loop.call_soon_threadsafe(stop)
