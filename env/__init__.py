"""A batched text environment: the observation is a prompt, and the action is a completion."""

from .episodes import Episode, EpisodeError, EpisodeState, EpisodeStep, Reply, StepResult
from .splitmix import SplitMix64
from .text_env import TextEnv
from .witnesses import EchoEnv, MockRewardEnv

__all__ = [
    "EchoEnv",
    "Episode",
    "EpisodeError",
    "EpisodeState",
    "EpisodeStep",
    "MockRewardEnv",
    "Reply",
    "SplitMix64",
    "StepResult",
    "TextEnv",
]
