"""1 if math-verify finds the completion's final answer equal to the gold one, else 0.

Left to itself, math-verify reports a timeout or an error as "not equal". Here either is the row's fault.
"""

import re
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from itertools import product
from typing import Any

from rewardhost import BadInput, ConfigError, LoadError, reward

try:
    import math_verify as library
    from math_verify.errors import TimeoutException
except ImportError as error:
    raise LoadError(
        f"builtin:math_verify needs math-verify ({error}). In the rewardhost checkout, run: pip install '.[math]'"
    ) from None

TIME_LIMIT = 5
OPTIONS = {
    "opened": "Whether the chat template opens the thinking, so that a completion starts inside it.",
    "time_limit": f"Whole seconds for each parse and comparison, after which the row faults. {TIME_LIMIT} by default.",
}

_CONTEXT = 1000  # characters kept before the last box
_BLANK = r"(?:[\s~$*_`]|\\[,;:! ]|\\q?quad)"
_EMPTY_BOX = re.compile(rf"\\(?:boxed|fbox)\s*+\{{(?:{_BLANK}|(?:\\(?:text|math|mbox)[a-z]*+)?\{{{_BLANK}*+\}})*+\}}")
_FULL_BOX = re.compile(r"\\(?:boxed|fbox)[^}\\]*+(?:\\(?!boxed|fbox)[^}\\]*+)*+\}")
_GAP = r"(?:[ ~\u00a0\u2009\u202f]|\\[,;:! ]|\\thinspace)++"
# The digit after ^, _ or \frac is an argument, and 7 100/101 is a mixed number.
_THOUSANDS = re.compile(rf"(?<![\d.^_])(?<!frac)[1-9]\d{{0,2}}(?:(?! \d{{3}}/\d){_GAP}\d{{3}}(?!\d))++")
_DELIMITED = re.compile(r"\\[(\[](.*)\\[)\]]", re.DOTALL)


def rewardhost_setup(config: dict[str, Any]) -> None:
    if type(config.get("opened", False)) is not bool:
        raise ConfigError("config key 'opened' should be true or false")
    if type(limit := config.get("time_limit", TIME_LIMIT)) is not int or not 0 < limit < 2**31:
        raise ConfigError(f"config key 'time_limit' should be a whole number of seconds from 1 up, but is {limit!r}")
    _mend_grammar()
    # The first parse compiles patterns and loads a grammar, which should not count against some row.
    _strictly(library.parse, 60, r"\boxed{\frac{x}{2}}")


def _mend_grammar() -> None:
    """Under an ANTLR before 4.13, which Hydra and so verl pin, the LaTeX parser calls a method that its grammar lacks.

    math-verify swallows that error, and then fails to read any percentage.
    """
    atom = import_module("latex2sympy2_extended.antlr_parser").PSParser.AtomContext
    if not hasattr(atom, "FUNC_GAMMA"):
        atom.FUNC_GAMMA = lambda self: None


@reward(reads={"prompt": "plain_str"}, options=OPTIONS)
def math_verify(completion: str, answer: str, config: dict[str, Any], prompt: str = "") -> float:
    limit = config.get("time_limit", TIME_LIMIT)
    gold = _parse_gold(answer.strip(), limit)
    text = _final_part(completion, config.get("opened", False) or prompt.rstrip().endswith("<think>"))
    if text and _any_equal(gold, _strictly(library.parse, limit, _join_thousands(text)), limit):
        return 1.0
    # Of a gold answer that does not parse only the text is left, which can show a match but not a mismatch.
    if all(isinstance(form, str) for form in gold):
        raise BadInput(f"math-verify cannot parse the gold answer {answer[:200]!r}")
    return 0.0


def _final_part(completion: str, opened: bool) -> str:
    """What math-verify should read. Empty if the completion gives no answer."""
    _, closed, text = completion.rpartition("</think>")
    if "<think>" in text or (opened and not closed):
        return ""
    text, empty_boxes = _EMPTY_BOX.subn("", text)
    last = max((box.start() for box in _FULL_BOX.finditer(text)), default=None)
    if last is None:
        return "" if empty_boxes else text
    # math-verify's patterns take cubic time on a model that boxes in a loop.
    if (start := max(last - _CONTEXT, 0)) and (line := text.find("\n", start, start + _CONTEXT // 2)) >= 0:
        start = line
    return text[start:]


def _join_thousands(text: str) -> str:
    """math-verify reads the groups of a number that is set with spaces as a product or a sum."""
    return _THOUSANDS.sub(lambda number: re.sub(_GAP, "", number[0]), text)


@lru_cache(maxsize=16)  # a group's rows come together, and share their gold answer
def _parse_gold(answer: str, limit: int) -> list[Any]:
    if not answer:
        raise BadInput("the gold answer is empty")
    latex = _join_thousands(answer.rpartition("####")[2].strip())
    if delimited := _DELIMITED.fullmatch(latex):
        latex = delimited[1]
    forms: list[Any] = _strictly(
        library.parse,
        limit,
        latex if "\\boxed" in latex else f"\\boxed{{{latex}}}",
        extraction_config=[library.LatexExtractionConfig(boxed_match_priority=0)],
        extraction_mode="first_match",  # else any fragment that parses would stand for the whole
    )
    return forms


def _any_equal(gold: list[Any], given: list[Any], limit: int) -> bool:
    """Each side is an expression, its text, or both. One pair that matches outweighs an error in another."""
    failure = None
    for pair in product(reversed(gold), reversed(given)):  # texts first: they cost nothing
        try:
            if _strictly(library.verify, limit, *pair):
                return True
        except Exception as error:
            failure = error
    if failure:
        raise failure
    return False


def _strictly(function: Callable[..., Any], seconds: int, *arguments: Any, **settings: Any) -> Any:
    """Call math-verify so that nothing is swallowed. It keeps time by a signal, which only the main thread gets."""
    limit = seconds if threading.current_thread() is threading.main_thread() else None
    settings["parsing_timeout" if function is library.parse else "timeout_seconds"] = limit
    began = time.monotonic()
    try:
        result = function(*arguments, raise_on_error=True, **settings)
        # An alarm that goes off in a finaliser or a bare `except` is swallowed, and may leave a wrong result.
        if limit is None or time.monotonic() - began < limit:
            return result
    except TimeoutException:
        pass
    raise TimeoutError(f"math-verify's {function.__name__} took more than {limit} s (config key 'time_limit')")
