"""Holds a parsed answer against the gold one, by the kind of thing that the gold is."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from . import question as questions
from .regions import Interval, region_of
from .tree import Node, integer, multiplied_out, negative, quotient, shape
from .units import clash
from .values import Calculator, OverBudget
from .work import does_the_work, is_plain_value, undone

_Item = TypeVar("_Item", Node, Interval)

_MIRRORED = {"<": ">", ">": "<", "≤": "≥", "≥": "≤", "=": "=", "≠": "≠"}
_COLLECTIONS = ("list", "set")
_APPROXIMATELY = 0.05


class Comparison:
    """One row's. It raises `OverBudget` rather than work without end."""

    def __init__(self, question: str, tolerance: float) -> None:
        self._question = question
        self._calculator = Calculator(tolerance)
        self.left_undone = False
        """Something had the right value, and was refused for its form."""

    def same(self, given: Node, gold: Node) -> bool:
        self._calculator.spend(2)
        if given == gold:
            return True
        if given.is_expression and gold.is_expression:
            return self._same_expression(given, gold)
        kinds = given.kind, gold.kind
        if "relation" in kinds:
            return self._same_statement(given, gold) or self._same_region(given, gold)
        if "quantity" in kinds:
            return self._same_quantity(given, gold)
        if "scaled" in kinds:
            return self._same_scaled(given, gold)
        return self._same_structure(given, gold) or self._same_region(given, gold)

    # ---- Values.

    def _same_expression(self, given: Node, gold: Node) -> bool:
        if shape(given) == shape(gold):
            return True
        if not self._calculator.equal(given, gold):
            return False
        done = does_the_work(given, gold, self._twins(gold)) and not self._is_quoted_power(given)
        self.left_undone |= not done
        return done

    def _twins(self, gold: Node) -> list[Node]:
        twins = []
        for formula in questions.formulas(self._question):
            for expression in questions.expressions(formula):
                with suppress(OverBudget):
                    if shape(expression) != shape(gold) and Calculator().equal(expression, gold):
                        twins.append(expression)
        return twins

    def _is_quoted_power(self, given: Node) -> bool:
        powers = [part for part in given.walk() if part.kind == "power"] if is_plain_value(given) else []
        return any(power in formula.walk() for power in powers for formula in questions.formulas(self._question))

    def _same_quantity(self, given: Node, gold: Node) -> bool:
        """A unit may be left out, but not changed."""
        if given.kind == gold.kind and clash(given.name, gold.name):
            return False
        return self.same(*(side.parts[0] if side.kind == "quantity" else side for side in (given, gold)))

    def _same_scaled(self, given: Node, gold: Node) -> bool:
        if given.kind == gold.kind:
            return given.value == gold.value and self.same(given.parts[0], gold.parts[0])
        bare = [side.parts[0] if side.kind == "scaled" else side for side in (given, gold)]
        if not all(side.is_expression for side in bare):
            return False
        if self.same(*bare):
            return True
        whole, gold_whole = (multiplied_out(side) if side.kind == "scaled" else side for side in (given, gold))
        if not (is_plain_value(bare[0]) and self._calculator.equal(whole, gold_whole)):
            return False
        self.left_undone |= (converts := bool(self._twins(gold_whole)))
        return not converts

    def _is_in_question(self, node: Node) -> bool:
        return shape(node) in map(shape, questions.formulas(self._question))

    # ---- Equations and inequalities.

    def _same_statement(self, given: Node, gold: Node) -> bool:
        (name, values), (gold_name, gold_values) = self._named(given), self._named(gold, strictly=True)
        if values and gold_values and (name is None or gold_name is None or shape(name) == shape(gold_name)):
            return any(self.same(value, gold_value) for value in values for gold_value in gold_values)
        if not (given.kind == gold.kind and len(given.parts) == len(gold.parts)):
            return False
        mirrored = "".join(_MIRRORED.get(sign, "?") for sign in reversed(given.name))
        for signs, sides in ((given.name, given.parts), (mirrored, given.parts[::-1])):
            if signs == gold.name and self._same_in_order(sides, gold.parts):
                return True
        return self._is_rearranged(given, gold) and not any(
            self._is_rearranged(formula, gold) and shape(formula) != shape(gold)
            for formula in questions.formulas(self._question)
        )

    def _named(self, node: Node, strictly: bool = False) -> tuple[Node | None, list[Node]]:
        """`x = 1/2 = 0.5` as a name and its values. There are none if that is not what it says."""
        if node.kind != "relation":
            return None, [node]
        if node.name == "∈" and node.parts[1].kind == "set" and _is_name(node.parts[0]):
            return node.parts[0], [node.parts[1]]
        if node.name.strip("=≈"):
            return None, []
        first, *values = node.parts
        if first.is_constant and len(values) == 1 and _is_name(values[0]):
            first, values = values[0], [first]
        name: Node | None = first
        if first.is_constant:
            name, values = None, [first, *values]
        elif not (_is_name(first) or self._is_asked_for(first, node, values[-1], strictly)):
            return None, []
        if len(values) > 1:
            bare = [value.parts[0] if value.kind == "quantity" else value for value in values]
            chain = Calculator(_APPROXIMATELY) if "≈" in node.name else self._calculator
            constants = [value for value in bare if value.is_constant]
            if not all(value.is_expression for value in bare) or not bare[-1].is_constant:
                return (name, values[-1:]) if all(map(_is_name, values[:-1])) else (None, [])
            if not all(chain.equal(value, constants[-1]) for value in constants):
                return None, []
        return name, values

    def _is_asked_for(self, left: Node, relation: Node, value: Node, strictly: bool) -> bool:
        """Whether a left side such as `a + b` or `sin x` only says what the value is of."""
        if not value.is_constant or not left.is_expression:
            return False
        if strictly:
            return left.kind == "product" and all(map(_is_name, left.parts)) and value != integer(0)
        bare = all(part.kind != "number" for part in left.walk())
        return (bare or self._is_in_question(left)) and not self._is_in_question(relation)

    def _is_rearranged(self, given: Node, gold: Node) -> bool:
        """Whether it says the same with its terms moved or all multiplied. Not if the gold answer has solved it."""
        if (
            given.kind != "relation"
            or len(given.parts) != 2
            or not all(p.is_expression for p in given.parts + gold.parts)
        ):
            return False
        if len(gold.parts) != 2 or gold.name not in (given.name, _MIRRORED.get(given.name)):
            return False
        if any(_is_name(side) for side in gold.parts) and any(side.is_constant for side in gold.parts):
            return False
        if sum(map(undone, given.parts)) > sum(map(undone, gold.parts)):
            return False
        left, right = given.parts if given.name == gold.name else given.parts[::-1]
        difference, gold_difference = (Node("sum", (a, negative(b))) for a, b in ((left, right), gold.parts))
        return self._calculator.proportional(difference, gold_difference, positive=gold.name not in "=≠")

    def _same_region(self, given: Node, gold: Node) -> bool:
        if given.kind == gold.kind in ("tuple", "set") or (
            "list" == given.kind == gold.kind and not _has_relation(given, gold)
        ):
            return False
        ours, theirs = (region_of(side, self._calculator.less) for side in (given, gold))
        if not (ours and theirs) or (ours.variable and theirs.variable and ours.variable != theirs.variable):
            return False
        asked = (formula for formula in questions.formulas(self._question) if formula.kind == given.kind != gold.kind)
        if any(region_of(formula, self._calculator.less) == ours for formula in asked):
            return False

        def same_interval(a: Interval, b: Interval) -> bool:
            return a.brackets == b.brackets and self.same(a.low, b.low) and self.same(a.high, b.high)

        return _paired(ours.intervals, theirs.intervals, same_interval)

    # ---- Lists, sets, tuples and matrices.

    def _same_structure(self, given: Node, gold: Node) -> bool:
        if given.kind == gold.kind == "matrix":
            return self._same_in_order(given.parts, gold.parts)
        given, gold = _vector_as_tuple(given), _vector_as_tuple(gold)
        kinds = given.kind, gold.kind
        if kinds == ("tuple", "tuple"):
            return _brackets_agree(given, gold) and self._same_in_order(given.parts, gold.parts)
        if "tuple" in kinds:
            return self._same_as_tuple(given, gold)
        if given.kind in _COLLECTIONS and gold.kind in _COLLECTIONS:
            if len(_names(gold)) > 1 and not _names(given):  # x = 1, y = 2
                return given.kind == "list" and self._same_in_order(given.parts, gold.parts)
            return _paired(given.parts, gold.parts, self.same)
        if "set" in kinds and len(members := (given if given.kind == "set" else gold).parts) == 1:
            return self.same(members[0], gold) if given.kind == "set" else self.same(given, members[0])
        # The same answer said twice, as in boxes side by side.
        return given.kind == "list" and not _names(given) and all(self.same(item, gold) for item in given.parts)

    def _same_as_tuple(self, given: Node, gold: Node) -> bool:
        """Just one of them is a tuple."""
        pair, other = (given, gold) if given.kind == "tuple" else (gold, given)
        if pair.name == "::":
            return len(pair.parts) == 2 and shape(quotient(*pair.parts)) == shape(other)
        if other.kind == "set" and len(other.parts) == 1 and pair.name == "()":
            return self.same(given, gold.parts[0]) if other is gold else self.same(given.parts[0], gold)
        if other.kind != "list" or other.name == "or" or (len(pair.parts) == 2 and pair.name not in ("()", "<>")):
            return False
        items = other.parts
        if len(names := _names(other)) == len(items):
            if {*names} <= {*"xyz"} or {*names} <= {*"abcd"}:
                items = tuple(sorted(items, key=lambda item: item.parts[0].name))
        elif names or (other is given and len(items) == 2):  # (1, 4) may be an interval, of which those are the ends
            return False
        return self._same_in_order(items, gold.parts) if other is given else self._same_in_order(given.parts, items)

    def _same_in_order(self, given: Sequence[Node], gold: Sequence[Node]) -> bool:
        return len(given) == len(gold) and all(map(self.same, given, gold))


def _paired(given: Sequence[_Item], gold: Sequence[_Item], same: Callable[[_Item, _Item], bool]) -> bool:
    """Whether they match one to one, in any order."""
    if len(given) != len(gold):
        return False
    waiting = list((Counter(given) - Counter(gold)).elements())
    for wanted in (Counter(gold) - Counter(given)).elements():
        if (found := next((item for item in waiting if same(item, wanted)), None)) is None:
            return False
        waiting.remove(found)
    return True


def _is_name(node: Node) -> bool:
    """x, f(x), (x, y), or a ratio of such."""
    if node.kind == "product":
        return [part.kind for part in node.parts] == ["symbol", "divisor"] and _is_name(node.parts[1].parts[0])
    return node.kind in ("symbol", "words") or (node.kind == "tuple" and all(map(_is_name, node.parts)))


def _names(node: Node) -> set[str]:
    return {item.parts[0].name for item in node.parts if item.kind == "relation" and item.name == "="}


def _has_relation(*nodes: Node) -> bool:
    return any(part.kind == "relation" for node in nodes for part in node.parts)


def _vector_as_tuple(node: Node) -> Node:
    if node.kind != "matrix" or not (len(node.parts) == 1 or all(len(row.parts) == 1 for row in node.parts)):
        return node
    return Node("tuple", tuple(cell for row in node.parts for cell in row.parts), "<>")


def _brackets_agree(given: Node, gold: Node) -> bool:
    """They matter for a pair, which may be an interval, and for a ratio."""
    brackets = {given.name, gold.name}
    if len(brackets) == 1 or "::" in brackets:
        return len(brackets) == 1
    return brackets <= {"()", "[]", "<>"} and (len(gold.parts) > 2 or "<>" in brackets)
