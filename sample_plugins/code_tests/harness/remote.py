"""A stand-in for an object at the other end of the link.

Calls, attributes, items and iteration go to the object. Comparing does not: an object that is shown the expected
value, or is asked whether it is right, will say yes. So no operator hands a test's plain value to the solution,
except on an object that the tests built themselves, as in `Vector(1, 2) * 3` or `"a" in trie`.
"""

import operator
from collections.abc import Callable, ItemsView, Iterator, KeysView
from types import FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .link import Link

PLAIN_BASES: dict[str, type] = {cls.__name__: cls for cls in (list, tuple, dict, set, frozenset, str, int, float)}
_SEEMS = PLAIN_BASES | {"generator": GeneratorType, "function": FunctionType}

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
ORDER = ("lt", "le", "gt", "ge")
UNARY: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "invert": operator.invert,
    **{function.__name__: function for function in (abs, bool, float, int, iter, len, next, repr, reversed, str)},
}
# Methods of plain values that tests use to compare. Here they are answered from the plain value, or not at all.
_PREDICATES = {"startswith", "endswith", "issubset", "issuperset", "isdisjoint", "equals"}
_SAFE_DUNDERS = {"__name__", "__doc__", "__dict__"}  # NumPy would take `__array_interface__` for an address


def base_of(value: Any) -> str | None:
    """The name of the built-in type that it can pass for."""
    if isinstance(value, KeysView | ItemsView):
        return "set"
    return next((name for name, cls in _SEEMS.items() if isinstance(value, cls)), None)


class Remote:
    __slots__ = ("_rh_attribute", "_rh_base", "_rh_built", "_rh_comparing", "_rh_link", "_rh_type")

    def __init__(self, link: "Link", type_name: str, base: str | None) -> None:
        self._rh_link = link
        self._rh_type = str(type_name)
        self._rh_base = base
        self._rh_attribute: str | None = None  # the name that it was read under, if it is a method
        self._rh_built = link.trusts_other_end  # or it is a class that the tests name, or comes of calling one
        self._rh_comparing = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _SEEMS.get(self._rh_base or "", Remote)

    def __getattr__(self, name: str) -> Any:
        if name in _PREDICATES and not self._rh_built:
            return getattr(self._rh_plain() if self._rh_is_plain() else object(), name)
        if name.startswith("__") and name not in _SAFE_DUNDERS:
            raise AttributeError(f"{self._rh_type!r} object has no attribute {name!r}")
        value = self._rh_link.ask("getattr", self, name)
        if type(value) is Remote:
            value._rh_attribute = name
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Remote.__slots__:
            object.__setattr__(self, name, value)
        else:
            self._rh_link.ask("setattr", self, name, value)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._rh_derive(self._rh_link.ask("call", self, ",".join(keywords), *arguments, *keywords.values()))

    def __getitem__(self, key: Any) -> Any:
        return self._rh_link.ask("getitem", self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._rh_link.ask("setitem", self, key, value)

    def __delitem__(self, key: Any) -> None:
        self._rh_link.ask("delitem", self, key)

    def __contains__(self, item: Any) -> bool:
        if self._rh_built:
            return bool(self._rh_link.ask("contains", self, item))
        return item in (self._rh_plain() if self._rh_is_plain() else _items(self))

    def __enter__(self) -> Any:
        return self._rh_link.ask("enter", self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        failed = error if error is self._rh_link.last_raised else None  # a test's own failure is not for it to swallow
        return bool(self._rh_link.ask("exit", self, failed)) and failed is not None

    def __instancecheck__(self, value: Any) -> bool:
        return type(value) is Remote and bool(self._rh_link.ask("isinstance", value, self))

    def __deepcopy__(self, memo: object) -> Any:
        return self._rh_link.ask("deepcopy", self)

    def __hash__(self) -> int:
        return hash(self._rh_plain() if self._rh_is_plain() else self._rh_link.ask("hash", self))

    def __eq__(self, other: object) -> Any:
        if self._rh_link.trusts_other_end:
            return self._rh_link.ask("equals", self, other)
        if type(other) is Remote:
            return self._rh_equals(other)
        return self._rh_plain() == other if self._rh_is_plain() else NotImplemented

    def _rh_equals(self, other: "Remote") -> bool:
        """The object must say so, and the two must also hold the same data."""
        if self._rh_is_plain() and other._rh_is_plain():
            return bool(self._rh_plain() == other._rh_plain())
        if self._rh_comparing:  # we have come round a cycle
            return True
        if not self._rh_link.ask("equals", self, other):
            return False
        self._rh_comparing = True
        try:
            state = self._rh_link.ask("state", self)
            return self is other or bool(type(state) is dict and state and state == self._rh_link.ask("state", other))
        finally:
            self._rh_comparing = False

    def _rh_is_plain(self) -> bool:
        return self._rh_base in PLAIN_BASES

    def _rh_plain(self) -> Any:
        value = self._rh_link.ask("plain", self)
        if type(value) not in PLAIN_BASES.values():
            raise TypeError(f"a {self._rh_type} is not the {self._rh_base} that it claims to be")
        return value

    def _rh_derive(self, value: Any) -> Any:
        if self._rh_built and type(value) is Remote:
            value._rh_built = True
        return value

    def _rh_operate(self, name: str, other: Any, reflected: bool) -> Any:
        # `abs(result - 2.5) < 1e-6` is a comparison too.
        compares = name in ORDER or (name in ("add", "sub") and hasattr(type(other), "__float__"))
        if type(other) is Remote or self._rh_link.trusts_other_end or (self._rh_built and not compares):
            return self._rh_derive(self._rh_link.ask(name, *((other, self) if reflected else (self, other))))
        if not self._rh_is_plain():
            return NotImplemented
        plain = self._rh_plain()
        return getattr(operator, f"__{name}__")(*((other, plain) if reflected else (plain, other)))


def _items(remote: Any) -> Iterator[Any]:
    for item in remote:  # noqa: UP028  # `yield from` would look for the remote's `close`
        yield item


def _unary(name: str) -> Callable[[Remote], Any]:
    return lambda self: self._rh_derive(self._rh_link.ask(name, self))


def _binary(name: str, reflected: bool = False) -> Callable[[Remote, Any], Any]:
    return lambda self, other: self._rh_operate(name, other, reflected)


for _name in UNARY:
    setattr(Remote, f"__{_name}__", _unary(_name))
for _name in (*ARITHMETIC, *ORDER):
    setattr(Remote, f"__{_name}__", _binary(_name))
for _name in ARITHMETIC:
    setattr(Remote, f"__r{_name}__", _binary(_name, reflected=True))
