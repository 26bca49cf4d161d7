"""DAPO's soft penalty on length: 0 up to `limit - buffer` tokens, falling evenly to -1 at `limit`, and -1 past it."""

from typing import Any

from rewardhost import ConfigError, reward

OPTIONS = {
    "limit": "The most tokens that a completion may have. Required.",
    "buffer": "Over how many tokens before the limit the penalty grows. Required; 0 makes it a step.",
}


def rewardhost_setup(config: dict[str, Any]) -> None:
    for key in OPTIONS:
        if type(tokens := config.get(key)) is not int or tokens < 0:
            came = f"is {tokens!r}" if key in config else "is missing"
            raise ConfigError(
                f"config key {key!r} should be a number of tokens, as in {{ limit = 4096, buffer = 1024 }}, but {came}"
            )
    if config["buffer"] > config["limit"]:
        raise ConfigError("config key 'buffer' is a part of 'limit', and cannot be larger")


@reward(options=OPTIONS)
def overlong(completion_ids: list[int], config: dict[str, int]) -> float:
    over = len(completion_ids) - (config["limit"] - config["buffer"])
    if over <= 0:
        return 0.0
    return -1.0 if over > config["buffer"] else -over / config["buffer"]
