"""`rewardhost report` on a million rows of a training run: its time, its memory, and the page that it gives."""

import json
import os
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec

from rewardhost.data.output import render
from rewardhost.data.rows import Rows
from rewardhost.pipeline import Pipeline, Step

from .bench_cli import REWARDHOST, output_of, python
from .harness import Result, read

ROWS = 1_000_000
GROUP, BATCH = 8, 1000
STEPS = [
    Step("correct", "builtin:numeric_answer", on_fault="skip"),  # one gold answer in twenty is no number
    Step("repetition", "builtin:repetition", weight=0.05),
]

# A child's peak memory starts at that of the process it was forked from, so a small one starts it.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
printed = subprocess.check_output(sys.argv[1:], text=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6, printed)
"""
_ALL_DRAWN = """async () => {
    while (document.querySelector(".plot:not(:has(.main-svg))")) await new Promise((done) => setTimeout(done, 10));
}"""


def scored_rows() -> list[dict[str, Any]]:
    rows = read("math_groups.jsonl")
    with Pipeline(STEPS) as pipeline:
        scores = pipeline.score({name: [row[name] for row in rows] for name in ("prompt", "completion", "answer")})
    return list(map(json.loads, render(Rows(range(len(rows)), rows), scores, set()).splitlines()))


def write_scored(path: Path) -> None:
    """Real groups of replies, drawn at random for each of a thousand training steps."""
    scored, draw, encode = scored_rows(), random.Random(0), msgspec.json.Encoder().encode_lines
    with open(path, "wb") as file:
        for start in range(0, ROWS, GROUP):
            first = draw.randrange(0, len(scored), GROUP)
            about = {"training_step": start // BATCH, "group": f"g{start}", "data_source": f"set {first % 5}"}
            group = scored[first : first + GROUP]
            file.write(encode([about | {"truncated": draw.random() < 0.02} | row for row in group]))


def write_run(run: str) -> None:
    rows = read("math_groups.jsonl")
    batch = {name: [row[name] for row in rows] for name in ("completion", "answer")}
    with Pipeline(STEPS, run=run) as pipeline:
        for start in range(0, ROWS, len(rows)):
            pipeline.score(batch | {"prompt": [f"{start}. {row['prompt']}" for row in rows]})


def reporting(work: str, source: Path | str, page: Path) -> Iterator[Result]:
    command = [REWARDHOST, "report", source, "-o", page, "--json"]
    seconds, peak, printed = output_of(python(_MEASURE, *command)).split(maxsplit=2)
    summary = json.loads(printed)["summary"]
    assert (summary["rows"], summary["steps"]["repetition"]["groups"]["count"]) == (ROWS, ROWS // GROUP)
    yield Result(f"`report`, {work}", "the limit", float(seconds), 30, "s", at_most=1)
    yield Result("the same, peak memory", "the limit", float(peak), 500, "MB", at_most=1)
    yield Result("the same, size of the page", "the limit", page.stat().st_size / 1e6, 20, "MB", at_most=1)


def opening(page: Path) -> Iterator[Result]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        raise SystemExit("this benchmark needs chromium on PATH")
    loaded, drawn = [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        for _ in range(5):
            with browser.new_page() as tab:  # each has a context of its own, so nothing is cached
                began = time.perf_counter()
                tab.goto(page.as_uri())
                loaded.append(time.perf_counter() - began)
                tab.evaluate(_ALL_DRAWN)
                drawn.append(time.perf_counter() - began)
                assert tab.locator(".finding").count() and tab.locator(".plot").count() > 5
    for work, seconds in [
        ("opening that page in Chromium", loaded),
        ("its page, until every chart is drawn", drawn),
    ]:
        yield Result(work, "the limit", statistics.median(seconds), 2, "s", at_most=1)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, REWARDHOST_CACHE_DIR=name):
        scored, page = Path(name, "scored.jsonl"), Path(name, "report.html")
        write_scored(scored)
        yield from reporting(f"a scored file of a million rows ({scored.stat().st_size / 1e9:.1f} GB)", scored, page)
        yield from opening(page)
        scored.unlink()
        write_run("million")
        yield from reporting("a run of a million rows", "million", page)
