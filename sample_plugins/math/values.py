"""Tells whether two expressions are equal, by their values at fixed points.

Arithmetic is exact while it stays rational, and has 60 digits after that. All work is counted against a budget, so
that it is bounded without a clock.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import mpmath

from .tokens import TRIGONOMETRIC
from .tree import Node

Value = Any  # a Fraction, or mpmath's real or complex number
Point = Callable[[str], Fraction]

BUDGET = 10_000  # in steps of about the cost of one addition
MOST_BITS = 2**16  # of an exact number, and in the exponent of another
_ROUNDED_DIGITS = 6

_mp = mpmath.MPContext()
_mp.dps = 60
_NOISE = _mp.mpf(10) ** -45
_EQUAL = _mp.mpf(10) ** -35
_LARGEST_ARGUMENT = 10**9

_CONSTANTS = {"pi": +_mp.pi, "e": +_mp.e, "i": _mp.mpc(0, 1), "infty": _mp.mpf(10) ** 9999 * _mp.euler}
_ON_WHOLE_NUMBERS = {"floor", "ceil", "factorial", "binom"}
# Floors differ at squares, at powers and in each residue class.
_WHOLE_POINTS = (*range(1, 31), 36, 49, 64, 81, 100, 125, 128, 1000)


class Undefined(Exception):
    """An expression has no value at a point, or one that is too large."""


class OverBudget(Exception):
    pass


class Calculator:
    def __init__(self, tolerance: float = 0) -> None:
        self._tolerance = Fraction(str(tolerance))
        self._left = BUDGET
        self._log_base: Value = _CONSTANTS["e"]

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise OverBudget

    def equal(self, first: Node, second: Node, tolerant: bool = True) -> bool:
        if first.is_constant and second.is_constant:
            if self.rounds(first, second, _ROUNDED_DIGITS) or self.rounds(second, first, _ROUNDED_DIGITS):
                return True
        elif first.is_constant:  # floor(n / 2024) is 0 at every point that is tried
            return False
        bare_log = any(node.name == "log" and len(node.parts) == 1 for side in (first, second) for node in side.walk())
        for self._log_base in (_CONSTANTS["e"], Fraction(10))[: 1 + bare_log]:
            if self._holds(first, second, partial(_close, tolerance=self._tolerance * tolerant)):
                return True
        return False

    def rounds(self, decimal: Node, other: Node, fewest_digits: int = 0) -> bool:
        """Whether a decimal is the other value, rounded or cut short.

        With `fewest_digits`, it must have so many, and the other must be a value that no decimal can write.
        """
        if decimal.unsigned.kind != "number" or decimal.unsigned.name in ("mixed", "repeating"):
            return False
        digits, place = _significant(decimal.unsigned.value)
        if digits < fewest_digits or (fewest_digits and decimal.unsigned.is_integer):
            return False
        try:
            written, exact = (self._value(side, _fractional_point(0)) for side in (decimal, other))
        except Undefined:
            return False
        if fewest_digits and isinstance(exact, Fraction) and _terminates(exact):
            return False
        written, exact = _inexact(written), _inexact(exact)
        unit = _mp.mpf(10) ** (place if decimal.unsigned.name.startswith("scientific") else min(place, 0))
        error = abs(written - exact)
        cut_short = abs(written) < abs(exact) and error < unit
        return bool(error <= unit * (0.5 + _EQUAL) or cut_short or error < 1e-14 * abs(exact))  # as a float is printed

    def proportional(self, first: Node, second: Node, positive: bool) -> bool:
        """Whether one is a constant multiple of the other, and neither is constant."""
        ratios: list[Value] = []
        seen: list[Value] = []

        def same_ratio(a: Value, b: Value) -> bool:
            if a == 0 or b == 0:
                raise Undefined
            a, b = _alike(a, b)
            ratios.append(a / b)
            seen.append(a)
            return _close(ratios[0], ratios[-1]) and not (positive and _mp.re(_inexact(ratios[0])) < 0)

        return self._holds(first, second, same_ratio) and not all(_close(seen[0], value) for value in seen)

    def less(self, first: Node, second: Node) -> bool:
        try:
            a, b = (_inexact(self._value(side, _fractional_point(0))) for side in (first, second))
        except Undefined:
            return False
        return bool(_mp.re(a) < _mp.re(b))

    def _holds(self, first: Node, second: Node, test: Callable[[Value, Value], bool]) -> bool:
        nodes = [*first.walk(), *second.walk()]
        symbolic = any(node.kind == "symbol" for node in nodes)
        imaginary = any(node.name == "i" for node in nodes)
        agreed = 0
        for point in _points(nodes) if symbolic else [_fractional_point(0)]:
            try:
                a, b = self._value(first, point), self._value(second, point)
                if test(a, b):
                    agreed += 1
                elif imaginary or not (isinstance(a, _mp.mpc) or isinstance(b, _mp.mpc)):
                    return False  # but outside their real domain, equal expressions may take different branches
            except Undefined:
                continue
        return agreed > symbolic

    def _value(self, node: Node, point: Point, radians: bool = False) -> Value:
        self.spend(1)
        if node.kind == "number":
            return node.value
        if node.kind in ("symbol", "constant"):
            return point(node.name) if node.kind == "symbol" else _CONSTANTS[node.name]
        radians = radians or (node.kind == "function" and node.name in TRIGONOMETRIC)
        parts = [self._value(part, point, radians) for part in node.parts]
        try:
            return self._apply(node, parts, radians)
        except (ArithmeticError, ValueError) as error:
            raise Undefined from error

    def _apply(self, node: Node, parts: list[Value], radians: bool) -> Value:
        match node.kind:
            case "negative":
                return -parts[0]
            case "divisor":
                return 1 / parts[0]
            case "degrees":
                return _inexact(parts[0]) * _mp.pi / 180 if radians else parts[0]
            case "sum" | "product":
                total = parts[0]
                for part in parts[1:]:
                    a, b = _alike(total, part)
                    total = self._sized(a * b if node.kind == "product" else _added(a, b))
                return total
            case "power":
                return self._power(*parts)
            case "root":
                return self._power(parts[0], 1 / parts[1])
            case "function":
                return self._sized(self._function(node.name, parts))
        raise Undefined

    def _sized(self, value: Value) -> Value:
        if isinstance(value, Fraction):
            bits = _bits(value)
            self.spend(1 + (bits >> 10) ** 2 // 2)
        else:
            bits = abs(_mp.mag(value)) if value else 0
            self.spend(3)
        if not bits <= MOST_BITS:  # nor for an infinity
            raise Undefined
        return value

    def _power(self, base: Value, exponent: Value) -> Value:
        if isinstance(base, Fraction) and isinstance(exponent, Fraction):
            if exponent.denominator == 1:
                if (_bits(base) - 1) * abs(exponent) > MOST_BITS:
                    raise Undefined
                return self._sized(base**exponent.numerator)
            if base < 0 and exponent.denominator % 2:  # the real root
                return (-1) ** (exponent.numerator % 2) * self._power(-base, exponent)
        self.spend(40)
        base, exponent = _inexact(base), _inexact(exponent)
        if abs(exponent) > _LARGEST_ARGUMENT:
            raise Undefined
        return self._sized(_mp.power(base, exponent))

    def _function(self, name: str, arguments: list[Value]) -> Value:
        x = arguments[0]
        if name == "abs":
            return abs(x)
        if name in ("floor", "ceil"):
            return Fraction(math.floor(_nearly_whole(x)) if name == "floor" else math.ceil(_nearly_whole(x)))
        if name in ("factorial", "binom"):
            whole = [_nearly_whole(argument) for argument in arguments]
            if any(number.denominator != 1 or not 0 <= number <= 5000 for number in whole):
                raise Undefined
            return Fraction(math.comb(*map(int, whole)) if name == "binom" else math.factorial(int(whole[0])))
        self.spend(80)
        x = _inexact(x)
        if name == "log":
            return _denoised(_mp.log(x, _inexact(arguments[1] if arguments[1:] else self._log_base)), 1)
        if abs(x) > _LARGEST_ARGUMENT:
            raise Undefined
        return _denoised(getattr(_mp, name.replace("arc", "a"))(x), x)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _inexact(value: Value) -> Value:
    return _mp.mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else value


def _alike(a: Value, b: Value) -> tuple[Value, Value]:
    return (a, b) if isinstance(a, Fraction) and isinstance(b, Fraction) else (_inexact(a), _inexact(b))


def _close(a: Value, b: Value, tolerance: Fraction = Fraction(0)) -> bool:
    a, b = _alike(a, b)
    return bool(abs(a - b) <= (tolerance if isinstance(a, Fraction) else max(_EQUAL, _inexact(tolerance))) * abs(b))


def _added(a: Value, b: Value) -> Value:
    """A term that would be lost in the digits of another leaves the sum without a value to compare."""
    if not isinstance(a, Fraction) and a and b and min(abs(a), abs(b)) < _EQUAL * max(abs(a), abs(b)):
        raise Undefined
    return _denoised(a + b, a)


def _denoised(result: Value, operand: Value) -> Value:
    """What is left of an operand after it has cancelled out is zero, or no relative comparison could find it so."""
    return result if isinstance(result, Fraction) or abs(result) > _NOISE * abs(operand) else Fraction(0)


def _nearly_whole(value: Value) -> Fraction:
    """Exact, with a value that misses a whole number only by rounding put back on it."""
    if isinstance(value, Fraction):
        return value
    if isinstance(value, _mp.mpc) or abs(value) > 1 / _EQUAL:
        raise Undefined
    nearest = int(_mp.nint(value))
    return Fraction(nearest) if abs(value - nearest) <= _NOISE * abs(value) else int(_mp.floor(value)) + Fraction(1, 2)


def _terminates(value: Fraction) -> bool:
    return pow(10, value.denominator.bit_length(), value.denominator) == 0


def _significant(decimal: Fraction) -> tuple[int, int]:
    """How many digits a decimal has between its first and last that are not zero, and the last one's power of ten."""
    if decimal == 0 or _bits(decimal) > 4000 or not _terminates(decimal):
        return 0, 0
    places = decimal.denominator.bit_length()
    digits = str(decimal * 10**places) if places < 1000 else "0"
    return len(digits.rstrip("0")), len(digits) - len(digits.rstrip("0")) - places


def _points(nodes: list[Node]) -> Iterator[Point]:
    """Variables are positive, as the laws of roots and logarithms assume, unless an absolute value says otherwise."""
    functions = {node.name for node in nodes if node.kind == "function"}
    names = sorted({node.name for node in nodes if node.kind == "symbol"})
    alternates = any(node.kind == "power" and node.parts[0].kind == "negative" for node in nodes)
    whole = bool(functions & _ON_WHOLE_NUMBERS) or alternates
    if whole:
        yield from (_whole_point(number, names) for number in range(len(_WHOLE_POINTS)))
    if not whole or any(name[0] in "xyzt" for name in names):  # there, floor(x) is not x
        yield from map(_fractional_point, range(6))
    if "abs" in functions:
        yield from (_fractional_point(number, signed=True) for number in range(24))


def _whole_point(number: int, names: list[str]) -> Point:
    def value(name: str) -> Fraction:
        scattered = number if name == names[0] else zlib.crc32(f"{name} {number}".encode(errors="replace")) % 30
        return Fraction(_WHOLE_POINTS[scattered])

    return value


def _fractional_point(number: int, signed: bool = False) -> Point:
    """In turn below 1, below 4 and below 50, so that most domains hold two points."""

    def value(name: str) -> Fraction:
        noise = zlib.crc32(f"{number} {name} {name}".encode(errors="replace")) * 2654435761 >> 16
        size = Fraction(noise % 9973 + 1, 10007) * (1, 4, 5000 if signed else 50)[number % 3]
        return -size if signed and noise >> 20 & 1 else size

    return value
