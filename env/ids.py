"""Fresh ULIDs, a batch at a time."""

import os
import time

from ulid import ULID
from ulid.base32 import ENCODE

_ENDINGS = [first + second for first in ENCODE for second in ENCODE]


def fresh_ids(count: int) -> list[str]:
    """They share a time, and count up from a random number, as the ULID specification allows."""
    # Not `ULID()`: it also counts up within a millisecond, and would land on the ids of the batch before.
    first = (time.time_ns() // 1_000_000 << 80) | int.from_bytes(os.urandom(9)) >> 2 << 10
    ids: list[str] = []
    for offset in range(0, count, len(_ENDINGS)):
        stem = str(ULID.from_int(first + offset))[:-2]
        ids += [stem + ending for ending in _ENDINGS[: count - offset]]
    return ids
