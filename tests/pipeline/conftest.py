import json

import pytest

from rewardhost.pipeline import Step

# Each call of `called(...)` leaves a line in the plugin's own log.
PREAMBLE = """\
import json, os, random, time
from rewardhost import BadInput, reward

def called(value):
    with open(__file__ + ".calls", "a") as log:
        log.write(json.dumps(value) + "\\n")

def flag(name):
    return os.path.exists(os.path.join(os.path.dirname(__file__), name))

"""


@pytest.fixture(autouse=True)
def runs_folder(tmp_path, monkeypatch, cache):
    """Each test has its own runs, and shares the compiled libraries."""
    (cache / "libraries").mkdir(exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "libraries").symlink_to(cache / "libraries")
    monkeypatch.setenv("REWARDHOST_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "runs"


@pytest.fixture
def plugin(write):
    """A plugin file with this source, after the preamble."""

    def plugin(name, source):
        path = write(f"{name}.py", source)
        path.write_text(PREAMBLE + path.read_text())
        return path

    return plugin


@pytest.fixture
def step(plugin):
    """A step of a per-row reward: `step("a", "x: int", "x + 1")`. It logs its first argument."""

    def step(name, parameters, result, adds=None, **settings):
        path = plugin(
            name,
            f"""
            @reward(adds={adds!r})
            def score({parameters}):
                called({parameters.split(",")[0].split(":")[0]})
                return {result}
            """,
        )
        return Step(name, path, **{"backend": "python", **settings})

    return step


@pytest.fixture
def calls(tmp_path):
    """What a plugin has logged since the last look."""

    def calls(name):
        log = tmp_path / f"{name}.py.calls"
        lines = log.read_text().splitlines() if log.exists() else []
        if lines:  # else the plugin may have opened the log, and be about to write
            log.unlink()
        return list(map(json.loads, lines))

    return calls
