"""The grammar of a whole answer: lists, relations, sets, tuples and matrices and the words beside them."""

from itertools import product as combinations

from .expressions import ExpressionParser
from .tokens import Token
from .tree import REALS, Node, Unreadable, integer, negative
from .units import SCALES, change_what_follows, change_what_precedes

MOST_ITEMS = 200
_MOST_SIGNS = 3  # of plus-or-minus, in one item

_RELATIONS = ("=", "≈", "≠", "<", ">", "≤", "≥", "∈")
_SEPARATORS = (",", ";", "and", "or")
_CLOSERS = (")", "]", "}", "rbrace", "rangle")
_MATRICES = {f"begin{{{name}}}": f"end{{{name}}}" for name in ("pmatrix", "bmatrix", "matrix", "array", "smallmatrix")}
_SYSTEMS = {f"begin{{{name}}}": f"end{{{name}}}" for name in ("cases", "aligned", "align", "align*", "gathered")}
_PHRASES = {
    **dict.fromkeys(("all real numbers", "all reals", "any real number"), REALS),
    **dict.fromkeys(("no solution", "no solutions", "empty set", "the empty set"), Node("set")),
}


def parse(tokens: list[Token]) -> Node:
    """Raises `Unreadable`."""
    parser = _Parser(tokens)
    answer = parser.items()
    if parser.next.kind != "end":
        raise Unreadable
    return answer


class _Parser(ExpressionParser):
    def items(self) -> Node:
        """One item, or a list."""
        items, joiners = _each_sign(self._relation()), set()
        while self.sign in _SEPARATORS:
            while joiner := self.skip(*_SEPARATORS):
                joiners.add(joiner)
            items += _each_sign(self._relation())
            if len(items) > MOST_ITEMS:
                raise Unreadable
        items = _without_root_numbers(items)
        return items[0] if len(items) == 1 else Node("list", tuple(items), "or" if "or" in joiners else "")

    def _relation(self) -> Node:
        self.skip("≈", "=")
        sides, signs = [self._union()], ""
        while sign := self.skip(*_RELATIONS):
            signs += sign
            sides.append(self._union())
        if signs == "=" and _names_each_part(*sides):
            pairs = zip(*(side.parts for side in sides), strict=True)
            return Node("list", tuple(Node("relation", pair, "=") for pair in pairs))
        return Node("relation", tuple(sides), signs) if signs else sides[0]

    def _union(self) -> Node:
        pieces = [self._quantity()]
        while self.skip("cup"):
            pieces.append(self._quantity())
        whole = pieces[0] if len(pieces) == 1 else Node("union", tuple(pieces))
        return Node("without", (whole, self._quantity())) if self.skip("setminus") else whole

    def _quantity(self) -> Node:
        """An expression, with the words before and after it; or only words."""
        lead = self._lead()
        if lead and (self.next.kind == "end" or self.sign in (*_RELATIONS, *_SEPARATORS, *_CLOSERS)):
            return _words(lead)
        minus = lead[-1:] == ["negative"] or lead == ["minus"]
        if change_what_follows(lead := lead[: len(lead) - minus]):
            raise Unreadable
        if self.sign == "-" and self.tokens[self.at + 1] == ("sign", "$"):
            minus, self.at = not minus, self.at + 1
        unit = [*lead, "$"] if self.skip("$") else lead
        value = _distributed(self.sum())
        if self.sign == ":":
            parts = [value]
            while self.skip(":"):
                parts.append(self.sum())
            value = Node("tuple", tuple(parts), "::")
        return self._with_unit(negative(value) if minus else value, unit)

    def _lead(self) -> list[str]:
        """A lone letter in text, as in `\\text{B}`, is left to be a symbol."""
        words: list[str] = []
        while self.next.kind == "word" and (words or not self._is_lone_letter()):
            words.append(self.take().text)
            if not self.skip(":") and self.tokens[self.at + 1].kind == "word":
                self.skip("-", "'")
        return words

    def _is_lone_letter(self) -> bool:
        return len(self.next.text) == 1 and self.next.text.isascii() and self.tokens[self.at + 1].kind != "word"

    def _with_unit(self, value: Node, unit: list[str]) -> Node:
        if value.unsigned.is_integer and self.skip("_"):
            unit.append(f"base{self._raw_argument()}")
        value, degrees = _without_degrees(value)
        unit += degrees
        if self.next.text in SCALES:
            value = Node("scaled", (value,), value=SCALES[self.take().text])
        words = self._unit_words()
        if change_what_precedes(words):
            raise Unreadable
        return Node("quantity", (value,), " ".join(unit + words)) if unit or words else value

    def _unit_words(self) -> list[str]:
        words: list[str] = []
        brackets = 0
        while True:
            (kind, text), following = self.next, self.tokens[self.at + 1]
            if kind == "word" or (words and (kind == "letter" or text == "sec")) or self.sign in ("$", "°", "sec"):
                words.append(self.take().text)
            elif (
                self.sign in ("/", "*", "-")
                and (following.kind in ("word", "letter") or (words and following.text == "("))
                and (words or following.kind == "word")
            ):
                words += ["/"] * (self.take().text == "/")
            elif (self.sign == "(" and following.kind == "word") or (self.sign == ")" and brackets):
                brackets += 1 if self.take().text == "(" else -1
            elif words and self.skip("^"):
                exponent = self._exponent()
                if not exponent.unsigned.is_integer or exponent.unsigned.value > 9:
                    raise Unreadable
                words.append(f"^{'-' * (exponent.kind == 'negative')}{exponent.unsigned.value}")
            else:
                return words

    def enclosed(self) -> Node:
        opening = self.take().text
        if opening in _MATRICES:
            return self._matrix(_MATRICES[opening])
        if opening == "lbrace":
            return self._set()
        if opening in _SYSTEMS:
            return self._system(_SYSTEMS[opening])
        if opening.startswith("begin"):
            raise Unreadable
        items = [self._relation()]
        while self.skip(",", ";"):
            items.append(self._relation())
        closing = self.expect(*{"{": ["}"], "langle": ["rangle"]}.get(opening, [")", "]"]))
        if len(items) > 1:
            if opening == "{":
                return Node("set", tuple(items))
            return Node("tuple", tuple(items), "<>" if opening == "langle" else opening + closing)
        if opening + closing not in ("()", "[]", "{}"):
            raise Unreadable
        return _with_degrees(items[0])

    def _set(self) -> Node:
        if self.skip("rbrace"):
            return Node("set")
        start = self.at
        if self.take().kind == "letter" and (not self.skip("∈") or self.skip("reals")) and self.skip("|", ":"):
            condition = self.items()  # {x | condition} is that condition
            self.expect("rbrace")
            return condition
        self.at = start
        members = self.items()
        self.expect("rbrace")
        return Node("set", members.parts if members.kind == "list" else (members,))

    def _system(self, end: str) -> Node:
        """Equations, one on each line."""
        self.tokens[self.at :] = [token for token in self.tokens[self.at :] if token.text != "&"]
        lines = []
        while not self.skip(end):
            lines.append(self._relation())
            self.skip(",", ";", ".")
            if self.sign != end:
                self.expect("newline")
        return lines[0] if len(lines) == 1 else Node("list", tuple(lines))

    def _matrix(self, end: str) -> Node:
        rows = []
        while not self.skip(end):
            cells = [self.sum()]
            while self.skip("&"):
                cells.append(self.sum())
            rows.append(Node("tuple", tuple(cells)))
            if self.sign != end:
                self.expect("newline")
        return Node("matrix", tuple(rows))


def _without_root_numbers(items: list[Node]) -> list[Node]:
    """In x_1 = 2, x_2 = -3, the numbers only count the solutions."""
    names = [item.parts[0].name if item.name == "=" else "" for item in items]
    if len(items) < 2 or names[0][:1] not in "xyzt" or names != [f"{names[0][:1]}_{n + 1}" for n in range(len(items))]:
        return items
    return [item._replace(parts=(Node("symbol", name=names[0][0]), *item.parts[1:])) for item in items]


def _distributed(value: Node) -> Node:
    """A matrix of whole numbers whose common denominator stands in front, as one of fractions."""
    kinds = [part.kind for part in value.parts] if value.kind == "product" else []
    if kinds != ["number", "divisor", "matrix"] or value.parts[0] != integer(1):
        return value
    bottom, rows = value.parts[1].parts[0], value.parts[2].parts
    if not (bottom.is_integer and bottom.value and all(cell.unsigned.is_integer for row in rows for cell in row.parts)):
        return value

    def divided(cell: Node) -> Node:
        size = cell.unsigned._replace(value=cell.unsigned.value / bottom.value, name="mixed")
        return negative(size) if cell.kind == "negative" else size

    return Node("matrix", tuple(row._replace(parts=tuple(map(divided, row.parts))) for row in rows))


def _names_each_part(names: Node, values: Node) -> bool:
    """As in (x, y) = (1, 2)."""
    alike = names.kind == values.kind == "tuple" and len(names.parts) == len(values.parts)
    return alike and all(name.kind == "symbol" for name in names.parts)


def _words(words: list[str]) -> Node:
    text = " ".join(words).casefold()
    return _PHRASES.get(text, Node("words", name=text))


def _without_degrees(value: Node) -> tuple[Node, list[str]]:
    """30° or -14°C as a value and the words of its unit."""
    first, *others = value.unsigned.parts if value.unsigned.kind == "product" else [value.unsigned]
    scale = [other.name for other in others]
    if first.kind != "degrees" or scale not in ([], ["C"], ["F"]):
        return value, []
    return negative(first.parts[0]) if value.kind == "negative" else first.parts[0], ["°", *scale]


def _with_degrees(value: Node) -> Node:
    """In brackets, degrees are part of an expression again, as in sin(30°)."""
    return Node("degrees", value.parts) if value.kind == "quantity" and value.name == "°" else value


def _each_sign(item: Node) -> list[Node]:
    """The items that one with plus-or-minus signs stands for. Beside a minus-or-plus, the signs go together."""
    signs = [node.name for node in item.walk() if node.kind == "either_sign"]
    if not signs:
        return [item]
    if len(signs) > _MOST_SIGNS:
        raise Unreadable
    choices = (
        [(flip,) * len(signs) for flip in (False, True)]
        if "mp" in signs
        else combinations((False, True), repeat=len(signs))
    )
    return [_signed(item, list(flips)) for flips in choices]


def _signed(node: Node, flips: list[bool]) -> Node:
    node = node._replace(parts=tuple(_signed(part, flips) for part in node.parts))
    if node.kind != "either_sign":
        return node
    return negative(node.parts[0]) if flips.pop() ^ (node.name == "mp") else node.parts[0]
