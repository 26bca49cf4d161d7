"""What the parser makes of an answer."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple


class Unreadable(Exception):
    """A text is not in the grammar, or is past a limit of size."""


class Node(NamedTuple):
    """An expression has one of these kinds:

    - `number`, with its `value`; `name` is "", or else its style: decimal, scientific, mixed or repeating
    - `symbol` and `constant` (pi, e, i, infty), by `name`
    - `sum`, `negative`, `either_sign` (named pm or mp), `product`, and `divisor` for a factor that divides
    - `power`, `root` (radicand and index), `function` by `name`, and `degrees`

    An answer may also be one of these:

    - `quantity`: an expression, whose `name` is its unit; `scaled`: one that counts in `value`s, as a percentage does
    - `words`, in `name`
    - `relation`, whose `name` has the sign between each two parts
    - `list` (named "or" if so joined), `set`, `union`, `without`, and `tuple`, whose `name` has its brackets
    - `matrix`, of a `tuple` for each row
    """

    kind: str
    parts: tuple[Node, ...] = ()
    name: str = ""
    value: Fraction = Fraction(0)

    def walk(self) -> Iterator[Node]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.parts

    @property
    def is_expression(self) -> bool:
        return all(node.kind not in _STRUCTURES for node in self.walk())

    @property
    def is_constant(self) -> bool:
        return all(node.kind != "symbol" for node in self.walk())

    @property
    def is_integer(self) -> bool:
        """As it is written: 4, but not 4.0 or 2+2."""
        return self.kind == "number" and not self.name

    @property
    def unsigned(self) -> Node:
        return self.parts[0] if self.kind == "negative" else self


_STRUCTURES = {"quantity", "scaled", "words", "relation", "list", "set", "union", "without", "tuple", "matrix"}

INFINITY = Node("constant", name="infty")
REALS = Node("tuple", (Node("negative", (INFINITY,)), INFINITY), "()")


def integer(value: int) -> Node:
    return Node("number", value=Fraction(value))


def negative(node: Node) -> Node:
    return Node("negative", (node,))


def product(*factors: Node) -> Node:
    """Flat, and with the signs of its factors taken out in front."""
    flat: list[Node] = []
    negated = False
    for factor in factors:
        divides = factor.kind == "divisor"
        inner = factor.parts[0] if divides else factor
        negated ^= inner.kind == "negative"
        inner = inner.unsigned
        # A fraction under a fraction bar stays whole, since dividing by it is work that is still to do.
        spreads = inner.kind == "product" and not (divides and any(part.kind == "divisor" for part in inner.parts))
        flat += [Node("divisor", (part,)) if divides else part for part in (inner.parts if spreads else (inner,))]
    whole = flat[0] if len(flat) == 1 else Node("product", tuple(flat))
    return negative(whole) if negated else whole


def quotient(top: Node, bottom: Node) -> Node:
    return product(top, Node("divisor", (bottom,)))


def multiplied_out(scaled: Node) -> Node:
    return product(scaled.parts[0], Node("number", value=scaled.value))


def shape(node: Node) -> Node:
    """The same for two ways of writing that differ only in the order of terms or factors, or in zeros of a decimal."""
    if node.kind == "number":
        return node._replace(name="") if node.name.startswith("decimal") else node
    parts = [shape(part) for part in node.parts]
    if node.kind == "product" and len(parts) > 2 and not node.is_constant:
        parts = [part for part in parts if part != integer(1)]  # x/2 is (1/2)x
    return node._replace(parts=tuple(sorted(parts) if node.kind in ("sum", "product", "set", "union") else parts))
