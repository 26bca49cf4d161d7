"""Finds the answer that a reply states: in a box, in answer tags, after `####`, or after "answer is".

`numeric_answer` follows the same rules in C. A model may write marks without end, so only so many are looked at.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST = 2000
"""Characters in an answer."""
_MOST_MARKS = 2000  # passed over as empty, or as headings
_LOOKED_AT = 50_000  # characters: those at the end for a statement, and those in marks that are passed over
_MOST_BOXES = 64  # side by side

_BOXES = ("\\boxed", "\\fbox")
_MARKS = (*_BOXES, "<answer>", "####")

_MARKUP = r"[\s{}$*_`~] | \\[()\[\],;:! ] | \\(?:text[a-z]*+|math[a-z]*+|mbox|q?quad|displaystyle|left|right)\b"
_BLANK = re.compile(rf"(?:{_MARKUP})*+", re.VERBOSE)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BOX_START = re.compile(r"\\(?:boxed|fbox)\s{0,99}+(?:(\{)|(-?\d[^$\n]{0,99}+)|\Z|[\\(\[]|[a-zA-Z]\b)")
_BETWEEN_BOXES = re.compile(
    rf"""(?: [_{{]\d | {_MARKUP} | \\\\ | \\[a-zA-Z]++ | [,;.&=/(-]
    | (?:[Aa]nd|[Oo]r|OR|either|maybe|perhaps|possibly|else|also|alternatively|[a-zA-Z])(?![a-zA-Z]) )*+""",
    re.VERBOSE,
)

_FIRST_NUMBER = re.compile(rf"(?:[+−–－€£¥₹-]|\\\$|{_MARKUP})*+(?:\.?\d(?:[.,]?\d)*+|\\[dt]?frac|[¼-¾⅐-⅞])", re.VERBOSE)
_TITLE = re.compile(
    r"[\ufe0f\u20e3、]|(?:st|nd|rd|th)\b\s*+\S.|\**+\s*+(?:[.):—-][\s*]*+[^\s\d<]|[.):] .*[a-z]$|[A-Z][a-z]{2})"
)
_WORD = re.compile(r" [a-zA-Z]")
_REMARK = re.compile(r"\. |(?<=\d) \((?!or )")

_STATEMENT = re.compile(
    r"""nswer (?<![Tt]his\ answer) (?<![Tt]hat\ answer) (?:\ to\ (?:the|this)\ (?:problem|question))?
        (?: [*}\ ]*+ (?:[:：]|is\b:?) | (?:(?<=[Ff]inal\ [Aa]nswer)|(?<=\#\ Answer)|(?<=\*Answer)) [*}\ ]*+\n )
    | NSWER [*}\ ]*+ [:：] | 答案[是为:：]++""",
    re.VERBOSE,
)
_SUPPOSED = re.compile(
    r"(?:(?:(?:n't|not) think|[Ss]uppose|[Aa]ssume|\b[Ii]f|whether)(?: that)? the(?: final)?"
    r"|[Ii]ncorrect|[Ww]rong) [Aa]\Z"
)
_STATED = re.compile(
    r"""[\s*_}]*+ ( \\\[.*?\\\] | \$\$.*?\$\$
    | (?: Mr?s?\. | Dr\. | [^\n.!?。] | [.!?](?![\s*]|\Z) | (?<=\W\w|.\))(?<!\d)! | !(?=\ ?[-+/=]) )*+ )""",
    re.VERBOSE | re.DOTALL,
)
_REASON = re.compile(r",? (?:because|since|which|as|so|achieved|attained|when) ")
_DISOWNS = (
    *("Wait", "ut wait", "o wait", "o, wait", "Actually", "No, ", "Or ", "\nor ", "I made a mistake", "not sure"),
    *("t's wrong", "t is wrong", "s is wrong", "h is wrong", "t's incorrect", "t is incorrect", "s is incorrect"),
    *("not right", "not correct", "t be right", "t know", "cannot solve", "cannot tell", "hat fails"),
)
_BREAKS_OFF = re.compile(
    r"""(?: [,:;=+(\\] | \ [-*/] | \\(?:times|cdot|div|frac)
    | \ (?:a|an|the|and|or|but|so|then|if|that|which|because|since|of|to|with|by|from|for|as|than|is|are|was|were|be
        |has|have|will|would|we|I|he|she|they|let|me|plus|minus|equals) )\Z""",
    re.VERBOSE,
)


class Stated(NamedTuple):
    text: str
    """Empty where the last mark is broken, or all are empty."""
    at: int
    """Where its mark or statement begins."""


def last_mark(reply: str) -> Stated | None:
    """What the last mark that is not empty holds. `None` if the reply has no mark."""
    empty = doubtful = None
    read = 0
    for passed, (kind, at, end) in enumerate(_marks_backwards(reply)):
        if passed == _MOST_MARKS or read > _LOOKED_AT:
            return Stated("", at)
        if kind == "####":
            if hashes := _after_hashes(reply, at, end):
                if hashes[1]:
                    return Stated(hashes[0], at)
                doubtful = doubtful or Stated(hashes[0], at)
            continue
        inside = _in_tags(reply, at) if kind == "<answer>" else _box(reply, at)
        if inside is None:
            continue
        read += len(inside.text)
        if not inside.closed:
            return Stated("", at)
        if _BLANK.fullmatch(inside.text):
            empty = empty or Stated("", at)
        elif kind in _BOXES:
            return Stated(_with_neighbours(reply, at, inside.text), at)
        elif not empty or empty.at > inside.end:  # else the tags hold an empty box
            return Stated(inside.text.strip(), at)
    if doubtful and not _STATEMENT.search(reply, doubtful.at):
        return doubtful
    return empty


def last_statement(reply: str) -> Stated | None:
    """What follows the last "answer is" or "Answer:". It is empty if the reply goes on to take that back."""
    if not (leads := list(_STATEMENT.finditer(reply, max(len(reply) - _LOOKED_AT, 0)))):
        return None
    at, start = leads[-1].span()
    stated = _STATED.match(reply, start, start + LONGEST)
    taken_back = any(phrase in reply[start:] for phrase in _DISOWNS) or _breaks_off(reply)
    if not stated or taken_back or _SUPPOSED.search(reply, max(at - 40, 0), at):
        return Stated("", at)
    return Stated(_REASON.split(stated[1], maxsplit=1)[0].strip(), at)


def _breaks_off(reply: str) -> bool:
    """Whether it ends where no sentence can."""
    return bool(_BREAKS_OFF.search(reply.rstrip()[-20:]))


def _marks_backwards(reply: str) -> Iterator[tuple[str, int, int]]:
    """The kind and place of each mark, and where the next one starts. Each kind is searched for only once."""
    places = {kind: reply.rfind(kind) for kind in _MARKS}
    end = len(reply)
    while (at := max(places.values())) >= 0:
        kind = next(kind for kind in _MARKS if places[kind] == at)
        yield kind, at, end
        places[kind], end = reply.rfind(kind, 0, at), at


class _Inside(NamedTuple):
    text: str
    end: int
    closed: bool = True


_BROKEN = _Inside("", 0, closed=False)


def _box(reply: str, at: int) -> _Inside | None:
    if not (start := _BOX_START.match(reply, at)):
        return None
    if start[2]:  # `\boxed 5`
        return _Inside(start[2], start.end())
    if not start[1]:
        return _BROKEN
    depth = 1
    for brace in _BRACE.finditer(reply, start.end(), start.end() + LONGEST):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return _Inside(reply[start.end() : brace.start()], brace.end())
    return _BROKEN


def _in_tags(reply: str, at: int) -> _Inside:
    start = at + len("<answer>")
    end = reply.find("</answer>", start, start + 50 * LONGEST)
    return _BROKEN if end < 0 else _Inside(reply[start:end], end)


def _with_neighbours(reply: str, at: int, last: str) -> str:
    """Boxes side by side are one list, in which a box that is repeated counts once."""
    texts = [last.strip()]
    for _ in range(_MOST_BOXES):
        before = max(reply.rfind(kind, max(at - LONGEST, 0), at) for kind in _BOXES)
        box = _box(reply, before) if before >= 0 else None
        if not (box and box.closed and box.end <= at and _BETWEEN_BOXES.fullmatch(reply, box.end, at)):
            break
        if not _BLANK.fullmatch(box.text):
            texts.append(box.text.strip())
        at = before
    return "; ".join({"".join(text.split()): text for text in reversed(texts)}.values())


def _after_hashes(reply: str, at: int, end: int) -> tuple[str, bool] | None:
    """The answer after `####`, and whether that is surely one. `None` for a Markdown heading."""
    if reply[at - 1 : at] == "#" or reply[at + 4 : at + 5] == "#":
        return None
    line, _, below = reply[at + 4 : min(end, at + LONGEST)].partition("\n")
    has_body = bool(below.strip()) or end < len(reply)
    may_be_heading = line[:1].isspace() and not reply[max(at - 80, 0) : at].rpartition("\n")[2].strip()
    line = line.strip()
    answer = _REMARK.split(line, maxsplit=1)[0]
    words = len(_WORD.findall(answer))
    if not (number := _FIRST_NUMBER.match(line)):
        return None if has_body or not line else (answer, False)
    if not may_be_heading:
        return answer, True
    if _TITLE.match(line, number.end()) or (has_body and words > 2):
        return None
    return answer, not (has_body and words)
