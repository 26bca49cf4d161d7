"""Our own worker, which runs a Python or C plugin behind the protocol.

It starts often, so it imports only what its plugin needs: never pydantic, and cffi only for C.
"""

import faulthandler
import mmap
import os
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

from rewardhost.backends.python.faults import describe
from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, Fatal

from . import keeper

REPORTED = (CallFailed, Fatal)


class Channel:
    """The protocol's two pipes, moved to where neither the plugin nor its children can reach them."""

    max_frame = sys.maxsize
    _read_at = 0.0

    def __init__(self) -> None:
        self.requests = open(os.dup(0), "rb")  # noqa: SIM115
        self._replies = open(os.dup(1), "wb")  # noqa: SIM115
        self._encoder = wire.Encoder()
        self._null = os.open(os.devnull, os.O_RDWR)
        os.dup2(self._null, 0)
        os.dup2(2, 1)
        os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        for pipe in (self.requests, self._replies):
            os.dup2(self._null, pipe.fileno(), inheritable=False)

    def read(self) -> bytes:
        """The next request, or nothing once the host has closed the pipe."""
        size = int.from_bytes(self.requests.read(4))
        self._read_at = time.monotonic()
        return self.requests.read(size)

    def envelope(self, request_id: int) -> dict[str, Any]:
        """It says how long the request took, which a busy host cannot tell from when it gets to the reply."""
        return {"id": request_id, "seconds": time.monotonic() - self._read_at}

    def write(self, request_id: int | None, *parts: Any) -> None:
        """A reply that the host would refuse is not sent, since refusing it would cost every request in flight."""
        if (size := sum(map(len, parts))) > self.max_frame:
            parts = (wire.pack({"id": request_id, "too_large": size}),)
            size = len(parts[0])
        self._replies.write(b"".join((wire.prefix(size), *parts)))
        self._replies.flush()

    def send(self, reply: dict[str, Any]) -> None:
        with self._encoder.encode(reply) as packed:
            self.write(reply.get("id"), packed)

    def fail(self, request_id: int, error: Any) -> None:
        self.send({"id": request_id, "error": wire.error_of(error)})


class _Library:
    """Hands a library the bytes that came, and sends back the bytes that it wrote."""

    def __init__(self, hello: dict[str, Any], progress: memoryview) -> None:
        from rewardhost.backends.c.library import Instance, counters

        self._instance = Instance(hello["library"], hello["config"])
        self._progress = counters(progress)
        self.greeting = {"description": self._instance.description}

    def serve(self, channel: Channel) -> None:
        while message := channel.read():
            self._progress[0] = -1
            request_id, method, payload = wire.split_request(message)
            try:
                result = self._instance.call(method, payload, self._progress)
                channel.write(request_id, wire.result_head(channel.envelope(request_id)), result)
            except REPORTED as error:
                channel.fail(request_id, error)
        self._instance.close()


class _Module:
    """Runs a Python plugin on the main thread, under its real name."""

    def __init__(self, hello: dict[str, Any], progress: memoryview) -> None:
        from rewardhost.backends.python.importer import FunctionImporter, Importer
        from rewardhost.backends.python.plugin import PythonPlugin
        from rewardhost.backends.python.sources import Code

        self._progress: Any = progress
        self._loop: Any = None
        code = Code(**hello["code"]) if "code" in hello else None
        known = set(code.files if code else ())
        if code and code.root:
            # For the processes that the plugin spawns: its folder comes right after the standard library.
            library = os.path.dirname(os.path.dirname(os.__file__))
            sys.path.insert(0, code.root)
            sys.path.sort(key=lambda entry: not entry.startswith(f"{library}/python") or "-packages" in entry)
        importer: Importer | FunctionImporter
        if code:
            importer = Importer(code)
        else:
            pickled, folder, helpers = hello["function"]
            importer = FunctionImporter(pickled, folder, [Code(**helper) for helper in helpers])
        # A worker that has hit its limit may still hold the memory, so the next row gets a new one.
        interrupts = (KeyboardInterrupt, MemoryError) if hello["memory_limit"] else (KeyboardInterrupt,)
        self._plugin = PythonPlugin(
            importer,
            hello["name"],
            hello["attribute"],
            hello["track_reads"],
            hello["config"],
            self._wait,
            interrupts,
            **hello["setup"],
        )
        found = {path: source for path, source in code.files.items() if path not in known} if code else {}
        self.greeting = {"description": self._plugin.description, "files": found, "data": self._plugin.data_files}

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(awaitable)

    def serve(self, channel: Channel) -> None:
        if self._plugin.rows and self._plugin.rows.asynchronous:
            from .async_worker import AsyncServer

            self._wait(AsyncServer(self._plugin, channel, self._progress).serve())
        else:
            while message := channel.read():
                self._progress[0] = -1
                request = wire.unpack(message)
                answer(channel, request["id"], self._plugin.call, request["method"], request["payload"], self._progress)
                del request, message  # freed now, while nobody waits for it
        self._plugin.close()


def answer(channel: Channel, request_id: int, outcome: Callable[..., Any], *args: Any) -> None:
    """Reply with what `outcome(*args)` returns or raises."""
    try:
        result = outcome(*args)
        channel.send({**channel.envelope(request_id), "result": result})
    except REPORTED as error:
        channel.fail(request_id, error)
    except wire.Unsendable as error:
        from rewardhost.backends.python.plugin import unsendable

        channel.fail(request_id, unsendable(result, error))


def main() -> None:
    channel = Channel()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    faulthandler.enable()
    shared = int(os.environ.pop("REWARDHOST_PROGRESS_FD"))
    progress = memoryview(mmap.mmap(shared, keeper.SHARED_BYTES)).cast("q")
    os.close(shared)
    if not (message := channel.read()):
        return
    hello = wire.unpack(message)["payload"]
    try:
        plugin = (_Library if "library" in hello else _Module)(hello, progress)
    except REPORTED as error:
        channel.fail(0, error)
        return
    answer(channel, 0, lambda: {"protocol": wire.PROTOCOL, **plugin.greeting})
    channel.max_frame = hello["max_frame"]
    try:
        plugin.serve(channel)
    except SystemExit:  # in a child that the plugin forked
        raise
    except BaseException as error:
        progress[keeper.OUT_OF_MEMORY] = isinstance(error, MemoryError)
        die(error)


def die(error: BaseException) -> None:
    """End now, without waiting for the plugin's threads. The host quotes what this prints."""
    try:
        os.write(2, f"{describe(error)[1]}\n".encode())
    finally:
        os._exit(1)
