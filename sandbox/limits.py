"""A sandbox's limits, checked."""

import math
import re

from rewardhost import ConfigError

_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def seconds(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ConfigError(f"{name} should be a number of seconds above 0, but is {value!r}")
    return float(value)


def size(name: str, value: object, least: int) -> int:
    found = value
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]i?b)", value.lower())):
        found = int(float(match[1]) * _UNITS[match[2]])
    if type(found) is not int or not least <= found < 2**60:
        raise ConfigError(f'{name} should be at least {least:,} bytes, as a number or like "512MiB", but is {value!r}')
    return found
