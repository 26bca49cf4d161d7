"""A batched text environment: the observation is a prompt, and the action is a completion.

Other folders import these names, and the module `trajectory`.
"""

from .episodes import ContextFull, Episode, EpisodeError, EpisodeState, EpisodeStep, Reply, StepResult
from .faults import RolloutFault
from .for_tests import EchoEnv, MockRewardEnv
from .policies import Policy
from .rollouts import arollout, rollout
from .splitmix import SplitMix64
from .text_env import TextEnv
from .trajectory import Trajectory, Turn

__all__ = [
    "ContextFull",
    "EchoEnv",
    "Episode",
    "EpisodeError",
    "EpisodeState",
    "EpisodeStep",
    "MockRewardEnv",
    "Policy",
    "Reply",
    "RolloutFault",
    "SplitMix64",
    "StepResult",
    "TextEnv",
    "Trajectory",
    "Turn",
    "arollout",
    "rollout",
]
