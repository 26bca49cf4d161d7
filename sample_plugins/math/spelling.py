"""Rewrites Unicode, and the many ways to set a number or a unit, as plain LaTeX."""

import re
import unicodedata

from .units import word_set

GREEK = word_set(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau upsilon phi chi psi omega "
    "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega hbar ell"
)


_COMMANDS = word_set(
    "√sqrt πpi ∞infty ±pm ∓mp ≤le ⩽le ≥ge ⩾ge ≠ne ≈approx ∈in ∪cup ∖setminus ∅emptyset ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil "
    "⟨langle ⟩rangle ∠angle ℏhbar"
)
_UNICODE = {
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∙∗", "*"),
    "÷": "/",
    "⁄": "/",
    "∕": "/",
    "′": "'",
    "’": "'",
    "、": ",",
    "。": ".",
    "º": "°",
    "˚": "°",
    "℃": "°C",
    "℉": "°F",
    "∛": r"\sqrt[3]",
    "∜": r"\sqrt[4]",
    "ℝ": r"\mathbb{R}",
    **dict.fromkeys("✅✔✓\ufe0f", " "),
    "€": r"\$",
    "£": r"\$",
    "¥": r"\$",
    "₹": r"\$",
    **{pair[0]: f"\\{pair[1:]} " for pair in _COMMANDS},
    **{
        unicodedata.lookup(f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name.replace('mbd', 'md')}"): (
            f"\\{name} "
        )
        for name in GREEK - {"hbar", "ell"}
    },
    **{
        sign: r"\frac{{{}}}{{{}}}".format(*unicodedata.normalize("NFKC", sign).split("⁄"))
        for sign in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
    },
}
_TO_LATEX = str.maketrans(_UNICODE)
_SCRIPTS = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+)|[₀-₉]+")

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}|,\\! ?)(?=\d{3})", ""),
        (r"\^\s*(?:\\circ\b|\{\s*(?:\\circ|°)\s*\}|°)|\\(?:text)?degree\b", "°"),
        (r"(?<=\d)(?:\^\{?(?:\\[a-z]+\{)?(?:st|nd|rd|th)\}{0,2}|(?:st|nd|rd|th)\b)", " "),
        (r"(?<=[\w)}])(?: \*\* |\*\*)(?=[\d(]|-\d)", "^"),
        (r"\*\*|\\(?:text)?color\{[^{}]*\}|\b(?:np|math)\.(?=[a-z])", ""),
        (r"(?<=\d) ?x ?(?=10\^)", "*"),
        (r"\\\\\[\d[.\da-z]*+\]", r"\\\\"),
        (r"\\[dt]?frac\{(\\(?:text|mathrm)\{[^{}]*+\})\}\{(\\(?:text|mathrm)\{[^{}]*+\}(?:\^\d)?)\}", r"\1/\2"),
        (r"(?<=[\d}])(?:\\[, ]| )++\\Omega\s*+\Z", r"\\text{ohm}"),
        (r"\\AA\b", "Å"),
        (r"\\, ?([MLR])_\{?\\odot\}?\s*+\Z", r"\\text{solar \1}"),
        (r"(?<=\d) a (?=day|week|month|year)", " per "),
        (r"(?<=[\d}])(?:\\[ ,;]|\\quad|\s)++\((?:\\approx\s*+|(?=\d*\.\d))([\d.]++)\)\s*+\Z", r"\\approx \1"),
        (r"\A[A-Z]\s?(?=(?:\\left)?\([^()=]*,[^()=]*\)\Z)", ""),  # the point P(1, 2)
        (r"\\mu\s*(\\(?:text|mathrm)\{)\s*", r"\1u"),
        (r"(?i)(?:\b|(?<=\d))([ap])\.m\b\.?|(?<=:\d\d) ?([ap])m\b", r"\\text{\1\2m}"),
    )
]

_GAP = r"(?:[ ~]|\\[,;:! ])++"
# The digit after ^, _ or \frac is an argument, and 7 100/101 is a mixed number.
_SPACED_THOUSANDS = re.compile(rf"(?<![\d.^_])(?<!frac)[1-9]\d{{0,2}}(?:(?! \d{{3}}/\d){_GAP}\d{{3}}(?!\d))++")
_THOUSANDS = re.compile(r"(?<![\d.])(?<!\d,)(?:[1-9]\d{0,2}(?:,\d{3})++|[1-9]\d?(?:,\d\d)+,\d{3})(?!,?\d)")


def respell(text: str, thousands: bool) -> str:
    """Without `thousands`, a bare comma always parts two numbers."""
    if not text.isascii():
        text = _SCRIPTS.sub(lambda run: f"{'^' if run[1] else '_'}{{{run[0]}}}", text)
        text = unicodedata.normalize("NFKC", text.translate(_TO_LATEX)).translate(_TO_LATEX)
    for pattern, replacement in _REWRITES:
        if pattern.search(text):  # which is several times faster than a substitution that finds nothing
            text = pattern.sub(replacement, text)
    text = _SPACED_THOUSANDS.sub(lambda number: re.sub(_GAP, "", number[0]), text)
    return _THOUSANDS.sub(_without_commas, text) if thousands and "," in text else text


def _without_commas(number: re.Match[str]) -> str:
    """In brackets, 3,331 is a pair; but not 3,000."""
    before = number.string[: number.start()]
    in_brackets = sum(map(before.count, ("(", "[", r"\{"))) > sum(map(before.count, (")", "]", r"\}")))
    return number[0] if in_brackets and ",0" not in number[0] else number[0].replace(",", "")
