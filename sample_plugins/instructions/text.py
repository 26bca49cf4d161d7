"""Words and sentences. Every pattern here takes linear time."""

import re

# They show as nothing, so they could split a forbidden word or pad a count.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ud800-\udfff\ufdd0-\ufdef\ufe00-\ufe0f\ufeff\uffa0\ufffe\uffff\U000e0000-\U000e0fff]"
)
_ALPHANUMERIC = re.compile(r"[^\W_]")
# `\w` lacks the combining marks, and so would break a word of Hindi or Thai at each vowel.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e3a\u0e47-\u0e4e"
_WORD = re.compile(rf"\w[\w{_MARKS}]*")
_COMPOUND = re.compile(r"(\w+(?:[-./]\w+)*)(?:['’]\w+)*")  # without its ending, as in NASA's

_STOP = re.compile(r"""(?<![.!?])([.!?]++)(?:[)\]}"'”’*]++|(?=\s)|\Z)|[。！？।؟]""")
_LAST_WORD = re.compile(r"[\w.'’]*\Z")
_ABBREVIATION = re.compile(
    r"mrs?|ms|dr|prof|st|jr|sr|vs|inc|ltd|co|corp|gen|sen|rep|lt|col|mt|ft|jan|feb|aug|sept?|oct|nov|dec"
    r"|(?!(?:p\.)+s)(?:[a-z]\.)+[a-z]",  # such as U.S, but not the mark of a postscript
    re.IGNORECASE,
)
_NEXT_CHARACTER = re.compile(r"\s*+(.?)")


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def has_content(text: str) -> bool:
    return _ALPHANUMERIC.search(text) is not None


def count_words(text: str) -> int:
    """As IFEval counts them: "don't" is two."""
    return len(_WORD.findall(text))


def count_spaced_words(text: str) -> int:
    """As Tulu 3 counts them: "don't" is one."""
    return sum(map(has_content, text.split()))


def count_capital_words(text: str) -> int:
    return sum(map(str.isupper, _COMPOUND.findall(text)))


def count_sentences(text: str) -> int:
    count = start = 0
    for stop in _STOP.finditer(text):
        if _ends_sentence(text, stop):
            count += has_content(text[start : stop.start()])
            start = stop.end()
    return count + has_content(text[start:])


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    marks = stop[1]
    if not marks or marks[-1] != ".":
        return True
    if marks.endswith(".."):
        return False
    word = _matched(_LAST_WORD.search(text, max(stop.start() - 12, 0), stop.start()))
    if _ABBREVIATION.fullmatch(word) or (len(word) == 1 and word.isalpha() and word != "I"):
        return False
    return not (word.isdigit() and _matched(_NEXT_CHARACTER.match(text, stop.end())).strip().islower())


def _matched(match: re.Match[str] | None) -> str:
    return match[0] if match else ""
