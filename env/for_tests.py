"""Environments that need no GPU, credentials or plugin of yours, for testing the code around an environment."""

import math
from dataclasses import dataclass

from rewardhost.host.errors import ConfigError, show
from rewardhost.host.plugin_host import PluginHost
from rewardhost.host.scores import Batch, Scores

from .episodes import EpisodeState, Reply
from .messages import Text
from .text_env import TextEnv


@dataclass
class _Canned:
    reward: float

    def score(self, batch: Batch, /) -> Scores:
        return Scores([self.reward] * len(batch["completion"]))


class EchoEnv(TextEnv):
    """Gives every action the same reward, and the action itself as the next observation."""

    def __init__(self, reward: float = 1.0, max_turns: int = 1, seed: int = 0) -> None:
        if not (isinstance(reward, int | float) and math.isfinite(reward)):
            raise ConfigError(f"the reward should be a finite number, not {show(reward)}")
        super().__init__(_Canned(float(reward)), max_turns, seed)

    def respond(self, episode: EpisodeState, action: Text, reward: float | None) -> Reply:
        return Reply(action, done=episode.turn == self.max_turns)


class MockRewardEnv(TextEnv):
    """Scores with a deterministic plugin, through a real host. The plugin is unloaded with the environment."""

    def __init__(self, max_turns: int = 1, seed: int = 0) -> None:
        super().__init__(PluginHost().load(f"{__package__}.mock_reward", backend="python"), max_turns, seed)
