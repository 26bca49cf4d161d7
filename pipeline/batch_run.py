"""One batch's way through the steps. A step begins as soon as those that it reads, or is gated by, have ended.

Steps may end in any order, but they are recorded, logged and added up in the order of the pipeline. If several
fail, the error is the first one's. So the outcome is that of running them one after another.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from rewardhost.host.call import Call
from rewardhost.host.enforcement import check_inputs, check_outputs
from rewardhost.host.errors import Fatal
from rewardhost.host.events import emit, log
from rewardhost.host.scores import Batch, Fault, Rows, Scores

from .loaded import LoadedSteps
from .plan import CompiledStep
from .table import Table, spread, take
from .total import Outcome, combine, fault_error

if TYPE_CHECKING:
    from .recorder import Entry, Recorder


class Task:
    """One step's work on the batch."""

    rows: Rows
    """Those that got past its gates."""
    undecided: Collection[int]
    todo: Rows
    """Those of them that are not on record."""
    sent: Rows
    """Those of these that are no faults already, as `refused` are."""
    refused: Collection[Fault] = ()
    entry: Entry | None = None
    call: Call
    scores: Scores
    passing: Sequence[Fault] = ()
    """Its faults that `on_fault` lets pass."""
    ended = 0.0

    def __init__(self, index: int, step: CompiledStep) -> None:
        self.index = index
        self.step = step
        self.began = perf_counter()

    def start(self, on_done: Callable[[Task], object]) -> None:
        def done() -> None:
            self.ended = perf_counter()
            on_done(self)

        self.call.start(done)


class BatchRun:
    """Its driver makes the calls of the tasks that `begin_ready` gives, and passes each to `finish` when it is done."""

    def __init__(self, loaded: LoadedSteps, batch: Batch, recorder: Recorder | None, seconds: dict[str, float]) -> None:
        self._loaded = loaded
        self._seconds = seconds
        self._table = table = Table(loaded.plan, batch, loaded.unseen)
        if len(loaded.plan.steps) > 1:  # a lone step finds its own problems before it scores
            table.check(thorough=False)
        if loaded.routes:
            loaded.routes.note(table)
        self._record = recorder and recorder.reserve(table)
        self.waiting = dict(enumerate(loaded.plan.steps))
        self.running: dict[int, Task] = {}
        self._ended: dict[int, Task] = {}
        self._concluded = 0
        self._failure: Exception | None = None

    def begin_ready(self) -> list[Task]:
        tasks = []
        needs, ended = self._loaded.plan.needs, self._table.outcomes.keys()
        for index, step in list(self.waiting.items()):
            if index in self.waiting and ended >= needs[step.name]:
                del self.waiting[index]
                task = Task(index, step)
                try:
                    self._begin(task)
                except Exception as error:
                    self._fail(task, error)
                    continue
                self.running[index] = task
                if task.sent:
                    tasks.append(task)
                else:
                    self.finish(task)
        return tasks

    def _begin(self, task: Task) -> None:
        step, table = task.step, self._table
        task.rows, task.undecided = table.select(step)
        task.todo = task.rows
        if self._record and step.meta.journal:
            task.entry = self._record.recall(step, task.rows, task.undecided)
            task.todo = task.entry.todo
        emit("started", step.name, len(task.todo))
        task.sent = rows = task.todo
        if not rows:
            return
        inputs, refused = table.inputs(step, rows)
        try:
            if step.meta.input_schema:
                refused = check_inputs(step.name, step.meta.input_schema, inputs) | refused
            if refused:
                task.refused = [Fault(rows[at], "input", reason) for at, reason in refused.items()]
                kept = [at for at in range(len(rows)) if at not in refused]
                inputs = {name: take(values, kept) for name, values in inputs.items()}
                task.sent = [rows[at] for at in kept]
            if task.sent:
                task.call = self._loaded.handles[task.index].prepare(inputs)
        except Fatal as error:
            raise _placed(error, task) from None

    def finish(self, task: Task) -> None:
        if self.running.pop(task.index, None) is None:
            return  # it was cancelled
        task.ended = task.ended or perf_counter()
        try:
            scores = self._scores_of(task)
        except Exception as error:
            return self._fail(task, error)
        task.scores = scores
        undecided = task.undecided
        if scores.faults:
            undecided = {*undecided, *(fault.row for fault in scores.faults)}
            task.passing = [fault for fault in scores.faults if task.step.term.on_fault[fault.kind] != "raise"]
        self._table.add(task.step.name, Outcome(scores, undecided))
        self._ended[task.index] = task
        while self._concluded in self._ended:
            self._conclude(self._ended[self._concluded])
            self._concluded += 1

    def _scores_of(self, task: Task) -> Scores:
        """For the whole batch."""
        step, rows, count = task.step, task.sent, self._table.count
        try:
            scores = task.call.result() if rows else Scores([])
        except Fatal as error:
            raise _placed(error, task) from None
        if len(rows) < count:
            faults = [*task.refused, *(Fault(rows[fault.row], fault.kind, fault.message) for fault in scores.faults)]
            columns = {name: spread(values, rows, count) for name, values in scores.columns.items()}
            scores = Scores(spread(scores.rewards, rows, count), columns, sorted(faults, key=lambda fault: fault.row))
        if (schema := step.meta.output_schema) is not None:
            faulted = {fault.row for fault in scores.faults}
            scored = [row for row in rows if row not in faulted]
            check_outputs(step.name, schema, {**scores.columns, "reward": scores.rewards}, scored)
        if not rows or schema is not None:
            for name in step.adds or ():
                scores.columns.setdefault(name, [None] * count)
        if task.entry:
            task.entry.fill_in(scores)
        return scores

    def _conclude(self, task: Task) -> None:
        name, seconds = task.step.name, task.ended - task.began
        if task.entry:
            task.entry.record(task.scores)
        self._seconds[name] += seconds
        if task.scores.faults or log.isEnabledFor(logging.INFO):
            for event, count in (("replayed", len(task.rows) - len(task.todo)), ("faulted", len(task.scores.faults))):
                if count:
                    emit(event, name, count, seconds)
            emit("finished", name, len(task.todo), seconds)

    def _fail(self, task: Task, error: Exception) -> None:
        """Later steps are not needed any more. Earlier ones go on, since their error would be the one to raise."""
        self._failure = error
        self.waiting = {index: step for index, step in self.waiting.items() if index < task.index}
        for index in [index for index in self.running if index > task.index]:
            self.running.pop(index).call.cancel()

    def abandon(self) -> None:
        """The batch will give no scores."""
        for task in self.running.values():
            task.call.cancel()
        if self._record:
            self._record.abandon()

    def raise_failure(self) -> None:
        if self._failure:
            error, self._failure = self._failure, None
            raise error

    def scores(self) -> Scores:
        """The steps' results added up, under each step's `on_fault`."""
        loaded = self._loaded
        scores, raising = combine(loaded.plan.terms, loaded.settings.require, self._table.outcomes)
        broken = None
        for index, watch in enumerate(loaded.faults):
            task = self._ended[index]
            if (error := watch.note(task.rows, task.passing)) and not broken:
                handle = loaded.handles[index]
                broken = error.at(plugin=handle.name, backend=handle.backend, scores=scores)
        if broken:
            raise broken
        if raising:
            raise fault_error(scores, raising)
        return scores


def _placed(error: Fatal, task: Task) -> Fatal:
    """The error with its step, and with its row numbered as the batch numbers it."""
    return error.at(step=task.step.name, row=None if error.row is None else task.sent[error.row])
