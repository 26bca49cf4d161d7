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
    "not no never nor neither cannot isn wrong incorrect except unless if maybe perhaps possibly either than over "
    "under above below"
)
OPERATIONS = word_set("plus minus times twice half halves third thirds quarter fourths root factorial divided")
NUMERALS = word_set(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"
)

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
    "am": "Am AM",
    "pm": "Pm PM",
}
_KNOWN = {word: unit for unit, words in _SPELLINGS.items() for word in (unit, *words.split())}
_COMPOUNDS = {"mph": "mi / h", "kph": "km / h"}
_POWERS = {"square": 2, "sq": 2, "cubic": 3, "squared": 2, "cubed": 3}

SHORT_WORDS = word_set(
    "cm km mm kg ft yd lb lbs oz ml gal min hr hrs mph kph deg rad day per sq is are the it its we so of to for not "
    "no nor yes odd all one two six ten has was she"
)
"""Runs of two or three letters that are words even outside `\\text`, and no product."""


def changes_value(words: list[str], after: bool) -> bool:
    """Whether words before or after a value deny it, bound it, work on it or give another."""
    lowered = {word.lower() for word in words}
    if after and words:
        lowered -= {"times"} if words[0] == "times" else set()
        if words[0] in ("squared", "cubed"):
            return True
    return bool(lowered & (DENIALS | OPERATIONS | MULTIPLIERS.keys()) or (after and lowered & NUMERALS))


def clash(first: str, second: str) -> bool:
    """Whether two units, each a text of words and signs with spaces between them, are surely not the same."""
    (known, words), (other_known, other_words) = _read(first), _read(second)
    if known and other_known:
        return known != other_known and not {*known, *other_known} <= {"°", "C"}
    return bool(words and other_words and words.isdisjoint(other_words))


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
        elif last := _KNOWN.get(word) or _KNOWN.get(singular) or ("base" in word) * word:
            powers[last] += sign * coming
            coming = 1
            words.add(last)
        elif singular != "unit":
            words.add(singular)
    return {name: power for name, power in powers.items() if name}, words
