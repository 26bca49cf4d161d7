"""Finds the last choice that a reply states."""

import re
from collections.abc import Iterator

from ..stated import LONGEST, last_mark
from .choices import Choices

_LOOKED_AT = (120, 20_000)  # characters at the end. Most replies end with their choice, so a few are tried first
_MOST_STATEMENTS = 50

_LEAD = re.compile(
    r"""
    (?: (?:[Aa]nswer|ANSWER|[Oo]ption|[Cc]hoice) [*_}\ ]*+ (?: [:：] | (?:is|would\ be|should\ be|must\ be)\b :? )
    | (?:Final|FINAL|\#)\ (?:Answer|ANSWER) [*_\ ]*+ \n
    | answer\ (?:to|for|from|among|based)\ [^\n.]{0,80}?\ is\b :?
    | (?:correct|best|closest)\ (?:one|match|statement|explanation|value)\ is\b :?
    | (?:I|[Ww]e)(?:'ll|\ will|\ would)?\ (?:choose|select|pick|go\ with)\b | (?:corresponds\ to|matches)(?=\ option)
    | 答案[是为]?[:：]?
    )""",
    re.VERBOSE,
)
_PRAISED = re.compile(
    r"\ is\ (?:the\ )?(?:correct|right|best)(?:\ (?:answer|choice|option|one))?[*_]*(?:\.|$)", re.MULTILINE
)
_PRAISED_LETTER = re.compile(r"(?:^|[.,:]\ |\b(?:[Oo]ption|[Cc]hoice|[Ss]o)\ )[*_]*(\(?[A-Z]\)?)[*_]*\Z", re.MULTILINE)

_MARKUP = re.compile(r"\\(?:text[a-z]*|math[a-z]*|boxed|[()\[\],;! ])|[*`$\"“”{}]|(?<!\w)_+|_+(?!\w)")
_FILLER = re.compile(
    r"\A(?:[\s:.…>#-]|(?i:(?:the )?(?:option|choice|letter)|therefore|thus|clearly|indeed|actually)\b,?)*+"
)
_LETTER = re.compile(r"[(\[（] ?([A-Za-z]) ?[)\]）]|([A-Z])(?![\w'’+/^=-]| ?[=+])|([a-z])(?:\)|\.?\s*\Z)")
_AS_WORD = re.compile(r" (?!(?:because|since|as|for|which|with|is|and|or)\b)[\w(]")
_REASON = re.compile(r"\.\s|,? (?:because|since|as|which) ")
_TAKES_BACK = re.compile(r"\s*+(?:not\b|none\b|neither\b|either\b|unclear|unknown|cannot)", re.IGNORECASE)
_DOUBTED = re.compile(r"[(?]|\W*+is(?: not|n't| wrong| incorrect)")
_NEW_SUBJECT = re.compile(r"\. (?!Or\b|Maybe|Perhaps|Possibly)(?=[A-Z][a-z ])")
_STATEMENT_ABOVE = re.compile(r"The answer is \(?([A-Z])\)?\.?\s+The answer is\Z")
_NEXT_GUESS = re.compile(
    r"(?:[\s,;/&|(.]|\b(?:or|and|maybe|perhaps|possibly|also|option)\b)++"
    r"(?:[A-Z](?![\w'’ -])|[B-HJ-Z] |A (?=or|and)|[a-z]\))"
)
_LATER_GUESS = re.compile(
    r"\b(?:[Oo]r|[Mm]aybe|[Pp]erhaps|[Pp]ossibly|(?:could|might|may)(?: also)? be|and)"
    r"(?: maybe| perhaps| possibly| option| it is)* (?:\(([A-Z])\)|([A-Z])(?:[.)]|\s*\Z))"
)
_OPTION_LINE = re.compile(r"^[\s*_-]*+(?:\([A-Z]\)|[A-Z](?:[.)]|[*_ ]*$))", re.MULTILINE)

_NONE = ""  # stated, and no choice


def stated_choice(reply: str, choices: Choices) -> str | None:
    """Its letter. `None` if the reply makes none, or several."""
    mark = last_mark(reply)
    for at, text in _statements(reply, since=mark.at if mark else 0):
        if (found := _choice_in(text, choices)) is not None:
            above = _STATEMENT_ABOVE.search(reply, max(at - 120, 0), at)
            return None if "Wait" in reply[at:] or (above and above[1] != found) else found or None
    return (_choice_in(mark.text, choices) if mark else _unannounced(reply.strip(), choices)) or None


def _statements(reply: str, since: int) -> Iterator[tuple[int, str]]:
    """What follows each "the answer is" and its like, and the C of "C is correct", from the last."""
    seen = len(reply) + 1
    for size in _LOOKED_AT:
        start = max(since, len(reply) - size)
        places = [(lead.end(), "") for lead in _LEAD.finditer(reply, start)]
        for praise in _PRAISED.finditer(reply, start):
            if praised := _PRAISED_LETTER.search(reply, max(praise.start() - 20, 0), praise.start()):
                places.append((praise.start(), praised[1]))
        for at, letter in sorted(places, reverse=True)[:_MOST_STATEMENTS]:
            if at < seen:
                yield (seen := at), letter or reply[at : at + LONGEST]


def _unannounced(reply: str, choices: Choices) -> str | None:
    """A reply that is just a choice, or has one as its first or last line and lists no other."""
    if len(reply) > _LOOKED_AT[-1] or len({line.strip(" \n*_-().") for line in _OPTION_LINE.findall(reply)}) > 1:
        return None
    for line in (reply.rpartition("\n")[2], reply.partition("\n")[0]):
        if _OPTION_LINE.match(line) and (found := _choice_in(line[:LONGEST], choices)):
            return found
    return _choice_in(reply, choices) if len(reply) < 20 else choices.with_text(reply)


def _choice_in(text: str, choices: Choices) -> str | None:
    """The choice that a text begins with; `_NONE` if it denies one or names several; `None` if it does neither."""
    shown = _MARKUP.sub("", text).lstrip()
    line, _, below = _FILLER.sub("", shown).partition("\n")
    letter = _LETTER.match(line)
    name = "".join(letter.groups("")).upper() if letter else ""
    rest = line[letter.end() :] if letter else ""
    if name in choices.letters and not rest.strip(" .)"):
        return _NONE if _OPTION_LINE.match(below) else name
    if not (letter and letter[1]):  # a text may look like a letter, as "B cells" and "E. coli" do
        for said in (shown.partition("\n")[0].lstrip(" :"), line, _without_reason(line)):
            if found := choices.with_text(said):
                return found
    if not letter or name not in choices.letters:
        return _NONE if _TAKES_BACK.match(line) else None
    if found := choices.with_text(_without_reason(rest.lstrip(" .):,-(")).removesuffix(")")):
        return name if found == name and not _OPTION_LINE.match(below) else _NONE
    if letter[2] in ("A", "I") and _AS_WORD.match(rest):
        return None
    return _NONE if _hedges(name, rest.replace(choices.text_of(name), "")) else name


def _without_reason(text: str) -> str:
    return _REASON.split(text, maxsplit=1)[0]


def _hedges(letter: str, rest: str) -> bool:
    """Whether the rest of the line doubts this letter, or offers another. "Both A and C" is an option's own text."""
    sentence = _NEW_SUBJECT.split(rest, maxsplit=1)[0]
    others = {guess[1] or guess[2] for guess in _LATER_GUESS.finditer(sentence.partition("oth ")[0])} - {letter}
    return bool(others or _NEXT_GUESS.match(sentence) or _DOUBTED.match(rest))
