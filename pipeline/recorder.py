"""Records a pipeline's run, and on resume works out which rows its plugins need not see again.

A run numbers its rows in the order of the `score` calls. Each journaled step appends one effect for each
batch, and a newer effect hides an older one. A row's effects are kept in step order: once one step records
a row anew, so does every later step. The last step's effect therefore marks a row as whole, and the
effects before it are those that it was computed from, wherever the process was killed.
"""

import threading
from bisect import bisect_left
from collections.abc import Collection
from operator import lt
from typing import Any

from rewardhost.host import wire
from rewardhost.host.job import group_key
from rewardhost.host.scores import Columns, Rows, Scores
from rewardhost.journal.effect import Effect, Effects, copy_scores, pack_results
from rewardhost.journal.errors import RunChanged
from rewardhost.journal.file import Journal, Span, pack

from .errors import listed
from .fingerprint import changes, header_of
from .loaded import LoadedSteps
from .plan import CompiledStep
from .table import Table, spread, take

_ADVICE = "Undo the change, use a new run id, or delete the run"


class Recorder:
    def __init__(self, run: str, loaded: LoadedSteps) -> None:
        header = header_of(loaded)
        self.journal = journal = Journal(run, write=True)
        try:
            if journal.header is None or not journal.effects:
                journal.begin(header)
            else:
                self._continue(header)
        except BaseException:
            journal.close()
            raise
        self.effects = Effects(journal)
        self.indices = {step.name: index for index, step in enumerate(loaded.plan.steps)}
        self._lock = threading.Lock()
        self._next_row = 0
        self._unsettled = 0  # below this row, a call that failed may have left effects

    def continue_with(self, loaded: LoadedSteps) -> None:
        """Raises `RunChanged` unless these steps would record the same as the run's."""
        self._continue(header_of(loaded))

    def _continue(self, header: dict[str, Any]) -> None:
        recorded, run = self.journal.require_header(), self.journal.run
        if recorded["kind"] != header["kind"]:
            raise RunChanged(f"run {run!r} is a rollout, which cannot be resumed; use a new run id")
        if changed := list(changes(recorded, header)):
            raise RunChanged(f"cannot resume run {run!r}: {listed(changed)}\n{_ADVICE}")
        if recorded["steps"] != header["steps"]:  # a replay is to add up as the run now does
            self.journal.begin(header | {"started": recorded["started"]})

    def reserve(self, table: Table) -> "BatchRecord | None":
        """The next rows of the run, for one batch."""
        self.journal.connection()  # a forked child stops here
        with self._lock:
            start = self._next_row
            self._next_row += table.count
            return BatchRecord(self, table, start, rewrite=start < self._unsettled) if table.count else None

    def give_back(self, start: int, stop: int) -> None:
        """A batch gave no scores, so its retry, or the next batch, takes its rows."""
        with self._lock:
            if self._next_row == stop:
                self._next_row, self._unsettled = start, max(stop, self._unsettled)

    def close(self) -> None:
        self.journal.close()


class BatchRecord:
    """One batch's place in the run."""

    def __init__(self, recorder: Recorder, table: Table, start: int, rewrite: bool) -> None:
        self.recorder = recorder
        self.table = table
        self.start = start
        self.stop = start + table.count
        self.rewrite = rewrite
        """Whether the steps from here on must record the batch, even if they reuse every row."""
        self._ids: list[int] = []

    def recall(self, step: CompiledStep, rows: Rows, undecided: Collection[int]) -> "Entry":
        spans = self.recorder.journal.spans(self.recorder.indices[step.name], self.start, self.stop)
        return Entry(self, step, rows, undecided, spans)

    def follow(self, spans: list[Span]) -> None:
        """Call this for each step in order, with what it has on record."""
        earlier, self._ids = self._ids, []
        for span in spans:
            self._ids += [span.key.id] * (span.stop - span.start)
        self.rewrite |= len(self._ids) < self.table.count or any(map(lt, self._ids, earlier))

    def abandon(self) -> None:
        self.recorder.give_back(self.start, self.stop)


class Entry:
    """One step's work on one batch. Its plugin must score the rows `todo`; the others are on record."""

    def __init__(
        self, batch: BatchRecord, step: CompiledStep, rows: Rows, undecided: Collection[int], spans: list[Span]
    ) -> None:
        self._batch, self._step, self._rows, self._undecided = batch, step, rows, undecided
        self._spans = spans
        table = batch.table
        self._gated = {
            gate.source: values
            for gate in step.gates
            if table.plan.is_data(gate.source) and (values := table.find(gate.source, range(table.count)))
        }
        self._inputs = self._read(table) | self._gated
        self._packed = pack(step.name, self._inputs)
        self._same: Effect | None = None  # an effect on this very batch, with these very inputs
        self._reused = [self._reuse(span) for span in spans]
        done = sum(len(rows) for _, rows in self._reused)
        self.todo: Rows = rows if not done else []
        if 0 < done < len(rows):
            self.todo = sorted(set(rows).difference(*(rows for _, rows in self._reused)))

    def _read(self, table: Table) -> Columns:
        step, rows = self._step, self._rows
        if not rows:
            return {}
        found = {name: values for name, values in table.all_data(step, rows).items() if name and name not in step.reads}
        for path in (path for read in step.reads.values() for path in read.paths):
            if (values := table.find(path, rows)) is not None:
                found[path] = values
        return {source: spread(values, rows, table.count) for source, values in found.items()}

    def _reuse(self, span: Span) -> tuple[Effect, Rows]:
        """The rows of the batch whose results can be taken from a span's effect."""
        batch = self._batch
        effect = batch.recorder.effects[span.key]
        shift = batch.start - span.key.start
        covered = range(span.start - batch.start, span.stop - batch.start)
        rows = _within(self._rows, covered.start, covered.stop)
        if len(effect.sent) < len(effect.scores.rewards):
            sent = set(_within(effect.sent, covered.start + shift, covered.stop + shift))
            rows = [row for row in rows if row + shift in sent]

        stale = {fault.row - shift for fault in effect.scores.faults}
        same_batch = (span.key.start, span.key.stop) == (batch.start, batch.stop)
        if same_batch and effect.packed_inputs == bytes(self._packed):
            self._same = effect
        else:
            for source in {**effect.inputs, **self._inputs}:
                changed = self._changed(effect, source, covered if source in self._gated else rows, shift)
                if changed and batch.table.plan.is_data(source):
                    raise self._refusal(f"column {source!r} of row {batch.start + changed[0]} changed. {_ADVICE}")
                stale.update(changed)  # an earlier step has run again, and now says something else
        if stale:
            rows = [row for row in rows if row not in stale]

        description = self._step.description
        assert description
        if not description.splittable and rows and not same_batch:
            raise self._refusal(
                f"its plugin sees a batch as a whole, and rows {span.key.start} to {span.key.stop - 1} were one, "
                f"but now rows {batch.start} to {batch.stop - 1} are. Resume with the same batch size"
            )
        if rows and (description.group_by is not None or not description.splittable):
            rows = self._whole_groups(effect, rows, shift)
        return effect, rows

    def _changed(self, effect: Effect, source: str, rows: Rows, shift: int) -> list[int]:
        """Values are compared as a plugin would get them: 1 is not 1.0, and NaN is NaN."""
        absent = [None] * len(rows)
        now = take(self._inputs[source], rows) if source in self._inputs else absent
        old = [effect.inputs[source][row + shift] for row in rows] if source in effect.inputs else absent
        if wire.pack(now) == wire.pack(old):
            return []
        return [row for row, a, b in zip(rows, now, old, strict=True) if wire.pack(a) != wire.pack(b)]

    def _whole_groups(self, effect: Effect, rows: Rows, shift: int) -> Rows:
        """Rows that affect each other are reused together, and only if they are the same rows as before."""
        source = self._step.group_by
        before = _groups(self._step.as_grouped(effect.inputs[source]) if source else None, effect.sent, -shift)
        now = _groups(self._step.as_grouped(self._inputs[source]) if source else None, self._rows, 0)
        usable = set(rows)
        groups = [group for key, group in now.items() if group == before.get(key) and usable.issuperset(group)]
        return sorted(row for group in groups for row in group)

    def _refusal(self, reason: str) -> RunChanged:
        run = self._batch.recorder.journal.run
        return RunChanged(f"cannot resume run {run!r} at step {self._step.name!r}: {reason}")

    def fill_in(self, scores: Scores) -> None:
        """Add the rows that were on record to those that the plugin scored."""
        for effect, rows in self._reused:
            copy_scores(effect.scores, scores, rows, self._batch.start - effect.key.start)

    def record(self, scores: Scores) -> None:
        """Call this for the steps in order, whenever they ended."""
        batch, name = self._batch, self._step.name
        batch.follow(self._spans)
        if batch.rewrite or self.todo:
            results = pack_results(name, scores, self._rows, self._undecided)
            if batch.rewrite or not (self._same and self._same.packed_results == bytes(results)):
                batch.recorder.journal.append(
                    batch.recorder.indices[name], batch.start, batch.stop, self._packed, results
                )
                batch.rewrite = True


def _within(rows: Rows, start: int, stop: int) -> Rows:
    return rows[bisect_left(rows, start) : bisect_left(rows, stop)]


def _groups(keys: list[Any] | None, rows: Rows, shift: int) -> dict[object, list[int]]:
    groups: dict[object, list[int]] = {}
    for row in rows:
        groups.setdefault(group_key(keys[row] if keys else ""), []).append(row + shift)
    return groups
