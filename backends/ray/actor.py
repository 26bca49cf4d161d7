"""What runs on a node: an ordinary `PluginHost` with one plugin. Bytes of msgpack come in and go out."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable
from typing import Any

from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, Fatal, PluginFault
from rewardhost.host.handle import Handle
from rewardhost.host.plugin_host import PluginHost

from .shipment import Shipment


class PluginActor:
    """Its methods are coroutines, so that cancelling a call on the driver stops the work here."""

    _handle: Handle

    def __init__(self, shipment: bytes) -> None:
        self._shipment = Shipment(*wire.unpack(shipment))
        self._folder = self._shipment.folder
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
        call = self._handle.prepare(payload["columns"] or {"": [None] * payload["rows"]}, converted=True)
        await call.arun()
        scores = call.result()  # the driver applies on_fault, once, to the whole batch
        return {
            "rewards": scores.rewards,
            "columns": scores.columns,
            "faults": [dataclasses.asdict(fault) | {"message": self._local(fault.message)} for fault in scores.faults],
            "seconds": time.monotonic() - began,
        }

    async def _reply(self, work: Awaitable[Any]) -> bytes:
        try:
            return wire.pack({"result": await work})
        except PluginFault as failure:
            error = wire.error_of(CallFailed(failure.faults[0].kind, failure.faults[0].message))
        except Fatal as fatal:
            error = wire.error_of(fatal.at(plugin=None, backend=None))  # the driver's handle names them
        return wire.pack({"error": error | {"message": self._local(error["message"])}})

    def _local(self, message: str) -> str:
        """Tracebacks name the files as the user knows them."""
        return message.replace(self._folder, "")
