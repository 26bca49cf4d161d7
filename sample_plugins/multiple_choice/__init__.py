"""1 if the last choice that the completion states is the right one, else 0."""

from typing import Any

from rewardhost import FinalText, reward

from .choices import Choices
from .reading import stated_choice


@reward(adds={"extracted": "str?"}, options={})
def multiple_choice(completion: FinalText, answer: Any, choices: Any = None, truncated: bool = False) -> dict[str, Any]:
    options = Choices(choices)
    right = options.right_ones(answer)
    chosen = None if truncated else stated_choice(completion, options)
    return {"reward": float(chosen in right), "extracted": chosen}
