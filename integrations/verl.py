"""A pipeline as verl's custom reward function.

reward.custom_reward_function.path=pkg://rewardhost.integrations.verl
reward.custom_reward_function.name=compute_score
+reward.custom_reward_function.reward_kwargs.config=/path/to/run.toml
"""

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import Any

from rewardhost.host.errors import ConfigError
from rewardhost.host.scores import Scores

from .adapter import Adapter, Loaded, fault_counts
from .gather import Gatherer, Row, may_gather

__all__ = ["acompute_score", "compute_score"]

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
    return scorer.score(scorer.row(data_source, solution_str, ground_truth, extra_info, more))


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
    return await scorer.ascore(scorer.row(data_source, solution_str, ground_truth, extra_info, more))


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
        self._gatherer = Gatherer(self._score) if may_gather(loaded.pipeline) else None

    def row(self, source: Any, text: Any, truth: Any, info: Mapping[str, Any] | None, more: Row) -> Row:
        row = {**more, "completion": text, "answer": truth, "data_source": source, "extra_info": info}
        for name in self._loaded.inputs.keys() - row.keys():
            if name == "reward_model":  # as in verl's data sets, so that one config also scores those files
                row[name] = {"ground_truth": truth}
            elif info and name in info:  # the only way in which verl passes on a data set's other columns
                row[name] = info[name]
        return row

    def score(self, row: Row) -> Row:
        return self._gatherer(row) if self._gatherer else self._score([row])[0]

    async def ascore(self, row: Row) -> Row:
        return self._results(await self._loaded.pipeline.ascore(self._batch([row])))[0]

    def _score(self, rows: Sequence[Row]) -> list[Row]:
        return self._results(self._loaded.pipeline.score(self._batch(rows)))

    def _batch(self, rows: Sequence[Row]) -> dict[str, list[Any]]:
        return self._loaded.batch({name: [row[name] for row in rows] for name in rows[0]})

    def _results(self, scores: Scores) -> list[Row]:
        loaded, clean = self._loaded, fault_counts(())
        results = [{"score": reward, **clean} for reward in loaded.numbers(scores, "verl cannot mask a row")]
        for row in {fault.row for fault in scores.faults}:
            results[row] |= fault_counts(fault for fault in scores.faults if fault.row == row)
        columns = {key: scores.columns[step] for key, step in loaded.step_keys.items()}
        columns |= loaded.exports(scores)
        for key, source in loaded.pipeline.export.items():
            if f"reward/{source}" in loaded.step_keys:  # verl takes `acc` for a number
                columns[key] = [loaded.pipeline.on_none if value is None else value for value in columns[key]]
        for key, values in columns.items():
            for result, value in zip(results, values, strict=True):
                result[key] = value
        return results
