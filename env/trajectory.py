"""What a rollout returns. A live rollout and its replay build it from the same records, with the same code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .episodes import StepResult
from .messages import History, Text, conversation

POLICY, ENVIRONMENT = 0, 1  # in a rollout's journal, they stand where a pipeline's steps do
RESULT_KEYS = ("observation", "reward", "done", "truncated", "info")


@dataclass(slots=True)
class Turn:
    action: Text
    observation: Any
    """The environment's answer to the action."""
    reward: float | None
    """That of the last turn includes the `final` scorer's."""
    info: dict[str, Any]


@dataclass(slots=True)
class Trajectory:
    prompt: Any
    columns: dict[str, Any]
    turns: list[Turn] = field(default_factory=list)
    done: bool = False
    """False after a fault, and in the replay of a rollout that was killed."""
    truncated: bool = False
    stopped_by: str | None = None
    """The name of the step whose `max_turns` it reached unfinished."""
    fault: str | None = None
    """The error that ended it."""
    fault_reward: float | None = None
    """The number that `on_fault` gave it for that."""

    @property
    def reward(self) -> float | None:
        """The sum over its turns. None if none has a reward, or if a fault left one without."""
        if not self.done:
            return self.fault_reward
        rewards = [turn.reward for turn in self.turns if turn.reward is not None]
        return sum(rewards) if rewards and not any(map(_is_spoiled, self.turns)) else None

    @property
    def history(self) -> History:
        """The conversation so far, made anew. A finished one ends with the policy's last action."""
        turns = [(turn.action, turn.observation) for turn in self.turns]
        if self.done and turns:
            turns[-1] = (turns[-1][0], [])
        return conversation(self.prompt, turns)


def _is_spoiled(turn: Turn | StepResult) -> bool:
    return turn.reward is None and bool(turn.info.get("faults"))


def add_verdict(last: Turn | StepResult, verdict: dict[str, Any]) -> None:
    """Add the `final` scorer's reward to the last turn's. If a fault left either without one, there is no sum."""
    reward, faults = verdict["reward"], verdict.get("faults")
    if _is_spoiled(last) or (reward is None and faults):
        last.reward = None
    elif reward is not None:
        last.reward = reward + (last.reward or 0.0)
    last.info["final"] = verdict
    if faults:
        last.info["faults"] = [*last.info.get("faults", ()), *faults]


class Ledger:
    """A rollout's trajectories. Each record is about its `episodes`, and has one of:

    - `actions`, which the policy took;
    - a column for each of `RESULT_KEYS`, with which the environment answered those;
    - `context_full`, if the policy had no room for another action;
    - `verdicts`, of the `final` scorer;
    - a `fault`, and perhaps its `reward`.
    """

    def __init__(self, step: Mapping[str, Any], prompts: Sequence[Any], columns: Mapping[str, Sequence[Any]]) -> None:
        self._name, self._budget, self._has_final = step["name"], step["max_turns"], step.get("final", False)
        rows: list[dict[str, Any]] = [{} for _ in prompts]
        for name, values in columns.items():
            for row, value in zip(rows, values, strict=True):
                row[name] = value
        self.trajectories = list(map(Trajectory, prompts, rows))
        self.playing = set(range(len(prompts)))
        self._actions: dict[int, Text] = {}

    def unsettled(self, episodes: Iterable[int]) -> list[int]:
        """Those that are still playing, or waiting for a verdict."""
        return [index for index in episodes if not (self.trajectories[index].done or self.trajectories[index].fault)]

    def enter(self, record: Mapping[str, Any]) -> None:
        episodes = record["episodes"] if "episodes" in record else sorted(self.playing)
        if "fault" in record:
            self.playing.difference_update(episodes)
            for trajectory in map(self.trajectories.__getitem__, episodes):
                trajectory.done, trajectory.truncated, trajectory.stopped_by = False, False, None
                trajectory.fault, trajectory.fault_reward = record["fault"], record.get("reward")
        elif "actions" in record:
            self._actions.update(zip(episodes, record["actions"], strict=True))
        elif "context_full" in record:
            for index in episodes:
                self._end(index, truncated=True)
        elif "verdicts" in record:
            for index, verdict in zip(episodes, record["verdicts"], strict=True):
                add_verdict(self.trajectories[index].turns[-1], verdict)
                self.trajectories[index].done = True
        else:
            self._advance(episodes, record)

    def _advance(self, episodes: Sequence[int], results: Mapping[str, list[Any]]) -> None:
        turns = map(Turn, map(self._actions.pop, episodes), results["observation"], results["reward"], results["info"])
        for index, turn, done, truncated in zip(episodes, turns, results["done"], results["truncated"], strict=True):
            trajectory = self.trajectories[index]
            trajectory.turns.append(turn)
            if len(trajectory.turns) == self._budget and (truncated or not done):
                done, truncated, trajectory.stopped_by = True, True, self._name
            if done:
                self._end(index, truncated)

    def _end(self, index: int, truncated: bool) -> None:
        self.playing.remove(index)
        trajectory = self.trajectories[index]
        trajectory.done, trajectory.truncated = not self._has_final, truncated


def rebuild(step: Mapping[str, Any], effects: Iterable[Sequence[Any]]) -> list[Trajectory]:
    """From a rollout's effects, in order. The first one's inputs are the prompts and the columns."""
    ledger = Ledger(step, [], {})
    for inputs, record in effects:
        if inputs is not None:
            ledger = Ledger(step, inputs["prompts"], inputs["columns"])
        ledger.enter(record)
    return ledger.trajectories
