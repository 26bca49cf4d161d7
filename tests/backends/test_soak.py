import runpy

from support import ROOT

soak = runpy.run_path(str(ROOT / "benchmarks" / "soak.py"))["soak"]


def test_a_short_soak():
    found = soak(40_000, 24, timeout=0.5, seed=1)
    assert (found.wrong, found.faults) == (0, 24)
    assert max(found.processes) <= 4  # two workers, each with its keeper
    assert max(found.descriptors) - min(found.descriptors) <= 10  # five for each worker
