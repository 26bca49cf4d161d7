import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

MATH_CONFIG = """
[[step]]
name = "math"
plugin = "builtin:math"
[[step]]
name = "repetition"
plugin = "builtin:repetition"
weight = 0.05
"""


def rewardhost(folder, *arguments, status=0, stdin=None):
    command = [sys.executable, "-m", "rewardhost.cli", *arguments]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr and "RuntimeWarning" not in done.stderr, done.stderr
    return done


@dataclass
class Page:
    path: Path
    printed: str

    def __post_init__(self):
        held = re.findall(r'<script type="application/json" id="\w+">(.*?)</script>', self.path.read_text(), re.DOTALL)
        self.figures, self.rows = (json.loads(text, parse_constant=pytest.fail) for text in held)
        self.summary = self.figures["summary"]
        self.findings = [finding["title"] for finding in self.figures["findings"]]

    def selected(self, **values):
        """The sampled rows that have these values of facets."""
        facets = self.figures["facets"]
        codes = {list(facets).index(key): facets[key]["values"].index(value) for key, value in values.items()}
        return [row for row in self.rows if all(row["facets"][index] == code for index, code in codes.items())]


@pytest.fixture
def command(tmp_path):
    return lambda *arguments, **options: rewardhost(tmp_path, *arguments, **options)


@pytest.fixture
def save(tmp_path):
    def save(rows, name="scored.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return save


@pytest.fixture
def report(command, save, tmp_path):
    """Of a file, a run, or a list of scored rows."""

    def report(source, *options, **more):
        done = command("report", save(source) if isinstance(source, list) else source, "-o", "r.html", *options, **more)
        return Page(tmp_path / "r.html", done.stdout)

    return report


@pytest.fixture
def scored():
    """A row as `score -o` writes it, from each step's reward."""

    def scored(steps, weights=None, added=None, fault=None, **inputs):
        total = sum((weights or {}).get(name, 1) * (reward or 0) for name, reward in steps.items())
        results = {"reward": None if fault else total, **steps, **(added or {}), "fault": fault}
        return {"completion": "text"} | inputs | results

    return scored


@pytest.fixture(scope="session")
def math_groups(data, tmp_path_factory):
    """Real groups under a small repetition penalty: the summary that `score` gave, and the report."""
    folder = tmp_path_factory.mktemp("math_groups")
    (folder / "run.toml").write_text(MATH_CONFIG)
    options = ["--group-by", "prompt", "--label", "label", "--by", "label"]
    scoring = ["score", data / "math_groups.jsonl", "--config", "run.toml", "-o", "scored.jsonl", "--json"]
    summary = json.loads(rewardhost(folder, *scoring, *options).stdout)
    return summary, Page(
        folder / "r.html", rewardhost(folder, "report", "scored.jsonl", "-o", "r.html", *options).stdout
    )
