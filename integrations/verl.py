"""A pipeline as verl's custom reward function. The reward manager in verl_manager.py knows more, and is the better way.

reward.custom_reward_function.path=pkg://rewardhost.integrations.verl
reward.custom_reward_function.name=compute_score
+reward.custom_reward_function.reward_kwargs.config=/path/to/run.toml
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from rewardhost.host.errors import ConfigError

from .adapter import Adapter, Rewards
from .verl_failure import stopping_training
from .verl_rows import Row, RowScorer

__all__ = ["acompute_score", "compute_score"]

# verl gives a function and the name of a file, so what is loaded has to be kept here.
_adapters: dict[tuple[Rewards, str | None], Adapter] = {}
_scorers: dict[tuple[Rewards | None, str | None], RowScorer] = {}


def compute_score(
    data_source: Any = None,
    solution_str: str | None = None,
    ground_truth: Any = None,
    extra_info: Mapping[str, Any] | None = None,
    *,
    config: Rewards | None = None,
    run: str | None = None,
    **more: Any,
) -> Row:
    """One row's `score`, with the steps' rewards, the fault counts and the config's `export` keys."""
    with stopping_training:
        scorer = _scorers.get((config, run)) or _load(config, run)
        return scorer.score(_row(data_source, solution_str, ground_truth, extra_info), {}, more)


async def acompute_score(
    data_source: Any = None,
    solution_str: str | None = None,
    ground_truth: Any = None,
    extra_info: Mapping[str, Any] | None = None,
    *,
    config: Rewards | None = None,
    run: str | None = None,
    **more: Any,
) -> Row:
    """`compute_score` for judges: verl awaits it, so the rows in flight are not limited by its threads."""
    with stopping_training:
        scorer = _scorers.get((config, run)) or await asyncio.to_thread(_load, config, run)
        return await scorer.ascore(_row(data_source, solution_str, ground_truth, extra_info), {}, more)


def _row(source: Any, text: Any, truth: Any, info: Any) -> Row:
    return {"completion": text, "answer": truth, "data_source": source, "extra_info": info}


def _load(config: Rewards | None, run: str | None) -> RowScorer:
    if config is None:
        raise ConfigError(
            "name the pipeline's file: +reward.custom_reward_function.reward_kwargs.config=/path/to/run.toml"
        )
    adapter = _adapters.setdefault((config, run), Adapter(config, run))
    return _scorers.setdefault((config, run), RowScorer(adapter.load()))
