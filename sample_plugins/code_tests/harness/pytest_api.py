"""What test files get for `import pytest`. The real one takes longer to import than thirty rows take to grade."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Number
from types import TracebackType
from typing import Any, NamedTuple, NoReturn, Self

from .names import Unreadable


class Failed(BaseException):
    """Like pytest's own, it passes through a test's `except Exception`."""


class Mark(NamedTuple):
    name: str
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and callable(target := arguments[0]):
            target.pytestmark = [*getattr(target, "pytestmark", ()), self]
            return target
        return Mark(self.name, arguments, keywords)


class _Marks:
    def __getattr__(self, name: str) -> Mark:
        return Mark(name)


mark = _Marks()


class param:
    def __init__(self, *values: Any, marks: Mark | Iterable[Mark] = (), id: str | None = None) -> None:
        self.values = values
        self.marks = [marks] if isinstance(marks, Mark) else list(marks)


class Fixture(NamedTuple):
    function: Callable[..., Any]
    autouse: bool


def fixture(function: Any = None, *, scope: str = "function", autouse: bool = False, **others: Any) -> Any:
    """Whatever its scope, each test gets a new one."""
    if others:
        raise Unreadable(f"fixtures with {min(others)}= are not supported")
    return Fixture(function, autouse) if function else lambda function: Fixture(function, autouse)


def fail(reason: str = "", pytrace: bool = True) -> NoReturn:
    raise Failed(reason)


def skip(reason: str = "", **_: Any) -> NoReturn:
    """A solution can steer a test into its `skip`, so that is no pass."""
    raise Failed(f"skipped: {reason}")


class raises:
    def __init__(self, expected: Any, *call: Any, match: str | re.Pattern[str] | None = None, **keywords: Any) -> None:
        self._expected = expected
        self._pattern = match
        if call:
            with self:
                call[0](*call[1:], **keywords)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if error is None:
            fail(f"did not raise {getattr(self._expected, '__name__', self._expected)}")
        # Unlike `isinstance`, this asks nothing of a class that the solution made.
        classes = self._expected if isinstance(self._expected, tuple) else (self._expected,)
        if not any(cls is base for cls in classes for base in type(error).__mro__):
            return False
        self.value, self.type, self.typename = error, type(error), type(error).__name__
        return self._pattern is None or self.match(self._pattern)

    def match(self, pattern: str | re.Pattern[str]) -> bool:
        if not re.search(pattern, str(self.value)):
            raise AssertionError(f"{str(self.value)!r} does not match {pattern!r}")
        return True


class approx:
    __array_ufunc__ = None  # or an array would compare each of its items with the whole

    def __init__(self, expected: Any, rel: Any = None, abs: Any = None, nan_ok: bool = False) -> None:
        self._expected = expected
        self._relative = rel if rel is not None else 1e-6 if abs is None else 0
        self._absolute = 1e-12 if abs is None else abs
        self._nan_ok = nan_ok

    def __repr__(self) -> str:
        return f"approx({self._expected!r})"

    def __bool__(self) -> bool:
        raise AssertionError("approx() is for comparing, as in `assert a == approx(b)`")

    def __eq__(self, actual: object) -> bool:
        return self._near(actual, self._expected)

    def _near(self, actual: Any, expected: Any) -> bool:
        actual, expected = (side.tolist() if _is_numpy(side) else side for side in (actual, expected))
        if isinstance(expected, Mapping):
            if not isinstance(actual, Mapping) or set(actual) != set(expected):
                return False
            return all(self._near(actual[key], item) for key, item in expected.items())
        if isinstance(expected, list | tuple):
            if not isinstance(actual, list | tuple) or len(items := list(actual)) != len(expected):
                return False
            return all(map(self._near, items, expected))
        if isinstance(expected, bool) or not (isinstance(actual, Number) and isinstance(expected, Number)):
            return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)
        return self._near_number(actual, expected)

    def _near_number(self, actual: Any, expected: Any) -> bool:
        if actual == expected:
            return True
        if expected != expected:
            return self._nan_ok and bool(actual != actual)
        if (size := abs(expected)) == math.inf:
            return False
        relative = Decimal(str(self._relative)) if isinstance(expected, Decimal) else self._relative
        return bool(abs(expected - actual) <= max(relative * size, self._absolute))


def _is_numpy(value: object) -> bool:
    return type(value).__module__ == "numpy"


def __getattr__(name: str) -> NoReturn:
    if name.startswith("__"):
        raise AttributeError(name)
    raise Unreadable(f"pytest.{name} is not supported")
