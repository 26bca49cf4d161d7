"""One of verl's rows as a batch, and its scores as the result that verl wants."""

import sys
from collections.abc import Mapping
from typing import Any

from rewardhost.host.errors import ConfigError
from rewardhost.host.scores import Columns, Scores
from rewardhost.pipeline.outline import Outline

from . import metrics
from .source import Source, plain_data

Row = dict[str, Any]

_BY_NAME = ("acc", "pred")  # verl validates by the first, and votes by the second
_NUMBERS = ("float", "int", "bool")


class RowScorer:
    def __init__(self, source: Source) -> None:
        source.refuse_groups("verl scores one row a call")
        if "score" in source.outline.export:
            raise ConfigError(f"{source.name}: 'export' cannot set 'score', which is the total; choose another key")
        self._source = source
        self._exported = source.outline, _exported(source.outline)
        self._is_text: dict[str, bool] = {"pred": True}  # of keys whose type no step declares, as last seen

    def score(self, row: Row, about: Row, reward_kwargs: Mapping[str, Any]) -> Row:
        return self._result(self._source.score(*self._batch(row, about, reward_kwargs)))

    async def ascore(self, row: Row, about: Row, reward_kwargs: Mapping[str, Any]) -> Row:
        return self._result(await self._source.ascore(*self._batch(row, about, reward_kwargs)))

    def _batch(self, row: Row, about: Row, reward_kwargs: Mapping[str, Any]) -> tuple[Columns, Columns]:
        if reward_kwargs:
            settings = {name: _without_omegaconf(value) for name, value in reward_kwargs.items()}
            row, about = settings | row, {**about, "reward_kwargs": plain_data(settings)}
        info = row["extra_info"] or {}
        for name in self._source.outline.inputs:
            if name == "reward_model":  # as in verl's data sets, so that one config also scores those files
                row.setdefault(name, {"ground_truth": row["answer"]})
            elif name in info:  # the only way in which a reward function gets a data set's other columns
                row.setdefault(name, info[name])
        return {name: [value] for name, value in row.items()}, {name: [value] for name, value in about.items()}

    def _result(self, scores: Scores) -> Row:
        """No value is `None`, which verl would leave out of an accuracy, or make a NaN advantage of."""
        outline = self._source.outline
        (score,) = self._source.numbers(scores, "verl cannot mask a row")
        result: Row = {"score": score, **metrics.totals(outline, scores)}
        if self._exported[0] is not outline:  # it has been reloaded
            self._exported = outline, _exported(outline)
        for key, sources in self._exported[1].items():
            (value,) = metrics.first_of(sources, scores)
            if value is None:
                value = self._stand_in(key, sources, scores, score)
            else:
                self._is_text[key] = isinstance(value, str)
            result[key] = value
        return result

    def _stand_in(self, key: str, sources: list[str], scores: Scores, score: float) -> object:
        outline = self._source.outline
        step, _, column = sources[0].partition(".")
        kind = (outline.adds[step] or {}).get(column, "any") if column else "float"
        if self._is_text.get(key) if kind == "any" else kind not in _NUMBERS:
            return ""
        if scores.faults:
            return outline.on_none or 0.0
        if key != "acc":
            return 0.0
        # The row is of another domain than those exported. There, the step that it was routed to says if it is right.
        (routed,) = metrics.first_of(outline.routed, scores)
        return score if routed is None else routed


def _exported(outline: Outline) -> dict[str, list[str]]:
    """The config's keys, and the `acc` and `pred` that a function which was written for verl may return."""
    own = {
        key: [f"{step}.{key}" for step, added in outline.adds.items() if added is None or key in added]
        for key in _BY_NAME
    }
    return {key: sources for key, sources in own.items() if sources} | outline.export


def _without_omegaconf(value: Any) -> Any:
    omegaconf = sys.modules.get("omegaconf")
    is_config = omegaconf and omegaconf.OmegaConf.is_config(value)
    return omegaconf.OmegaConf.to_container(value, resolve=True) if omegaconf and is_config else value
