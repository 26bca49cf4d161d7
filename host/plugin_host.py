"""The host: loads plugins, and owns them until it closes."""

import os
from contextlib import ExitStack
from typing import Any, Self

from .errors import ConfigError, HandleClosed, show
from .functions import Function
from .handle import Handle
from .meta import Distribution
from .options import LoadOptions
from .reference import Plugin, normalized
from .scores import Batch, Scores


def _checked(handle: Handle) -> Handle:
    if not isinstance(handle, Handle):
        raise ConfigError(f"expected the Handle that `load` returned, but got {show(handle)}")
    return handle


class PluginHost:
    """Safe to use from many threads, and in a forked child, which starts workers of its own."""

    def __init__(self) -> None:
        self._handles: dict[Handle, None] = {}
        self._closed = False

    def load(
        self,
        plugin: Plugin | Function | None = None,
        *,
        distribution: Distribution | str | dict[str, str] = "local",
        **settings: Any,
    ) -> Handle:
        """Start a plugin and check it. `settings` are the fields of `LoadOptions`.

        `plugin` is a function, a `.py` or `.c` file, a shared library, `pkg.module`, `pkg.module:name` or
        `builtin:NAME`. For a program that speaks the protocol, give `command=[...]` instead.
        """
        if isinstance(command := settings.get("command"), list | tuple):
            settings["command"] = [os.fspath(w) if isinstance(w, os.PathLike) else w for w in command]
        if not self._closed:
            handle = Handle(normalized(plugin), LoadOptions.parse(settings), Distribution.parse(distribution))
            self._handles[handle] = None
            if not self._closed:
                return handle
            self.unload(handle)
        raise HandleClosed("this PluginHost is closed; make a new one")

    def score(self, handle: Handle, batch: Batch) -> Scores:
        """Score columns of rows. Raises `PluginFault` after the other rows, unless `on_fault` says otherwise."""
        return _checked(handle).score(batch)

    async def ascore(self, handle: Handle, batch: Batch) -> Scores:
        """`score`, without blocking the event loop. Cancelling it stops the work."""
        return await _checked(handle).ascore(batch)

    def call(self, handle: Handle, method: str, payload: Any = None) -> Any:
        """One round trip to one instance, with msgpack-able values in and out."""
        return _checked(handle).call(method, payload)

    def reload(self, handle: Handle) -> None:
        """Run the plugin's code as it is now. Calls in flight finish on the old code.

        If the new code does not load, this raises, and the old code keeps serving.
        """
        _checked(handle).reload()

    def unload(self, handle: Handle) -> None:
        """Shut the plugin down. Doing so twice is harmless."""
        self._handles.pop(handle, None)
        _checked(handle).close()

    def close(self) -> None:
        """Unload every plugin."""
        self._closed = True
        with ExitStack() as stack:
            for handle in list(self._handles):
                stack.callback(self.unload, handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
