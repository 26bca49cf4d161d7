"""Scores many rows with crashes and hangs strewn among them, and watches for anything that grows."""

import os
import random
from dataclasses import dataclass, field
from pathlib import Path

from rewardhost import PluginHost

KINDS = {"segfaults": "crashed", "exits": "crashed", "hangs": "timeout"}


def descendants(root: int | None = None) -> dict[int, str]:
    """The processes below this one, zombies included, each with its state."""
    children: dict[int, dict[int, str]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        children.setdefault(int(parent), {})[int(stat.parent.name)] = state
    found, parents = {}, [root or os.getpid()]
    while parents:
        below = children.get(parents.pop(), {})
        found |= below
        parents += below
    return found


@dataclass
class Soak:
    wrong: int = 0
    faults: int = 0
    megabytes: list[float] = field(default_factory=list)
    descriptors: list[int] = field(default_factory=list)
    processes: list[int] = field(default_factory=list)


def soak(rows: int, faults: int, timeout: float, seed: int = 0) -> Soak:
    """Each row spells its own reward, so one that is wrong or misplaced shows."""
    chance = random.Random(seed)
    bad = {row: chance.choice(list(KINDS)) for row in chance.sample(range(rows), faults)}
    found, others = Soak(), descendants().keys()
    with PluginHost() as host:
        plugin = f"{Path(__file__).with_name('rewards.py')}:faulty"
        handle = host.load(plugin, workers=2, timeout=timeout, on_fault="skip")
        for start in range(0, rows, 1000):
            numbers = range(start, min(start + 1000, rows))
            scores = handle.score({"completion": [bad.get(row, str(row)) for row in numbers]})
            kinds = {start + fault.row: fault.kind for fault in scores.faults}
            for row, reward in zip(numbers, scores.rewards, strict=True):
                found.wrong += (reward, kinds.get(row)) != ((None, KINDS[bad[row]]) if row in bad else (row, None))
            found.faults += len(kinds)
            found.megabytes.append(
                int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
            )
            found.descriptors.append(len(os.listdir("/proc/self/fd")))
            found.processes.append(len(descendants().keys() - others))
    return found
