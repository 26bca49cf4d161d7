"""Prints the summary of a run."""

import sys
from typing import TextIO

from rewardhost.data.output import STDOUT
from rewardhost.data.rows import Row

from .terminal import count, figure, say, say_json, share, table

_BAR_WIDTH = 30


def print_report(report: Row, as_json: bool, output: str | None, stdout: TextIO) -> None:
    file = sys.stderr if output in STDOUT else stdout
    if as_json:
        say_json(report, file)
    else:
        say(_as_text(report, "█" if file.encoding.lower().startswith("utf") else "#"), file)


def _as_text(report: Row, block: str) -> str:
    """A lone step that is the total is shown once."""
    steps = report["steps"]
    if len(steps) == 1:
        [(name, step)] = steps.items()
        if all(step[key] == report[key] for key in step.keys() - {"seconds"}):
            spent = f"{report['seconds']:.2f} s, {step['seconds']:.2f} s of it in the plugin"
            return _section_text(name, report, spent, block)
    sections = [*steps.items(), ("total", report)]
    return "\n\n".join(_section_text(name, part, f"{part['seconds']:.2f} s", block) for name, part in sections)


def _section_text(name: str, section: Row, spent: str, block: str) -> str:
    rows = section["rows"]
    bars = [(_span(bar), bar["rows"]) for bar in section["histogram"]]
    bars += [("none", section["none"])] * bool(section["none"])
    tallest = max((number for _, number in bars), default=1)
    drawn = [
        [span, block * -(-number * _BAR_WIDTH // tallest), f"{number:,}", share(number, rows)] for span, number in bars
    ]
    lines = [
        f"{name}: {count(rows, 'row')}, mean {figure(section['mean'])} ({spent})",
        table(drawn, right=(0, 2, 3), indent="  "),
    ]
    if groups := section.get("groups"):
        equal, total = groups["all_equal"], groups["count"]
        lines.append(f"  groups: {equal:,} of {total:,} ({share(equal, total)}) have rewards that are all equal")
    if labels := section.get("labels"):
        agree, total = labels["agree"], labels["compared"]
        wrong = count(labels["false_positives"], "false positive"), count(labels["false_negatives"], "false negative")
        lines.append(f"  labels: {agree:,} of {total:,} ({share(agree, total)}) agree; {wrong[0]}, {wrong[1]}")
    for kind, faults in section["faults"].items():
        first = faults["first"]
        place = f"line {first['line']}" if "line" in first else f"row {first['row']}"
        lines.append(f"  faults: {faults['count']:,} {kind}, first at {place}: {_gist(first['message'])}")
    return "\n".join(filter(None, lines))


def _span(bar: Row) -> str:
    return f"{bar['low']:.7g}" if bar["low"] == bar["high"] else f"{bar['low']:.7g} to {bar['high']:.7g}"


def _gist(message: str) -> str:
    """A message's first line and its last few: the ends of a traceback."""
    lines = [line if len(line) <= 200 else f"{line[:200]}..." for line in message.splitlines()]
    return "\n    ".join(lines if len(lines) <= 8 else [lines[0], "...", *lines[-6:]])
