"""What an equation says: the value of a name, or the same as another equation."""

from typing import NamedTuple

from .question import Question
from .tree import Node, integer, multiplied_out, negative, shape
from .values import Calculator
from .work import undone

MIRRORED = str.maketrans("<>≤≥∈", "><≥≤∋")


class Named(NamedTuple):
    name: Node | None
    values: list[Node]
    """Ways to write its one value."""


def is_name(node: Node) -> bool:
    """x, f(x), (x, y), or a ratio of such."""
    if node.kind == "product":
        return [part.kind for part in node.parts] == ["symbol", "divisor"] and is_name(node.parts[1].parts[0])
    return node.kind in ("symbol", "words") or (node.kind == "tuple" and all(map(is_name, node.parts)))


def names_in(items: Node) -> set[str]:
    return {item.parts[0].name for item in items.parts if item.kind == "relation" and item.name == "="}


def same_name(first: Node | None, second: Node | None) -> bool:
    """Either may have been left out, and y is f(x)."""
    if first is None or second is None or shape(first) == shape(second):
        return True
    shorter, longer = sorted((first.name, second.name), key=len)
    return shorter == "y" and longer.endswith("(x)")


def as_named(node: Node, question: Question | None, calculator: Calculator) -> Named | None:
    """`x = 1/2 = 0.5` as a name and its values, if that is what it says. A gold answer has no `question`."""
    if node.kind != "relation":
        return Named(None, [node])
    first, *values = node.parts
    if node.name == "∈" and values[0].kind == "set" and is_name(first):
        return Named(first, values)
    if node.name.strip("=≈"):
        return None
    if first.is_constant and len(values) == 1 and is_name(values[0]):
        return Named(values[0], [first])
    if first.is_constant and first.kind != "words":
        name, values = None, [first, *values]
    elif is_name(first) or _is_asked_for(node, question):
        name = first
    else:
        return None
    links = node.name[len(node.name) + 1 - len(values) :]
    if not all(value.is_constant for value in values):  # each of its expressions would be a guess
        return Named(name, values[-1:]) if values[-1].is_constant or all(map(is_name, values[:-1])) else None
    return Named(name, values) if _chain_holds(values, links, calculator) else None


def _chain_holds(values: list[Node], links: str, calculator: Calculator) -> bool:
    """Only the last link may be approximate, and only by rounding, or a chain would be a row of guesses."""
    bare = [value.parts[0] if value.kind == "quantity" else value for value in values]
    bare = [multiplied_out(value) if value.kind == "scaled" else value for value in bare]
    if not all(value.is_expression for value in bare):
        return not links
    if links.endswith("≈") and calculator.rounds(bare[-1], bare[0]):
        bare.pop()
    return all(calculator.equal(value, bare[0], tolerant=False) for value in bare[1:])


def _is_asked_for(equation: Node, question: Question | None) -> bool:
    """Whether a left side such as `a + b` or `sin x` only says what the value is of."""
    left, value = equation.parts[0], equation.parts[-1]
    if not value.is_constant or not left.is_expression:
        return False
    if question is None:
        return left.kind == "product" and all(map(is_name, left.parts)) and value != integer(0)
    plain = all(part.kind not in ("number", "negative") and part.name != "abs" for part in left.walk())
    return (plain or question.holds(left)) and not question.holds(equation)


def is_rearranged(given: Node, gold: Node, calculator: Calculator) -> bool:
    """Whether it says the same with its terms moved or all multiplied. Not if the gold answer has solved it."""
    if not all(side.kind == "relation" and len(side.parts) == 2 for side in (given, gold)):
        return False
    if gold.name not in (given.name, given.name.translate(MIRRORED)):
        return False
    if not all(side.is_expression for side in given.parts + gold.parts):
        return False
    solved = any(map(is_name, gold.parts)) and any(side.is_constant for side in gold.parts)
    if solved or sum(map(undone, given.parts)) > sum(map(undone, gold.parts)):
        return False
    left, right = given.parts if given.name == gold.name else given.parts[::-1]
    difference, gold_difference = (Node("sum", (a, negative(b))) for a, b in ((left, right), gold.parts))
    return calculator.proportional(difference, gold_difference, positive=gold.name not in "=≠")
