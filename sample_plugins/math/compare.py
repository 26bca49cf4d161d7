"""Holds a parsed answer against the gold one, by the kind of thing that the gold is."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from .equations import MIRRORED, as_named, is_rearranged, names_in, same_name
from .question import Question
from .regions import Interval, region_of
from .tree import Node, multiplied_out, quotient, shape
from .units import clash
from .values import Calculator
from .work import does_the_work, is_plain_value

_Item = TypeVar("_Item", Node, Interval)

_COLLECTIONS = ("list", "set")


class Comparison:
    """One row's. It raises `OverBudget` rather than work without end."""

    def __init__(self, question: str, tolerance: float) -> None:
        self._question = Question(question)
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
        done = does_the_work(given, gold, self._question)
        self.left_undone |= not done
        return done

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
        self.left_undone |= (converts := bool(self._question.twins(gold_whole)))
        return not converts

    # ---- Equations and inequalities.

    def _same_statement(self, given: Node, gold: Node) -> bool:
        calculator = self._calculator
        ours, theirs = as_named(given, self._question, calculator), as_named(gold, None, calculator)
        if ours and theirs and same_name(ours.name, theirs.name):
            return any(self.same(value, gold_value) for value in ours.values for gold_value in theirs.values)
        if given.kind != gold.kind:
            return False
        for signs, sides in ((given.name, given.parts), (given.name[::-1].translate(MIRRORED), given.parts[::-1])):
            if signs == gold.name and self._same_in_order(sides, gold.parts):
                return True
        # Where the question has the same equation in another form, the task is to bring it into the gold's.
        asked = (formula for formula in self._question.formulas if shape(formula) != shape(gold))
        return is_rearranged(given, gold, calculator) and not any(is_rearranged(f, gold, calculator) for f in asked)

    def _same_region(self, given: Node, gold: Node) -> bool:
        if given.kind == gold.kind in ("tuple", "set", "list") and not _has_relation(given, gold):
            return False
        ours, theirs = (region_of(side, self._calculator.less) for side in (given, gold))
        if not (ours and theirs) or (ours.variable and theirs.variable and ours.variable != theirs.variable):
            return False
        asked = (formula for formula in self._question.formulas if formula.kind == given.kind != gold.kind)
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
            return self._same_collection(given, gold)
        if "set" in kinds and len(members := (given if given.kind == "set" else gold).parts) == 1:
            return self.same(members[0], gold) if given.kind == "set" else self.same(given, members[0])
        # The same answer said twice, as in boxes side by side.
        return given.kind == "list" and not names_in(given) and all(self.same(item, gold) for item in given.parts)

    def _same_collection(self, given: Node, gold: Node) -> bool:
        if len(names_in(gold)) > 1:  # x = 1, y = 2
            if given.name == "or" != gold.name or given.kind == "set":
                return False
            if not names_in(given):
                return self._same_in_order(given.parts, gold.parts)
        if not _paired(given.parts, gold.parts, self.same):
            return False
        return gold.kind == "set" or not self._question.asks_for_order or self._same_in_order(given.parts, gold.parts)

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
        if len(names := names_in(other)) == len(items):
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
