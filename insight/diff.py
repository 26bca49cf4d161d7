"""The rows whose reward changed between two scored files."""

import heapq
import math
from collections.abc import Iterator
from itertools import chain, takewhile, zip_longest

from rewardhost.data.readers import DataFile
from rewardhost.data.rows import DataError, Row
from rewardhost.host.errors import show

_Placed = tuple[int, Row]


def compare(old: DataFile, new: DataFile, limit: int) -> Row:
    """Counts of the changes, and the `limit` largest. Gaining or losing a reward is larger than any other."""
    report: Row = dict.fromkeys(("rows", "changed", "up", "down", "now_none", "was_none"), 0)
    sums, scored = [0.0, 0.0], [0, 0]

    def changes() -> Iterator[tuple[float, _Placed, _Placed]]:
        for before, after in zip_longest(_placed(old), _placed(new)):
            if before is None or after is None:
                longer, shorter = (new, old) if before is None else (old, new)
                rows = "1 row" if report["rows"] == 1 else f"{report['rows']:,} rows"
                raise DataError(f"{shorter.name} ends after {rows}, but {longer.name} goes on")
            report["rows"] += 1
            was, now = _reward(old, before), _reward(new, after)
            _check_same_row(new, old.name, before[1], after)
            for side, reward in enumerate((was, now)):
                if reward is not None:
                    sums[side] += reward
                    scored[side] += 1
            if was != now:
                report["changed"] += 1
                if was is None or now is None:
                    report["was_none" if was is None else "now_none"] += 1
                    yield math.inf, before, after
                else:
                    report["up" if now > was else "down"] += 1
                    yield abs(now - was), before, after

    largest = heapq.nlargest(max(limit, 1), changes(), key=lambda change: change[0])[:limit]
    report["old_mean"], report["new_mean"] = (sums[side] / scored[side] if scored[side] else None for side in (0, 1))
    report["changes"] = [_change(before[1], *after) for _, before, after in largest]
    return report


def _placed(file: DataFile) -> Iterator[_Placed]:
    return chain.from_iterable(zip(rows.places, rows.values, strict=True) for rows in file)


def _reward(file: DataFile, placed: _Placed) -> float | None:
    reward = placed[1].get("reward", placed)
    if reward is None or (type(reward) is float and math.isfinite(reward)):
        return reward
    if type(reward) is int and reward.bit_length() < 1024:
        return float(reward)
    found = "has no 'reward'" if reward is placed else f"has {show(reward)} as its 'reward'"
    raise file.error(placed[0], f"this row {found}; give files that `rewardhost score -o` wrote")


def _inputs(row: Row) -> list[str]:
    """Results start at `reward`, and what is left of an earlier scoring is behind `input.`."""
    return [name for name in takewhile("reward".__ne__, row) if not name.startswith("input.")]


def _check_same_row(new: DataFile, old_name: str, before: Row, placed: _Placed) -> None:
    """A gold answer may have been corrected between the runs, but another completion is another row."""
    place, after = placed
    named = "completion" in after and "completion" in before
    names = [
        name for name in (("prompt", "completion") if named else _inputs(after)) if name in before and name in after
    ]
    changed = [name for name in names if before[name] != after[name]]
    # Where the columns have other names, any one of several may be the gold answer.
    if len(changed) > (not named and len(names) > 1):
        problem = f"its {changed[0]!r} is not that of the same row in {old_name}"
        raise new.error(place, f"{problem}. The two files should hold the same rows in the same order")


def _change(before: Row, line: int, after: Row) -> Row:
    names = [name for name in before | after if name != "reward" and not name.startswith("input.")]
    changed = {name: [before.get(name), after.get(name)] for name in names if before.get(name) != after.get(name)}
    row = {name: after[name] for name in _inputs(after)}
    return {"line": line, "old": before["reward"], "new": after["reward"], "columns": changed, "row": row}
