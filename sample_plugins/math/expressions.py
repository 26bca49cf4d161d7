"""The grammar of one expression, from sums down to numbers and letters."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from .tokens import FUNCTIONS, TRIGONOMETRIC, Token
from .tree import REALS, Node, Unreadable, integer, negative, product, quotient
from .units import MULTIPLIERS

DEEPEST = 24
LARGEST_EXPONENT = 5000  # of ten, in a number

_END = Token("end", "")
_NUMBER = re.compile(r"(\d*)(\.?)(\d*)(?:\\\D+(\d+)\}?)?(?:[eE]([+-]?\d+))?")
_ACCENTS = {"bar", "hat", "tilde", "vec", "dot", "ddot", "angle", "triangle"}
_FENCES = {"|": ("|", "abs"), "lfloor": ("rfloor", "floor"), "lceil": ("rceil", "ceil")}
_STARTS_FACTOR = {
    "(",
    "[",
    "{",
    "frac",
    "sqrt",
    "binom",
    "pi",
    "infty",
    "begin{pmatrix}",
    "begin{bmatrix}",
    *_ACCENTS,
    *_FENCES,
    *FUNCTIONS,
}


class ExpressionParser:
    """Recursive descent that never goes back, so its time is linear."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = [*tokens, *[_END] * 4]
        self.at = 0
        self._depth = 0
        self._within_bars = False

    def enclosed(self) -> Node:
        """What brackets hold, and the brackets. It need not be an expression."""
        raise NotImplementedError

    # ---- Tokens.

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    @property
    def sign(self) -> str:
        """The next token if that is a sign, or else ""."""
        token = self.tokens[self.at]
        return token.text if token.kind == "sign" else ""

    def take(self) -> Token:
        if (token := self.tokens[self.at]) is _END:
            raise Unreadable
        self.at += 1
        return token

    def skip(self, *signs: str) -> str:
        """Take the next token if it is one of these signs."""
        return self.take().text if self.sign in signs else ""

    def expect(self, *signs: str) -> str:
        if not (sign := self.skip(*signs)):
            raise Unreadable
        return sign

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST:
            raise Unreadable
        yield
        self._depth -= 1

    # ---- Operators, from the loosest.

    def sum(self) -> Node:
        terms = [self._signed_term()]
        while self.sign in ("+", "-", "pm", "mp") and self.tokens[self.at + 1].kind != "word":  # 25-year-old
            terms.append(self._signed_term())
        whole = terms[0] if len(terms) == 1 else Node("sum", tuple(terms))
        if infix := self.skip("over", "choose"):
            with self.deeper():
                lower = self.sum()
            return quotient(whole, lower) if infix == "over" else Node("function", (whole, lower), "binom")
        return whole

    def _signed_term(self) -> Node:
        sign = self.skip("+", "-", "pm", "mp")
        term = self._term()
        if sign in ("pm", "mp"):
            return Node("either_sign", (term,), sign)
        return term if sign != "-" else term.parts[0] if term.kind == "negative" else negative(term)

    def _term(self) -> Node:
        factors = [self._signed_factor()]
        while True:
            if self.sign in ("*", "/") and self.tokens[self.at + 1].kind != "word":
                divides = self.take().text == "/"
                factor = self._signed_factor()
                factors.append(Node("divisor", (factor,)) if divides else factor)
            elif self._starts_factor():
                factors.append(self._power())
            else:
                break
            if len(factors) == 2 and (number := _scientific(*factors)):
                factors = [number]
        return factors[0] if len(factors) == 1 else product(*factors)

    def _starts_factor(self) -> bool:
        """With no sign before it. Two numbers in a row are no product."""
        if self.next.kind == "number":
            return self.tokens[self.at - 1].kind != "number"
        if self.sign == "(" and self.tokens[self.at + 1].kind == "word":  # a unit
            return False
        return self.next.kind == "letter" or (
            self.sign in _STARTS_FACTOR and not (self.sign == "|" and self._within_bars)
        )

    def _signed_factor(self) -> Node:
        return negative(self._power()) if self.skip("-") else self._power()

    def _power(self) -> Node:
        with self.deeper():
            node = self._atom()
            if self.skip("!"):
                node = Node("function", (node,), "factorial")
            if self.skip("°"):
                node = Node("degrees", (node,))
            return _raised(node, self._exponent()) if self.skip("^") else node

    def _exponent(self) -> Node:
        """As people mean it: 2^10 is not TeX's 2^1 0."""
        if self.skip("-"):
            return negative(self._argument(whole=True))
        exponent = self._argument(whole=True)
        with self.deeper():
            return _raised(exponent, self._exponent()) if self.skip("^") else exponent

    def _argument(self, whole: bool = False) -> Node:
        """Of a command. Without braces that is one digit, as in `\\frac12`, unless the number is to be `whole`."""
        kind, text = self.next
        if kind == "number" and not whole and len(text) > 1:
            self.tokens[self.at] = Token("number", text[1:])
            return _number(text[0])
        if kind == "number":
            return _number(self.take().text)
        with self.deeper():
            return self._letter(called=False) if kind == "letter" else self._atom()

    # ---- Operands.

    def _atom(self) -> Node:
        kind, text = self.next
        if kind == "number":
            return self._number()
        if kind == "letter" or (kind == "word" and len(text) == 1 and text.isascii()):
            return self._letter()
        if kind != "sign":
            raise Unreadable
        if text in _ACCENTS:
            return self._accented()
        if text in FUNCTIONS:
            return self._function()
        if text in ("(", "[", "{", "lbrace", "langle") or text.startswith("begin"):
            within_bars, self._within_bars = self._within_bars, False
            node = self.enclosed()
            self._within_bars = within_bars
            return node
        return self._command(self.take().text)

    def _command(self, name: str) -> Node:
        if name in ("pi", "infty"):
            return Node("constant", name=name)
        if name in ("reals", "emptyset"):
            return REALS if name == "reals" else Node("set")
        if name == "frac":
            top, bottom = self._argument(), self._argument()
            return _derivative(top, bottom) or quotient(top, bottom)
        if name == "binom":
            return Node("function", (self._argument(), self._argument()), "binom")
        if name == "sqrt":
            index = self._argument() if self.sign == "[" else integer(2)
            return Node("root", (self._argument(whole=True), index))
        if name not in _FENCES:
            raise Unreadable
        close, function = _FENCES[name]
        within_bars, self._within_bars = self._within_bars, name == "|"
        inside = self.sum()
        self._within_bars = within_bars
        self.expect(close)
        return Node("function", (inside,), function)

    def _number(self) -> Node:
        number = _number(self.take().text)
        if number.is_integer and (part := self._proper_fraction()):
            number = Node("number", name="mixed", value=number.value + part)
        while self.next.kind == "word" and (multiplier := MULTIPLIERS.get(self.next.text.lower())):
            self.take()
            number = number._replace(value=number.value * multiplier)
        return number

    def _proper_fraction(self) -> Fraction | None:
        """The rest of a mixed number, if that comes next."""
        ahead = " ".join(token.text for token in self.tokens[self.at : self.at + 8])
        found = re.match(r"(?:frac (?:\{ (\d+) \} ?|(\d) ?)(?:\{ (\d+) \}|(\d)\b)|(\d+) / (\d+)\b)(?![.\d]| \^)", ahead)
        if not found:
            return None
        top, bottom = map(int, filter(None, found.groups()))
        if not 0 < top < bottom:
            return None
        self.at += len(found[0].split())
        return Fraction(top, bottom)

    def _letter(self, called: bool = True) -> Node:
        name = self.take().text
        if name == "Delta" and self.next.kind == "letter":
            name += self.take().text
        return self._symbol(name, called)

    def _accented(self) -> Node:
        accent, name = self.take().text, self._raw_argument()
        while accent in ("angle", "triangle") and self.next.kind == "letter":
            name += self.take().text
        return self._symbol(f"{accent} {name}", called=True)

    def _symbol(self, name: str, called: bool) -> Node:
        """Subscripts and primes are part of a name. So is the argument of an unknown function, as in x(t) or f(2x)."""
        while called:
            ahead = [token.text for token in self.tokens[self.at : self.at + 4]]
            if self.skip("_"):
                name += "_" + self._raw_argument()
            elif self.skip("'"):
                name += "'"
            elif ahead == ["^", "{", "'", "}"]:
                name, self.at = name + "'", self.at + 4
            elif name in "fgh" and [token.text for token in self.tokens[self.at : self.at + 6]] == [*"^{-1}("]:
                name, self.at = f"inverse {name}", self.at + 5
            elif (
                ahead[0] == "("
                and name not in "ei"
                and (name == "f" or ahead[2] in (")", ",", "=", "<", ">", "≤", "≥"))
            ):
                name += f"({self._raw_argument('(', ')')})"
            else:
                break
        return Node("constant" if name in ("e", "i") else "symbol", name=name)

    def _raw_argument(self, opening: str = "{", closing: str = "}") -> str:
        if not self.skip(opening):
            return self.take().text
        texts, depth = [], 1
        while depth := depth + (self.sign == opening) - (self.sign == closing):
            texts.append(self.take().text)
        self.take()
        return "".join(text for text in texts if text not in "{}")

    def _function(self) -> Node:
        name = self.take().text
        base = (self._argument(whole=self.next.text == "10"),) if name == "log" and self.skip("_") else ()
        exponent = self._exponent() if self.skip("^") else None
        if exponent == negative(integer(1)) and name in TRIGONOMETRIC:
            name, exponent = f"arc{name}", None
        if self.sign in ("(", "[", "{"):
            argument = self._atom()
        else:  # sin 2x cos x
            factors = [self._signed_factor()]
            while self._starts_factor() and self.sign not in (*FUNCTIONS, "("):
                factors.append(self._power())
            argument = product(*factors)
        if name == "exp":
            node = Node("power", (Node("constant", name="e"), argument))
        elif name in ("ln", "lg"):
            node = Node("function", (argument, integer(10) if name == "lg" else Node("constant", name="e")), "log")
        else:
            node = Node("function", (argument, *base), name)
        return node if exponent is None else _raised(node, exponent)


def _number(text: str) -> Node:
    if text.isdecimal():
        return integer(int(text))
    if not (match := _NUMBER.fullmatch(text)):
        raise Unreadable
    whole, _, decimals, repeated, exponent = match.groups("")
    value = Fraction(int(whole + decimals or "0"), 10 ** len(decimals))
    if repeated:
        value += Fraction(int(repeated), (10 ** len(repeated) - 1) * 10 ** len(decimals))
    number = Node("number", name="repeating" if repeated else "decimal" if decimals else "", value=value)
    if not exponent:
        return number
    if abs(int(exponent)) > LARGEST_EXPONENT:
        raise Unreadable
    return _times_ten_to(number, int(exponent))


def _times_ten_to(number: Node, exponent: int) -> Node:
    return Node("number", name=f"scientific {exponent}", value=number.value * Fraction(10) ** exponent)


def _scientific(first: Node, second: Node) -> Node | None:
    """The one number that two factors such as 1.2 and 10^3 are."""
    if first.kind != "number" or first.name not in ("", "decimal") or second.kind != "power":
        return None
    base, exponent = second.parts
    if base != integer(10) or not exponent.unsigned.is_integer or exponent.unsigned.value > LARGEST_EXPONENT:
        return None
    return _times_ten_to(first, int(exponent.unsigned.value) * (-1 if exponent.kind == "negative" else 1))


def _raised(base: Node, exponent: Node) -> Node:
    """A constant to the power 1/n is a root."""
    size = exponent.unsigned
    if (
        size.kind == "product"
        and len(size.parts) == 2
        and size.parts[0] == integer(1)
        and size.parts[1].kind == "divisor"
    ):
        index = size.parts[1].parts[0]
    elif size.name == "decimal" and size.value.numerator == 1:
        index = integer(size.value.denominator)
    else:
        return Node("power", (base, exponent))
    if not (index.is_integer and base.is_constant):
        return Node("power", (base, exponent))
    root = Node("root", (base, index))
    return root if size is exponent else quotient(integer(1), root)


def _derivative(top: Node, bottom: Node) -> Node | None:
    """dy/dx is a name of its own, and not y/x."""
    d = Node("symbol", name="d")
    if all(side.kind == "product" and len(side.parts) == 2 and side.parts[0] == d for side in (top, bottom)):
        return Node("symbol", name=f"d{top.parts[1]}/d{bottom.parts[1]}")
    return None
