"""A function as a plugin: one from a script, a closure or a notebook's cell, which no file name can reach."""

import inspect
import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .errors import LoadError

_HOOKS = ("rewardhost_setup", "rewardhost_call", "rewardhost_shutdown")


def layers(function: Any) -> list[Any]:
    """A callable, and what it wraps, down to the function that was written."""
    if hasattr(function, "__wrapped__"):
        return [function, *layers(function.__wrapped__)]
    if isinstance(function, partial):
        return [function, *layers(function.func)]
    return layers(type(function).__call__) if inspect.isfunction(type(function).__call__) else [function]


def globals_of(function: Any) -> dict[str, Any]:
    """Those of the function that was written. A built-in has none."""
    return getattr(layers(function)[-1], "__globals__", {})


class Packed(NamedTuple):
    pickled: bytes
    modules: list[str]
    """Those that unpacking it will import."""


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
        namespace = globals_of(target)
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
        current = globals_of(self.target).get(self.name) if self.is_global else None
        return Function.of(current if callable(current) else self.target)

    def pack(self) -> Packed:
        """For another process. It takes along the globals that it uses, as they are now."""
        from .pickling import FunctionPickler

        try:
            pickler = FunctionPickler(self.home)
            return Packed(pickler.dumps(self), sorted(pickler.modules))
        except Exception as error:
            raise LoadError(
                f"the function, or something that it uses, cannot be copied: {error}. Make such things in a "
                "rewardhost_setup function beside it, or load it as 'FILE.py:NAME'. Backend 'python' needs no copy "
                "of a function that has no hooks beside it"
            ) from None

    @staticmethod
    def unpack(pickled: bytes) -> "Function":
        import pickle

        function: Function = pickle.loads(pickled)
        globals_of(function.target).update(function.annotations)
        return function

    def digest(self) -> bytes:
        """It changes with the code and with the values that the code uses, and not with the process."""
        from .pickling import CanonicalPickler

        try:
            return CanonicalPickler(self.home).digest((self.target, self.hooks))
        except Exception as error:
            raise LoadError(f"a run cannot tell whether this function changes ({error}); load 'FILE.py:NAME'") from None

    @property
    def folder(self) -> str:
        """Where its module lies. A notebook has no file, and works in its own folder."""
        file = globals_of(self.target).get("__file__")
        return os.path.dirname(os.path.abspath(file)) if file else os.getcwd()
