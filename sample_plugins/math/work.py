"""Tells an answer from a problem that has the same value: the answer must do the work.

37 * 43 equals 1591, but is not the answer to "compute 37 * 43". Two rules see to that:

- Whatever the question, a reply may not leave an operation undone that the gold answer has carried out.
- Where the question holds an expression of the gold answer's value, the task is to rewrite that. Then the reply must
  also be as far rewritten as the gold: as reduced, and as factored or expanded.
"""

import math
from collections import Counter
from collections.abc import Sequence

from .question import Question
from .tokens import TRIGONOMETRIC
from .tree import Node, integer, shape

_IMAGINARY = Node("constant", name="i")
_SAME = {"binom": "factorial", "sinh": "exp", "cosh": "exp", "tanh": "exp"}
_LARGEST_FACTOR = 200  # that is looked for under a root


def does_the_work(given: Node, gold: Node, question: Question) -> bool:
    """The two are equal in value but not in shape."""
    if _builds_on(given, question) - _builds_on(gold, question):
        return False
    if twins := question.twins(gold):
        return shape(given) not in map(shape, twins) and _is_as_far_rewritten(given, gold, twins)
    return _is_as_far_worked(given, gold)


def _builds_on(node: Node, question: Question) -> set[Node]:
    """What it takes over from the question: whole sums as operands, or the lone power that it is."""
    if is_plain_value(node):
        asked = {part for formula in question.formulas for part in formula.walk() if part.kind == "power"}
    else:
        asked = {shape(expression) for expression in question.expressions() if expression.kind == "sum"}
    return asked & {shape(part) for part in node.walk()} if asked else set()


def _is_as_far_worked(given: Node, gold: Node) -> bool:
    if is_plain_value(given):
        return True
    if is_plain_value(gold) or (gold.is_constant and not given.is_constant):
        return False
    if _constant_functions(given) - _constant_functions(gold):
        return False
    if gold.is_constant and _leaves(given) > 1.5 * _leaves(gold) + 1:
        return False
    if _divides_by_sum(given) and _is_polynomial(gold):
        return False
    allowed = undone(gold)
    return undone(given) <= allowed + bool(allowed)  # a gold answer that leaves some undone allows another way


def _is_as_far_rewritten(given: Node, gold: Node, twins: Sequence[Node]) -> bool:
    converts = any(is_plain_value(twin) and not undone(twin) and not _unreduced(twin) for twin in twins)
    if converts or undone(gold):  # as from a decimal to a fraction, or to prime factors: only the gold's form will do
        return False
    if undone(given) or _unreduced(given) > _unreduced(gold) or not _is_as_far_worked(given, gold):
        return False
    if any(map(_divides_by_root, twins)) and _divides_by_root(given) and not _divides_by_root(gold):
        return False
    if given.unsigned.name.startswith("scientific") or _brackets(given) > _brackets(gold):
        return False
    return _factors(given) == _factors(gold) and not _operands(given) - _operands(gold)


def is_plain_value(node: Node) -> bool:
    """A number, a fraction that is no whole number, a lone power, or one over that."""
    node = node.unsigned
    if node.kind == "product" and len(node.parts) == 2 and node.parts[1].kind == "divisor":
        top, bottom = node.parts[0], node.parts[1].parts[0]
        if top.is_integer and bottom.is_integer:
            return not undone(node)
        return top == integer(1) and bottom.kind == "power" and is_plain_value(bottom)
    if node.kind == "power":
        base, exponent = node.parts
        return exponent.unsigned.is_integer and is_plain_value(base) and all(n.kind != "power" for n in base.walk())
    return node.kind == "number"


def undone(node: Node) -> int:
    """How many operations could be carried out as they stand."""
    return sum(map(_undone_here, node.walk()))


def _undone_here(node: Node) -> int:
    match node.kind:
        case "sum":
            kinds = [_without_coefficient(term) for term in _terms(node)]
            return len(kinds) - len(set(kinds)) + sum(map(_is_zero, node.parts))
        case "product":
            return _undone_in_product(node)
        case "power":
            return _is_undone_power(*node.parts)
        case "root":
            return node.parts[0].is_integer and _split_root(node)[1] == 1
        case "function":
            return node.name in ("factorial", "binom", "abs") and all(map(_is_rational, node.parts))
    return 0


def _is_undone_power(base: Node, exponent: Node) -> bool:
    if exponent in (integer(0), integer(1)):
        return True
    if not exponent.unsigned.is_integer:
        return False
    if base.is_constant:
        return _is_rational(base) or base.kind in ("root", "sum") or _IMAGINARY in base.walk()
    if base.unsigned.kind == "product":  # (2x)^3
        return any(part.kind == "number" for part in base.unsigned.parts)
    return base.kind == "power" and base.parts[1].is_integer


def _terms(node: Node) -> list[Node]:
    """Of a sum, also those in brackets that only a number multiplies."""
    node = node.unsigned
    others = [part for part in node.parts if not _is_rational(part)] if node.kind == "product" else [node]
    if len(others) == 1 and others[0].kind == "sum":
        return [term for part in others[0].parts for term in _terms(part)]
    return [node]


def _undone_in_product(node: Node) -> int:
    above = [part for part in node.parts if part.kind != "divisor"]
    below = [part.parts[0] for part in node.parts if part.kind == "divisor"]
    if not node.is_constant and below:
        above = [part for part in above if part != integer(1)]
    count = 0
    for side in (above, below):
        constants = [part for part in side if part.is_constant]
        for alike in (filter(_is_rational, side), *([p for p in constants if p.kind == k] for k in ("root", "sum"))):
            count += max(len(list(alike)) - 1, 0)
    bases = [part.parts[0] if part.kind == "power" else part for part in above + below if not _is_rational(part)]
    count += sum(repeats - 1 for base, repeats in Counter(bases).items() if base.kind != "number")
    count += sum(
        part.kind == "product" or part == integer(1) or (part.is_constant and _IMAGINARY in part.walk())
        for part in below
    )
    count += integer(1) in above and not below
    count += _IMAGINARY in above and any(part.kind == "sum" and _IMAGINARY in part.walk() for part in above)
    top, bottom = (next((part for part in side if part.kind == "number"), None) for side in (above, below))
    if top and bottom:  # a division that comes out even, or that is no fraction of whole numbers
        whole = top.is_integer and bottom.is_integer and bottom.value
        count += top.value % bottom.value == 0 if whole else len(node.parts) == 2
    return count


def _is_rational(node: Node) -> bool:
    """Made of numbers and arithmetic alone."""
    return all(
        part.kind in ("number", "negative", "sum", "product", "divisor")
        or (part.kind == "power" and part.parts[1].unsigned.is_integer)
        or part.name in ("factorial", "binom")
        for part in node.walk()
    )


def _is_zero(node: Node) -> bool:
    node = node.unsigned
    return any(part.kind == "number" and part.value == 0 for part in (node.parts if node.kind == "product" else [node]))


def _without_coefficient(term: Node) -> tuple[Node, ...]:
    """The same for terms that can be added up."""
    term = term.unsigned
    factors = [part for part in (term.parts if term.kind == "product" else [term]) if not _is_rational(part)]
    return tuple(sorted(_reduced_root(part) if part.kind == "root" else shape(part) for part in factors))


def _split_root(root: Node) -> tuple[int, int]:
    """What comes out of a root of a whole number, and what stays in."""
    radicand, index = int(root.parts[0].value), int(root.parts[1].value)
    if not (root.parts[1].is_integer and 2 <= index <= 9 and radicand < 10**18):
        return 1, radicand
    if (whole := round(radicand ** (1 / index))) ** index == radicand:
        return whole, 1
    outside = 1
    for factor in range(2, min(whole + 1, _LARGEST_FACTOR)):
        while radicand % factor**index == 0:
            outside, radicand = outside * factor, radicand // factor**index
    return outside, radicand


def _reduced_root(root: Node) -> Node:
    return (
        root._replace(parts=(integer(_split_root(root)[1]), root.parts[1])) if root.parts[0].is_integer else shape(root)
    )


def _unreduced(node: Node) -> int:
    """How many of its fractions could be cancelled, and of its roots simplified."""
    count = 0
    for part in node.walk():
        if part.kind == "root" and part.parts[0].is_integer:
            count += _split_root(part)[0] > 1
        elif part.kind == "product":
            above = math.prod(_content(factor) for factor in part.parts if factor.kind != "divisor")
            below = math.prod(_content(factor.parts[0]) for factor in part.parts if factor.kind == "divisor")
            count += math.gcd(above, below) > 1
    return count


def _content(node: Node) -> int:
    """The whole number that can be seen to divide it."""
    node = node.unsigned
    if node.kind in ("sum", "product"):
        return (
            math.gcd(*map(_content, node.parts)) if node.kind == "sum" else math.prod(map(_content, node.parts))
        ) or 1
    return int(node.value) if node.is_integer else 1


def _constant_functions(node: Node) -> set[str]:
    """The families of function that it applies to constants. A gold answer without one has evaluated it."""
    return {family for part in node.walk() if (family := _family(part)) and part.is_constant}


def _family(node: Node) -> str:
    if node.kind == "function":
        return (
            "arc" if "arc" in node.name else "trig" if node.name in TRIGONOMETRIC else _SAME.get(node.name, node.name)
        )
    if node.kind == "power" and not node.parts[1].unsigned.is_integer:
        return "exp" if node.parts[0].name == "e" else "root"
    return "root" if node.kind == "root" else ""


def _leaves(node: Node) -> int:
    return sum(not part.parts for part in node.walk()) - sum(part.kind == "root" for part in node.walk())


def _operands(node: Node) -> Counter[str]:
    """How often it has each variable, a root and a function."""
    return Counter(part.name or part.kind for part in node.walk() if part.kind in ("symbol", "root", "function"))


def _factors(node: Node) -> int:
    """How many factors with a variable it is written as. A sum is one."""
    if node.is_constant:
        return 0
    if node.kind == "power" and node.parts[0].kind == "sum" and node.parts[1].unsigned.is_integer:
        return int(node.parts[1].unsigned.value)
    return sum(map(_factors, node.parts)) if node.kind in ("negative", "product", "divisor") else 1


def _brackets(node: Node) -> int:
    """How many sums with a variable it multiplies by a variable, or raises to a power."""
    count = 0
    for part in node.walk():
        variable = [inner for inner in part.parts if not inner.is_constant]
        if part.kind == "power" or (part.kind == "product" and len(variable) > 1):
            count += sum(inner.kind == "sum" for inner in variable)
    return count


def _divides_by_root(node: Node) -> bool:
    """Or has a fraction under a root."""
    return any(
        inner.name == "decimal" or {part.kind, inner.kind} == {"root", "divisor"}
        for part in node.walk()
        if part.kind in ("root", "divisor")
        for inner in part.walk()
    )


def _divides_by_sum(node: Node) -> bool:
    return any(part.kind == "divisor" and part.parts[0].kind == "sum" and not part.is_constant for part in node.walk())


def _is_polynomial(node: Node) -> bool:
    return not any(
        part.kind in ("root", "function")
        or (part.kind == "divisor" and not part.is_constant)
        or (part.kind == "power" and not part.parts[1].is_integer)
        for part in node.walk()
    )
