"""Sets of real numbers, whether they are written as intervals or as inequalities."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from .equations import MIRRORED
from .tree import INFINITY, REALS, Node, negative

Less = Callable[[Node, Node], bool]

_BOTTOM = negative(INFINITY)


class Interval(NamedTuple):
    low: Node
    high: Node
    brackets: str


class Region(NamedTuple):
    intervals: list[Interval]
    variable: Node | None = None


def region_of(node: Node, less: Less) -> Region | None:
    """`None` if it is no such set. A finite set is one of intervals that hold a point each."""
    match node.kind:
        case "tuple" if len(node.parts) == 2 and node.name in ("()", "[]", "(]", "[)"):
            return Region([_interval(*node.parts, node.name)])
        case "set":
            return Region([Interval(member, member, "[]") for member in node.parts])
        case "relation":
            return _of_relation(node, less)
        case "without" if node.parts[0] == REALS and node.parts[1].kind == "set":
            return Region(_around(node.parts[1].parts, less))
        case "union" | "list":
            return _joined(node, less)
    return None


def _interval(low: Node, high: Node, brackets: str) -> Interval:
    return Interval(low, high, ("(" if low == _BOTTOM else brackets[0]) + (")" if high == INFINITY else brackets[1]))


def _of_relation(node: Node, less: Less) -> Region | None:
    sides, signs = node.parts, node.name
    if signs[0] in ">≥" if len(signs) == 2 else sides[0].kind != "symbol":
        sides, signs = sides[::-1], signs[::-1].translate(MIRRORED)
    variable, bound = sides[-2:]
    if variable.kind != "symbol":
        return None
    if signs == "∈":
        return (region := region_of(bound, less)) and region._replace(variable=variable)
    closed = "[" if signs[0] in "≤≥" else "(", "]" if signs[-1] in "≤≥" else ")"
    if signs in ("<<", "<≤", "≤<", "≤≤"):
        intervals = [_interval(sides[0], bound, "".join(closed))]
    elif signs in ("<", "≤", ">", "≥"):
        ends = (_BOTTOM, bound) if signs in "<≤" else (bound, INFINITY)
        intervals = [_interval(*ends, "".join(closed))]
    elif signs in ("=", "≠"):
        intervals = [Interval(bound, bound, "[]")] if signs == "=" else _around((bound,), less)
    else:
        return None
    return Region(intervals, variable)


def _around(points: tuple[Node, ...], less: Less) -> list[Interval]:
    ordered = sorted(points, key=lambda point: sum(less(other, point) for other in points))
    return [Interval(low, high, "()") for low, high in pairwise([_BOTTOM, *ordered, INFINITY])]


def _joined(node: Node, less: Less) -> Region | None:
    regions = [region for part in node.parts if (region := region_of(part, less))]
    variables = {region.variable for region in regions} - {None}
    if len(regions) < len(node.parts) or len(variables) > 1:
        return None
    variable = next(iter(variables), None)
    intervals = [interval for region in regions for interval in region.intervals]
    if node.kind == "list" and node.name != "or" and variable:  # conditions that must all hold
        if all(part.name == "≠" for part in node.parts):
            return Region(_around(tuple(interval.high for interval in intervals[::2]), less), variable)
        if len(intervals) == 2:
            upper, lower = intervals if intervals[0].low == _BOTTOM else intervals[::-1]
            if upper.low == _BOTTOM and lower.high == INFINITY and less(lower.low, upper.high):
                intervals = [Interval(lower.low, upper.high, lower.brackets[0] + upper.brackets[1])]
    return Region(intervals, variable)
