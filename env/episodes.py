"""What goes into an environment, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rewardhost.host.errors import Fatal, RewardHostError

from .messages import Text


@dataclass(slots=True)
class Episode:
    id: str
    observation: Text
    info: dict[str, Any]


@dataclass(slots=True)
class EpisodeStep:
    episode_id: str
    action: Text


@dataclass(slots=True)
class StepResult:
    episode_id: str
    observation: Text
    reward: float | None
    done: bool
    truncated: bool
    """A limit ended the episode before its task was finished. It implies `done`."""
    info: dict[str, Any]
    """`turn`, `nonce`, the scorer's further columns, the verdict of `final`, and `faults` if there were any."""


@dataclass(slots=True)
class StoredEpisode:
    """An episode as its environment keeps it."""

    names: tuple[str, ...]
    values: tuple[Any, ...]
    """Its row of the columns `names`, of which the first is the prompt."""
    seed: int
    history: tuple[tuple[Text, Text], ...] = ()
    done: bool = False


@dataclass(slots=True)
class EpisodeState:
    """An episode as `TextEnv.respond` sees it."""

    id: str
    history: tuple[tuple[Text, Text], ...]
    """Each earlier turn's action, and the observation that followed it."""
    info: Mapping[str, Any]
    """This turn's `StepResult.info`, with the scorer's columns. For chance, use its `nonce`."""
    _names: tuple[str, ...]
    _values: tuple[Any, ...]

    @property
    def prompt(self) -> Any:
        return self._values[0]

    @property
    def columns(self) -> dict[str, Any]:
        """The episode's own, as `reset` was given them."""
        return dict(zip(self._names[1:], self._values[1:], strict=True))

    @property
    def turn(self) -> int:
        """The number of the turn being taken, from 1."""
        return len(self.history) + 1


@dataclass(slots=True)
class Reply:
    """What `TextEnv.respond` returns."""

    observation: Text
    done: bool = False
    """The task is finished, for better or worse."""
    info: Mapping[str, Any] | None = None
    """Added to `StepResult.info`."""


Refusal = Literal["not open", "finished", "repeated"]

_REFUSALS = {
    "not open": "is not open: this environment never reset it, or has closed it",
    "finished": "is finished; close it, and reset a new one",
    "repeated": "is repeated: it is twice in this step, or in a step that is still running",
}


class EpisodeError(Fatal):
    """An episode cannot take a step."""

    def __init__(self, episode_id: str, reason: Refusal) -> None:
        super().__init__(episode_id, reason)
        self.episode_id = episode_id
        self.reason = reason

    def __str__(self) -> str:
        return f"episode {self.episode_id!r} {_REFUSALS[self.reason]}"


class ContextFull(RewardHostError):
    """For a policy to raise when a history leaves its model no room. The episode is truncated, and is no fault."""
