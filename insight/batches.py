"""A data set as the batches that a pipeline can take, and the pipeline's results in the file's terms."""

import shlex
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rewardhost.data.columns import PARSED_KINDS, Columns, structured
from rewardhost.data.completions import FINISH_REASONS, as_chats, finish_reason, unfolded
from rewardhost.data.readers import DataSet, spelled_place
from rewardhost.data.rows import DataError, Rows
from rewardhost.host.errors import Fatal, PluginFault, SchemaMismatch, show, suggest
from rewardhost.host.paths import EVERY, head, prefixes
from rewardhost.host.schema import TEXT_KINDS
from rewardhost.host.scores import Scores
from rewardhost.pipeline import CompiledStep, MissingColumn, Pipeline

_BATCH_ROWS = 1024
_BATCH_BYTES = 8 << 20
_USUAL = ("prompt", "completion", "answer")

Batch = dict[str, list[Any]]


def sources_of(step: CompiledStep, name: str) -> Sequence[str]:
    """Where a step gets one of the usual columns, if it does."""
    return step.reads[name].paths if name in step.reads else [name] if step.reads_all else []


class Batches:
    """Iterating gives rows to be scored together. `along` is dealt out with a list of completions."""

    def __init__(self, file: DataSet, pipeline: Pipeline, size: int | None = None, along: Sequence[str] = ()) -> None:
        self.file = file
        self.columns = Columns(file)
        self._pipeline = pipeline
        self._rows_read = 0
        self._wanted = [*pipeline.inputs, *(_USUAL if pipeline.reads_all else ())]
        steps = pipeline.steps

        self._size, self._bytes = size or _BATCH_ROWS, _BATCH_BYTES
        # Such a plugin may compare its rows, so where the file is cut would show in its rewards.
        if any(step.description and not step.description.splittable for step in steps):
            self._size, self._bytes = size or sys.maxsize, sys.maxsize

        kinds: dict[str, set[str]] = {}
        reads = [read for step in steps for read in step.reads.values()]
        for read in reads:
            for path in read.paths:
                kinds.setdefault(path, set()).add(read.type.kind)
        text_only = file.has_tables
        self._parsed = {name: min(read) for name, read in kinds.items() if text_only and read <= PARSED_KINDS}
        # A plugin that asks for a list of texts gets it whole.
        self._completions: dict[str, tuple[type, ...]] = {
            source: (list,) if kinds.get(source, set()) & {"list", "texts"} else (list, str, type(None))
            for step in steps
            for source in sources_of(step, "completion")
        }
        chats = {source for step in steps for name in _USUAL[:2] for source in sources_of(step, name)}
        self._chats = {source for source in chats if "dict" not in kinds.get(source, ())}
        self._truncated = {
            path for step in steps if "truncated" in step.reads for path in step.reads["truncated"].paths
        }
        self._reasons = [
            f"{parent}.finish_reason".removeprefix(".")
            for source in self._completions
            for parent in (*prefixes(source)[1:], "")
        ]
        ids = [source for step in steps for source in sources_of(step, "completion_ids")]
        self._along = [*along, *self._truncated, *self._reasons, *ids]
        # In a table, an empty cell is all that a null can be.
        tested = {step.unless for step in steps} - self._completions.keys()
        tested |= {path for read in reads for path in read.paths[:-1]}
        self._nullable = tested - self._parsed.keys() if text_only else set()
        self._structured = {
            name: "texts" in read for name, read in kinds.items() if text_only and read <= {*TEXT_KINDS}
        }
        self._spelled = [name for name, read in kinds.items() if read <= {*TEXT_KINDS} and name not in _USUAL[:2]]
        self._groups: list[tuple[CompiledStep, str, set[Hashable]]] = [
            (step, step.group_by, set()) for step in steps if step.group_by is not None
        ]
        self._last_keys: dict[str, Hashable] = {}

    @property
    def likely_rows(self) -> int | None:
        """How many rows the file has, going by what has been read of it. Counting them would read it twice."""
        share = self.file.share_read
        return round(self._rows_read / min(share, 1)) if share else None

    def __iter__(self) -> Iterator[Rows]:
        held: list[Rows] = []
        count = size = 0
        for rows in self.file:
            self.columns.see(rows)
            rows = unfolded(self.columns, rows, self._completions, self._along)
            self._rows_read += len(rows)
            begin = 0
            for cut in self._starts(rows) if self._groups else self._plain_cuts(rows, count, size):
                if count + cut - begin >= self._size or (size >= self._bytes and count):
                    yield Rows.join([*held, rows[begin:cut]])
                    held, count, size, begin = [], 0, 0, cut
            if begin < len(rows):
                held.append(rows[begin:] if begin else rows)
                count, size = count + len(held[-1]), size + held[-1].size
        if held:
            yield Rows.join(held)

    def _plain_cuts(self, rows: Rows, count: int, size: int) -> range:
        return range(0 if size >= self._bytes else self._size - count, len(rows) + 1, self._size)

    def _starts(self, rows: Rows) -> list[int]:
        """The rows at which every `group_by` column begins a new group."""
        starts: list[set[int]] = []
        for step, source, seen in self._groups:
            starts.append(set())
            for index, key in enumerate(self.columns.keys(rows, source, step.as_grouped)):
                if key is not None and key != self._last_keys.get(step.name):
                    if key in seen:
                        value = show((self.columns.find(rows, source) or [])[index])
                        problem = f"the group whose {source!r} is {value} goes on here, after other groups"
                        raise self.file.error(rows.places[index], f"{problem}. Sort the file by {source!r}")
                    seen.add(key)
                    self._last_keys[step.name] = key
                    starts[-1].add(index)
        return sorted(set.intersection(*starts)) if starts else []

    def batch(self, rows: Rows) -> Batch:
        """The columns that steps read, under the names that they ask for."""
        columns = self.columns
        batch = {name: rows.column(name) for name in sorted(columns.names)} if self._pipeline.reads_all else {}
        for name in self._wanted:
            if name not in batch and (spelled := columns.spelling(name)) is not None:
                batch[name] = rows.column(spelled)
        batch |= {name: values for name in self._truncated if (values := self._cut_off(rows, name))}
        for name in self._parsed.keys() & batch.keys():
            batch[name] = columns.parsed(rows, name, batch[name], self._parsed[name])
        for name in batch.keys() & self._nullable:
            batch[name] = [None if type(cell) is str and not cell.strip() else cell for cell in batch[name]]
        for name in batch.keys() & self._structured.keys():
            batch[name] = structured(batch[name], self._structured[name])
        batch |= {name: values for name in self._spelled if (values := columns.as_written(rows, name))}
        for name in self._completions:
            # Each row has its one item by now, which is no list even if it reads like one.
            if name.endswith(f".{EVERY}") and (items := columns.find(rows, name.rpartition(".")[0])):
                batch[name] = [None if item == [] else item for item in items]
        for name in self._chats:
            if dict in map(type, values := self.find(rows, batch, name) or []):
                batch[name] = as_chats(values)
        return batch or {"": [None] * len(rows)}  # only a column can say how many rows there are

    def find(self, rows: Rows, batch: Batch, source: str) -> list[Any] | None:
        """A column or a path as the steps get it, where `batch` was made of these rows."""
        return batch.get(source) or self.columns.find(rows, source)

    def reaching(self, step: CompiledStep, rows: Rows, batch: Batch) -> list[bool]:
        """Whether each row gets past those of a step's gates whose columns are in the data or in `batch`."""
        passes = [True] * len(rows)
        steps = {step.name for step in self._pipeline.steps}
        for gate in (gate for gate in step.gates if gate.source in batch or head(gate.source) not in steps):
            values = self.find(rows, batch, gate.source) or [None] * len(rows)
            with suppress(TypeError):  # scoring reports it, with its row
                passes = [so_far and gate.passes(value) for so_far, value in zip(passes, values, strict=True)]
        return passes

    def _cut_off(self, rows: Rows, source: str) -> list[Any] | None:
        """`truncated`, where it is given as the reason why a completion ended, or such a reason lies beside that."""
        if (values := self.columns.find(rows, source)) is not None:
            known = [FINISH_REASONS.get(finish_reason(value), value) for value in values]
            return known if known != values else None
        for path in self._reasons if source == "truncated" else ():
            if any(reasons := self.columns.find(rows, path) or []):
                return [FINISH_REASONS.get(finish_reason(reason)) for reason in reasons]
        return None

    def first(self) -> Rows:
        """The first batch, checked against the steps and not scored."""
        if (rows := next(iter(self), None)) is None:
            raise DataError(f"{self.file.name} has no rows")
        self.check(rows, self.batch(rows))
        return rows

    def check(self, rows: Rows, batch: Batch) -> None:
        with self.explained(rows):
            self._pipeline.check(batch)

    def score(self, rows: Rows) -> tuple[Scores, bool]:
        """The rows' scores, and whether one of their faults has the policy "raise"."""
        with self.explained(rows):
            try:
                return self._pipeline.score(self.batch(rows)), False
            except PluginFault as fault:
                return fault.scores, True

    @contextmanager
    def explained(self, rows: Rows) -> Iterator[None]:
        """Errors about a batch, retold with the file's lines and columns."""
        file = self.file
        try:
            yield
        except MissingColumn as missing:
            raise self._missing(rows, missing) from None
        except SchemaMismatch as mismatch:
            places = [spelled_place(file.locate(place)) for place in rows.places]
            raise DataError(mismatch.render(places), file=file.name) from None
        except Fatal as error:
            if error.row is None:
                raise
            place, error.row = rows.places[error.row], None
            raise file.error(place, str(error)) from None

    def _missing(self, rows: Rows, missing: MissingColumn) -> DataError:
        steps, name = self._pipeline.steps, missing.column or ""
        readers = [step for step in steps if step.name == missing.step and name in step.reads]
        source = readers[0].reads[name].paths[0] if readers else name
        mapping = shlex.quote(f"{name}={guess(name, self.columns.listed(rows)) or 'YOURS'}")
        reader = f"step {readers[0].name!r}" if readers else "a step's gate"
        advice = f"Name the right one with --column {mapping}"
        if near := not readers and suggest(name, (step.name for step in steps)):
            advice = f"No step has that name either{near}."
        elif name in self.columns.names:
            advice = f"It has a column {name!r}, which would be read if it were not mapped to {source!r}."
        return self.columns.missing(rows, source, reader, advice)


_ALSO_CALLED = {
    "answer": ("ground_truth", "gold", "gt", "target", "reference", "solution", "expected"),
    "completion": ("completions", "response", "responses", "output", "generation", "prediction", "message", "text"),
    "prompt": ("question", "problem", "input", "query"),
}


def guess(name: str, have: Iterable[str]) -> str | None:
    """Which of these is called as one of the usual columns often is. No reward ever depends on it."""
    by_last_part = {column.rpartition(".")[2].strip().lower(): column for column in have}
    return next((by_last_part[word] for word in (name, *_ALSO_CALLED.get(name, ())) if word in by_last_part), None)
