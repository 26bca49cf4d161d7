"""`rewardhost runs` and `rewardhost replay`: what the journals hold."""

import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from itertools import repeat

from rewardhost.data.output import open_output, render
from rewardhost.data.rows import Rows, encode
from rewardhost.host.scores import Fault, Scores
from rewardhost.insight.summary import Summary
from rewardhost.pipeline import RecordedBatch, RunInfo, Trajectory, delete_run, replay, run_info, runs

from .summary import print_report
from .terminal import say, say_json, table

_FAULT_KEYS = {"kind", "message", "step"}  # an environment may have a `faults` of its own


def replay_run(run: str, output: str | None, as_json: bool) -> None:
    began = time.perf_counter()
    info = run_info(run)
    records: Iterable[RecordedBatch | Trajectory] = replay(run)
    summary = Summary(
        [step for step in info.steps if step not in info.unjournaled] if info.kind != "rollout" else (), "row"
    )
    with ExitStack() as stack:
        write = output and stack.enter_context(open_output(output, sys.stdout.buffer, [info.path.stat()]))
        for number, record in enumerate(records, 1):
            if isinstance(record, RecordedBatch):
                rows = _recorded_rows(record, whole=bool(write))
                summary.add(record.scores, rows.places)
                if write:
                    write(render(rows, record.scores, set(record.inputs)))
            else:
                summary.add(_scores_of(record), [number])
                if write:
                    write(encode({**asdict(record), "reward": record.reward}) + b"\n")
    print_report(summary.report(time.perf_counter() - began, {}), as_json, output, sys.stdout)


def _scores_of(episode: Trajectory) -> Scores:
    """The journal keeps what ended an episode only as text, so that has the kind `raised`."""
    told = (fault for turn in episode.turns for fault in turn.info.get("faults", ()))
    faults = [Fault(0, **fault) for fault in told if isinstance(fault, dict) and fault.keys() == _FAULT_KEYS]
    if episode.fault and not faults:
        faults = [Fault(0, "raised", episode.fault)]
    return Scores([episode.reward], faults=faults)


def _recorded_rows(batch: RecordedBatch, whole: bool) -> Rows:
    count = len(batch.scores.rewards)
    records = zip(*batch.inputs.values(), strict=True) if batch.inputs else repeat((), count)
    values = list(map(dict, map(zip, repeat(list(batch.inputs)), records))) if whole else []
    return Rows(range(batch.start + 1, batch.start + 1 + count), values)


def delete_runs(ids: Sequence[str]) -> None:
    for run in ids:
        delete_run(run)
        say(f"Deleted {run}.")


def show_runs(ids: Sequence[str], as_json: bool) -> None:
    found = [run_info(run) for run in ids] if ids else runs()
    if as_json:
        say_json([asdict(info) for info in found])
    elif ids:
        say("\n\n".join(table((name, fact) for name, fact in _facts(info).items() if fact) for info in found))
    elif found:
        heads = ["id", "kind", "rows", "size", "updated", "steps"]
        cells = [
            [facts[head] for head in heads[:-1]] + [facts["problem"] or facts["steps"]] for facts in map(_facts, found)
        ]
        say(table([heads, *cells], right=(2, 3)))
    else:
        say("There are no runs. `rewardhost score --run ID` starts one.")


def _facts(info: RunInfo) -> dict[str, str]:
    return {
        "id": info.id,
        "kind": info.kind or "",
        "steps": ", ".join(name + " (not journaled)" * (name in info.unjournaled) for name in info.steps),
        "rows": f"{info.rows:,}",
        "started": _moment(info.started),
        "updated": _moment(info.updated),
        "size": f"{info.size / 1e6:,.1f} MB",
        "file": str(info.path),
        "problem": info.problem or "",
    }


def _moment(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""
