"""A reward from 0 up to 1 that depends only on the prompt and the completion."""

import hashlib
import json

from rewardhost import reward


@reward
def mock_reward(prompt: str, completion: str) -> float:
    digest = hashlib.sha256(json.dumps([prompt, completion]).encode()).digest()
    return int.from_bytes(digest[:4]) / 2**32
