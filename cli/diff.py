"""`rewardhost diff`: prints the rows whose reward changed between two scored files."""

from itertools import repeat
from typing import Any

from rewardhost.data.rows import Row, encode

from .terminal import count, figure, tail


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
    return "\n\n".join([*blocks, verdict])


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
