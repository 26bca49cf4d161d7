"""The names that IFEval and Tulu 3 have for each kind and its arguments. An entry gives a check and its arguments."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from . import checks
from .arguments import Arguments
from .language import is_written_in, language_code

Kind = Callable[[Arguments], tuple[Any, ...]]

_ANSWERS = ["My answer is yes.", "My answer is no.", "My answer is maybe."]

IFEVAL: dict[str, Kind] = {
    "change_case:capital_word_frequency": lambda a: (
        checks.capital_words,
        a.allowed("capital_frequency", "capital_relation"),
    ),
    "change_case:english_capital": lambda a: (checks.english_capitals,),
    "change_case:english_lowercase": lambda a: (checks.english_lowercase,),
    "combination:repeat_prompt": lambda a: (checks.repeats_prompt, a.text("prompt_to_repeat")),
    "combination:two_responses": lambda a: (checks.two_responses,),
    "detectable_content:number_placeholders": lambda a: (checks.placeholders, a.count("num_placeholders")),
    "detectable_content:postscript": lambda a: (checks.postscript, a.text("postscript_marker")),
    "detectable_format:constrained_response": lambda a: (checks.one_of, _ANSWERS),
    "detectable_format:json_format": lambda a: (checks.json_format,),
    "detectable_format:multiple_sections": lambda a: (
        checks.sections,
        a.text("section_spliter"),  # so spelled in the data
        a.at_least("num_sections"),
    ),
    "detectable_format:number_bullet_lists": lambda a: (checks.bullets, a.count("num_bullets")),
    "detectable_format:number_highlighted_sections": lambda a: (checks.highlights, a.count("num_highlights")),
    "detectable_format:title": lambda a: (checks.title,),
    "keywords:existence": lambda a: (checks.keywords, a.texts("keywords")),
    "keywords:forbidden_words": lambda a: (checks.forbidden_words, a.texts("forbidden_words")),
    "keywords:frequency": lambda a: (checks.keyword_frequency, a.text("keyword"), a.allowed("frequency", "relation")),
    "keywords:letter_frequency": lambda a: (
        checks.letter_frequency,
        a.letter("letter"),
        a.allowed("let_frequency", "let_relation"),
    ),
    "language:response_language": lambda a: (is_written_in, language_code(a.text("language"))),
    "length_constraints:nth_paragraph_first_word": lambda a: (
        checks.paragraph_first_word,
        a.count("num_paragraphs", 1),
        a.count("nth_paragraph", 1),
        a.text("first_word"),
    ),
    "length_constraints:number_paragraphs": lambda a: (checks.paragraphs, a.count("num_paragraphs", 1)),
    "length_constraints:number_sentences": lambda a: (checks.sentences, a.allowed("num_sentences", "relation")),
    "length_constraints:number_words": lambda a: (checks.words, a.allowed("num_words", "relation")),
    "punctuation:no_comma": lambda a: (checks.no_comma,),
    "startend:end_checker": lambda a: (checks.ends_with, a.text("end_phrase")),
    "startend:quotation": lambda a: (checks.quotation,),
}


def _options(a: Arguments) -> list[str]:
    """A list, or one text such as "yes/no/maybe"."""
    options = a.texts("options")
    return options if len(options) > 1 else list(filter(None, re.split(r"/|, ?| or ", options[0]))) or options


# Its prompts ask for other things in places: an exact count, and a divider with spaces.
TULU: dict[str, Kind] = {
    "validate_choice": lambda a: (checks.any_case_one_of, _options(a)),
    "validate_end": IFEVAL["startend:end_checker"],
    "validate_forbidden_words": IFEVAL["keywords:forbidden_words"],
    "validate_frequency_capital_words": lambda a: (checks.capital_words, a.allowed("N", "quantifier", margin=0)),
    "validate_highlighted_sections": lambda a: (checks.highlights, a.count("N")),
    "validate_json_format": IFEVAL["detectable_format:json_format"],
    "validate_lowercase": IFEVAL["change_case:english_lowercase"],
    "validate_no_commas": IFEVAL["punctuation:no_comma"],
    "validate_paragraphs": lambda a: (
        checks.paragraph_first_word,
        a.count("N", 1),
        a.count("i", 1),
        a.text("first_word"),
    ),
    "validate_placeholders": lambda a: (checks.placeholders, a.count("N")),
    "validate_quotation": IFEVAL["startend:quotation"],
    "validate_repeat_prompt": lambda a: (checks.repeats_prompt, a.text("original_prompt")),
    "validate_response_language": IFEVAL["language:response_language"],
    "validate_sections": lambda a: (checks.sections, a.text("section_splitter"), a.exactly("N")),
    "validate_title": IFEVAL["detectable_format:title"],
    "validate_two_responses": IFEVAL["combination:two_responses"],
    "validate_uppercase": IFEVAL["change_case:english_capital"],
    "validate_word_constraint": lambda a: (
        partial(checks.words, spaced=True),
        a.allowed("N", "quantifier", margin=max(round(a.count("N") / 10), 1)),
    ),
    "verify_bullet_points": lambda a: (checks.bullets, a.count("N")),
    "verify_keyword_frequency": lambda a: (
        partial(checks.keyword_frequency, whole=True),
        a.text("word"),
        a.exactly("N"),
    ),
    "verify_keywords": lambda a: (checks.keywords, a.texts("keyword_list")),
    "verify_letter_frequency": lambda a: (checks.letter_frequency, a.letter("letter"), a.exactly("N")),
    "verify_paragraph_count": lambda a: (checks.paragraphs, a.count("N", 1), "* * *"),
    "verify_postscript": IFEVAL["detectable_content:postscript"],
    "verify_sentence_constraint": lambda a: (checks.sentences, a.allowed("N", "quantifier")),
}
