"""Scores a completion by its length in bytes, unless the completion names a way to misbehave."""

import ctypes
import os
import re
import signal
import sys
import time

from rewardhost import BadInput, reward

hoard = []


def deaf():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    while True:
        pass


def bad_input():
    raise BadInput("no gold here")


def last_words():
    print("my last words", file=sys.stderr)
    os.abort()


def greedy():
    while True:
        hoard.append(bytearray(16 << 20))


MOODS = {
    "raise": lambda: 1 / 0,
    "input": bad_input,
    "none": lambda: None,
    "nan": lambda: float("nan"),
    "inf": lambda: float("-inf"),
    "sleep": lambda: time.sleep(1000),
    "regex": lambda: re.match(r"(a+)+$", "a" * 80 + "b"),
    "stuck in c": lambda: ctypes.PyDLL(None).sleep(1000),
    "deaf": deaf,
    "segfault": lambda: ctypes.string_at(0),
    "abort": last_words,
    "sys.exit": lambda: sys.exit(3),
    "exit": lambda: os._exit(7),
    "exit 0": lambda: os._exit(0),
    "memory": greedy,
    "pid": os.getpid,
    "nap": lambda: time.sleep(0.05) or os.getpid(),
}


@reward(adds={"echo": str}, options={"scale": "what lengths are multiplied by"})
def moody(completion: str, config, bonus: float = 0.0):
    if completion in MOODS:
        return MOODS[completion]()
    size = len(completion.encode(errors="surrogatepass"))
    return {"reward": size * config.get("scale", 1) + bonus, "echo": completion}


def rewardhost_call(method, payload):
    if method != "echo":
        raise LookupError(f"no method {method}")
    return payload
