"""What a rollout returns. A live rollout and its replay build it with the same code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

History = list[dict[str, Any]]
"""Chat messages: the environment speaks as `user`, and the policy as `assistant`."""

POLICY, ENVIRONMENT = 0, 1  # in a rollout's journal, they stand where a pipeline's steps do
RESULT_KEYS = ("observation", "reward", "done", "truncated", "info")


@dataclass(slots=True)
class Turn:
    action: str
    observation: Any
    """The environment's answer to the action."""
    reward: float | None
    info: dict[str, Any]


@dataclass(slots=True)
class Trajectory:
    prompt: Any
    columns: dict[str, Any]
    turns: list[Turn] = field(default_factory=list)
    done: bool = False
    """False only in the replay of a rollout that failed or was killed."""
    truncated: bool = False
    stopped_by: str | None = None
    """The name of the step whose `max_turns` it reached unfinished."""
    fault: str | None = None
    """In a replay, the error that ended the rollout."""

    @property
    def reward(self) -> float | None:
        """The sum over its turns. None if none has a reward, or if a fault left one without."""
        rewards = [turn.reward for turn in self.turns if turn.reward is not None]
        spoiled = any(turn.reward is None and turn.info.get("faults") for turn in self.turns)
        return sum(rewards) if rewards and self.done and not spoiled else None

    @property
    def history(self) -> History:
        """The conversation so far. A finished one ends with the policy's last action."""
        (history,) = histories([self])
        if self.done and self.turns:
            last = self.turns[-1].observation
            del history[len(history) - (1 if isinstance(last, str) else len(last)) :]
        return history


def histories(trajectories: Iterable[Trajectory]) -> list[History]:
    """Each one's messages up to its last observation. They are made anew, so a policy may edit them."""
    made = []
    for trajectory in trajectories:
        seen = trajectory.prompt
        history = [{"role": "user", "content": seen}] if isinstance(seen, str) else [*map(dict, seen)]
        for turn in trajectory.turns:
            history.append({"role": "assistant", "content": turn.action})
            if isinstance(seen := turn.observation, str):
                history.append({"role": "user", "content": seen})
            else:
                history.extend(map(dict, seen))
        made.append(history)
    return made


def begin(prompts: Sequence[Any], columns: Mapping[str, Sequence[Any]]) -> list[Trajectory]:
    rows: list[dict[str, Any]] = [{} for _ in prompts]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    return list(map(Trajectory, prompts, rows))


def advance(
    playing: Sequence[Trajectory], actions: Sequence[str], results: Mapping[str, list[Any]], step: str, budget: int
) -> None:
    """Add a turn to each. `results` has a column for each of `RESULT_KEYS`."""
    turns = map(Turn, actions, results["observation"], results["reward"], results["info"])
    for trajectory, turn, done, truncated in zip(playing, turns, results["done"], results["truncated"], strict=True):
        trajectory.turns.append(turn)
        if len(trajectory.turns) == budget and (truncated or not done):
            done, truncated, trajectory.stopped_by = True, True, step
        trajectory.done, trajectory.truncated = done, truncated


def rebuild(step: Mapping[str, Any], effects: Iterable[Sequence[Any]]) -> list[Trajectory]:
    """From a rollout's effects, in order: the policy's and then the environment's, for each turn."""
    trajectories: list[Trajectory] = []
    playing: list[Trajectory] = []
    actions: list[str] = []
    for inputs, results in effects:
        if inputs is not None:
            playing = trajectories = begin(inputs["prompts"], inputs["columns"])
        if "fault" in results:
            for trajectory in playing:
                trajectory.fault = results["fault"]
        elif "actions" in results:
            actions = results["actions"]
        else:
            advance(playing, actions, results, step["name"], step["max_turns"])
            playing = [trajectory for trajectory in playing if not trajectory.done]
    return trajectories
