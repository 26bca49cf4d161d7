"""A batched text environment: the observation is a prompt, and the action is a completion.

Other folders import these names, and the module `trajectory`.
"""

from .episodes import Episode, EpisodeError, EpisodeState, EpisodeStep, Reply, StepResult
from .for_tests import EchoEnv, MockRewardEnv
from .rollouts import Policy, rollout
from .splitmix import SplitMix64
from .text_env import TextEnv
from .trajectory import Trajectory, Turn

__all__ = [
    "EchoEnv",
    "Episode",
    "EpisodeError",
    "EpisodeState",
    "EpisodeStep",
    "MockRewardEnv",
    "Policy",
    "Reply",
    "SplitMix64",
    "StepResult",
    "TextEnv",
    "Trajectory",
    "Turn",
    "rollout",
]
