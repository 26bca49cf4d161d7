"""Episodes that failed, under the rules for rows that did."""

import traceback
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self

from rewardhost.host.errors import BadInput, PluginFault, tidy
from rewardhost.host.fault_watch import FaultWatch
from rewardhost.host.options import Action, LoadOptions
from rewardhost.host.scores import Fault, FaultKind, Scores

from .episodes import ContextFull
from .scoring import Scored
from .trajectory import Trajectory


class RolloutFault(PluginFault):
    """Episodes faulted. The others were played to their end, and each is a row of `scores`."""

    trajectories: list[Trajectory]


class Failure(NamedTuple):
    """Why an episode cannot go on."""

    error: Exception
    kind: FaultKind
    message: str
    by_scorer: bool = False

    @classmethod
    def of(cls, error: Exception) -> Self:
        kind: FaultKind = "timeout" if isinstance(error, TimeoutError) else "raised"
        return cls(error, "input" if isinstance(error, BadInput | ContextFull) else kind, described(error))

    def action(self, options: LoadOptions) -> Action:
        """A scorer has an `on_fault` of its own, and that has said to raise."""
        return "raise" if self.by_scorer else options.action(self.kind)


def described(error: BaseException) -> str:
    return tidy(f"{type(error).__name__}: {error}")


def scorer_failures(scored: Scored) -> dict[int, Failure]:
    scores, error = scored
    if error is None:
        return {}
    return {
        fault.row: Failure(error, fault.kind, f"{type(error).__name__}: {fault.message}", by_scorer=True)
        for fault in reversed(scores.faults)
        if scores.rewards[fault.row] is None
    }


def apply_on_fault(
    step: str, trajectories: list[Trajectory], failures: Mapping[int, Failure], options: LoadOptions, watch: FaultWatch
) -> None:
    """Raise for the failures that may not pass, or if too many have. Log the others."""
    faults = [Fault(row, failure.kind, _in_full(failure), step) for row, failure in sorted(failures.items())]
    raising = [fault for fault in faults if failures[fault.row].action(options) == "raise"]
    passing = [fault for fault in faults if failures[fault.row].action(options) != "raise"]
    broken = watch.note(range(len(trajectories)), passing)
    watch.report()
    if not (broken or raising):
        return
    scores = Scores([trajectory.reward for trajectory in trajectories], faults=faults)
    if broken:
        raise broken.at(scores=scores, trajectories=trajectories)
    row, first = raising[0].row, failures[raising[0].row]
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(fault.kind for fault in raising).items())
    problem = (
        f"step {step!r} faulted on {len(raising)} of {len(trajectories)} episodes ({kinds}). All of them are in this "
        f"error's .trajectories; {'the scorer' if first.by_scorer else 'the rollout'}'s on_fault lets faults pass. "
        f"Episode {row}: {first.message}"
    )
    raise RolloutFault(problem, scores).at(step=step, row=row, trajectories=trajectories) from first.error


def _in_full(failure: Failure) -> str:
    return failure.message if failure.by_scorer else tidy("".join(traceback.format_exception(failure.error)))
