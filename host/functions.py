"""A function as a plugin: one from a script, a closure or a notebook's cell, which no file name can reach."""

import inspect
import io
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from .errors import LoadError

_HOOKS = ("rewardhost_setup", "rewardhost_call", "rewardhost_shutdown")
_registry_lock = threading.Lock()


def layers(function: Any) -> list[Any]:
    """A callable, and what it wraps, down to the function that was written."""
    if hasattr(function, "__wrapped__"):
        return [function, *layers(function.__wrapped__)]
    if isinstance(function, partial):
        return [function, *layers(function.func)]
    return layers(type(function).__call__) if inspect.isfunction(type(function).__call__) else [function]


class Function(NamedTuple):
    """A callable, with what it would have had beside it if it had been loaded as `FILE.py:NAME`."""

    name: str
    target: Callable[..., Any]
    hooks: dict[str, Any]
    annotations: dict[str, Any]
    """What the names in its annotations stand for, where those are strings."""
    home: str | None
    """The module that it was written in."""
    is_global: bool
    """Whether that module had it under its own name."""

    @classmethod
    def of(cls, target: Callable[..., Any]) -> "Function":
        written = layers(target)[-1]
        name = getattr(target, "__name__", None) or getattr(written, "__name__", "__call__")
        name = type(target).__name__ if name == "__call__" else name.strip("<>")
        namespace = getattr(written, "__globals__", {})
        spelled = [text for text in getattr(written, "__annotations__", {}).values() if isinstance(text, str)]
        return cls(
            name,
            target,
            hooks={hook: namespace[hook] for hook in _HOOKS if hook in namespace},
            annotations={word: namespace[word] for word in re.findall(r"\w+", " ".join(spelled)) if word in namespace},
            home=getattr(written, "__module__", None),
            is_global=namespace.get(name) is target,
        )

    def latest(self) -> "Function":
        """The function that has its name now, as after its cell was run again."""
        namespace = getattr(layers(self.target)[-1], "__globals__", {})
        current = namespace.get(self.name) if self.is_global else None
        return Function.of(current if callable(current) else self.target)

    def pack(self) -> bytes:
        """For another process. It takes along the globals that it uses, as they are now."""
        import cloudpickle

        try:
            with self._by_value():
                packed: bytes = cloudpickle.dumps(self)
        except Exception as error:
            raise LoadError(
                f"the function, or something that it uses, cannot be sent to another process: {error}. Make such "
                "things in a rewardhost_setup function beside it, load it as 'FILE.py:NAME', or use backend 'python'"
            ) from None
        return packed

    @staticmethod
    def unpack(packed: bytes) -> "Function":
        import pickle

        function: Function = pickle.loads(packed)
        getattr(layers(function.target)[-1], "__globals__", {}).update(function.annotations)
        return function

    def digest(self) -> bytes:
        """It changes with the code and with the values that the code uses, and not with the process."""
        import hashlib

        import cloudpickle

        home = self.home

        class Canonical(cloudpickle.Pickler):  # type: ignore[misc]
            """Leaves out what differs between processes: the order of sets, where code lies, and ids of classes."""

            def persistent_id(self, value: object) -> object:
                if isinstance(value, CodeType) and value.co_filename:
                    return [value.replace(co_filename="", co_firstlineno=1)]
                return sorted(map(repr, value)) if isinstance(value, set | frozenset) else None

            def reducer_override(self, value: object) -> Any:
                reduced = super().reducer_override(value)
                if isinstance(value, type) and value.__module__ == home and reduced is not NotImplemented:
                    return str, (value.__qualname__,), [value.__bases__, *reduced[2:3]]
                return reduced

        stream = io.BytesIO()
        try:
            with self._by_value():
                Canonical(stream).dump((self.target, self.hooks))
        except Exception as error:
            raise LoadError(f"a run cannot tell whether this function changes ({error}); load 'FILE.py:NAME'") from None
        return hashlib.sha256(stream.getvalue()).digest()

    @contextmanager
    def _by_value(self) -> Iterator[None]:
        """Left alone, pickle would only name a module's function, and a worker might find another or none."""
        import cloudpickle

        module = sys.modules.get(self.home or "")
        with _registry_lock:
            own = module is not None and not _is_library(module)
            if register := own and self.home not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
            try:
                yield
            finally:
                if register:
                    cloudpickle.unregister_pickle_by_value(module)


def _is_library(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    return top in sys.stdlib_module_names or "-packages" in (getattr(module, "__file__", None) or "")
