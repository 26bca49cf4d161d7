"""Among a prompt's correct completions, 1 for the shortest down to 0.5 for the longest. A wrong one gets 0.

`correct` may be a column of the data, or the name of an earlier step.
"""

from collections import defaultdict
from typing import Any


def rewardhost_describe() -> dict[str, Any]:
    # With group_by, the host may spread a batch over workers, but keeps each prompt's rows together.
    return {"reads": {"prompt": object, "completion": str, "correct": float}, "adds": {}, "group_by": "prompt"}


def rewardhost_score(batch: dict[str, list[Any]], rows: int) -> list[float]:
    groups: dict[str, dict[int, int]] = defaultdict(dict)
    for row in range(rows):
        if batch["correct"][row] > 0:
            groups[repr(batch["prompt"][row])][row] = len(batch["completion"][row])

    rewards = [0.0] * rows
    for lengths in groups.values():
        shortest, longest = min(lengths.values()), max(lengths.values())
        for row, length in lengths.items():
            rewards[row] = 1 - 0.5 * (length - shortest) / max(longest - shortest, 1)
    return rewards
