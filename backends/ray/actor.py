"""What runs on a node: an ordinary `PluginHost` with one plugin. Bytes of msgpack come in and go out."""

import asyncio
import dataclasses
import re
import time
from collections.abc import Awaitable
from typing import Any

from rewardhost.host import errors, wire
from rewardhost.host.errors import Fatal, PluginContract, PluginFault
from rewardhost.host.handle import Handle
from rewardhost.host.plugin_host import PluginHost

from .shipment import Shipment

_NAMED = re.compile(r"\Aplugin .+? on backend '[^']+': ")  # the driver's handle says that again


class PluginActor:
    """Its methods are coroutines, so that cancelling a call on the driver stops the work here."""

    _handle: Handle

    def __init__(self, shipment: bytes, node: str) -> None:
        self._shipment = Shipment(*wire.unpack(shipment))
        self._folder = self._shipment.folder
        self._node = node
        self._host = PluginHost()

    async def load(self) -> bytes:
        return await self._reply(self._load())

    async def score(self, payload: bytes) -> bytes:
        return await self._reply(self._score(wire.unpack(payload)))

    async def call(self, method: str, payload: bytes) -> bytes:
        return await self._reply(asyncio.to_thread(self._handle.call, method, wire.unpack(payload)))

    async def close(self) -> None:
        await asyncio.to_thread(self._host.close)

    async def _load(self) -> Any:
        self._handle = await asyncio.to_thread(self._shipment.load, self._host)
        return self._handle.description.model_dump()

    async def _score(self, payload: dict[str, Any]) -> Any:
        began = time.monotonic()
        # A plugin that reads no column still has to be told how many rows there are.
        scores = await self._handle.ascore(payload["columns"] or {"": [None] * payload["rows"]})
        return {
            "rewards": scores.rewards,
            "columns": scores.columns,
            "faults": [dataclasses.asdict(fault) | {"message": self._local(fault.message)} for fault in scores.faults],
            "seconds": time.monotonic() - began,
        }

    async def _reply(self, work: Awaitable[Any]) -> bytes:
        error: list[Any]
        try:
            return wire.pack({"result": await work})
        except PluginContract as breach:
            error = ["PluginContract", breach.expected, breach.came, breach.row]
        except PluginFault as failure:
            error = ["CallFailed", failure.faults[0].kind, self._local(failure.faults[0].message)]
        except Fatal as fatal:
            error = [type(fatal).__name__, f"on node {self._node}: {self._local(_NAMED.sub('', str(fatal)))}"]
        return wire.pack({"error": error})

    def _local(self, message: str) -> str:
        """Tracebacks name the files as the user knows them."""
        return message.replace(self._folder, "")


def result_of(packed: bytes) -> Any:
    """An actor's result, or its error raised."""
    reply = wire.unpack(packed)
    if "error" in reply:
        name, *args = reply["error"]
        raise getattr(errors, name, Fatal)(*args)
    return reply["result"]
