"""`rewardhost diff`: prints the rows whose reward changed between two scored files."""

from itertools import repeat
from typing import Any

from rewardhost.data.rows import Row, encode
from rewardhost.insight.wording import count, figure

from .terminal import table, tail

_GROUP_CHANGES = {"reordered": "reordered", "now_flat": "now flat", "was_flat": "no longer flat"}


def as_text(report: Row, width: int) -> str:
    blocks = [_change_text(change, width) for change in report["changes"]]
    if not report["changed"]:
        return f"No reward changed in {count(report['rows'], 'row')}."
    kinds = {"up": "up", "down": "down", "now_none": "lost a reward", "was_none": "gained a reward"}
    tally = ", ".join(f"{report[key]:,} {words}" for key, words in kinds.items() if report[key])
    verdict = f"{report['changed']:,} of {count(report['rows'], 'row')} changed: {tally}."
    verdict += f" Mean {figure(report['old_mean'])} -> {figure(report['new_mean'])}."
    if len(blocks) < report["changed"]:
        verdict += f" --limit shows more than these {len(blocks)}."
    if groups := report.get("groups"):
        return "\n\n".join([*blocks, *map(_group_text, groups["changes"]), f"{verdict}\n{_rankings_text(groups)}"])
    return "\n\n".join([*blocks, verdict])


def _rankings_text(groups: Row) -> str:
    if not groups["changed"]:
        return f"No ranking changed in {count(groups['count'], 'group')}."
    tally = ", ".join(f"{groups[key]:,} {words}" for key, words in _GROUP_CHANGES.items() if groups[key])
    return f"The ranking changed in {groups['changed']:,} of {count(groups['count'], 'group')}: {tally}."


def _group_text(change: Row) -> str:
    rows = [
        [f"line {line}", figure(old), "->", figure(new)]
        for line, old, new in zip(change["lines"], change["old"], change["new"], strict=True)
    ]
    heading = (
        f"the group of line {change['lines'][0]}, {count(change['rows'], 'row')}: {_GROUP_CHANGES[change['kind']]}"
    )
    return f"{heading}\n{table(rows, right=[1], indent='  ')}"


def _change_text(change: Row, width: int) -> str:
    old, new = map(figure, (change["old"], change["new"]))
    lines = [f"line {change['line']}: " + (f"{old} -> {new}" if old != new else f"{change['old']} -> {change['new']}")]
    row = change["row"]
    for name in [name for name in ("completion", "answer") if name in row and "completion" in row] or list(row)[:4]:
        if name not in change["columns"]:
            lines.append(f"  {name}: {_brief(row[name], max(width - len(name) - 12, 20))}")
    for name, values in change["columns"].items():
        # Not what merely repeats the heading, as a lone step's reward does.
        if not set(map(repr, values)) <= {repr(change["old"]), repr(change["new"]), "None"}:
            lines.append(f"  {name}: {' -> '.join(map(_brief, values, repeat(width // 2)))}")
    return "\n".join(lines)


def _brief(value: Any, width: int) -> str:
    if isinstance(value, dict) and value.keys() >= {"kind", "message"}:
        value = f"{value['kind']}: {value['message']}"
    return "none" if value is None else tail(value if isinstance(value, str) else encode(value).decode(), width)
