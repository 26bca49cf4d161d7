"""Runs cluster_cases.py, which starts Ray, in a namespace without a network."""

import sys

import pytest
from support import ROOT

from . import offline

pytestmark = pytest.mark.heavy


def test_on_a_real_cluster():
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", ROOT / "tests" / "ray" / "cluster_cases.py"]
    done = offline.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
