"""The codec: values to msgpack and back, and msgpack to frames and back. It does no I/O.

docs/protocol.md is the specification.
"""

import re
from collections.abc import Mapping
from typing import Any

import msgpack

from .errors import (
    CallFailed,
    ConfigError,
    Fatal,
    HandleClosed,
    LoadError,
    PluginBroken,
    PluginContract,
    RewardHostError,
    SchemaMismatch,
    copied,
    show,
)
from .values import is_null, plain

PROTOCOL = 1
MAX_FRAME = 256 << 20

_BIG_INTEGER = 1  # the extension type of an integer that 64 bits cannot hold
_KEPT_BUFFER = 16 << 20
_MAP_MARKERS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])

# A class stands before its bases.
_FATAL_KINDS: dict[str, type[Fatal]] = {
    "contract": PluginContract,
    "load": LoadError,
    "config": ConfigError,
    "schema": SchemaMismatch,
    "broken": PluginBroken,
    "closed": HandleClosed,
    "fatal": Fatal,
}
_ERROR_FIELDS = {"row": int, "column": str, "expected": str, "came": str}


class Unsendable(RewardHostError):
    """A value has no form in msgpack."""


def too_long(size: int, limit: int) -> PluginContract:
    return PluginContract(f"a frame of at most {limit} bytes (max_frame)", f"a length of {size}")


def _packable(value: Any) -> Any:
    """The form of a value that stock msgpack refuses."""
    if isinstance(value, int):
        return msgpack.ExtType(_BIG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's scalars and arrays
        form = value.tolist() if getattr(value, "ndim", 1) else plain(value)
        if type(form) is type(value):  # a long double
            return float(form)
        return _packable(form) if isinstance(form, int) and not -(2**63) <= form < 2**64 else form
    if is_null(value):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=pack)  # in an order that does not depend on the process
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "as_tuple"):  # a Decimal
        return format(value, "f")
    raise TypeError(f"{show(value)} has no form in msgpack")


class Encoder:
    """Packs into one reused buffer. Not for two threads at once."""

    def __init__(self) -> None:
        self._packer = msgpack.Packer(default=_packable, autoreset=False)
        self._buffer = bytearray()

    def encode(self, value: object, *, scalars: bool = False) -> memoryview:
        """A view of the packed value. Release it before the next call.

        `scalars` promises that its lists and maps hold only texts, numbers and nulls. msgspec packs those
        several times as fast, but has forms of its own for other types.
        """
        if scalars:
            import msgspec

            try:
                msgspec.msgpack.Encoder().encode_into(value, self._buffer)
                return memoryview(self._buffer)
            except (ValueError, TypeError, OverflowError, BufferError):  # a lone surrogate, say, or a huge integer
                self._buffer = bytearray()
            finally:
                if len(self._buffer) > _KEPT_BUFFER:
                    self._buffer = bytearray()
        packer = self._packer
        try:
            packer.reset()
            packer.pack(value)
        except (ValueError, TypeError, BufferError):
            # Lone surrogates need a slower packer. BufferError: an interrupt left the last view alive.
            self._packer = msgpack.Packer(default=_packable, autoreset=False)
            return memoryview(pack(value))
        view: memoryview = packer.getbuffer()
        if len(view) > _KEPT_BUFFER:
            self._packer = msgpack.Packer(default=_packable, autoreset=False)
        return view


def pack(value: object) -> bytes:
    try:
        packed: bytes = msgpack.packb(value, default=_packable, unicode_errors="surrogatepass")
    except (ValueError, TypeError) as error:
        raise Unsendable(str(error)) from None
    return packed


def _extension(code: int, data: bytes) -> int:
    if code != _BIG_INTEGER:
        raise ValueError(f"unknown extension type {code}")
    return int.from_bytes(data, signed=True)


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _map_with_array_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    return {_hashable(key): value for key, value in pairs}


def unpack(data: Any, _pairs_hook: Any = None) -> Any:
    """Exactly one value from a buffer. Anything else is a breach."""
    try:
        return msgpack.unpackb(
            data,
            strict_map_key=False,
            unicode_errors="surrogatepass",
            ext_hook=_extension,
            object_pairs_hook=_pairs_hook,
        )
    except msgpack.ExtraData as error:
        came = f"{len(error.extra)} trailing bytes after it: {show(error.extra)}"
    except msgpack.StackError:
        came = "nesting past the limit of 1024 levels"
    except (ValueError, TypeError, OverflowError, MemoryError, RecursionError) as error:
        if isinstance(error, TypeError) and _pairs_hook is None:
            return unpack(data, _map_with_array_keys)
        reason = "invalid UTF-8" if isinstance(error, UnicodeError) else str(error) or "an invalid marker"
        came = f"{len(data)} bytes that do not decode ({reason}): {bytes(data[:40])!r}"
    raise PluginContract("one msgpack value", came)


def copy(value: object) -> Any:
    """What the other end of a wire would see."""
    return unpack(pack(value))


def prefix(size: int) -> bytes:
    """What goes before a message of `size` bytes to make it a frame."""
    return size.to_bytes(4)


class FrameReader:
    """Cuts a stream of bytes into the messages that it frames."""

    def __init__(self, limit: int = MAX_FRAME) -> None:
        self._limit = limit
        self._buffer = bytearray()

    @property
    def unfinished(self) -> int:
        """How many bytes of a frame that is not yet whole have come."""
        return len(self._buffer)

    def feed(self, data: bytes) -> list[bytes]:
        """The messages that `data` completes, still packed."""
        if not self._buffer and len(data) > 4 and self._size(data) == len(data) - 4:
            return [data[4:]]
        buffer = self._buffer
        buffer += data
        messages = []
        while len(buffer) >= 4 and len(buffer) >= (end := 4 + self._size(buffer)):
            with memoryview(buffer) as view:
                messages.append(bytes(view[4:end]))
            del buffer[:end]
        return messages

    def _size(self, start: bytes | bytearray) -> int:
        size = int.from_bytes(start[:4])
        if 0 < size <= self._limit and (len(start) == 4 or start[4] in _MAP_MARKERS):
            return size
        head = bytes(start[:80])
        if text := re.match(rb"[ -~\s\x1b]{4,}", head):
            raise PluginContract("a frame", f"the text {text[0].decode()!r}. Print to stderr: stdout is for frames")
        if size > self._limit:
            raise too_long(size, self._limit)
        raise PluginContract("a frame that holds a msgpack map", f"the bytes {head[:40]!r}")


def error_of(error: RewardHostError) -> dict[str, Any]:
    """An error as a reply carries it. `result_of` raises it again, as the nearest of our own classes."""
    if isinstance(error, CallFailed):
        return {"kind": error.kind, "message": error.message}
    kind = next(kind for kind, base in _FATAL_KINDS.items() if isinstance(error, base))
    if isinstance(error, PluginContract):
        return {"kind": kind, "message": error.came, "expected": error.expected, "row": error.row}
    if type(error) is not _FATAL_KINDS[kind]:  # a plugin's own class may word itself in any way
        error = _FATAL_KINDS[kind](str(copied(error).at(row=None)), row=error.row)
    fields = {name: value for name, value in vars(error).items() if name in _ERROR_FIELDS}
    return {"kind": kind, "message": Exception.__str__(error), **fields}


def result_of(reply: dict[Any, Any]) -> Any:
    """A reply's result, or its error raised."""
    error = reply.get("error")
    if error is None:
        if "result" in reply:
            return reply["result"]
    elif reply.get("result") is None and isinstance(error, dict) and isinstance(error.get("message"), str):
        kind, message = str(error.get("kind", "raised")), error["message"]
        fields = {name: error[name] for name, wanted in _ERROR_FIELDS.items() if type(error.get(name)) is wanted}
        if kind in ("raised", "timeout", "input", "crashed"):
            raise CallFailed(kind, message)
        if kind == "contract":
            raise PluginContract(str(error.get("expected")), message, fields.get("row"))
        if kind in _FATAL_KINDS:
            raise _FATAL_KINDS[kind](message, **fields)
    raise PluginContract("a reply with either a result or an error that has a message", show(reply))


def split_request(message: bytes) -> tuple[int, str, memoryview]:
    """A request's id, its method, and its payload still packed. The host always writes them in that order."""
    head = msgpack.Unpacker(read_size=256, max_buffer_size=len(message) + 256)
    head.feed(message[:1024])
    head.read_map_header()
    _, request_id, _, method, _ = (head.unpack() for _ in range(5))
    return request_id, method, memoryview(message)[head.tell() :]


def result_head(envelope: dict[str, Any]) -> bytes:
    """What makes a reply of a result that is already packed."""
    return pack({**envelope, "result": None})[:-1]
