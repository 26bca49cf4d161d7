"""A plugin host for the reward functions that train language models.

Names resolve on first use, so that a worker which needs only `reward` never imports pydantic.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .authoring import hookimpl, reward
    from .description import Description
    from .errors import (
        BadInput,
        ConfigError,
        Fatal,
        HandleClosed,
        LoadError,
        PluginBroken,
        PluginContract,
        PluginFault,
        RewardHostError,
        SchemaMismatch,
    )
    from .handle import Handle
    from .meta import Distribution, StepMeta
    from .options import LoadOptions
    from .plugin_host import PluginHost
    from .schema import Schema
    from .scores import Fault, Scorer, Scores

__all__ = [
    "BadInput",
    "ConfigError",
    "Description",
    "Distribution",
    "Fatal",
    "Fault",
    "Handle",
    "HandleClosed",
    "LoadError",
    "LoadOptions",
    "PluginBroken",
    "PluginContract",
    "PluginFault",
    "PluginHost",
    "RewardHostError",
    "Schema",
    "SchemaMismatch",
    "Scorer",
    "Scores",
    "StepMeta",
    "hookimpl",
    "reward",
]

# Cheapest first: a name is taken from the first of these that has it.
_MODULES = ("errors", "authoring", "schema", "scores", "description", "options", "plugin_host", "meta")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
