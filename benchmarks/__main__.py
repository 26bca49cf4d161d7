"""Runs each `bench_GROUP.py`, whose `run()` yields results, and prints them as Markdown tables."""

import importlib
import sys
from pathlib import Path

from .report import HEADER, line

for group in sys.argv[1:] or sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py")):
    print(f"\n### {group}\n\n{HEADER}")
    for result in importlib.import_module(f"benchmarks.bench_{group}").run():
        print(line(result), flush=True)
