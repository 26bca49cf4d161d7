"""1 if the completion equals the answer after trimming ASCII whitespace, else 0."""

from rewardhost import BadInput, reward

WHITESPACE = " \t\n\v\f\r"


@reward
def exact_match(completion: str, answer: str) -> float:
    gold = answer.strip(WHITESPACE)
    if not gold:
        raise BadInput("the gold answer is empty")
    return float(completion.strip(WHITESPACE) == gold)
