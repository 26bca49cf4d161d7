"""Paths and waits that tests share."""

import json
import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PLUGINS = ROOT / "tests" / "plugins"
SHARED = Path(os.environ.get("REWARDHOST_SHARED", ROOT.parent / "shared"))


def require(condition, reason):
    """Skip where something is absent, except in CI, where everything must run."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def read_rows(path):
    with open(path, "rb") as lines:
        return [json.loads(line) for line in lines]


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.01)
    return result


def alive(pid):
    """Whether a process exists and is no zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
