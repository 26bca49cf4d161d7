"""A plugin host for the reward functions that train language models.

Names resolve on first use, so that a worker which needs only `reward` never imports pydantic.
"""

from typing import TYPE_CHECKING

from .host.lazy import lazy_names

if TYPE_CHECKING:
    from .host.authoring import hookimpl, reward
    from .host.description import Description
    from .host.errors import (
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
    from .host.final_text import FinalText, final_text
    from .host.handle import Handle
    from .host.meta import Distribution, StepMeta
    from .host.options import LoadOptions
    from .host.plugin_host import PluginHost
    from .host.schema import Schema
    from .host.scores import Fault, Scorer, Scores

__all__ = [
    "BadInput",
    "ConfigError",
    "Description",
    "Distribution",
    "Fatal",
    "Fault",
    "FinalText",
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
    "final_text",
    "hookimpl",
    "reward",
]

_HOMES = {
    "rewardhost.host.authoring": ("hookimpl", "reward"),
    "rewardhost.host.description": ("Description",),
    "rewardhost.host.errors": (
        "BadInput",
        "ConfigError",
        "Fatal",
        "HandleClosed",
        "LoadError",
        "PluginBroken",
        "PluginContract",
        "PluginFault",
        "RewardHostError",
        "SchemaMismatch",
    ),
    "rewardhost.host.final_text": ("FinalText", "final_text"),
    "rewardhost.host.handle": ("Handle",),
    "rewardhost.host.meta": ("Distribution", "StepMeta"),
    "rewardhost.host.options": ("LoadOptions",),
    "rewardhost.host.plugin_host": ("PluginHost",),
    "rewardhost.host.schema": ("Schema",),
    "rewardhost.host.scores": ("Fault", "Scorer", "Scores"),
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
