"""One end of the link between the tests and the solution. Either end may ask the other, also in the middle of a call.

A message is a line of JSON: `[what, packed values, printed text]`, where `what` is an operation, "return" or "raise".
"""

import json
import sys
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .remote import ARITHMETIC, Remote, base_of
from .values import Parts, Table, flatten, pairs

_encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


class Lost(BaseException):
    """The other end has gone, or talks nonsense. A test that catches this has failed all the same."""


class Link:
    trusts_other_end = False
    kinds_with_items: tuple[str, ...] = ("record", "exception")

    def __init__(self, fd: int, operations: dict[str, Callable[..., Any]]) -> None:
        self.records: dict[str, type] = {}
        """The classes that both ends have, by name. Their instances are copied."""
        self.lost: str | None = None
        self.last_raised: BaseException | None = None
        self._operations = operations
        self._reader = open(fd, "rb")  # noqa: SIM115
        self._writer = open(fd, "wb", closefd=False)  # noqa: SIM115
        self._lock = RLock()
        # What each end has lent the other, numbered by the lender.
        self._own: list[Any] = []
        self._own_numbers: dict[int, int] = {}
        self._stand_ins: dict[int, Any] = {}
        self._their_numbers: dict[int, int] = {}

    def ask(self, operation: str, *arguments: Any) -> Any:
        with self._lock:
            table = Table(self)
            self._send(operation, table.pack(arguments))
            what, packed = self._receive()
            while what not in ("return", "raise"):
                self._answer(what, packed)
                what, packed = self._receive()
            values = self._unpack(table, packed)
        if len(values) != 1 or (what == "raise" and not isinstance(values[0], BaseException)):
            raise self._lose("it sent a broken reply")
        if what == "return":
            return values[0]
        self.last_raised = values[0]
        if isinstance(self.last_raised, StopIteration) and not _may_stop(operation, arguments):
            # It would end a test's `all(map(...))` early, and well.
            self.last_raised = RuntimeError("StopIteration was raised outside an iterator")
        raise self.last_raised

    def serve(self) -> None:
        with suppress(Lost):
            while True:
                self._answer(*self._receive())

    @property
    def has_lent(self) -> bool:
        """Whether the other end was given a stand-in for any object of ours."""
        return bool(self._own)

    def close(self) -> None:
        with suppress(OSError):
            self._writer.close()
        self._reader.close()

    def take_printed(self) -> str:
        return ""

    def show_printed(self, text: str) -> None:
        pass

    def is_record(self, cls: type) -> bool:
        return cls.__name__ in self.records

    def record_class(self, name: str) -> type:
        return self.records[name]

    def _answer(self, operation: str, packed: Any) -> None:
        table = Table(self)
        arguments = self._unpack(table, packed)
        try:
            what, value = "return", self._perform(operation, arguments)
        except Lost:
            raise
        except BaseException as error:
            what, value = "raise", error.with_traceback(None)  # its frames may hold all the memory there is
        self._send(what, table.pack([value]))

    def _perform(self, operation: str, arguments: list[Any]) -> Any:
        # Only on what was lent. With a text of its own making, `"{0.__globals__}".format` would show it everything.
        operands = arguments[:2] if operation in ARITHMETIC else arguments[:1]
        if not self.trusts_other_end and not any(id(operand) in self._own_numbers for operand in operands):
            raise TypeError(f"{operation} is not allowed on that object")
        return self._operations[operation](*arguments)

    def _send(self, what: str, packed: Any) -> None:
        if self.lost:
            raise Lost(self.lost)
        try:
            self._writer.write(_encode([what, packed, self.take_printed()]).encode() + b"\n")
            self._writer.flush()
        except ConnectionError:
            raise self._lose("it ended") from None

    def _receive(self) -> tuple[str, Any]:
        try:
            if not (line := self._reader.readline()):
                raise self._lose("it ended")
            what, packed, printed = json.loads(line)
            if printed:
                self.show_printed(printed)
        except ConnectionError:
            raise self._lose("it ended") from None
        except (ValueError, TypeError, RecursionError):
            raise self._lose("it wrote to a descriptor that is not its own") from None
        return what, packed

    def _unpack(self, table: Table, packed: Any) -> list[Any]:
        try:
            return table.unpack(packed)
        except MemoryError:
            raise
        except Exception as error:
            raise self._lose(f"it sent a value that cannot be rebuilt ({type(error).__name__})") from None

    def _lose(self, why: str) -> Lost:
        self.lost = self.lost or why
        return Lost(self.lost)

    def split(self, value: Any) -> Parts:
        if id(value) in self._their_numbers:
            return "yours", [self._their_numbers[id(value)]], ()
        cls: Any = type(value)
        if issubclass(cls, BaseException):
            return "exception", [cls, value.args, str(value)], flatten(vars(value))
        if issubclass(cls, type) and issubclass(value, BaseException):
            bases = [base for base in value.__bases__ if issubclass(base, BaseException)]
            return "exception class", [self._number(value), value.__module__, value.__name__, *bases], ()
        if cls.__new__ is object.__new__ and hasattr(value, "__dict__") and self.is_record(cls):
            return "record", [cls.__name__], flatten(vars(value))
        return "mine", [self._number(value), cls.__name__, base_of(value)], ()

    def make(self, kind: str, arguments: list[Any]) -> Any:
        if kind == "yours":
            return self._own[arguments[0]]
        if kind == "exception":
            return _exception(*arguments)
        if kind == "record":
            return object.__new__(self.record_class(*arguments))
        number, *description = arguments
        if kind == "exception class" and (known := _standard_exception(*description[:2])):
            return known
        if number not in self._stand_ins:
            stand_in = Remote(self, *description) if kind == "mine" else _exception_class(*description)
            self._stand_ins[number] = stand_in
            self._their_numbers[id(stand_in)] = number
        return self._stand_ins[number]

    def fill(self, kind: str, value: Any, items: list[Any]) -> None:
        if kind == "record":
            vars(value).clear()
        # An attribute must not stand in for a method that a test relies on.
        vars(value).update(pair for pair in pairs(items).items() if not callable(getattr(type(value), pair[0], None)))

    def _number(self, value: Any) -> int:
        if id(value) not in self._own_numbers:
            self._own_numbers[id(value)] = len(self._own)
            self._own.append(value)
        return self._own_numbers[id(value)]


def _may_stop(operation: str, arguments: tuple[Any, ...]) -> bool:
    """`next(x)`, or a method that does the same."""
    return operation == "next" or (operation == "call" and arguments[0]._rh_attribute in ("send", "throw", "next"))


def _standard_exception(module: str, name: str) -> type | None:
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return found if is_standard and isinstance(found, type) and issubclass(found, BaseException) else None


def _exception_class(module: str, name: str, *bases: type) -> type:
    if not bases or not all(type(base) is type and issubclass(base, BaseException) for base in bases):
        raise TypeError("an exception's bases are exceptions")

    def text(error: BaseException) -> str:
        return str(vars(error).get("_rh_text") or BaseException.__str__(error))

    return type(name, bases, {"__module__": module, "__str__": text})


def _exception(cls: type[BaseException], arguments: tuple[Any, ...], text: str) -> BaseException:
    if type(cls) is not type or not issubclass(cls, BaseException):
        raise TypeError("an exception's class is an exception")
    try:
        error = cls(*arguments)
    except TypeError:  # its constructor takes other arguments than it keeps
        error = cls.__new__(cls, *arguments)
    vars(error)["_rh_text"] = text
    return error
