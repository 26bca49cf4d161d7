"""A row's choices, and which of them its gold answer names."""

import re
from functools import cached_property
from string import ascii_uppercase
from typing import Any

from rewardhost import BadInput

from ..answers import unspelled

LETTERS = tuple(ascii_uppercase)

_GOLD_LETTER = re.compile(r"(?:\\boxed\{)?(?:\\text[a-z]*\{)?\(?([A-Za-z])[).]?\}*")
_UNSEEN = re.compile(r"\\(?:text[a-z]*|math[a-z]*|left|right|[()\[\],;! ])|[\s*`$\"“”{}\\]")
_ARTICLE = re.compile(r"\W*+(?:the|an?) (?=\w\w)", re.IGNORECASE)


def normal(text: str) -> str:
    """Without markup, spaces, a leading article or a final full stop. Letter case is for `Choices` to weigh."""
    article = _ARTICLE.match(text)
    return _UNSEEN.sub("", text[article.end() :] if article else text).rstrip(".")


class Choices:
    """Each has a letter, by its place. A row without any has all the letters, and its gold text as one more choice."""

    def __init__(self, column: Any) -> None:
        self._from_table = isinstance(column, str)
        self._texts = _texts(column)
        self.letters = LETTERS[: len(self._texts) or None]
        self._names = list(self.letters[: len(self._texts)])

    def right_ones(self, answer: Any) -> list[str]:
        listed = answer if isinstance(answer, list) else [answer]
        if not (right := [self._named_by(one) for one in listed if one not in (None, "")]):
            raise BadInput("the gold answer is empty")
        return right

    def with_text(self, text: str) -> str | None:
        """The one choice that has this text. Letter case counts only where it tells two apart."""
        if not (sought := normal(text)):
            return None
        for change in (str, str.casefold):
            found = [name for name, own in self._normal.items() if change(own) == change(sought)]
            if found:
                return found[0] if len(found) == 1 else None
        return None

    def text_of(self, letter: str) -> str:
        return self._texts[self._names.index(letter)] if letter in self._names else ""

    @cached_property
    def _normal(self) -> dict[str, str]:
        return dict(zip(self._names, map(normal, self._texts), strict=True))

    def _named_by(self, gold: Any) -> str:
        if type(gold) in (int, float):
            return self._at(gold)
        if not isinstance(gold, str):
            raise BadInput(f"the gold answer should be a letter, an index or a choice's text, but is {gold!r:.200}")
        return self._named_by_text(gold.strip())

    def _named_by_text(self, gold: str) -> str:
        if (letter := _GOLD_LETTER.fullmatch(gold)) and letter[1].upper() in self.letters:
            return letter[1].upper()
        by_text = self.with_text(gold)
        if gold.isascii() and gold.isdigit() and len(gold) < 3 and int(gold) < len(self.letters):
            if by_text not in (None, self._at(int(gold))) and self._from_table:
                raise BadInput(f"the gold answer {gold} may be an index or the text of {by_text}; give its letter")
            return by_text or self._at(int(gold))
        if by_text:
            return by_text
        if self.letters != LETTERS:
            raise BadInput(f"the gold answer {gold!r:.200} should name exactly one of the {len(self.letters)} choices")
        self._names.append(gold)
        self._texts.append(gold)
        del self._normal
        return gold

    def _at(self, index: float) -> str:
        if index not in range(len(self.letters)):
            raise BadInput(f"the gold index should be from 0 to {len(self.letters) - 1}, but is {index}")
        return self.letters[int(index)]


def _texts(column: Any) -> list[str]:
    """From a list, ARC's `{text, label}`, or a table by letter; or from any of those spelled as text."""
    if isinstance(column, str):
        column = unspelled(column.strip())
    if isinstance(column, dict):
        column = (
            column["text"] if "text" in column else [text for _, text in sorted(column.items()) if text is not None]
        )
    if not column:
        return []
    if not isinstance(column, list) or len(column) > len(LETTERS) or any(isinstance(c, dict | list) for c in column):
        raise BadInput(f"'choices' should be a list of at most {len(LETTERS)} texts, but is {column!r:.200}")
    return [_without_label(str(text), letter) for text, letter in zip(column, LETTERS, strict=False)]


def _without_label(text: str, letter: str) -> str:
    return text.removeprefix(f"({letter})").removeprefix(f"{letter}) ").removeprefix(f"{letter}. ")
