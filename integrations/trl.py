"""A pipeline as one reward function for TRL: `GRPOTrainer(reward_funcs=reward_func("run.toml"), ...)`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from rewardhost.host.errors import ConfigError
from rewardhost.host.scores import Columns, Scores

from . import metrics
from .adapter import Adapter, Rewards
from .source import say_left_out
from .trl_groups import on_every_rank, score_in_groups
from .trl_trainer import Trainer, find_async_loop

__all__ = ["RewardFunc", "reward_func"]

_STATE = (
    "global_step",
    "max_steps",
    "epoch",
    "num_train_epochs",
    "num_input_tokens_seen",
    "is_local_process_zero",
    "is_world_process_zero",
)


class RewardFunc(Adapter):
    _trainer: Trainer | None = None

    def __call__(
        self,
        prompts: list[Any] | None = None,
        completions: list[Any] | None = None,
        completion_ids: list[list[int]] | None = None,
        trainer_state: Any = None,
        log_extra: Callable[[str, list[Any]], object] | None = None,
        log_metric: Callable[[str, float], object] | None = None,
        environments: Any = None,
        **data: Any,
    ) -> list[float | None]:
        trainer = self._trainer_of(log_metric)
        on_every_rank(trainer, lambda: self.load().name)
        source = self.load()
        outline, rows = source.outline, len(completions or ())
        if not trainer.has_whole_groups:
            source.refuse_groups("only TRL's own trainers are sure to hand them over")
        if outline.may_skip and outline.on_none is None and (why := trainer.too_old_to_mask()):
            raise ConfigError(
                f'{source.name}: "skip" leaves a row without a reward, and {why}. Upgrade, or set on_none'
            )
        if environments is not None and outline.reads_all:
            say_left_out("environments")

        data |= {"prompt": prompts, "completion": completions, "completion_ids": completion_ids}
        if trainer_state is not None and outline.reads("trainer_state"):
            snapshot = {name: getattr(trainer_state, name) for name in _STATE if hasattr(trainer_state, name)}
            data["trainer_state"] = [snapshot] * rows
        batch = {name: values for name, values in data.items() if _is_column(values)}
        about = trainer.about(prompts or [], completions or [], completion_ids, trainer_state)
        if groups := trainer.groups(rows):
            about["group"] = groups

        grouped = score_in_groups(source, trainer, batch, about, _has_images(batch)) if outline.grouped else None
        own: list[tuple[Scores, list[Any]]] = []

        def score() -> dict[str, float]:
            scores = grouped or source.score(batch, about)
            why = "on_none is set" if outline.on_none is not None else trainer.why_none_is_unsafe()
            own.append((scores, source.numbers(scores, why) if why else scores.rewards))
            return metrics.totals(source.outline, scores)

        totals = on_every_rank(trainer, score)
        scores, rewards = own[0]
        if log_metric:
            for key, value in metrics.means(source.outline, totals).items():
                log_metric(key, value)
        if log_extra:
            for key, values in metrics.exports(source.outline, scores).items():
                log_extra(key, values)
        return rewards

    def _trainer_of(self, logger: object) -> Trainer:
        """TRL does not say who is calling, but its loggers are methods of the trainer."""
        caller = self._async_loop if logger is None else getattr(logger, "__self__", None)
        if (trainer := self._trainer) is None or trainer.caller is not caller:
            self._trainer = trainer = Trainer(caller)
        return trainer

    @cached_property
    def _async_loop(self) -> Any:
        return find_async_loop(self)


def reward_func(config: Rewards, run: str | None = None) -> RewardFunc:
    """A config file, by whose name TRL's metrics call it; a `Pipeline`; or a server's URL. `run` records every row."""
    return RewardFunc(config, run)


def _is_column(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _has_images(batch: Columns) -> bool:
    contents = (m.get("content") for prompt in batch.get("prompt", ()) if not isinstance(prompt, str) for m in prompt)
    parts = (part for content in contents if isinstance(content, list) for part in content if isinstance(part, dict))
    return not batch.keys().isdisjoint(("image", "images")) or any(part.get("type") != "text" for part in parts)
