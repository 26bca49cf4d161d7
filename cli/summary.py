"""Prints the summary of a run."""

import sys
from typing import TextIO

from rewardhost.data.output import STDOUT
from rewardhost.data.readers import spelled_place
from rewardhost.data.rows import Row
from rewardhost.insight.histogram import Bar
from rewardhost.insight.wording import count, figure, share

from .terminal import say, say_json, table, tail

_BAR_WIDTH = 30
_MOST_PLACES = 10


def print_report(report: Row, as_json: bool, output: str | None, stdout: TextIO) -> None:
    file = sys.stderr if output in STDOUT else stdout
    if as_json:
        say_json(report, file)
    else:
        say(_as_text(report, "█" if file.encoding.lower().startswith("utf") else "#"), file)


def _as_text(report: Row, block: str) -> str:
    blocks = _section_texts(report, block)
    if report.get("groups", {}).get("count"):
        blocks.append(_groups_text(report))
    if passed := report.get("passed_over"):
        nouns = {"blank": "blank row", "header": "repeated header"}
        blocks.append("passed over: " + ", ".join(count(passed[kind], nouns[kind]) for kind in sorted(passed)))
    if "by" in report:
        blocks.append(_by_text(report))
    return "\n\n".join(blocks)


def _section_texts(report: Row, block: str) -> list[str]:
    """A lone step that is the total is shown once."""
    steps = report["steps"]
    if len(steps) == 1:
        [(name, step)] = steps.items()
        if all(step[key] == report[key] for key in step.keys() - {"seconds", "groups"}):
            spent = f"{report['seconds']:.2f} s, {step['seconds']:.2f} s of it in the plugin"
            return [_section_text(name, report, spent, block)]
    sections = [*steps.items(), ("total", report)]
    return [_section_text(name, part, f"{part['seconds']:.2f} s", block) for name, part in sections]


def _section_text(name: str, section: Row, spent: str, block: str) -> str:
    rows = section["rows"]
    bars = [(str(Bar(**bar)), bar["rows"]) for bar in section["histogram"]]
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
        if split := _outcomes_text(groups["flat"]):
            lines.append(f"    of those, {split}")
    if labels := section.get("labels"):
        agree, total = labels["agree"], labels["compared"]
        wrong = count(labels["false_positives"], "false positive"), count(labels["false_negatives"], "false negative")
        lines.append(f"  labels: {agree:,} of {total:,} ({share(agree, total)}) agree; {wrong[0]}, {wrong[1]}")
        lines += [_places_text(labels, kind) for kind in ("false_positive", "false_negative")]
    for kind, faults in section["faults"].items():
        first = faults["first"]
        lines.append(
            f"  faults: {faults['count']:,} {kind}, first at {spelled_place(first)}: {_gist(first['message'])}"
        )
    return "\n".join(filter(None, lines))


def _outcomes_text(groups: Row) -> str:
    kinds = ("all_right", "all_wrong", "mixed")
    return ", ".join(f"{groups[kind]:,} {kind.replace('_', ' ')}" for kind in kinds if groups[kind])


def _places_text(labels: Row, kind: str) -> str:
    unit = "line" if f"{kind}_lines" in labels else "row"
    if not (places := labels[f"{kind}_{unit}s"][:_MOST_PLACES]):
        return ""
    if files := labels.get(f"{kind}_files"):
        places = [f"{place} of {file}" for place, file in zip(places, files, strict=False)]
    more = labels[f"{kind}s"] - len(places)
    listed = ", ".join(map(str, dict.fromkeys(places))) + f" and {more:,} more" * bool(more)
    plural = "s" * (len(places) > 1)
    return f"    {kind.replace('_', ' ')}{plural} at {unit}{plural} {listed}"


def _groups_text(report: Row) -> str:
    groups, right = report["groups"], report["right"]
    checkers = " or ".join(right["steps"])
    judge = "the labels" if right["labelled"] else checkers
    lines = [f"{count(groups['count'], 'group')}: {_outcomes_text(groups) or 'none checked'}, going by {judge}"]
    for name, step in report["steps"].items():
        if decided := step["groups"]["decided"]:
            lines.append(f"  {name} decides the ranking of {decided:,}{_length_text(step['groups'])}")
    if groups["hidden_flat"]:
        lines.append(f"  {groups['hidden_flat']:,} would be flat by {checkers} alone")
    if groups["inverted"]:
        lifts = {name: step["groups"]["inverted"] for name, step in report["steps"].items()}
        causes = ", ".join(f"{name} in {lifted:,}" for name, lifted in lifts.items() if lifted)
        lines.append(f"  a wrong reply outranks a right one in {groups['inverted']:,}, lifted by {causes}")
    if groups["single"]:
        lines.append(f"  only one reply has a reward in {groups['single']:,}")
    return "\n".join(lines)


def _length_text(groups: Row) -> str:
    correlation = groups["length_correlation"]
    return "" if correlation is None else f", where advantage correlates with length at {correlation:+.2f}"


def _by_text(report: Row) -> str:
    def percent(part: float | None) -> str:
        return "none" if part is None else share(part, 1)

    def cells(part: Row) -> list[tuple[str, str]]:
        found = [(report["by"]["column"], tail(part["value"], 80)), ("rows", f"{part['rows']:,}")]
        found.append(("mean", figure(part["mean"])))
        found += [(name, figure(mean)) for name, mean in part["steps"].items() if len(part["steps"]) > 1]
        found += [("right", percent(part["right_share"])), ("faults", f"{part['faulted']:,}")]
        if report["length"]["mean"] is not None:
            found.append((report["length"]["unit"], "none" if part["length"] is None else f"{part['length']:,.0f}"))
        if report["truncated_share"] is not None:
            found.append(("truncated", percent(part["truncated_share"])))
        if groups := part.get("groups"):
            found.append(("flat groups", f"{groups['all_equal']:,} of {groups['count']:,}"))
        return found

    rows = [cells(part) for part in report["by"]["values"]]
    heads = [head for head, _ in rows[0]] if rows else [report["by"]["column"]]
    return table([heads, *([cell for _, cell in row] for row in rows)], right=range(1, len(heads)))


def _gist(message: str) -> str:
    """A message's first line and its last few: the ends of a traceback."""
    lines = [line if len(line) <= 200 else f"{line[:200]}..." for line in message.splitlines()]
    return "\n    ".join(lines if len(lines) <= 8 else [lines[0], "...", *lines[-6:]])
