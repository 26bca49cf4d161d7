"""Writes _unicode_data.h from this Python's Unicode database: `python c_plugins/_make_unicode.py`."""

import sys
import textwrap
import unicodedata
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)

PAGE_BITS, LINE_BITS = 5, 4
GROWTH = 3
SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}"
FINAL_SIGMA = "\N{GREEK SMALL LETTER FINAL SIGMA}"
CJK_NAMES = ("CJK ", "IDEOGRAPHIC ", "HIRAGANA ", "KATAKANA", "HALFWIDTH KATAKANA", "HANGUL SYLLABLE", "BOPOMOFO ")


def traits(character: str) -> dict[str, bool]:
    # Python does not expose the two casing properties, but shows them in how it lowers a sigma.
    cased = (character + SIGMA).lower().endswith(FINAL_SIGMA)
    return {
        "SPACE": character.isspace(),
        "ALNUM": character.isalnum(),
        "MARK": unicodedata.category(character).startswith("M"),
        "CJK": character.isalnum() and unicodedata.name(character, "").startswith(CJK_NAMES),
        "CASED": cased,
        "CASE_IGNORABLE": not cased and ("A" + character + SIGMA).lower().endswith(FINAL_SIGMA),
    }


def folded(character: str) -> str:
    """The form in which neither letter case nor the way that an accent is encoded matters."""
    if unicodedata.name(character, "").startswith("HANGUL SYLLABLE"):
        return character
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", character).casefold())


def number(table: dict[Key, int], key: Key) -> int:
    return table.setdefault(key, len(table))


def array(declaration: str, items: Iterable[object]) -> str:
    return f"static const {declaration} = {{\n{textwrap.fill(', '.join(map(str, items)), 120)}\n}};\n"


def header() -> str:
    changes: dict[tuple[int, ...], int] = {(0, 0, 0, 0): 0}
    records: dict[tuple[int, int, int], int] = {}

    def change(character: str, result: str) -> int:
        """The first code point as a distance, so that a whole alphabet shares one entry, and then the others."""
        sizes = [len(text.encode(errors="surrogatepass")) for text in (character, result)]
        assert sizes[1] <= GROWTH * sizes[0] and len(result) <= 4
        return number(changes, (ord(result[0]) - ord(character), *map(ord, result[1:].ljust(3, "\0"))))

    def record(character: str) -> int:
        flags = sum(on << bit for bit, on in enumerate(traits(character).values()))
        lower, fold = change(character, character.lower()), change(character, folded(character))
        return number(records, (flags, lower, fold))

    def share(values: list[int], bits: int) -> tuple[list[int], list[int]]:
        """Each run of 2**bits values as its number among the distinct runs, and those runs joined."""
        runs: dict[tuple[int, ...], int] = {}
        index = [number(runs, tuple(values[at : at + (1 << bits)])) for at in range(0, len(values), 1 << bits)]
        return index, [value for run in runs for value in run]

    line_numbers, lines = share([record(chr(code)) for code in range(sys.maxunicode + 1)], LINE_BITS)
    page_numbers, pages = share(line_numbers, PAGE_BITS)
    names = ", ".join(f"{name} = {1 << bit}" for bit, name in enumerate(traits("a")))
    return "\n".join(
        [
            f"/* Unicode {unicodedata.unidata_version}, written by _make_unicode.py. Do not edit. */",
            f"enum {{ {names} }};",
            f"enum {{ PAGE_BITS = {PAGE_BITS}, LINE_BITS = {LINE_BITS}, GROWTH = {GROWTH} }};\n",
            array("uint8_t unicode_index[]", page_numbers),
            array("uint16_t unicode_pages[]", pages),
            array("uint16_t unicode_lines[]", lines),
            array("character unicode_characters[]", ("{{{},{},{}}}".format(*entry) for entry in records)),
            array("int32_t unicode_changes[][4]", ("{{{},{},{},{}}}".format(*entry) for entry in changes)),
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("_unicode_data.h").write_text(header())
