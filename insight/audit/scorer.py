"""Scores replies in their questions' rows, each only once, and counts what that cost."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from rewardhost.data.rows import Rows
from rewardhost.host.errors import PluginBroken, PluginContract, PluginFault, show
from rewardhost.host.scores import Fault, Scores
from rewardhost.insight.batches import Batch, Batches
from rewardhost.pipeline import Pipeline

from .forms import Thinking
from .sample import Layout, Question

_BATCH_ROWS = 256
_VOCABULARY = 32_000


class Reply(NamedTuple):
    question: Question
    text: str
    truncated: bool | None = False


class Outcome(NamedTuple):
    total: float | None
    rewards: dict[str, float | None]
    faults: list[Fault]


class Scorer:
    def __init__(self, pipeline: Pipeline, batches: Batches, layout: Layout, chat: bool) -> None:
        self._kinds = {step.reads["completion"].type.kind for step in layout.steps if "completion" in step.reads}
        self.chat = chat or "list" in self._kinds
        """Whether replies are sent as chat messages."""
        self.thinking = Thinking.of(layout.steps)
        self.calls = 0
        """How many replies have been sent."""
        self.requests: Counter[str] = Counter()
        """For each step that counts its `tries`, as a judge does."""
        self._pipeline, self._batches, self._layout = pipeline, batches, layout
        self._known: dict[Reply, Outcome] = {}
        self._fails_whole = any(step.description and not step.description.splittable for step in layout.steps)

    def settle_shape(self, replies: Sequence[Reply]) -> None:
        """A function that was written for a trainer does not say whether it wants text or messages. It raises."""

        def raised() -> int:
            return sum(fault.kind == "raised" for outcome in self._call(replies) for fault in outcome.faults)

        if "any" in self._kinds and (before := raised()):
            self.chat = not self.chat
            if raised() >= before:
                self.chat = not self.chat

    def score(self, replies: Sequence[Reply]) -> list[Outcome]:
        new = [reply for reply in dict.fromkeys(replies) if reply not in self._known]
        for start in range(0, len(new), _BATCH_ROWS):
            batch = new[start : start + _BATCH_ROWS]
            outcomes = self._call(batch)
            # A function of lists that raises on one reply fails them all.
            if self._fails_whole and batch[1:] and all(_raised(outcome) for outcome in outcomes):
                outcomes = [self._call([reply])[0] for reply in batch]
            self._known.update(zip(batch, outcomes, strict=True))
        return [self._known[reply] for reply in replies]

    def _call(self, replies: Sequence[Reply]) -> list[Outcome]:
        self.calls += len(replies)
        scores = self._scores(replies)
        names = [step.name for step in self._layout.steps]
        for name in names:
            self.requests[name] += sum(n for n in scores.columns.get(f"{name}.tries", ()) if type(n) is int)
        outcomes = [
            Outcome(total, {name: scores.columns[name][row] for name in names}, [])
            for row, total in enumerate(scores.rewards)
        ]
        for fault in scores.faults:
            outcomes[fault.row].faults.append(fault)
        return outcomes

    def _scores(self, replies: Sequence[Reply]) -> Scores:
        questions = [reply.question for reply in replies]
        with self._batches.explained(Rows([one.place for one in questions], [one.raw for one in questions])):
            try:
                return self._pipeline.score(self._batch(replies))
            except (PluginFault, PluginBroken) as error:  # faults are what an audit looks for, however many
                if error.scores is None:
                    raise
                return error.scores
            except PluginContract as breach:
                if breach.row is not None:
                    breach.came += f", for the reply {show(replies[breach.row].text)}"
                raise

    def _batch(self, replies: Sequence[Reply]) -> Batch:
        layout, rows = self._layout, [reply.question.columns for reply in replies]
        batch = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
        texts = [self.thinking.as_written(reply.text, reply.question) for reply in replies]
        said: list[Any] = [[{"role": "assistant", "content": text}] for text in texts] if self.chat else texts
        batch |= dict.fromkeys(layout.completions, said)
        batch |= {source: list(map(_token_ids, texts)) for source in layout.ids}
        # Where the data does not tell which completions were cut off, the reward is not told either.
        told = [source for source in layout.truncated if source in batch or source != "truncated"]
        return batch | {source: [reply.truncated for reply in replies] for source in told}


def _raised(outcome: Outcome) -> bool:
    return any(fault.kind == "raised" for fault in outcome.faults)


def _token_ids(text: str) -> list[int]:
    """One for each word and each sign, which is enough for a penalty on length or on repetition."""
    return [zlib.crc32(token.encode(errors="replace")) % _VOCABULARY for token in re.findall(r"\w+|\S", text)]
