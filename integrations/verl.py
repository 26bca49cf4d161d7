"""A pipeline as verl's custom reward function.

reward.custom_reward_function.path=pkg://rewardhost.integrations.verl
reward.custom_reward_function.name=compute_score
+reward.custom_reward_function.reward_kwargs.config=/path/to/run.toml
"""

import asyncio
import os
from collections.abc import Mapping
from typing import Any

from rewardhost.host.errors import ConfigError
from rewardhost.host.paths import alternatives
from rewardhost.host.scores import Columns, Scores

from .adapter import Adapter, Loaded, fault_counts

__all__ = ["acompute_score", "compute_score"]

Row = dict[str, Any]
Config = str | os.PathLike[str] | None

# verl gives a function and the name of a file, so what is loaded has to be kept here.
_adapters: dict[Config, Adapter] = {}
_scorers: dict[Config, "_Scorer"] = {}


def compute_score(
    data_source: Any = None,
    solution_str: str | None = None,
    ground_truth: Any = None,
    extra_info: Mapping[str, Any] | None = None,
    *,
    config: Config = None,
    **more: Any,
) -> Row:
    """One row's `score`, with the steps' rewards, the fault counts and the config's `export` keys."""
    scorer = _scorers.get(config) or _load(config)
    return scorer.score(scorer.batch(data_source, solution_str, ground_truth, extra_info, more))


async def acompute_score(
    data_source: Any = None,
    solution_str: str | None = None,
    ground_truth: Any = None,
    extra_info: Mapping[str, Any] | None = None,
    *,
    config: Config = None,
    **more: Any,
) -> Row:
    """`compute_score` for judges: verl awaits it, so the rows in flight are not limited by its threads."""
    scorer = _scorers.get(config) or await asyncio.to_thread(_load, config)
    return await scorer.ascore(scorer.batch(data_source, solution_str, ground_truth, extra_info, more))


def _load(config: Config) -> "_Scorer":
    if config is None:
        raise ConfigError(
            "name the pipeline's file: +reward.custom_reward_function.reward_kwargs.config=/path/to/run.toml"
        )
    return _scorers.setdefault(config, _Scorer(_adapters.setdefault(config, Adapter(config)).load()))


class _Scorer:
    def __init__(self, loaded: Loaded) -> None:
        loaded.refuse_groups("verl scores one row a call")
        if "score" in loaded.pipeline.export:
            raise ConfigError(f"{loaded.path}: 'export' cannot set 'score', which is the total; choose another key")
        self._loaded = loaded
        self._further = loaded.inputs.keys() - {"completion", "answer", "data_source", "extra_info"}
        # verl takes `acc` for a number, so a key that is made of rewards alone gets `on_none` too.
        steps = set(loaded.step_keys.values())
        self._numbers = [
            key for key, source in loaded.pipeline.export.items() if steps.issuperset(alternatives(source))
        ]

    def batch(self, source: Any, text: Any, truth: Any, info: Mapping[str, Any] | None, more: Row) -> Columns:
        batch = {"completion": [text], "answer": [truth], "data_source": [source], "extra_info": [info]}
        for name, value in more.items():
            batch.setdefault(name, [value])
        for name in self._further:
            if name == "reward_model":  # as in verl's data sets, so that one config also scores those files
                batch.setdefault(name, [{"ground_truth": truth}])
            elif info and name in info:  # the only way in which verl passes on a data set's other columns
                batch.setdefault(name, [info[name]])
        return self._loaded.batch(batch)

    def score(self, batch: Columns) -> Row:
        return self._result(self._loaded.pipeline.score(batch))

    async def ascore(self, batch: Columns) -> Row:
        return self._result(await self._loaded.pipeline.ascore(batch))

    def _result(self, scores: Scores) -> Row:
        loaded = self._loaded
        result: Row = {"score": loaded.numbers(scores, "verl cannot mask a row")[0], **fault_counts(scores.faults)}
        for key, step in loaded.step_keys.items():
            result[key] = scores.columns[step][0]
        for key, (value,) in loaded.exports(scores).items():
            result[key] = loaded.pipeline.on_none if value is None and key in self._numbers else value
        return result
