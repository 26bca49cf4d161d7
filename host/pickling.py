"""Copies a function with what it uses from its own module, and takes a fingerprint of the same."""

import functools
import hashlib
import io
import random
import sys
import threading
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

_registry_lock = threading.Lock()  # cloudpickle has one list of the modules that go by value
_Cached = type(functools.cache(len))
_SHARED_GENERATOR = random.random.__self__  # type: ignore[attr-defined]


def _is_library(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    return top in sys.stdlib_module_names or "-packages" in (getattr(module, "__file__", None) or "")


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> object:
    return functools.lru_cache(**settings)(function)


class FunctionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Left alone, pickle would only name what the module `home` defines, and a worker might find another or none."""

    def __init__(self, home: str | None) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self.home = home
        self.modules: set[str] = set()
        """The others, which it does only name."""

    def dumps(self, value: object) -> bytes:
        module = sys.modules.get(self.home or "")
        with _registry_lock:
            own = module is not None and not _is_library(module)
            if register := own and self.home not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
            try:
                self.dump(value)
            finally:
                if register:
                    cloudpickle.unregister_pickle_by_value(module)
        return self._stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if value is _SHARED_GENERATOR:  # as after `from random import choice`; copies would all draw the same
            return getattr, (random, "_inst")
        name = getattr(value, "__module__", None) if callable(value) else None
        if isinstance(value, ModuleType):
            name = value.__name__
        if name == self.home:
            if isinstance(value, _Cached):
                return _cached, (value.__wrapped__, value.cache_parameters())
        elif isinstance(name, str) and name in sys.modules and not _is_library(sys.modules[name]):
            self.modules.add(name)
        return super().reducer_override(value)


class CanonicalPickler(FunctionPickler):
    """Leaves out what differs between processes: the order of sets, where code lies, and ids of classes and tensors."""

    def digest(self, value: object) -> bytes:
        return hashlib.sha256(self.dumps(value)).digest()

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, CodeType) and value.co_filename:
            return [value.replace(co_filename="", co_firstlineno=1)]
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return [str(value.dtype), tuple(value.shape), hashlib.sha256(content).digest()]
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and value.__module__ == self.home and reduced is not NotImplemented:
            return str, (value.__qualname__,), [value.__bases__, *reduced[2:3]]
        return reduced
