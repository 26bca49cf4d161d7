"""The Python rewards that the sidecar and its peers are timed on."""

import asyncio
import ctypes
import os
import time


def trivial(completion: str, answer: str) -> float:
    return float(completion.endswith(answer))


def millisecond(completion: str, answer: str) -> float:
    until = time.thread_time() + 0.001
    while time.thread_time() < until:
        pass
    return trivial(completion, answer)


def ten_milliseconds_a_call(completions: list[str], answer: list[str]) -> list[float]:
    time.sleep(0.01)
    return list(map(trivial, completions, answer))


def waits(completion: str) -> float:
    time.sleep(0.3)
    return len(completion)


async def judge(completion: str, answer: str) -> float:
    await asyncio.sleep(0.5)
    return trivial(completion, answer)


def faulty(completion: str) -> float:
    """The number that the completion spells, unless it names a fault."""
    match completion:
        case "raises":
            raise ValueError(completion)
        case "hangs":
            time.sleep(3600)
        case "segfaults":
            ctypes.string_at(0)
        case "exits":
            os._exit(1)
    return float(completion)
