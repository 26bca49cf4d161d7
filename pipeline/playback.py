"""Replays a recorded run. No plugin or policy is loaded here."""

from collections.abc import Iterator
from dataclasses import dataclass

from rewardhost.env.trajectory import ENVIRONMENT, POLICY, Trajectory, rebuild
from rewardhost.host import wire
from rewardhost.host.events import emit
from rewardhost.host.paths import head
from rewardhost.host.scores import Columns, Fault, Scores
from rewardhost.journal.catalog import run_info
from rewardhost.journal.effect import Effects, copy_rows, copy_scores
from rewardhost.journal.errors import JournalError
from rewardhost.journal.file import Journal, Span

from .total import Outcome, Term, combine
from .training import recorded_batches


@dataclass(frozen=True)
class RecordedBatch:
    start: int
    """The number of its first row in the run, from 0."""
    inputs: Columns
    """The data that steps read, by column or dotted path. A value that no step read is None."""
    scores: Scores


def replay(run: str) -> Iterator[RecordedBatch] | Iterator[Trajectory]:
    """A pipeline's batches in row order, a training run's in the order of time, or a rollout's trajectories.

    `run_info(run).kind` says which. Faults are shown as they were recorded, and never raise.
    Rows that not every step got to are left out.
    """
    info = run_info(run)
    if info.kind == "training":
        return _training_batches(run)
    if info.unjournaled:
        raise JournalError(
            f"run {run!r} cannot be replayed: step {', '.join(map(repr, info.unjournaled))} has journal = false, "
            "so its results were never stored"
        )
    return _batches(run) if info.kind == "pipeline" else _trajectories(run)


def _training_batches(run: str) -> Iterator[RecordedBatch]:
    start = 0
    for inputs, scores in recorded_batches(run):
        yield RecordedBatch(start, inputs, scores)
        start += len(scores.rewards)


def _trajectories(run: str) -> Iterator[Trajectory]:
    with Journal(run) as journal:
        keys = sorted(span.key for caller in (POLICY, ENVIRONMENT) for span in journal.spans(caller, 0, journal.rows))
        if len(keys) != journal.effects:
            raise journal.damaged("some of its records are missing")
        effects = ([*map(wire.unpack, journal.read(key))] for key in keys)
        (step,) = journal.require_header()["steps"]
        trajectories = rebuild(step, effects)
    emit("replayed", step["name"], len(trajectories))
    yield from trajectories


def _batches(run: str) -> Iterator[RecordedBatch]:
    with Journal(run) as journal:
        header, effects = journal.require_header(), Effects(journal)
        terms = [Term(step["name"], step["weight"], step["on_fault"]) for step in header["steps"]]
        names = {term.name for term in terms}
        for whole in journal.spans(len(terms) - 1, 0, journal.rows):
            inputs: Columns = {}
            outcomes = {}
            for index, term in enumerate(terms):
                spans = journal.spans(index, whole.start, whole.stop, newest=whole.key.id)
                if sum(span.stop - span.start for span in spans) != whole.stop - whole.start:
                    raise journal.damaged(f"some records of step {term.name!r} are missing")
                read, outcomes[term.name] = _joined(effects, spans, whole)
                emit("replayed", term.name, whole.stop - whole.start)
                for source, values in read.items():
                    if source in inputs and None in inputs[source]:
                        inputs[source] = [b if a is None else a for a, b in zip(inputs[source], values, strict=True)]
                    elif head(source) not in names:
                        inputs.setdefault(source, values)
            yield RecordedBatch(whole.start, inputs, combine(terms, header["require"], outcomes)[0])


def _joined(effects: Effects, spans: list[Span], whole: Span) -> tuple[Columns, Outcome]:
    """One step's inputs and outcome for the rows of `whole`."""
    count = whole.stop - whole.start
    inputs: Columns = {}
    scores = Scores([None] * count)
    undecided: set[int] = set()
    for span in spans:
        effect, shift = effects[span.key], whole.start - span.key.start
        rows = range(span.start - whole.start, span.stop - whole.start)
        copy_rows(effect.inputs, inputs, rows, shift, count)
        copy_scores(effect.scores, scores, rows, shift)
        scores.faults += [
            Fault(f.row - shift, f.kind, f.message) for f in effect.scores.faults if f.row - shift in rows
        ]
        undecided.update(row - shift for row in effect.undecided if row - shift in rows)
    return inputs, Outcome(scores, undecided.union(fault.row for fault in scores.faults))
