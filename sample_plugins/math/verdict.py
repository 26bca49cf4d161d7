"""From two texts to a verdict, by the cheapest means that settles it."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .compare import Comparison
from .parser import parse
from .phrases import labelled, without_remark
from .tokens import tokenize
from .tree import Node, Unreadable
from .values import OverBudget

_INTEGER = re.compile(r"-?[1-9][0-9]*|0")
_E_NOTATION = re.compile(r"(?<=\d)e(?=[+-])")
_ARRANGEMENT = re.compile(r"[A-Z]( [A-Z]){2,}")


class Verdict(NamedTuple):
    right: bool
    compared: str
    """How: see docs/math.md."""


class _Reading(NamedTuple):
    text: str
    """Its tokens, with a space between each two."""
    tree: Node | None
    is_sentence: bool
    """It has words and then mathematics, as "Try 12" does."""


NO_ANSWER = Verdict(False, "no answer")


def verdict(given: str, gold: str, question: str, tolerance: float, stated: bool) -> Verdict:
    """Unless it was `stated`, `given` is a whole reply, which must be nothing but an answer."""
    if given == gold:
        return Verdict(True, "text")
    if not tolerance and _INTEGER.fullmatch(given) and _INTEGER.fullmatch(gold):
        return Verdict(False, "value")
    if not stated and len(given) > 200 + 3 * len(gold):
        return NO_ANSWER
    try:
        found = _verdict(given, gold, Comparison(question, tolerance), stated)
    except (Unreadable, OverBudget):
        found = Verdict(False, "too large")
    return NO_ANSWER if not stated and found.compared in ("unreadable", "too large") else found


def _verdict(given: str, gold: str, comparison: Comparison, stated: bool) -> Verdict:
    if _read(given).text == _read(gold).text:
        return Verdict(bool(_read(gold).text), "text")
    choice, gold_choice = labelled(given.strip("$ ")), labelled(gold.strip("$ "))
    if choice and gold_choice:
        return Verdict(choice[0] == gold_choice[0], "choice")
    if _read(given).is_sentence and not stated:
        return NO_ANSWER
    given, gold = _value_in(given, choice), _value_in(gold, gold_choice)
    (given_text, given_tree, _), (gold_text, gold_tree, _) = _read(given), _read(gold)
    if gold_tree is None or gold_tree.kind == "words" or _ARRANGEMENT.fullmatch(gold_text):
        return Verdict(_as_prose(given_text) == _as_prose(gold_text), "text")
    if given_tree is None:
        return Verdict(False, "unreadable")
    right = comparison.same(_reread(given, given_tree, gold_tree), _reread(gold, gold_tree, given_tree))
    return Verdict(right, "left undone" if comparison.left_undone and not right else "value")


def _value_in(answer: str, choice: tuple[str, str] | None) -> str:
    """Without its letter as a choice, and, if it has a variable, without a remark on that."""
    answer = choice[1] if choice and choice[1] else answer
    tree = _read(head).tree if (head := without_remark(answer)) != answer else None
    return head if tree and not tree.is_constant else answer


@lru_cache(maxsize=32)  # a group's rows come together, and share their gold answer
def _read(answer: str) -> _Reading:
    tokens = tokenize(answer)
    kinds = [token.kind for token in tokens]
    is_sentence = kinds[:1] == ["word"] and not {"number", "letter"}.isdisjoint(kinds)
    tree = None
    with suppress(Unreadable):
        tree = parse(tokens)
    return _Reading(" ".join(token.text for token in tokens), tree, is_sentence)


def _reread(text: str, tree: Node, other: Node) -> Node:
    """Beside a list, 100,200 is one too; and beside an expression in e, so is 2e-1."""
    if tree.unsigned.kind == "number":
        with suppress(Unreadable):
            if other.kind == "list" and "," in text and ",0" not in text:
                return parse(tokenize(text, thousands=False))
            if any(part.name == "e" for part in other.walk()):
                return parse(tokenize(_E_NOTATION.sub("e ", text)))
    return tree


def _as_prose(text: str) -> str:
    """Without braces and spaces, except between two numbers; and without letter case, except in variables."""
    text = re.sub(r"\b[^\W\d_]{2,}", lambda word: word[0].casefold(), text)
    text = re.sub(r"(?<!\d) | (?!\d)", "", re.sub(r"\{ (\S+) \}", r"\1", text))
    return text.casefold() if text.isalpha() and len(text) > 1 else text
