"""A pipeline as OpenRLHF's reward function. The file that you give OpenRLHF holds:

import rewardhost.integrations.openrlhf
reward_func = rewardhost.integrations.openrlhf.reward_func("run.toml")
"""

import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from rewardhost.host.errors import RewardHostError, SchemaMismatch, show
from rewardhost.host.scores import Columns, Scores
from rewardhost.host.turns import END_TOKENS

from . import metrics
from .adapter import Adapter, Rewards
from .source import Source

__all__ = ["RewardFunc", "reward_func"]

# What survives encoding and decoding: characters other than spaces, and not the tokens that an image becomes.
_MARK = re.compile(r"<[|\w]{0,20}?(?:image|img|vision|video|audio)[|\w]{0,20}>|\[IMG\w*\]|([^\s\ufffd])", re.IGNORECASE)
_LEAST_OVERLAP = 32  # characters of a truncated prompt; fewer could match by chance


class RewardFunc(Adapter):
    def __call__(self, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]) -> dict[str, Any]:
        try:
            source = self.load()
            return reply_to(source, source.score(*batch_of(source, queries, prompts, labels)))
        except RewardHostError as error:
            # OpenRLHF catches it, goes on without a reward, and fails later for no visible reason.
            logging.getLogger("rewardhost.openrlhf").error("%s", error)
            raise


def reward_func(config: Rewards, run: str | None = None) -> RewardFunc:
    """A config file, a `Pipeline` or a server's URL. `run` records every row."""
    return RewardFunc(config, run)


def batch_of(
    source: Source, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]
) -> tuple[Columns, Columns]:
    source.refuse_groups("OpenRLHF scores one row a call")
    pairs = list(zip(queries, prompts, strict=True))
    responses = [
        query[len(prompt) if query.startswith(prompt) else _prompt_end(query, prompt) :] for query, prompt in pairs
    ]
    completions = [without_end_token(text) for text in responses]
    batch = {"completion": completions, "prompt": list(prompts), "answer": list(labels), "query": list(queries)}
    return batch, {"truncated": list(map(_is_truncated, responses, prompts))}


def reply_to(source: Source, scores: Scores) -> dict[str, Any]:
    rewards = source.numbers(scores, "OpenRLHF cannot mask a row")
    exported = metrics.first_of(source.outline.export.get("scores", ()), scores)
    filtered = [reward if own is None else own for reward, own in zip(rewards, exported, strict=True)]
    logs = [metrics.totals(source.outline, scores, row) for row in range(len(rewards))]
    if len(rewards) == 1:  # OpenRLHF sends one row a call, and wants bare numbers for it
        return {"rewards": rewards[0], "scores": filtered[0], "extra_logs": logs[0]}
    columns = {key: [log[key] for log in logs] for key in (logs[0] if logs else ())}
    return {"rewards": rewards, "scores": filtered, "extra_logs": columns}


def without_end_token(response: str) -> str:
    return next((response.removesuffix(token) for token in END_TOKENS if response.endswith(token)), response)


def _is_truncated(response: str, prompt: str) -> bool | None:
    """A missing end token shows it, if the prompt has one that we know. But a closing tag may be a stop string."""
    if response.endswith(END_TOKENS):
        return False
    return True if not response.endswith(">") and any(token in prompt for token in END_TOKENS) else None


def _prompt_end(query: str, prompt: str) -> int:
    """A query is decoded from tokens, so its prompt may have been normalised, or have lost its start."""
    marks = [mark for mark in _MARK.finditer(query) if mark[1]]
    decoded = "".join(mark[1] for mark in marks)
    for form in (prompt, unicodedata.normalize("NFC", prompt), unicodedata.normalize("NFKC", prompt)):
        whole = "".join(_MARK.findall(form))
        start = 0 if decoded.startswith(whole) else whole.find(decoded[:_LEAST_OVERLAP])
        while start >= 0 and not decoded.startswith(whole[start:]):
            start = whole.find(decoded[:_LEAST_OVERLAP], start + 1)
        if start == 0 or 0 < start <= len(whole) - _LEAST_OVERLAP:
            end = marks[len(whole) - start - 1].end() if whole else 0
            spaces = form[len(form.rstrip()) :]
            return end + len(spaces) * query.startswith(spaces, end)
    raise SchemaMismatch(
        f"the query {show(query)} does not begin with its prompt {show(prompt)}, or with the end of it, "
        "so there is no telling where the response begins"
    )
