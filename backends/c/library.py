"""The host's side of the ABI in rewardhost.h."""

import os
from typing import Any

from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, ConfigError, LoadError, PluginContract

from ._abi import ffi

ABI_VERSION = 1
_OK, _ERROR, _CONFIG_ERROR = range(3)

# Never closed: a library may have started threads or registered exit handlers, which would then crash.
_libraries: dict[str, Any] = {}


def _table(path: str) -> Any:
    if path not in _libraries:
        try:
            _libraries[path] = ffi.dlopen(path, os.RTLD_NOW | os.RTLD_LOCAL)
        except OSError as error:
            reason = str(error).rpartition(f"{path}: ")[2]
            raise LoadError(f"the library does not open: {reason}") from None
    try:
        entry = _libraries[path].rewardhost_plugin
    except ffi.error:
        raise PluginContract(
            "the symbol rewardhost_plugin, which REWARDHOST_PLUGIN defines", "a library that does not export it"
        ) from None
    if not (table := entry()):
        raise PluginContract("a table from rewardhost_plugin()", "NULL")
    if table.abi_version != ABI_VERSION:
        raise PluginContract(f"ABI version {ABI_VERSION}", f"version {table.abi_version}. Rebuild the library")
    if table.size < (size := ffi.sizeof("rh_table")):
        raise PluginContract(f"a table of at least {size} bytes", f"one of {table.size}")
    for name in ("create", "call", "destroy"):
        if not getattr(table, name):
            raise PluginContract(f"a function as the table's {name!r}", "NULL")
    return table


def counters(memory: Any = None) -> Any:
    """An `rh_progress`, in `memory` or in memory of its own."""
    return ffi.new("int64_t[2]") if memory is None else ffi.from_buffer("int64_t[]", memory)


class Instance:
    """One instance of a library's plugin, for one thread at a time."""

    def __init__(self, path: str, config: dict[str, Any]) -> None:
        self._table = _table(path)
        self._call = self._table.call
        self._reply: Any = ffi.new("rh_reply *")
        packed, created = wire.pack(config), ffi.new("void **")
        status = self._table.create(packed, len(packed), created, self._reply)
        self._instance = created[0]
        self._created_by = os.getpid()
        try:
            self.description = wire.unpack(self._read(status))
        except BaseException as error:
            self.close()
            if isinstance(error, CallFailed):
                raise LoadError(f"the library could not set itself up: {error.message}") from None
            raise

    def call(self, method: str, payload: Any, progress: Any) -> Any:
        """Packed bytes in, packed bytes out, with the GIL released. The result lasts until the next call."""
        reply = self._reply
        reply.data, reply.size = ffi.NULL, 0
        with ffi.from_buffer(payload) as data:
            status = self._call(self._instance, method.encode(), data, len(data), progress, reply)
        return self._read(status)

    def _read(self, status: int) -> Any:
        data, size = self._reply.data, self._reply.size
        if size > wire.MAX_FRAME:
            raise PluginContract(f"a result of at most {wire.MAX_FRAME} bytes", f"a size of {size}")
        if status == _OK:
            if not data:
                raise PluginContract("a result", "a null pointer")
            return ffi.buffer(data, size)
        message = ffi.buffer(data, size)[:].decode(errors="replace") if data else "it gave no message"
        if status == _ERROR:
            raise CallFailed("raised", message)
        if status == _CONFIG_ERROR:
            raise ConfigError(message)
        raise PluginContract("the status RH_OK, RH_ERROR or RH_CONFIG_ERROR", str(status))

    def close(self) -> None:
        instance, self._instance = self._instance, ffi.NULL
        if instance and os.getpid() == self._created_by:  # a forked child leaves it to its parent
            self._table.destroy(instance)
