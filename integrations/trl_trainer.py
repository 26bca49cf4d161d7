"""What the TRL trainer that calls a reward function knows, and does with the rewards. TRL passes little of that on."""

import gc
import re
import sys
import uuid
from typing import Any

from rewardhost.host.scores import Columns
from rewardhost.host.turns import read_message

from .tokens import Tokens

_PROMPT_END = 100  # characters of a rendered prompt, which show whether it opens the thinking
_MASKING = {"GRPOTrainer", "RLOOTrainer"}
_ASYNC_LOOP = "AsyncRolloutLoop"
_FIRST_TO_MASK = (1, 6)


def _is_a(thing: object, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def _async_is_loaded() -> bool:
    return "trl.trainer.async_grpo_trainer" in sys.modules


def find_async_loop(function: object) -> Any:
    """`AsyncGRPOTrainer` calls from a process of its own, with nothing that leads back to it. Its loop is there."""
    if not _async_is_loaded():
        return None
    kind = getattr(sys.modules["trl.trainer.async_grpo_trainer"], _ASYNC_LOOP, None)
    loops = [thing for thing in gc.get_objects() if kind and issubclass(type(thing), kind)]
    loops = [loop for loop in loops if function in loop.reward_funcs] or loops  # the user may have wrapped it
    return loops[0] if len(loops) == 1 else None


class Trainer:
    """`caller` is a trainer, the async trainer's rollout loop, or `None` where it is not known."""

    def __init__(self, caller: Any) -> None:
        self.caller = caller
        self._is_async = _is_a(caller, _ASYNC_LOOP)
        self._config = getattr(caller, "config" if self._is_async else "args", None)
        self._renderer: Any = getattr(caller, "tokenizer" if self._is_async else "processing_class", None)
        tokenizer = getattr(self._renderer, "tokenizer", self._renderer)
        self._tokens = Tokens(tokenizer, getattr(caller, "eos_token_ids", ()))
        accelerator = getattr(caller, "accelerator", None)
        self.ranks: int = getattr(accelerator, "num_processes", 1)
        self.rank: int = getattr(accelerator, "process_index", 0)

    @property
    def has_whole_groups(self) -> bool:
        """Over all its ranks."""
        return self._is_async or hasattr(self.caller, "accelerator")

    def too_old_to_mask(self) -> str | None:
        version = getattr(sys.modules.get("trl"), "__version__", "")
        is_old = version and tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_TO_MASK
        return f"TRL {version} would count that as 0, as all before 1.6 do" if is_old else None

    def why_none_is_unsafe(self) -> str | None:
        """Why it would not leave out a row that has no reward."""
        caller = self.caller
        if old := self.too_old_to_mask():
            return old
        if len(getattr(caller, "reward_funcs", ())) > 1:
            return "TRL would count that as 0 beside the trainer's other reward functions"
        if self._is_async:
            own_rollouts = type(caller).generate_one.__qualname__ != f"{_ASYNC_LOOP}.generate_one"
            if own_rollouts or getattr(caller, "_env_reward_types", ()):
                return "TRL would count that as 0 beside the rewards of the environment or the rollout"
        elif not _is_a(caller, *_MASKING):
            if "trl.experimental" in sys.modules:
                return "TRL's experimental trainers may count that as 0"
            if _async_is_loaded():
                return "TRL's AsyncGRPOTrainer may count that as 0"
        return None

    def gather(self, value: Any) -> list[Any]:
        """Each rank's value. Every rank must call it."""
        if self.ranks == 1:
            return [value]
        from accelerate.utils import gather_object

        return list(gather_object([value]))

    def group_size(self, rows: int) -> int | None:
        """Groups are runs of so many rows, counted through all ranks."""
        if self._is_async:
            return rows
        training = getattr(getattr(self.caller, "model", None), "training", True)
        size: int | None = getattr(self.caller, "num_generations" if training else "num_generations_eval", None)
        return size

    def groups(self, rows: int) -> list[str] | None:
        """A name for each of this rank's rows' groups, which no other call gives. Every rank must call it."""
        if not (size := self.group_size(rows)):
            return None
        calls = self.gather((uuid.uuid4().hex[:12], rows))
        start = sum(count for _, count in calls[: self.rank])
        return [f"{calls[0][0]}-{(start + row) // size}" for row in range(rows)]

    def about(self, prompts: list[Any], completions: list[Any], ids: list[list[int]] | None, state: Any) -> Columns:
        step = self.caller.model_version if self._is_async else getattr(state, "global_step", None)
        about: Columns = {"training_step": [step] * len(completions)}
        if ids is not None:
            about["completion_length"] = list(map(len, ids))
        if self._renderer is not None and ids is not None:
            about["truncated"] = list(map(self._is_truncated, ids))
            about["completion_with_tokens"] = list(map(self._with_tokens, completions, ids))
            about["prompt_end"] = self._prompt_ends(prompts)
        return about

    def _is_truncated(self, ids: list[int]) -> bool:
        """One that a stop string has ended has no end token either."""
        settings = getattr(self._config, "generation_kwargs", None) or {}
        has_stop_strings = bool(settings.get("stop") or settings.get("stop_strings"))
        is_full = len(ids) >= (getattr(self._config, "max_completion_length", None) or 0)
        return not self._tokens.has_ended(ids) and (is_full or not has_stop_strings)

    def _with_tokens(self, completion: Any, ids: list[int]) -> str | None:
        """Unless a parser has read it, TRL has dropped its special tokens, and with them perhaps its tags."""
        if not isinstance(completion, str):
            tokenizer = self._tokens.tokenizer
            has_parser = getattr(tokenizer, "response_template", None) or getattr(tokenizer, "response_schema", None)
            if has_parser or len(completion) != 1:
                return None
            completion = read_message(completion[0]).text
        return str(completion if self._tokens.special.isdisjoint(ids) else self._tokens.decode(ids))

    def _prompt_ends(self, prompts: list[Any]) -> list[str | None]:
        """A group's prompts come in a row, and are rendered once."""
        ends: list[str | None] = []
        for row, prompt in enumerate(prompts):
            repeated = row and _texts(prompt) == _texts(prompts[row - 1])
            ends.append(
                None if isinstance(prompt, str) else ends[-1] if repeated else self._rendered(prompt)[-_PROMPT_END:]
            )
        return ends

    def _rendered(self, prompt: list[Any]) -> str:
        return str(
            self._renderer.apply_chat_template(
                prompt,
                tokenize=False,
                add_generation_prompt=True,
                chat_template=getattr(self.caller, "chat_template", None),
                **getattr(self.caller, "chat_template_kwargs", {}),
            )
        )


def _texts(prompt: Any) -> object:
    return prompt if isinstance(prompt, str) else [read_message(message).text for message in prompt]
