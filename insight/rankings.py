"""The groups whose ranking differs between two scorings of the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardhost.data.rows import Row

from .partition import known, plain
from .row_table import GroupKeys, NumberColumns

_MOST_ROWS_SHOWN = 64


class Rankings:
    """A change that moves a whole group up or down, or stretches it, leaves its ranking as it was."""

    def __init__(self) -> None:
        self._groups = GroupKeys()
        self._numbers = NumberColumns()
        self._rows = 0

    def add(
        self,
        places: Sequence[int],
        old: Sequence[float | None],
        new: Sequence[float | None],
        groups: Sequence[Any],
        training_steps: Sequence[Any] | None,
    ) -> None:
        for name, values in (("lines", places), ("old", old), ("new", new)):
            self._numbers.put(name, self._rows, values)
        self._groups.add(groups, training_steps)
        self._rows += len(places)

    def report(self, limit: int) -> Row:
        """Counts, and the `limit` groups whose advantages moved most."""
        members, numbers = self._groups.partition(), self._numbers.arrays(self._rows)
        lines, old, new = (numbers.get(name, np.empty(0)) for name in ("lines", "old", "new"))
        # Among the rows that have a reward both times, or one that dropped out would move all those above it.
        both = known(old) & known(new)
        before, after = (members.ranks(np.where(both, rewards, np.nan)) for rewards in (old, new))
        was_ranked, now_ranked = members.varies(old), members.varies(new)
        joined_or_left = (members.count(known(old) != known(new)) > 0) & (was_ranked | now_ranked)
        changed = (members.count(both & (before != after)) > 0) | joined_or_left
        kinds = {
            "reordered": changed & was_ranked & now_ranked,
            "now_flat": changed & ~now_ranked,
            "was_flat": changed & ~was_ranked,
        }
        moved = members.sum(np.abs(np.nan_to_num(members.standardised(new)) - np.nan_to_num(members.standardised(old))))
        groups = np.flatnonzero(changed)
        largest = groups[np.lexsort((members.min(lines)[groups], -moved[groups].round(9)))][:limit]

        order = np.argsort(members.codes, kind="stable")
        starts, sizes = np.searchsorted(members.codes[order], largest), members.count()[largest]
        changes = []
        for group, start, size in zip(largest, starts, sizes.tolist(), strict=True):
            rows = order[start : start + min(size, _MOST_ROWS_SHOWN)]
            kind = next(kind for kind, holds in kinds.items() if holds[group])
            rewards = {"old": plain(old[rows]), "new": plain(new[rows])}
            changes.append({"kind": kind, "rows": size, "lines": lines[rows].astype(int).tolist(), **rewards})
        counts = {kind: int(holds.sum()) for kind, holds in kinds.items()}
        return {"count": members.size, "changed": len(groups), **counts, "changes": changes}
