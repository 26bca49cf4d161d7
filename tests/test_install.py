"""The main job works from an installed copy, far from the checkout."""

import subprocess
import sys

import pytest
from support import ROOT, read_rows

pytestmark = pytest.mark.install


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_scores_gsm8k(source, data, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "venv")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "-q", ROOT, "clone")
        run(sys.executable, "-m", "build", "--outdir", "dist", "clone")  # through an sdist
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run("venv/bin/pip", "install", "-q", requirement)

    labels = [row["label"] for row in read_rows(data / "gsm8k.jsonl")]
    for backend in ([], ["--backend", "sidecar"]):
        plugin = ["--plugin", "builtin:numeric_answer", *backend]
        run("venv/bin/rewardhost", "score", data / "gsm8k.jsonl", *plugin, "-o", "scored.jsonl")
        assert [row["reward"] for row in read_rows(tmp_path / "scored.jsonl")] == labels

    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    assert (site / "rewardhost" / "py.typed").exists()
    assert not any((site / name).exists() for name in ("host", "env", "backends", "cli"))
    for folder in (link.name for link in (ROOT / "src" / "rewardhost").iterdir() if link.is_symlink()):
        for name in run("git", "-C", ROOT, "ls-tree", "-r", "--name-only", "HEAD", folder).splitlines():
            assert (site / "rewardhost" / name).exists(), name
