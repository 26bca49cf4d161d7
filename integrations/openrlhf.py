"""A pipeline as OpenRLHF's reward function. The file that you give OpenRLHF holds:

import rewardhost.integrations.openrlhf
reward_func = rewardhost.integrations.openrlhf.reward_func("run.toml")
"""

import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from rewardhost.host.errors import RewardHostError, SchemaMismatch, show
from rewardhost.host.scores import Scores

from .adapter import Adapter, Loaded, fault_counts

__all__ = ["RewardFunc", "reward_func"]

_END_TOKENS = (
    *("<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>", "<|return|>"),
    *("</s>", "<eos>", "<end_of_turn>", "<｜end▁of▁sentence｜>"),
)
# What survives encoding and decoding: characters other than spaces, and one of a run of an image's tokens.
_MARK = re.compile(r"(<\|\w+\|>|<image\w*>)\1*|[^\s\ufffd]")
_LEAST_OVERLAP = 32  # characters of a truncated prompt; fewer could match by chance


class RewardFunc(Adapter):
    def __call__(self, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]) -> dict[str, Any]:
        try:
            return self._score(queries, prompts, labels)
        except RewardHostError as error:
            # OpenRLHF catches it, goes on without a reward, and fails later for no visible reason.
            logging.getLogger("rewardhost.openrlhf").error("%s", error)
            raise

    def _score(self, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]) -> dict[str, Any]:
        loaded = self.load()
        loaded.refuse_groups("OpenRLHF scores one row a call")
        completions = [_completion(query, prompt) for query, prompt in zip(queries, prompts, strict=True)]
        batch = {"completion": completions, "prompt": prompts, "answer": labels, "query": queries}
        scores = loaded.pipeline.score(batch)
        rewards = loaded.numbers(scores, "OpenRLHF cannot mask a row")

        exported = loaded.exports(scores).get("scores", rewards)
        filtered = [reward if own is None else own for reward, own in zip(rewards, exported, strict=True)]
        logs = [_logs(loaded, scores, row) for row in range(len(rewards))]
        if len(rewards) == 1:  # OpenRLHF sends one row a call, and wants bare numbers for it
            return {"rewards": rewards[0], "scores": filtered[0], "extra_logs": logs[0]}
        columns = {key: [log[key] for log in logs] for key in (logs[0] if logs else ())}
        return {"rewards": rewards, "scores": filtered, "extra_logs": columns}


def reward_func(config: str | os.PathLike[str]) -> RewardFunc:
    """The pipeline in a TOML file."""
    return RewardFunc(config)


def _logs(loaded: Loaded, scores: Scores, row: int) -> dict[str, float]:
    """Each value becomes a tensor, so none may be `None`. A step's mean is `reward/STEP` over `applied/STEP`."""
    logs = fault_counts(fault for fault in scores.faults if fault.row == row)
    for key, step in loaded.step_keys.items():
        reward = scores.columns[step][row]
        logs[key], logs[f"applied/{step}"] = reward or 0.0, float(reward is not None)
    return logs


def _completion(query: str, prompt: str) -> str:
    """The response alone, without the token that ended it."""
    text = query[len(prompt) if query.startswith(prompt) else _prompt_end(query, prompt) :]
    if text.endswith(_END_TOKENS):
        return text[: text.rindex("<")]
    return text


def _prompt_end(query: str, prompt: str) -> int:
    """A query is decoded from tokens, so its prompt may have been normalised, or have lost its start."""
    marks = list(_MARK.finditer(query))
    decoded = "".join(mark[1] or mark[0] for mark in marks)
    for form in (prompt, unicodedata.normalize("NFC", prompt), unicodedata.normalize("NFKC", prompt)):
        whole = "".join(mark[1] or mark[0] for mark in _MARK.finditer(form))
        start = 0 if decoded.startswith(whole) else whole.find(decoded[:_LEAST_OVERLAP])
        while start >= 0 and not decoded.startswith(whole[start:]):
            start = whole.find(decoded[:_LEAST_OVERLAP], start + 1)
        if start == 0 or 0 < start <= len(whole) - _LEAST_OVERLAP:
            left, end = len(whole) - start, 0
            for mark in marks:
                if left <= 0:
                    break
                left, end = left - len(mark[1] or mark[0]), mark.end()
            spaces = form[len(form.rstrip()) :]
            return end + len(spaces) * query.startswith(spaces, end)
    raise SchemaMismatch(
        f"the query {show(query)} does not begin with its prompt {show(prompt)}, or with the end of it, "
        "so there is no telling where the response begins"
    )
