"""A pipeline as one reward function for TRL: `GRPOTrainer(reward_funcs=reward_func("run.toml"), ...)`."""

import os
import sys
from collections.abc import Callable
from typing import Any

from rewardhost.host.scores import Scores

from .adapter import Adapter, Loaded, fault_counts, say_left_out

__all__ = ["RewardFunc", "reward_func"]

_MASKING = {"GRPOTrainer", "RLOOTrainer"}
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
        loaded = self.load()
        # TRL does not say who is calling, but its loggers are methods of the trainer.
        trainer = getattr(log_metric, "__self__", None)
        if loaded.grouped and getattr(getattr(trainer, "accelerator", None), "num_processes", None) != 1:
            loaded.refuse_groups("only a GRPOTrainer in a single process is sure to hand over whole groups")

        if environments is not None and loaded.reads_all:
            say_left_out("environments")
        data |= {"prompt": prompts, "completion": completions, "completion_ids": completion_ids}
        if trainer_state is not None and loaded.reads("trainer_state"):
            snapshot = {name: getattr(trainer_state, name) for name in _STATE if hasattr(trainer_state, name)}
            data["trainer_state"] = [snapshot] * len(completions or ())
        columns = {name: values for name, values in data.items() if _is_column(values)}
        scores = loaded.pipeline.score(loaded.batch(columns))

        if log_metric:
            for key, value in (_means(loaded, scores) | fault_counts(scores.faults)).items():
                log_metric(key, value)
        if log_extra:
            for key, values in loaded.exports(scores).items():
                log_extra(key, values)
        why = None if loaded.pipeline.on_none is None else "on_none is set"
        if len(getattr(trainer, "reward_funcs", ())) > 1:
            why = "TRL would count that as 0 beside the trainer's other reward functions"
        elif "trl.experimental" in sys.modules and _MASKING.isdisjoint(kind.__name__ for kind in type(trainer).__mro__):
            why = "TRL's experimental trainers may count that as 0"
        return loaded.numbers(scores, why) if why else scores.rewards


def reward_func(config: str | os.PathLike[str]) -> RewardFunc:
    """The pipeline in a TOML file. TRL's metrics call it by that file's name."""
    return RewardFunc(config)


def _is_column(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _means(loaded: Loaded, scores: Scores) -> dict[str, float]:
    """Each step's mean over the rows that it applied to."""
    means = {}
    for key, step in loaded.step_keys.items():
        rewards: list[Any] = scores.columns[step]
        try:
            total = sum(rewards)
        except TypeError:
            total = sum(rewards := [reward for reward in rewards if reward is not None])
        if rewards:
            means[key] = total / len(rewards)
    return means
