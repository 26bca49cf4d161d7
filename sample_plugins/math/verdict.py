"""From two texts to a verdict, by the cheapest means that settles it."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .compare import Comparison
from .parser import parse
from .tokens import tokenize
from .tree import Node, Unreadable
from .values import OverBudget

_INTEGER = re.compile(r"-?[1-9][0-9]*|0")
_CHOICE = re.compile(r"(?:\( ([A-J]) \)|([A-J]) [).:])(?: |\Z)(.*)|([A-J])", re.DOTALL)
_ANOTHER_CHOICE = re.compile(r"\b(?:[A-J] \)|or\b|not\b|and [A-J]\b)|^[(,/] ?[A-J]\b|^[A-J]$")
_LABEL = re.compile(r"(?:\\(?:text|math)[a-z]*\s*\{\s*)?\([A-E]\)(?:\\? |\s)*\}?(?:\\[ ,;]|\s|~)*(?=[\d\\-])")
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
    (given_text, given_tree, is_sentence), (gold_text, gold_tree, _) = _read(given), _read(gold)
    if given_text == gold_text:
        return Verdict(bool(given_text), "text")
    if (choice := _choice(gold_text)) and (chosen := _choice(given_text)):
        return Verdict(chosen == choice, "choice")
    if is_sentence and not stated:
        return NO_ANSWER
    if gold_tree is None or gold_tree.kind == "words" or _ARRANGEMENT.fullmatch(gold_text):
        return Verdict(_as_prose(given_text) == _as_prose(gold_text), "text")
    if label := _LABEL.match(given):  # (B) 12, as contests print their answers
        given_tree = _read(given[label.end() :]).tree
    if given_tree is None:
        return Verdict(False, "unreadable")
    right = comparison.same(_as_list(given, given_tree, gold_tree), _as_list(gold, gold_tree, given_tree))
    return Verdict(right, "left undone" if comparison.left_undone and not right else "value")


@lru_cache(maxsize=32)  # a group's rows come together, and share their gold answer
def _read(answer: str) -> _Reading:
    tokens = tokenize(answer)
    kinds = [token.kind for token in tokens]
    is_sentence = kinds[:1] == ["word"] and not {"number", "letter"}.isdisjoint(kinds)
    tree = None
    with suppress(Unreadable):
        tree = parse(tokens)
    return _Reading(" ".join(token.text for token in tokens), tree, is_sentence)


def _as_list(text: str, tree: Node, other: Node) -> Node:
    """Beside a list, 100,200 is one too."""
    if tree.kind == "number" and other.kind == "list" and "," in text and ",0" not in text:
        with suppress(Unreadable):
            return parse(tokenize(text, thousands=False))
    return tree


def _choice(text: str) -> str | None:
    """The letter of `B`, `(B)` or `(B) the liver`."""
    match = _CHOICE.fullmatch(text)
    return None if not match or _ANOTHER_CHOICE.search(match[3] or "") else match[1] or match[2] or match[4]


def _as_prose(text: str) -> str:
    """Without braces and spaces, except between two numbers; and without letter case, except in variables."""
    text = re.sub(r"\b[^\W\d_]{2,}", lambda word: word[0].casefold(), text)
    text = re.sub(r"(?<!\d) | (?!\d)", "", re.sub(r"\{ (\S+) \}", r"\1", text))
    return text.casefold() if text.isalpha() and len(text) > 1 else text
