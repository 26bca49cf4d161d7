"""Plain data as JSON, with its types, its shared parts and its cycles.

The side that unpacks trusts nothing: it builds only the types in the table below, which is why this is not pickle.

A value is a JSON scalar, or `[number]` for a node. A node is `[kind, arguments, items]`. It is made from its
arguments, and then filled with its items, so only items can lead back to it, or change during a call.
"""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

Node = list[Any]
Parts = tuple[str, Sequence[Any], Sequence[Any]]
SCALARS = frozenset({type(None), bool, int, float, str})


class Extension(Protocol):
    """Carries what is not plain data."""

    kinds_with_items: tuple[str, ...]

    def split(self, value: Any) -> Parts: ...
    def make(self, kind: str, arguments: list[Any]) -> Any: ...
    def fill(self, kind: str, value: Any, items: list[Any]) -> None: ...


def _nothing(value: Any) -> Sequence[Any]:
    return ()


class _Kind(NamedTuple):
    arguments: Callable[[Any], Sequence[Any]] = _nothing
    make: Callable[..., Any] = lambda cls, *arguments: cls(*arguments)
    items: Callable[[Any], Sequence[Any]] = _nothing
    fill: Callable[[Any, list[Any]], None] | None = None


def flatten(mapping: Any) -> list[Any]:
    return list(chain.from_iterable(mapping.items()))


def pairs(items: list[Any]) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


def _refill(method: str, prepare: Callable[[list[Any]], Any] = list) -> Callable[[Any, list[Any]], None]:
    def fill(value: Any, items: list[Any]) -> None:
        value.clear()
        getattr(value, method)(prepare(items))

    return fill


def _make_array(cls: type, dtype: str, *shape: int) -> Any:
    numpy = import_module("numpy")
    if numpy.dtype(dtype).kind not in "biufcSUO":
        raise TypeError(f"an array of {dtype} is not plain data")
    return numpy.zeros(shape, dtype)


def _fill_array(array: Any, items: list[Any]) -> None:
    array.flat = items


_SEQUENCE = _Kind(items=list, fill=_refill("extend"))
_MAPPING = _Kind(items=flatten, fill=_refill("update", pairs))
_FROZEN = _Kind(list, lambda cls, *items: cls(items))
_DAY, _TIME = ("year", "month", "day"), ("hour", "minute", "second", "microsecond", "tzinfo")
_KINDS = {
    "builtins.list": _SEQUENCE,
    "builtins.bytearray": _SEQUENCE,
    "builtins.dict": _MAPPING,
    "builtins.set": _Kind(items=list, fill=_refill("update")),
    "builtins.tuple": _FROZEN,
    "builtins.frozenset": _FROZEN,
    "builtins.bytes": _Kind(lambda value: [value.hex()], lambda cls, digits: bytes.fromhex(digits)),
    "builtins.complex": _Kind(attrgetter("real", "imag")),
    "builtins.range": _Kind(attrgetter("start", "stop", "step")),
    "builtins.slice": _Kind(attrgetter("start", "stop", "step")),
    "collections.Counter": _MAPPING,
    "collections.OrderedDict": _MAPPING,
    "collections.defaultdict": _MAPPING._replace(arguments=lambda value: [value.default_factory]),
    "collections.deque": _SEQUENCE._replace(arguments=lambda value: [(), value.maxlen]),
    "datetime.date": _Kind(attrgetter(*_DAY)),
    "datetime.datetime": _Kind(attrgetter(*_DAY, *_TIME)),
    "datetime.time": _Kind(attrgetter(*_TIME)),
    "datetime.timedelta": _Kind(attrgetter("days", "seconds", "microseconds")),
    "datetime.timezone": _Kind(lambda value: [value.utcoffset(None)]),
    "decimal.Decimal": _Kind(lambda value: [str(value)]),
    "fractions.Fraction": _Kind(attrgetter("numerator", "denominator")),
    "numpy.ndarray": _Kind(
        lambda array: [array.dtype.str, *array.shape], _make_array, lambda array: array.ravel().tolist(), _fill_array
    ),
}
# Those that may themselves be sent. Calling `ndarray` would show memory that was not cleared.
_PLAIN_CLASSES = {*_KINDS, *map("builtins.{}".format, ("bool", "int", "float", "str", "object"))} - {"numpy.ndarray"}


def name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _class_named(name: str) -> Any:
    module, _, attribute = name.partition(".")
    return getattr(import_module(module), attribute)


class Table:
    """The objects of one call, numbered alike on both sides. Its arguments go one way, and then the result comes back
    with those arguments that have changed."""

    def __init__(self, extension: Extension) -> None:
        self._extension = extension
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # by id(), which holds while the objects are kept
        self._nodes: dict[int, Node] = {}

    def pack(self, values: Iterable[Any]) -> list[Any]:
        """The values, and each node that the other side has not seen as it is now."""
        packed = self._refer(values)
        news = []
        number = 0
        while number < len(self._objects):  # it grows as we go, so that a long chain needs no recursion
            kind, arguments, items = self._split(self._objects[number])
            old = self._nodes.get(number)
            node: Node = [*old[:2], self._refer(items)] if old else [kind, self._refer(arguments), self._refer(items)]
            if not old or not _same(node[2], old[2]):
                self._nodes[number] = node
                news.append([number, node])
            number += 1
        return [packed, news]

    def unpack(self, message: list[Any]) -> list[Any]:
        packed, news = message
        for number, node in news:
            self._nodes[number] = [*self._nodes.get(number, node)[:2], node[2]]
        # Parts come after their whole, and a key must be complete before it is hashed.
        for number, _ in reversed(news):
            kind, _, items = self._nodes[number]
            value = self._object(number)
            if kind in _KINDS and (fill := _KINDS[kind].fill):
                fill(value, self._resolve(items))
            elif kind in self._extension.kinds_with_items:
                self._extension.fill(kind, value, self._resolve(items))
        return self._resolve(packed)

    def _split(self, value: Any) -> Parts:
        name = name_of(type(value))
        if kind := _KINDS.get(name):
            return name, kind.arguments(value), kind.items(value)
        if type(value) is type and name_of(value) in _PLAIN_CLASSES:
            return "class", [name_of(value)], ()
        return self._extension.split(value)

    def _refer(self, values: Iterable[Any]) -> list[Any]:
        return [value if type(value) in SCALARS else self._reference(value) for value in values]

    def _reference(self, value: Any) -> Any:
        if type(value).__module__ == "numpy" and isinstance(value, import_module("numpy").generic):
            value = value.item()
            if type(value) in SCALARS:
                return value
        if id(value) not in self._numbers:
            self._keep(len(self._objects), value)
        return [self._numbers[id(value)]]

    def _keep(self, number: int, value: Any) -> None:
        self._objects[number] = value
        self._numbers[id(value)] = number

    def _resolve(self, values: list[Any]) -> list[Any]:
        return [value if type(value) in SCALARS else self._object(*value) for value in values]

    def _object(self, number: int) -> Any:
        if number not in self._objects:
            kind, packed, _ = self._nodes[number]
            self._keep(number, self._make(kind, self._resolve(packed)))
        return self._objects[number]

    def _make(self, kind: str, arguments: list[Any]) -> Any:
        if kind in _KINDS:
            return _KINDS[kind].make(_class_named(kind), *arguments)
        if kind != "class":
            return self._extension.make(kind, arguments)
        if arguments[0] not in _PLAIN_CLASSES:
            raise TypeError(f"{arguments[0]!r} is not plain data")
        return _class_named(arguments[0])


def _same(items: list[Any], others: list[Any]) -> bool:
    return items == others and list(map(type, items)) == list(map(type, others))  # 1 == 1.0 == True
