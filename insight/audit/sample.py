"""A sample of the data's questions. It depends on what the rows hold, and not on their order."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import xxhash

from rewardhost.data.rows import DataError, Row, Rows, encode
from rewardhost.host.columns import convert
from rewardhost.host.errors import ConfigError, SchemaMismatch
from rewardhost.host.paths import first_present, head
from rewardhost.host.schema import Column
from rewardhost.insight.batches import Batch, Batches, guess, sources_of
from rewardhost.pipeline import CompiledStep, Pipeline

from .answers import final_answer, spellings

_COMPLETIONS = 4  # kept for each question
_OF_THE_REPLY = ("completion", "completion_ids", "truncated")
_OF_THE_RUN = ("trainer_state", "data_source", "extra_info")


class Completion(NamedTuple):
    text: str
    truncated: bool | None


@dataclass(eq=False)
class Question:
    """The rows that differ only in their completion."""

    place: int
    raw: Row
    columns: Row
    """What the steps are given."""
    prompt: Any
    gold: Any
    completions: list[Completion] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        """What the user asked."""
        return _text("prompt", self.prompt) or ""

    @cached_property
    def golds(self) -> list[str]:
        """The right answers as the data has them. Empty if the gold cannot be a reply."""
        return spellings(self.gold, self.columns.get("choices"))

    @cached_property
    def answers(self) -> list[str]:
        return list(map(final_answer, self.golds))


def _text(name: str, value: Any) -> str | None:
    with suppress(SchemaMismatch):
        text: str | None = convert(name, Column("str", nullable=True), [value])[0][0]
        return text
    return None


class Layout:
    """Which of the data's columns make up the reply, and which the task."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.steps = pipeline.steps
        self._names = {step.name for step in self.steps}
        self.completions, self.ids, self.truncated = map(self._sources, _OF_THE_REPLY)
        if not self.completions and (name := guess("completion", {name for step in self.steps for name in step.reads})):
            self.completions = self._sources(name)
        if not (self.completions or self.ids):
            raise ConfigError("no step reads a column named 'completion', so there is nowhere to put a reply")
        self.of_the_reply = {*self.completions, *self.ids, *self.truncated}

    def _sources(self, name: str) -> list[str]:
        paths = (path for step in self.steps for path in sources_of(step, name))
        return list(dict.fromkeys(filter(self.is_data, paths)))

    def is_data(self, path: str) -> bool:
        return head(path) not in self._names

    def task_reads(self, step: CompiledStep) -> list[str]:
        """The columns that a plugin asks for by name, and that are no part of the reply."""
        reads = step.description.reads if step.description else {}
        return [
            name
            for name, column in reads.items()
            if self.of_the_reply.isdisjoint(step.reads[name].paths) and not (step.reads_all and column.optional)
        ]

    def gold_paths(self, step: CompiledStep) -> Sequence[str]:
        required = [name for name in self.task_reads(step) if not step.reads[name].type.optional]
        unknown = [name for name in required if name not in _OF_THE_RUN and not guess("prompt", [name])]
        name = guess("answer", step.reads) or (unknown[0] if len(unknown) == 1 else None)
        return list(filter(self.is_data, step.reads[name].paths)) if name else []


class _Lowest:
    """The questions with the lowest hashes: a uniform sample, in bounded memory, with no question in it twice."""

    def __init__(self, size: int) -> None:
        self.questions: dict[int, Question] = {}
        self._size = size
        self._highest_first: list[int] = []

    def takes(self, key: int) -> bool:
        return len(self.questions) < self._size or key <= -self._highest_first[0]

    def add(self, key: int, question: Question) -> None:
        self.questions[key] = question
        heapq.heappush(self._highest_first, -key)
        if len(self.questions) > self._size:
            del self.questions[-heapq.heappop(self._highest_first)]


@dataclass
class Sample:
    tasks: list[list[Question]]
    """The questions, apart for each way through the gates, so that a rare task is not missed."""
    rows: int
    complete: bool
    """Every question of the data is in it."""
    chat: bool
    """The data is in chat messages."""


def draw(batches: Batches, layout: Layout, size: int, prompt: str | None, gold: str | None) -> Sample:
    """`prompt` and `gold` name those columns, where the steps do not."""
    tasks: dict[tuple[bool, ...], _Lowest] = {}
    counts: Counter[str] = Counter()
    for rows in batches:
        table = _Table(batches, layout, rows)
        if not counts:
            for option, source in (("--prompt", prompt), ("--gold", gold)):
                if source:
                    batches.columns.require(rows, source, option)
            table.check()
            have = batches.columns.listed(rows)
            prompts = [prompt] if prompt else table.prompt_paths(have)
            spare_gold = [path for path in [guess("answer", have)] if path and path not in layout.of_the_reply]
        asked, replies, cut_off = map(table.first, (prompts, layout.completions, layout.truncated))
        routes = table.routes()
        golds = {route: table.first([gold] if gold else table.gold_paths(route) or spare_gold) for route in set(routes)}
        counts["rows"] += len(rows)
        for index, (route, *task) in enumerate(zip(routes, asked, *table.task_columns(), strict=True)):
            task.append(golds[route][index])
            key = xxhash.xxh3_64_intdigest(encode(task if any(task) else [task, replies[index]]))
            lowest = tasks.get(route) or tasks.setdefault(route, _Lowest(size))
            if not lowest.takes(key):
                counts["left out"] += 1
                continue
            if key not in lowest.questions:
                counts["left out"] += len(lowest.questions) == size
                columns = {
                    name: values[index] for name, values in table.batch.items() if name not in layout.completions
                }
                lowest.add(key, Question(rows.places[index], rows.values[index], columns, asked[index], task[-1]))
            kept = lowest.questions[key].completions
            if len(kept) < _COMPLETIONS and (text := _text("completion", replies[index])):
                kept.append(Completion(text, cut_off[index]))
            counts["chat"] += isinstance(asked[index] if replies[index] is None else replies[index], list)
    if not counts:
        raise DataError(f"{batches.file.name} has no rows")
    questions = [[lowest.questions[key] for key in sorted(lowest.questions)] for lowest in tasks.values()]
    return Sample(questions, counts["rows"], not counts["left out"], bool(counts["chat"]))


class _Table:
    """One batch of the data, by the columns that an audit cares about."""

    def __init__(self, batches: Batches, layout: Layout, rows: Rows) -> None:
        self._batches, self._layout, self._rows = batches, layout, rows
        self.batch: Batch = batches.batch(rows)

    def check(self) -> None:
        """Raises if a step lacks a column, other than those that the audit makes."""
        made: Batch = {source: [None] * len(self._rows) for source in self._layout.of_the_reply}
        self._batches.check(self._rows, self.batch | made)

    def first(self, paths: Sequence[str]) -> list[Any]:
        found = (self._batches.find(self._rows, self.batch, path) for path in paths)
        return first_present([*filter(None, found), [None] * len(self._rows)])

    def prompt_paths(self, have: Sequence[str]) -> list[str]:
        read = [path for step in self._layout.steps for path in sources_of(step, "prompt")]
        free = [name for name in have if name not in self._layout.of_the_reply and "*" not in name]
        return [*read, *filter(None, [guess("prompt", free)])]

    def gold_paths(self, route: tuple[bool, ...]) -> list[str]:
        steps = (step for step, applies in zip(self._layout.steps, route, strict=True) if applies)
        return [path for step in steps for path in self._layout.gold_paths(step)]

    def task_columns(self) -> Iterator[list[Any]]:
        layout = self._layout
        for source in dict.fromkeys(
            step.reads[name].paths for step in layout.steps for name in layout.task_reads(step)
        ):
            yield self.first(source)

    def routes(self) -> list[tuple[bool, ...]]:
        """For each row, which steps the data's own columns let it reach."""
        reached = (self._batches.reaching(step, self._rows, self.batch) for step in self._layout.steps)
        return list(zip(*reached, strict=True))
