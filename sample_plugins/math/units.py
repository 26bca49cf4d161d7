"""The words around a value: which of them leave it as it is, and when two units clash."""

from collections import Counter
from fractions import Fraction


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


MULTIPLIERS = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
MULTIPLIERS |= {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8, "百": 10**2, "千": 10**3}
SCALES = {"%": Fraction(1, 100), "percent": Fraction(1, 100), "dozen": Fraction(12), "dozens": Fraction(12)}
"""Data sets write 25% as 25 or as 0.25, so such a value is read both ways."""

DENIALS = word_set(
    "not no never nor neither cannot isn wrong incorrect impossible except unless if maybe perhaps possibly either "
    "than over under above below least most"
)
_OPERATIONS = word_set(
    "plus minus times twice half halves third thirds quarter fourths tenths hundredths thousandths hundreds thousands "
    "millions billions root factorial divided reciprocal"
)
_KINDS_OF_NUMBER = word_set("all any every even odd prime multiple multiples power powers")

_SPELLINGS = {
    "m": "meter metre",
    "cm": "centimeter centimetre",
    "mm": "millimeter millimetre",
    "km": "kilometer kilometre",
    "um": "micron micrometer micrometre",
    "nm": "nanometer nanometre",
    "in": "inch inche",
    "ft": "foot feet",
    "yd": "yard",
    "mi": "mile",
    "g": "gram",
    "kg": "kilogram",
    "mg": "milligram",
    "lb": "pound",
    "oz": "ounce",
    "L": "l liter litre",
    "mL": "ml milliliter millilitre",
    "gal": "gallon",
    "s": "sec second",
    "ms": "millisecond",
    "min": "minute",
    "h": "hr hour",
    "day": "",
    "week": "",
    "month": "",
    "yr": "year",
    "$": "dollar usd euro",
    "cent": "",
    "°": "deg degree",
    "rad": "radian",
    "C": "celsius",
    "F": "fahrenheit",
    "K": "kelvin",
    "J": "joule",
    "N": "newton",
    "W": "watt",
    "V": "volt",
    "Hz": "hertz",
    "ohm": "",
    "Å": "angstrom",
    "am": "Am AM",
    "pm": "Pm PM",
}
_KNOWN = {word: unit for unit, words in _SPELLINGS.items() for word in (unit, *words.split())}
_SAY_NOTHING = word_set("unit the a an is are so of about approximately")
_COMPOUNDS = {"mph": "mi / h", "kph": "km / h"}
_POWERS = {"square": 2, "sq": 2, "cubic": 3, "squared": 2, "cubed": 3}

SHORT_WORDS = word_set(
    "cm km mm kg ft yd lb lbs oz ml gal min hr hrs mph kph deg rad day per sq is are the it its we so of to for not "
    "no nor yes odd all one two six ten has was she"
)
"""Runs of two or three letters that are words even outside `\\text`, and no product."""


def change_what_follows(words: list[str]) -> bool:
    """Whether words before a value deny it, bound it, work on it, or make it a kind of number."""
    lowered = [word.lower() for word in words]
    operand = lowered[-1:] == ["of"] and lowered[-2:-1] not in (["total"], ["value"], ["maximum"], ["minimum"])
    return operand or not {*lowered}.isdisjoint(DENIALS | _OPERATIONS | MULTIPLIERS.keys() | _KINDS_OF_NUMBER)


def change_what_precedes(words: list[str]) -> bool:
    """The same for words after it, which may also make a sentence of it. "5 times" only counts."""
    lowered = [word.lower() for word in words]
    if lowered[:1] in (["squared"], ["cubed"], ["is"]):
        return True
    if not {*lowered}.isdisjoint(("even", "odd", "prime")) and lowered[-1] not in ("numbers", "integers", "factors"):
        return True
    return not {*lowered[lowered[:1] == ["times"] :]}.isdisjoint(DENIALS | _OPERATIONS | MULTIPLIERS.keys())


def clash(first: str, second: str) -> bool:
    """Whether two units, each a text of words and signs, are surely not the same. One may say less than the other."""
    (known, words), (other_known, other_words) = _read(first), _read(second)
    if known and other_known and known != other_known and not {*known, *other_known} <= {"°", "C"}:
        return True
    return not (words <= other_words or other_words <= words)


def _read(unit: str) -> tuple[dict[str, int], set[str]]:
    """The power of each unit that is known, and all the words."""
    powers: Counter[str] = Counter()
    words = set()
    sign, coming, last = 1, 1, ""
    for word in " ".join(_COMPOUNDS.get(part, part) for part in unit.split()).split():
        singular = word.lower().removesuffix("s") if len(word) > 2 else word
        if word in ("/", "per"):
            sign = -1
        elif word in ("squared", "cubed") or word.startswith("^"):
            powers[last] *= _POWERS.get(word) or int(word[1:])
        elif word in _POWERS:
            coming = _POWERS[word]
        elif last := _KNOWN.get(word) or _KNOWN.get(singular) or _KNOWN.get(singular + "s") or ("base" in word) * word:
            powers[last] += sign * coming
            coming = 1
            words.add(last)
        elif singular not in _SAY_NOTHING:
            words.add(singular)
    return {name: power for name, power in powers.items() if name}, words
