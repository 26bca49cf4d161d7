"""A pipeline as verl's reward manager. verl imports this module through an entry point.

reward.reward_manager.name=rewardhost +reward.reward_kwargs.config=/path/to/run.toml
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from verl.experimental.reward_loop.reward_manager import register
from verl.experimental.reward_loop.reward_manager.base import RewardManagerBase

from rewardhost.host.errors import ConfigError
from rewardhost.host.values import plain

from .adapter import Adapter
from .tokens import Tokens
from .verl_failure import stopping_training
from .verl_rows import Row, RowScorer

__all__ = ["RewardManager"]

_END_TOKENS = 16  # of a prompt, which show whether it opens the thinking
_NO_DATA = ("raw_prompt", "tool_extra_fields", "__num_turns__", "multi_modal_data", "multi_modal_inputs", "prompt")


@register("rewardhost")
class RewardManager(RewardManagerBase):  # type: ignore[misc]
    def __init__(self, config: Any, tokenizer: Any, compute_score: Any = None, **others: Any) -> None:
        super().__init__(config, tokenizer, compute_score)
        function = config.reward.get("custom_reward_function") or {}
        self._settings = {**(function.get("reward_kwargs") or {}), **(config.reward.get("reward_kwargs") or {})}
        self._tokens = Tokens(tokenizer)
        self._decode_end = lru_cache(1024)(lambda ids: tokenizer.decode(list(ids), skip_special_tokens=False))
        self._longest = _setting(config, "actor_rollout_ref", "rollout", "response_length")
        with stopping_training:
            if (rewards := self._settings.pop("config", None)) is None:
                raise ConfigError("name the pipeline's file: +reward.reward_kwargs.config=/path/to/run.toml")
            self._source = Adapter(rewards, self._settings.pop("run", None)).load()
            self._scorer = RowScorer(self._source)
        if address := others.get("reward_router_address"):
            self._settings["reward_router_address"] = address

    async def run_single(self, data: Any) -> Row:
        with stopping_training:
            result = await self._scorer.ascore(*self._read(data), self._settings)
        return {"reward_score": result["score"], "reward_extra_info": result}

    def _read(self, data: Any) -> tuple[Row, Row]:
        """The row, and what verl knows about it. Of an episode in several sequences, the last is judged."""
        fields = {name: values[-1] for name, values in data.non_tensor_batch.items()}
        prompt_ids, ids = _unpadded(data.batch, fields)
        mask = data.batch["response_mask"][-1].tolist() if "response_mask" in data.batch else None
        turns = self._own_turns(ids, mask, prompt_ids, fields.get("__num_turns__") or 0)
        texts = [self._tokens.decode(turn) for turn in turns]

        notes = {"num_turns": fields.get("__num_turns__"), "rollout_reward_scores": fields.get("reward_scores", {})}
        row = {
            name: value
            for name, value in fields.items()
            if name in self._source.outline.inputs and name not in _NO_DATA
        }
        row |= {
            "prompt": self._prompt(fields, prompt_ids),
            "completion": texts[0] if len(texts) == 1 else [{"role": "assistant", "content": text} for text in texts],
            "answer": (fields.get("reward_model") or {}).get("ground_truth"),
            "data_source": fields.get("data_source"),
            "extra_info": {**(fields.get("extra_info") or {}), **(fields.get("tool_extra_fields") or {}), **notes},
        }
        if "completion_ids" in self._source.outline.inputs:
            row["completion_ids"] = [id for turn in turns for id in turn]
        about = {
            "prompt_end": self._decode_end(tuple(prompt_ids[-_END_TOKENS:])),
            "completion_with_tokens": texts[-1],
            "truncated": self._is_truncated(ids),
            "completion_length": sum(map(len, turns)),
            "training_step": plain(fields.get("global_steps")),
            "group": plain(fields.get("uid")),
        }
        return row, about

    def _is_truncated(self, ids: list[int]) -> bool:
        """A model may have end tokens that its tokenizer does not name, so the limit must have been reached too."""
        is_full = bool(self._tokens.ends) if self._longest is None else len(ids) >= self._longest
        return is_full and not self._tokens.has_ended(ids)

    def _prompt(self, fields: Row, prompt_ids: list[int]) -> Any:
        if (messages := fields.get("raw_prompt")) is not None:
            return list(messages)
        return self.tokenizer.decode(prompt_ids, skip_special_tokens=True)

    def _own_turns(self, ids: list[int], mask: list[int] | None, prompt_ids: list[int], count: int) -> list[list[int]]:
        """A response also holds the tools' output. verl's agent loop keeps the mask to itself, but counts the turns."""
        if mask is None:
            return _turns_by_header(ids, prompt_ids, self._tokens.ends) if count > 2 else [ids]
        runs = [
            (own, [id for id, _ in run]) for own, run in groupby(zip(ids, mask, strict=False), lambda pair: pair[1])
        ]
        return [run for own, run in runs if own] + [[]] * (not runs or not runs[-1][0])


def _setting(config: Any, *path: str) -> Any:
    for key in path:
        config = None if config is None else config.get(key)
    return config


def _unpadded(batch: Any, fields: Mapping[str, Any]) -> tuple[list[int], list[int]]:
    """The last sequence's prompt and response. The agent loop pads each on the right, and gives their lengths."""
    response = batch["responses"][-1].tolist()
    prompt = batch["prompts"][-1].tolist() if "prompts" in batch else []
    if "response_len" in fields:
        return prompt[: fields["prompt_len"]], response[: fields["response_len"]]
    mask = batch["attention_mask"][-1].tolist()
    before = len(mask) - len(response)
    return [id for id, kept in zip(prompt, mask, strict=False) if kept], response[: sum(mask[before:])]


def _turns_by_header(ids: list[int], prompt_ids: Sequence[int], ends: set[int]) -> list[list[int]]:
    """Each of the model's turns follows what the prompt ends with, and runs to an end token."""
    last_end = max((at for at, id in enumerate(prompt_ids) if id in ends), default=None)
    if last_end is None or not (header := list(prompt_ids[last_end + 1 :])):
        return [ids]  # the host will go by the text
    stops = [at + 1 for at, id in enumerate(ids) if id in ends]
    pieces = [ids[start:stop] for start, stop in zip([0, *stops], [*stops, len(ids)], strict=True) if start < stop]
    if not pieces[1:] or pieces[-1][: len(header)] != header:  # its last turn is its first, or someone else spoke last
        return [ids]
    return [pieces[0], *(piece[len(header) :] for piece in pieces[1:] if piece[: len(header)] == header)]
