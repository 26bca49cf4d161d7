"""Runs a reward function that was written for TRL or verl, as that trainer would call it.

Its signature tells which trainer it is for, and which columns it needs. `config` is passed as keyword arguments.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, MutableSequence
from itertools import chain, groupby
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from rewardhost.host.authoring import MARK
from rewardhost.host.errors import ConfigError, LoadError, suggest
from rewardhost.host.schema import Column

from .rows import RowReward, as_reply

Function = Callable[..., Any]


class _Convention(NamedTuple):
    columns: dict[str, str]
    """Our column for each argument that the trainer always passes."""
    text: str
    """The type of `completion`: TRL hands over chat messages as they are."""
    fills_defaults: bool
    """Whether a data set's column replaces a parameter's default. verl's defaults are settings."""


_TRL = _Convention(
    {
        "prompts": "prompt",
        "completions": "completion",
        "completion_ids": "completion_ids",
        "trainer_state": "trainer_state",
    },
    text="any",
    fills_defaults=True,
)
_VERL = _Convention(
    {
        "solution_str": "completion",
        "ground_truth": "answer",
        "data_source": "data_source",
        "extra_info": "extra_info",
        "reward_router_address": "reward_router_address",
    },
    text="str",
    fills_defaults=False,
)
_VERL_BATCH = _VERL._replace(
    columns={
        "solution_strs": "completion",
        "ground_truths": "answer",
        "data_sources": "data_source",
        "extra_infos": "extra_info",
    }
)

# Live objects stay in the trainer's process. Without a logger the rewards are the same; without the others, not.
_LOGGERS = ("log_extra", "log_metric")
_LIVE = ("environments", "reward_model_tokenizer")


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _takes_rest(function: Function) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(function).values())


def _convention(function: Function) -> _Convention | None:
    names = _parameters(function).keys()
    if inspect.isclass(function) or "completion" in names:
        return None
    if "completions" in names or (names & {"prompts", "completion_ids"} and _takes_rest(function)):
        return _TRL
    return _VERL if "solution_str" in names else _VERL_BATCH if "solution_strs" in names else None


def obvious(module: ModuleType) -> Function | None:
    """The function that a module is about: `compute_score`, as in verl, or its only one for a trainer."""
    found = {
        name: value
        for name, value in vars(module).items()
        if (name == "compute_score" or (inspect.isfunction(value) and value.__module__ == module.__name__))
        and not name.startswith("_")
        and _convention(value)
    }
    if len(found) > 1 and "compute_score" not in found:
        raise LoadError(
            f"the module has several reward functions ({', '.join(found)}); choose one by adding :{next(iter(found))}"
        )
    return found.get("compute_score") or next(iter(found.values()), None)


def adapt(function: Function, config: dict[str, Any], interrupts: tuple[type, ...]) -> "RowReward | _WholeBatch":
    """The hooks for a function that is not marked `@reward`, or for the one that it makes if it is a factory."""
    declared: dict[str, Any] = {}
    if _convention(function) is None and (made := _made_by(function, config)):
        function, declared, config = made, {"options": None}, {}
    if hasattr(function, MARK) or (convention := _convention(function)) is None:
        return RowReward(function, declared | getattr(function, MARK, {}), interrupts)
    call = _Call(function, convention, config)
    call.description |= declared
    return _EachRow(call, interrupts) if convention is _VERL else _WholeBatch(call)


def _made_by(factory: Function, config: dict[str, Any]) -> Function | None:
    """What a factory makes of the config. None for a function that needs columns, and so scores rows itself."""
    parameters = _parameters(factory)
    if "completion" in parameters or inspect.iscoroutinefunction(factory) or (_takes_rest(factory) and not config):
        return None
    signature = inspect.signature(factory)
    if signature.return_annotation in (float, int, bool, dict):
        return None
    arguments = {"config": config} if "config" in parameters and "config" not in config else config
    try:
        signature.bind(**arguments)
    except TypeError as error:
        says_so = inspect.isclass(factory) or "Callable" in str(signature.return_annotation)
        if not (says_so or (arguments is config and config.keys() & parameters.keys())):
            return None
        hints = "".join(suggest(key, parameters) for key in config if key not in parameters)
        raise ConfigError(
            f"config does not fit the factory: {error}{hints}; it takes {', '.join(parameters) or 'no config'}"
        ) from None
    made = factory(**arguments)
    return made if callable(made) else None


def _log_nothing(*arguments: object, **keywords: object) -> None:
    """For a function that takes a logger from its `**kwargs`."""


class _Call:
    """How a batch becomes a function's keyword arguments."""

    def __init__(self, function: Function, convention: _Convention, config: dict[str, Any]) -> None:
        self.function = function
        self._takes_rest = _takes_rest(function)
        named = {
            name: parameter.default is parameter.empty
            for name, parameter in _parameters(function).items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        required = {name for name in named if named[name]} - config.keys()
        for name in (*_LOGGERS, *_LIVE):
            if name in required or (name in _LIVE and name in named and name not in config):
                advice = "Remove that parameter, or let the trainer call the function itself"
                raise LoadError(
                    f"the function needs {name!r}, a live object that cannot leave the trainer's process. "
                    + ("Give that parameter the default None" if name in _LOGGERS else advice)
                )
        loggers = [name for name in _LOGGERS if convention is _TRL and self._takes_rest and name not in named]
        self.config = dict.fromkeys(loggers, _log_nothing) | config

        wanted = [*named, *convention.columns] if self._takes_rest else named
        self._columns = {
            name: convention.columns.get(name, name)
            for name in wanted
            if (name in convention.columns or name in required or convention.fills_defaults)
            and name not in (*config, *_LOGGERS, *_LIVE)
        }
        self._not_rest = {*named, *config, *convention.columns, *convention.columns.values(), "reward_kwargs"}

        # Nulls reach the function, as they do in a trainer: a data set of several tasks is full of them.
        reads = {
            column: Column("any", nullable=True, optional=name not in required or column == "extra_info")
            for name, column in self._columns.items()
        }
        if "completion" in reads:
            optional = reads["completion"].optional
            reads["completion"] = Column(convention.text, optional, optional)
        if convention is not _TRL:
            reads["reward_kwargs"] = Column.of("dict?")
        self._named = named.keys() - convention.columns.keys()
        # A data set of one task need not have a column to say which.
        settings = [name for name in named if name == "data_source" or name not in (*convention.columns, *_LOGGERS)]
        self.description: dict[str, Any] = {
            "reads": reads,
            "reads_all": self._takes_rest,
            "options": None if self._takes_rest else dict.fromkeys(settings, "a keyword argument of the function"),
        }

    def arguments(self, batch: dict[str, list[Any]], rows: int) -> dict[str, list[Any]]:
        """A list for each argument that comes from the data."""
        arguments = {}
        if self._takes_rest:
            arguments = {name: values for name, values in batch.items() if name not in self._not_rest}
        for name, column in self._columns.items():
            if column in batch:
                arguments[name] = batch[column]
            elif column == "extra_info":
                arguments[name] = [{} for _ in range(rows)]
        return arguments

    def settings(self, reward_kwargs: dict[str, Any] | None) -> dict[str, Any]:
        """The step's config, over those of verl's `reward_kwargs` that the function takes."""
        if not reward_kwargs:
            return self.config
        return {
            key: value for key, value in reward_kwargs.items() if self._takes_rest or key in self._named
        } | self.config


class _WholeBatch:
    """A function of lists. It may normalise over them, so nothing declares its rows independent."""

    def __init__(self, call: _Call) -> None:
        self._call = call

    def rewardhost_describe(self) -> dict[str, Any]:
        return self._call.description

    def rewardhost_score(self, batch: dict[str, list[Any]], rows: int) -> Any:
        arguments = self._call.arguments(batch, rows)
        settings = self._call.settings(next(iter(batch.get("reward_kwargs", ())), None))
        results = [self._call.function(**part | settings) for part in _by_trainer_state(arguments)]
        return _joined_later(results) if any(map(inspect.isawaitable, results)) else _joined(results)


def _by_trainer_state(arguments: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """TRL passes one state for a whole call, so rows that came with different ones cannot share a call."""
    if "trainer_state" not in arguments:
        yield arguments
        return
    stop = 0
    for state, alike in groupby(arguments["trainer_state"]):
        start, stop = stop, stop + len(list(alike))
        part: dict[str, Any] = {name: values[start:stop] for name, values in arguments.items()}
        if isinstance(state, dict):
            part["trainer_state"] = SimpleNamespace(**state)
        yield part


class _EachRow(RowReward):
    """A function of one row, as verl calls it."""

    def __init__(self, call: _Call, interrupts: tuple[type, ...]) -> None:
        function = call.function

        def now(reward_kwargs: Any = None, **row: Any) -> Any:
            return _renamed(function(**row | call.settings(reward_kwargs)))

        async def later(reward_kwargs: Any = None, **row: Any) -> Any:
            return _renamed(await function(**row | call.settings(reward_kwargs)))

        super().__init__(later if RowReward(function, {}, interrupts).asynchronous else now, {}, interrupts)
        self._call = call

    def rewardhost_describe(self, config: dict[str, Any]) -> dict[str, Any]:
        return {**self._call.description, "per_row": True, "asynchronous": self.asynchronous}

    def rewardhost_score(self, batch: Any, rows: int, config: object, progress: MutableSequence[int]) -> Any:
        arguments = self._call.arguments(batch, rows) | {name: batch[name] for name in batch.keys() & {"reward_kwargs"}}
        return super().rewardhost_score(arguments, rows, config, progress)


def _renamed(result: Any) -> Any:
    """verl's `score` is our `reward`. A key of that name beside it becomes the column `own_reward`."""
    if not (isinstance(result, dict) and "score" in result):
        return result
    return {{"score": "reward", "reward": "own_reward"}.get(key, key): value for key, value in result.items()}


def _joined(calls: list[Any]) -> Any:
    """What one or more calls returned, as the hook's result."""
    results = calls[0] if len(calls) == 1 else list(chain.from_iterable(calls))
    if type(results) is list and dict in set(map(type, results)):
        return as_reply([_renamed(result) for result in results], [])
    return results


async def _joined_later(calls: list[Any]) -> Any:
    return _joined([await call for call in calls])
