"""Records what was rewarded in training, and reads it back. Unlike a resumable run, it never gives a reward again."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

from rewardhost.host.errors import ConfigError
from rewardhost.host.paths import head
from rewardhost.host.schema import FROM_ADAPTERS
from rewardhost.host.scores import Columns, Fault, Scores
from rewardhost.journal.training import TrainingReader, TrainingWriter

from .errors import listed
from .outline import Outline

ABOUT = ("training_step", "group", "truncated", "completion_length")
"""What a trainer may know about a row, beside its data."""
USUAL = ("prompt", "completion", "answer", "data_source")
"""Columns of the data that are stored even if no step reads them."""
_BATCH_ROWS = 1024


class TrainingRecorder:
    def __init__(self, run: str, outline: Outline) -> None:
        if outline.leaks:
            raise ConfigError(listed(outline.leaks))
        self._private = outline.private

        def may_store(name: str) -> bool:
            return name in outline.may_store if outline.secrets is None else name not in outline.secrets

        wanted = dict.fromkeys([*USUAL, *outline.small])
        self.columns = [name for name in wanted if may_store(name) and name not in FROM_ADAPTERS]
        """Those of the data that are stored."""
        self._about = ABOUT if may_store("completion") else ("training_step", "group")
        self._writer = TrainingWriter(run, {"steps": outline.steps, "unjournaled": outline.private})

    def record(self, batch: Mapping[str, Any], about: Mapping[str, Any], scores: Scores) -> None:
        if not (rows := len(scores.rewards)):
            return
        inputs = {name: batch[name] for name in self.columns if name in batch}
        inputs |= {name: about[name] for name in self._about if name in about}
        private = self._private
        record = {
            "inputs": inputs,
            "rewards": [None] * rows if private else scores.rewards,  # a total would give a private reward away
            "columns": {name: values for name, values in scores.columns.items() if head(name) not in private},
            "faults": [astuple(fault) for fault in scores.faults if fault.step not in private],
        }
        self._writer.append(rows, record)

    def close(self) -> None:
        self._writer.close()


def recorded_batches(run: str) -> Iterator[tuple[Columns, Scores]]:
    """Small records are joined, since verl and a server make one for each row."""
    held: list[dict[str, Any]] = []
    rows = 0
    for record in TrainingReader(run).records():
        held.append(record)
        if (rows := rows + len(record["rewards"])) >= _BATCH_ROWS:
            yield _joined(held)
            held, rows = [], 0
    if held:
        yield _joined(held)


def _joined(records: list[dict[str, Any]]) -> tuple[Columns, Scores]:
    def columns(part: str) -> Columns:
        names = dict.fromkeys(name for record in records for name in record[part])
        return {
            name: [value for record in records for value in record[part].get(name) or [None] * len(record["rewards"])]
            for name in names
        }

    scores = Scores([], columns("columns"))
    for record in records:
        scores.faults += [Fault(row + len(scores.rewards), *rest) for row, *rest in record["faults"]]
        scores.rewards += record["rewards"]
    return columns("inputs"), scores
