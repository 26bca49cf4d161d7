"""Runs each `bench_GROUP.py`, whose `run()` yields results or lines of Markdown, and prints them."""

import argparse
import importlib
import itertools
import subprocess
import sys
from pathlib import Path

from . import report

GROUPS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default, all")
parser.add_argument("--publish", action="store_true", help="write the chosen figures and the chart into docs/")
arguments = parser.parse_args()

if len(groups := arguments.groups or GROUPS) > 1:
    # A process for each, so that none is slowed by what another imported.
    for group in groups:
        subprocess.run([sys.executable, "-m", "benchmarks", group, *["--publish"] * arguments.publish], check=True)
else:
    print(f"\n## {groups[0]}\n")
    printed, kept = itertools.tee(importlib.import_module(f"benchmarks.bench_{groups[0]}").run())
    for line in report.lines(printed):
        print(line, flush=True)
    if arguments.publish:
        report.publish(groups[0], kept)
