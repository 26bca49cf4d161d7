"""1 if the final text equals a right answer, else 0."""

import re
import string
from typing import Any

from rewardhost import ConfigError, FinalText, reward

from .answers import right_answers

OPTIONS = {
    "normalize": '"trim" drops the white space at both ends; "squad" also letter case, punctuation and articles.'
}

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def rewardhost_setup(config: dict[str, Any]) -> None:
    if config.get("normalize", "trim") not in ("trim", "squad"):
        raise ConfigError("""config key 'normalize' should be "trim" or "squad\"""")


@reward(options=OPTIONS)
def exact_match(
    completion: FinalText, answer: str | list[str], config: dict[str, Any], truncated: bool = False
) -> float:
    golds = right_answers(answer)
    given = "" if truncated else completion.strip(string.whitespace)
    if config.get("normalize") == "squad":
        return float(any(_equal_as_squad(given, gold) for gold in golds))
    return float(given in golds)


def _equal_as_squad(given: str, gold: str) -> bool:
    if words := _squad_words(gold):
        return _squad_words(given) == words
    # Nothing is left of an answer such as "A", so that an empty reply would match it.
    return given.lower() in (gold.lower(), gold.lower() + ".")


def _squad_words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()
