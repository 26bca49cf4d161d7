"""Tells languages apart with CLD2, whose tables are compiled in and which uses no randomness."""

import re

from rewardhost import BadInput, LoadError

try:
    import pycld2  # type: ignore[import-untyped]
except ImportError as error:
    raise LoadError(
        f"builtin:instructions needs pycld2 ({error}). In the rewardhost checkout, run: pip install '.[instructions]'"
    ) from None

_ISO_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}
_CODES = {
    name.lower(): _ISO_CODES.get(code, code) for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES
}


def language_code(language: str) -> str:
    """From a code such as "de" or "zh-CN", or an English name."""
    name = language.lower()
    code = _CODES.get(name) or re.split("[-_]", name)[0]
    if (code := _ISO_CODES.get(code, code)) not in _CODES.values():
        raise BadInput(f"the language {language!r} is not one that can be detected")
    return code


def is_written_in(text: str, code: str) -> bool:
    """Whether most of the text is. One whose language cannot be told is in none."""
    printable = "".join(filter(str.isprintable, " ".join(text.split())))  # CLD2 raises on any other character
    _, _, found = pycld2.detect(printable, isPlainText=True, bestEffort=True)
    return bool(sum(percent for _, other, percent, _ in found if _ISO_CODES.get(other, other) == code) > 50)
