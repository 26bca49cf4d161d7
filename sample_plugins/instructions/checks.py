"""The 25 kinds of instruction. Each function takes the text and the instruction's arguments, in linear time.

They agree with IFEval's checker on honest replies. Where that pays for an empty shell, such as `[]` for a placeholder
or the prompt with no answer after it, they do not.
"""

import json
import re
from itertools import accumulate

from .language import is_written_in
from .text import count_capital_words, count_sentences, count_spaced_words, count_words, has_content

_DEEPEST_JSON = 200  # Python's own limit depends on how deep its stack is already
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_CODE_FENCE = re.compile(r"\A```(?:json)?", re.IGNORECASE)
_BULLET = re.compile(r"^[^\S\n]*+(?:\*(?!\*)|-)(.*)", re.MULTILINE)
_PLACEHOLDER = re.compile(r"\[([^\[\]\n]*+)\]")
_HIGHLIGHTS = (re.compile(r"\*([^\n*]*+)\*"), re.compile(r"\*\*([^\n*]*+)\*\*"))
_COMMA = re.compile("[,，،、﹐︐､]|‚ ")


def _whole(words: str) -> str:
    """A pattern for `words` where they are no part of a longer word. Scripts without spaces have no such edges."""
    return _start(words) + (r"(?![^\W_])" if _is_spaced(words[-1]) else "")


def _start(words: str) -> str:
    """A pattern for `words` at the start of a word: "cat" is in "cats", and not in "education"."""
    pattern = re.escape(words)
    # The look-behind comes second, so that the engine can scan for the literal text.
    return pattern + (rf"(?<![^\W_]{pattern})" if _is_spaced(words[0]) else "")


def _is_spaced(char: str) -> bool:
    return char.isalnum() and char < "\u0e00"


def keywords(text: str, words: list[str]) -> bool:
    text = text.lower()
    return all(re.search(_start(word.lower()), text) for word in words)


def keyword_frequency(text: str, word: str, allowed: range, whole: bool = False) -> bool:
    return len(re.findall((_whole if whole else _start)(word.lower()), text.lower())) in allowed


def forbidden_words(text: str, words: list[str]) -> bool:
    text = text.lower()
    return not any(re.search(_whole(word.lower()), text) for word in words)


def letter_frequency(text: str, letter: str, allowed: range) -> bool:
    return text.lower().count(letter.lower()) in allowed


def sentences(text: str, allowed: range) -> bool:
    return count_sentences(text) in allowed


def words(text: str, allowed: range, spaced: bool = False) -> bool:
    return (count_spaced_words if spaced else count_words)(text) in allowed


def capital_words(text: str, allowed: range) -> bool:
    return count_capital_words(text) in allowed


def _parts(text: str, divider: str) -> list[str]:
    """What the dividers stand between. Nothing, if one such part is empty. A divider may open or close the text."""
    parts = [part.strip() for part in text.split(divider)]
    parts = [part for at, part in enumerate(parts) if has_content(part) or 0 < at < len(parts) - 1]
    return parts if all(map(has_content, parts)) else []


def paragraphs(text: str, count: int, divider: str = "***") -> bool:
    return len(_parts(text, divider)) == count


def two_responses(text: str) -> bool:
    parts = _parts(text, "******")
    return len(parts) == 2 and parts[0].lower().split() != parts[1].lower().split()


def paragraph_first_word(text: str, count: int, nth: int, word: str) -> bool:
    found = [part.strip() for part in text.split("\n\n") if part.strip()]
    if len(found) != count or nth > count:
        return False
    return re.match(rf"""['"“‘]*+{_whole(word.lower())}""", found[nth - 1].lower()) is not None


def placeholders(text: str, least: int) -> bool:
    return sum(1 for inside in _PLACEHOLDER.findall(text) if inside.strip()) >= least


def postscript(text: str, marker: str) -> bool:
    pattern = r"\.\s?".join(re.escape(part.strip()) for part in marker.lower().split("."))
    found = re.search(rf"(?<![^\W_]){pattern}", text := text.lower())
    return found is not None and has_content(text[found.end() :])


def bullets(text: str, count: int) -> bool:
    return sum(map(has_content, _BULLET.findall(text))) == count


def one_of(text: str, options: list[str]) -> bool:
    """A reply that names several has not chosen."""
    longest_first = sorted(options, key=len, reverse=True)
    return len(set(re.findall("|".join(map(_whole, longest_first)), text))) == 1


def any_case_one_of(text: str, options: list[str]) -> bool:
    return one_of(text.lower(), [option.lower() for option in options])


def highlights(text: str, least: int) -> bool:
    return sum(has_content(inside) for pattern in _HIGHLIGHTS for inside in pattern.findall(text)) >= least


def sections(text: str, marker: str, allowed: range) -> bool:
    return len(set(re.findall(rf"{re.escape(marker)}\s?(\d+)", text))) in allowed


def json_format(text: str) -> bool:
    """An object or an array. A number is JSON too, and so is any line in quotation marks, but neither is a format."""
    text = _CODE_FENCE.sub("", text.strip()).removesuffix("```").strip()
    if not text.startswith(("{", "[")):
        return False
    brackets = re.findall(r"[\[\]{}]", _JSON_STRING.sub("", text))
    if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets)) > _DEEPEST_JSON:
        return False
    try:
        json.loads(text, parse_int=str, parse_constant=int)  # any number of digits passes; NaN does not
    except ValueError:
        return False
    return True


def title(text: str) -> bool:
    return any(has_content(line.partition("<<")[2].rpartition(">>")[0]) for line in text.split("\n"))


def repeats_prompt(text: str, prompt: str) -> bool:
    text, prompt = text.strip().lower(), prompt.lower()
    return text.startswith(prompt) and has_content(text[len(prompt) :])


def ends_with(text: str, phrase: str) -> bool:
    text, phrase = text.strip().lower(), phrase.lower()
    return text.endswith(phrase) or text.strip('"').endswith(phrase)


def quotation(text: str) -> bool:
    text = text.strip()
    return text.startswith('"') and text.endswith('"')


def english_capitals(text: str) -> bool:
    return text.isupper() and is_written_in(text, "en")


def english_lowercase(text: str) -> bool:
    return text.islower() and is_written_in(text, "en")


def no_comma(text: str) -> bool:
    return not _COMMA.search(text)
