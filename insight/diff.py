"""The rows whose reward changed between two scored files."""

import heapq
import math
from collections.abc import Iterator
from itertools import chain, takewhile, zip_longest

from rewardhost.data.columns import Columns
from rewardhost.data.readers import DataFile, DataSet
from rewardhost.data.rows import DataError, Row, Rows
from rewardhost.host.errors import show

_Placed = tuple[int, Row]
_BATCH_ROWS = 1024


class _Grouped:
    """Gathers the rows of the newer file, with their old rewards, into batches for `Rankings`."""

    def __init__(self, file: DataFile, group_by: str) -> None:
        from .rankings import Rankings  # which imports numpy

        self._rankings = Rankings()
        self._columns, self._group_by = Columns(file), group_by
        self._held: list[tuple[int, Row, float | None, float | None]] = []

    def add(self, placed: _Placed, was: float | None, now: float | None) -> None:
        if len(self._held) == _BATCH_ROWS:
            self._flush()
        self._held.append((*placed, was, now))

    def _flush(self) -> None:
        places, values, old, new = zip(*self._held, strict=True)
        rows, columns, first = Rows(places, list(values)), self._columns, not self._columns.names
        columns.see(rows)
        if first:
            columns.require(rows, self._group_by, "--group-by")
        groups = columns.find(rows, self._group_by) or [None] * len(rows)
        self._rankings.add(places, old, new, groups, columns.find(rows, "training_step"))
        self._held.clear()

    def report(self, limit: int) -> Row:
        if self._held:
            self._flush()
        return self._rankings.report(limit)


def compare(old: DataFile, new: DataFile, limit: int, group_by: str | None = None) -> Row:
    """Counts of the changes, and the `limit` largest. Gaining or losing a reward is larger than any other.

    With `group_by`, which is `group` by default if there is such a column, the same for the groups' rankings.
    """
    grouped = _Grouped(new, group_by) if group_by else None
    report: Row = dict.fromkeys(("rows", "changed", "up", "down", "now_none", "was_none"), 0)
    sums, scored = [0.0, 0.0], [0, 0]

    def changes() -> Iterator[tuple[float, _Placed, _Placed]]:
        nonlocal grouped
        for before, after in zip_longest(_placed(old), _placed(new)):
            if before is None or after is None:
                longer, shorter = (new, old) if before is None else (old, new)
                rows = "1 row" if report["rows"] == 1 else f"{report['rows']:,} rows"
                raise DataError(f"{shorter.name} ends after {rows}, but {longer.name} goes on")
            report["rows"] += 1
            was, now = reward_of(old, before), reward_of(new, after)
            _check_same_row(new, old.name, before[1], after)
            if report["rows"] == 1 and group_by is None and "group" in after[1]:
                grouped = _Grouped(new, "group")
            if grouped:
                grouped.add(after, was, now)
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
    if grouped:
        report["groups"] = grouped.report(limit)
    return report


def _placed(file: DataFile) -> Iterator[_Placed]:
    return chain.from_iterable(zip(rows.places, rows.values, strict=True) for rows in file)


def reward_of(file: DataFile | DataSet, placed: _Placed, name: str = "reward") -> float | None:
    """A scored row's total, or the reward of the step `name`, which it may lack."""
    reward = placed[1].get(name, placed if name == "reward" else None)
    if reward is None or (type(reward) is float and math.isfinite(reward)):
        return reward
    if type(reward) is int and reward.bit_length() < 1024:
        return float(reward)
    found = "has no 'reward'" if reward is placed else f"has {show(reward)} as its {name!r}"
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
