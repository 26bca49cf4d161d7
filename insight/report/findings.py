"""The few things that a reader should know first, in plain words."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from rewardhost.data.rows import Row

from ..analysis import Analysis
from ..groups import Groups
from ..partition import known
from ..wording import count, figure, share
from .curves import Curves

Level = Literal["problem", "warning", "note"]
_MOST = 5


class Finding(NamedTuple):
    level: Level
    title: str
    detail: str
    rows: dict[str, int]
    """The facets' values that select the rows behind it."""


def findings(summary: Row, analysis: Analysis, curves: Curves) -> list[Finding]:
    found = [*_rankings(summary), *_length_bias(analysis, analysis.groups)] if analysis.groups else []
    found += [*_faults(summary, analysis), *_trends(curves, analysis)]
    found += [*_labels(summary), *_truncation(summary, analysis), *_dead_ends(summary)]
    return sorted(found, key=lambda finding: get_args(Level).index(finding.level))[:_MOST]


def _of(part: int, whole: int, noun: str) -> str:
    return f"{part:,} of {count(whole, noun)}"


def _named(step: str) -> str:
    """Marked, since a step may be called "correct" or "short"."""
    return f"`{step}`"


def _leader(summary: Row, key: str) -> tuple[str, int]:
    """The step with the most groups of some kind."""
    steps = ((name, step["groups"][key]) for name, step in summary["steps"].items())
    return max(steps, key=lambda step: step[1], default=("", 0))


def _faults(summary: Row, analysis: Analysis) -> Iterator[Finding]:
    rows, faulted = summary["rows"], summary["faulted"]
    if faulted:
        kind, faults = max(summary["faults"].items(), key=lambda entry: entry[1]["count"])
        first = faults["first"]
        cause = first["message"].strip().rpartition("\n")[2][:200]
        detail = f"The commonest kind is {kind}, first in {_named(first['step'] or 'reward')}: {cause}"
        level: Level = "problem" if faulted >= rows / 100 else "warning"
        yield Finding(level, f"{_of(faulted, rows, 'row')} faulted", detail, {"faulted": 0})
    skipped = int((~known(analysis.total) & ~analysis.faulted).sum())
    if skipped >= rows / 100 and summary["none"] < rows:
        title = f"{_of(skipped, rows, 'row')} got no reward"
        yield Finding("warning", title, "No step applied to them.", {"reward:reward": len(summary["histogram"])})


def _rankings(summary: Row) -> Iterator[Finding]:
    groups, checker = summary["groups"], " or ".join(map(_named, summary["right"]["steps"]))
    if inverted := groups["inverted"]:
        step, lifted = _leader(summary, "inverted")
        detail = "Training prefers the wrong reply there."
        detail += f" It is {_named(step)} that lifts it in {lifted:,} of them." * bool(lifted)
        title = f"A wrong reply outranks a right one in {_of(inverted, groups['mixed'], 'mixed group')}"
        yield Finding("problem" if inverted >= groups["mixed"] / 20 else "warning", title, detail, {"inverted": 0})
    if (hidden := groups["hidden_flat"]) and hidden >= groups["count"] / 5:
        step, decided = _leader(summary, "decided_hidden_flat")
        title = f"{_of(hidden, groups['count'], 'group')} would be flat but for {_named(step)}"
        title += " and other steps" * (decided < hidden)
        detail = (
            f"Their replies all get the same from {checker}, so their ranking is not about being right. "
            "GRPO scales a group's rewards by their spread, so a small weight teaches as much there as a large one."
        )
        yield Finding("problem" if hidden >= groups["count"] / 2 else "warning", title, detail, {"hidden": 0})
    if (flat := groups["all_equal"]) and flat >= groups["count"] * 0.3:
        split = groups["flat"]
        title = f"{_of(flat, groups['count'], 'group')} are flat, and teach nothing"
        detail = f"Their replies all get one reward: {split['all_right']:,} are all right, and "
        detail += f"{split['all_wrong']:,} all wrong."
        detail += f" Only one reply has a reward in {groups['single']:,}." * bool(groups["single"])
        yield Finding("problem" if flat >= groups["count"] * 0.8 else "warning", title, detail, {"flat": 0})


def _length_bias(analysis: Analysis, groups: Groups) -> Iterator[Finding]:
    for code, name in enumerate(analysis.steps):
        each = groups.length_correlations[(groups.deciders.codes == code) & known(groups.length_correlations)]
        if len(each) < 8 or abs(mean := each.mean()) < max(0.2, 3 * each.std(ddof=1) / math.sqrt(len(each))):
            continue  # too weak to matter, or within chance
        way = "longer" if mean > 0 else "shorter"
        detail = f"In the {count(len(each), 'group')} that it ranks, advantage correlates with length at {mean:+.2f}."
        if name in analysis.checkers:  # right answers are often the shorter ones, which is no flaw of the reward
            yield Finding("note", f"{_named(name)} favours {way} replies", detail, {"decider": code})
        else:
            yield Finding(
                "warning", f"{_named(name)} teaches the model to write {way} replies", detail, {"decider": code}
            )


def _labels(summary: Row) -> Iterator[Finding]:
    for name in summary["right"]["steps"]:
        labels = summary["steps"].get(name, summary).get("labels")
        if labels and (paid := labels["false_positives"]):
            title = f"{_named(name)} pays {count(paid, 'row')} that the labels call wrong"
            detail = "Unless those labels are mistaken, that is a hole that training can find."
            level: Level = "problem" if paid >= labels["compared"] / 50 else "warning"
            yield Finding(level, title, detail, {f"label:{name}": 0})
        if labels and (missed := labels["false_negatives"]):
            title = f"{_named(name)} does not pay {count(missed, 'row')} that the labels call right"
            detail = f"It agrees with the labels on {share(labels['agree'], labels['compared'])} of the rows."
            many = missed >= labels["compared"] / 50
            yield Finding("warning" if many else "note", title, detail, {f"label:{name}": 1})


def _truncation(summary: Row, analysis: Analysis) -> Iterator[Finding]:
    if (summary["truncated_share"] or 0) >= 0.05:
        truncated = analysis.table["truncated"] == 1
        title = f"{_of(int(truncated.sum()), summary['rows'], 'row')} were cut off"
        detail = f"They reached the limit on length, and {(analysis.right[truncated] == 1).sum():,} count as right."
        yield Finding("warning", title, detail, {"truncated": 0})


def _trends(curves: Curves, analysis: Analysis) -> Iterator[Finding]:
    if not (ends := curves.ends()):
        return
    latest = {"step": curves.points.size - 1}
    means, rights, lengths = ([end[key] for end in ends] for key in ("mean", "right_share", "length"))
    span = "From the first fifth of the run to the last"
    if None not in means:
        # In standard deviations of the reward, it must be large enough to matter and to be no chance.
        least = max(0.2, 3 * math.sqrt(sum(1 / end["rows"] for end in ends)))
        least *= analysis.total[known(analysis.total)].std()
        detail = f"{span}, the mean reward went from {figure(means[0])} to {figure(means[1])}"
        detail += "." if None in rights else f", and right replies from {rights[0]:.0%} to {rights[1]:.0%}."
        if means[0] - means[1] > least > 0:
            yield Finding("problem", "The reward is falling", detail, latest)
        elif means[1] - means[0] > least > 0 and None not in rights and rights[1] <= rights[0] + 0.01:
            yield Finding("problem", "The reward is rising, but no more replies are right", detail, latest)
        elif means[1] - means[0] > least > 0:
            yield Finding("note", "The reward is rising", detail, latest)
    if all(lengths) and max(lengths) >= 1.5 * min(lengths):
        title = f"Replies are getting {'longer' if lengths[1] > lengths[0] else 'shorter'}"
        detail = f"{span}, they went from {lengths[0]:,.0f} to {lengths[1]:,.0f} {analysis.length_unit} on average."
        yield Finding("warning", title, detail, latest)


def _dead_ends(summary: Row) -> Iterator[Finding]:
    """Rewards that never move, and data on which no reply is ever right."""
    for name, step in summary["steps"].items():
        if step["min"] == step["max"] and step["rows"] - step["none"] >= 20:
            title = f"{_named(name)} gives every row {figure(step['min'])}"
            level: Level = "problem" if name in summary["right"]["steps"] else "note"
            yield Finding(level, title, "A reward that never varies teaches nothing.", {f"reward:{name}": 0})
    for code, part in enumerate(summary.get("by", {}).get("values", ())):
        if part["right_share"] == 0 and part["rows"] * (summary["right"]["share"] or 0) >= 10:
            title = f"No reply is right where {summary['by']['column']} is {part['value']}"
            detail = f"Its {count(part['rows'], 'row')} are too hard, or their answers are in a form that is not read."
            yield Finding("warning", title, detail, {"by": code})
