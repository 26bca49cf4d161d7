"""The sampled rows as the page shows them, within a bounded size."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from rewardhost.data.rows import Row

from ..analysis import Analysis
from ..partition import Ints
from ..replies import as_text, split_reply
from ..summary import step_names
from .facets import Facet
from .page import inert_json
from .sample import Sample
from .scored import ScoredBatch

_MOST_BYTES = 10_000_000
_ESSENTIAL_BYTES = 4_000_000
_USUAL_ROW_BYTES = 40_000
_LEAST_ROOM = 200
_MOST_FIELDS = 40


class _Bounded:
    """The records of the most wanted rows that fit in `limit` bytes. They may come in any order."""

    def __init__(self, wanted: Ints, limit: int, least_a_row: int = 0) -> None:
        self.ranks = {row: rank for rank, row in enumerate(wanted.tolist())}
        self.size = 0
        self._limit, self._row_limit = limit, max(limit // len(wanted), least_a_row)
        self._cut = len(wanted)
        self._heap: list[tuple[int, int, bytes]] = []

    def offer(self, row: int, record_within: Callable[[int], bytes]) -> None:
        if self.ranks.get(row, self._cut) >= self._cut:
            return
        room = 4 * self._row_limit
        while len(record := record_within(room)) > self._row_limit and room > _LEAST_ROOM:
            room //= 2
        heapq.heappush(self._heap, (-self.ranks[row], row, record))
        self.size += len(record)
        self.trim(self._limit)

    def trim(self, limit: int) -> None:
        while self.size > limit:
            negated, _, record = heapq.heappop(self._heap)
            self.size, self._cut = self.size - len(record), -negated

    def by_row(self) -> dict[int, bytes]:
        return {row: record for _, row, record in self._heap}


def records(
    batches: Iterable[ScoredBatch],
    sample: Sample,
    analysis: Analysis,
    facets: Mapping[str, Facet],
    renamed: Mapping[str, str],
) -> list[bytes]:
    """Each row's JSON, in the source's order. An essential row that does not fit in full is there in brief."""
    full, brief = _Bounded(sample.rows, _MOST_BYTES, _USUAL_ROW_BYTES), _Bounded(sample.essential, _ESSENTIAL_BYTES)
    for row, batch, index in _located(batches, sorted({*full.ranks, *brief.ranks})):
        record_within = partial(_record, _numbers(row, analysis, facets), batch, index, renamed)
        full.offer(row, record_within)
        brief.offer(row, record_within)
    full.trim(_MOST_BYTES - brief.size)
    return [record for _, record in sorted((brief.by_row() | full.by_row()).items())]


def _located(batches: Iterable[ScoredBatch], rows: list[int]) -> Iterator[tuple[int, ScoredBatch, int]]:
    start = done = 0
    for batch in batches:
        stop = start + len(batch.places)
        reached = bisect_left(rows, stop)
        yield from ((row, batch, row - start) for row in rows[done:reached])
        if reached == len(rows):
            return
        start, done = stop, reached


def _numbers(row: int, analysis: Analysis, facets: Mapping[str, Facet]) -> Row:
    numbers: Row = {
        "reward": float(analysis.total[row]),
        "length": float(analysis.lengths[row]),
        "facets": [int(facet.rows.codes[row]) for facet in facets.values()],
    }
    if (groups := analysis.groups) and (group := int(groups.members.codes[row])) < groups.members.size:
        numbers |= {"group": group, "size": int(groups.rows[group]), "advantage": float(groups.row_advantages[row])}
    return numbers


def _record(numbers: Row, batch: ScoredBatch, index: int, renamed: Mapping[str, str], room: int) -> bytes:
    """`room` is about how many characters the row may take."""
    sources = [renamed.get(name, name) for name in ("prompt", "completion", "answer")]
    prompt, completion, answer = (column[index] if (column := batch.find(source)) else None for source in sources)
    scores = batch.scores
    others = {name: value for name, value in batch.inputs(index).items() if name not in sources}

    def fields(values: Mapping[str, Any]) -> list[tuple[str, str]]:
        present = list(islice(((name, value) for name, value in values.items() if value is not None), _MOST_FIELDS))
        return [(name, _shortened(as_text(value), max(room // 4 // len(present), 40))) for name, value in present]

    def added(step: str) -> Row:
        own = (name for name in scores.columns if name.startswith(f"{step}."))
        return {name.partition(".")[2]: scores.columns[name][index] for name in own}

    reply = split_reply(completion, prompt)
    texts = {
        "place": batch.places[index],
        "prompt": "" if prompt is None else _shortened(as_text(prompt), room // 4),
        "answer": "" if answer is None else _shortened(as_text(answer), room // 8),
        "turns": _shortened(reply.turns, room // 2),
        "thinking": _shortened(reply.thinking, room // 2),
        "text": None if completion is None else _shortened(reply.text, room // 2),
        "steps": [(name, scores.columns[name][index], fields(added(name))) for name in step_names(scores)],
        "faults": [
            (fault.step or "reward", fault.kind, _shortened(fault.message, room // 4))
            for fault in scores.faults
            if fault.row == index
        ],
        "fields": fields(others),
    }
    return inert_json(numbers | texts)


def _shortened(text: str, most: int) -> str:
    """Both ends stay, since the answer is at the last."""
    if len(text) <= most + 50:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters are left out …]\n{text[len(text) - half :]}"
