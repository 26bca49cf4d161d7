"""What stands around an answer and is no part of it: a sentence, a choice's letter, a remark on its variables."""

import re

from .units import DENIALS

_SENTENCE = re.compile(r"[A-Z][a-z]*+(?:'s|[.,])? (?!and\b|or\b)[A-Za-z][a-z']++[ ,.]")
_BOLD = re.compile(r"\*\*([^*]*\d[^*]*)\*\*")
_CONCLUSION = re.compile(r"\b(?:is|are|equals|be):? (\$[^$]++\$|\\\(.*\\\))[a-z ]*+\Z")
_NUMBER = re.compile(r"(?:\\\(|-|\\?\$)*+\d[\d,./]*(?:\\?%| (?:hundred|thousand|[mb]illion))?")
_WORDS = re.compile(r"[a-z]+")

_FONT = r"(?:\\(?:text|math)[a-z]*+\s*+\{\s*+)?"
_GAP = r"(?:\\[ ,;]|\\quad|[\s~}])*+"
_LETTER_FIRST = re.compile(
    rf"{_FONT}(?:[Oo]ption |[Cc]hoice )?(?:\(([A-J])\)|([A-J])(?:[).:]|(?=\}}?\Z))){_GAP}(.*)", re.DOTALL
)
_LETTER_LAST = re.compile(rf"(.*?[\d}}])(?:; {_FONT}\(?|(?:\\[ ,]|\\quad|[\s,~])*+(?=\\text){_FONT}\()([A-J])\)?\}}?")
_ANOTHER_CHOICE = re.compile(r"(?<![\w°\\{])[A-J](?![\w=_^(])|\b(?:or|not|wrong|incorrect)\b")

_REMARK = re.compile(
    r"""(?:\\[ ,;]|\\quad|[,\s~])*+ (?: (?:\\text\{\s*+)? \(? (?:for|where)\b | \\forall
    | \(? [a-z]\s*+\\in\s*+\\mathbb\s*+\{?[ZNR] )""",
    re.VERBOSE,
)
_CASES = re.compile(r";|\b(?:otherwise|if|even|odd|prime|or|not)\b|\bfor\b.*\bfor\b")


def gist(text: str) -> str:
    """Of a sentence, the value that it is about: what is bold, what it ends by saying, or its only number."""
    if not _SENTENCE.match(text):
        return text
    words = set(_WORDS.findall(text.lower().replace("n't", " not")))
    if len(bold := _BOLD.findall(text)) == 1 and words.isdisjoint({"not", "or", "maybe"}) and "than **" not in text:
        return str(bold[0])
    if not words.isdisjoint(DENIALS | {"or"}):
        return text
    if conclusion := _CONCLUSION.search(text):
        return conclusion[1]
    numbers = list(_NUMBER.finditer(text))
    if len(numbers) != 1 or re.search(r"[\\^=+]", _NUMBER.sub("", text).replace("\\)", "")):
        return text
    lead, number = " ".join(_WORDS.findall(text[: numbers[0].start()].lower())[-2:]), numbers[0][0].rstrip(".,")
    return rf"\text{{so {lead} }} {number} \text{{ {' '.join(_WORDS.findall(text[numbers[0].end() :])[:1])}}}"


def labelled(text: str) -> tuple[str, str] | None:
    """The letter and the rest of `B`, `(B) 12` or `12 \\text{(B)}`. `None` if there is no letter, or several."""
    if first := _LETTER_FIRST.fullmatch(text):
        letter, rest = first[1] or first[2], first[3]
        rest = rest.removesuffix("}") if rest.count("}") > rest.count("{") else rest
    elif len(text) < 200 and (last := _LETTER_LAST.fullmatch(text)):
        rest, letter = last.groups()
    else:
        return None
    return None if _ANOTHER_CHOICE.search(rest) else (letter, rest)


def without_remark(text: str) -> str:
    """Without a closing `for all x`, `where C is a constant` or `k \\in \\mathbb{Z}`; but not one of several cases."""
    remark = _REMARK.search(text, 1) if len(text) < 500 else None
    return (
        text
        if not remark or "|" in text or "\\mid" in text or _CASES.search(text, remark.start())
        else text[: remark.start()]
    )
