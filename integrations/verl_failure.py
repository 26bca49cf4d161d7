"""Makes an error stop a verl run, which by itself would go on without the reward, or with a 0 in its place."""

import logging
import os
import signal
import sys
import time
from types import TracebackType

log = logging.getLogger("rewardhost.verl")

_GRACE = 2.0  # seconds, for Ray to bring the logged error to the driver's terminal


class RewardFailed(BaseException):
    """Its cause is the error. It is no `Exception`, of which verl's `rate_limited` manager would make a reward of 0."""


class _StoppingTraining:
    """A context for all that an adapter does under verl."""

    def __init__(self) -> None:
        self._stopped = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not isinstance(error, Exception):
            return
        if not self._stopped and _is_reward_worker():
            self._stopped = True
            log.error("stopping the run: %s", error, exc_info=error)
            _end_trainer()
        limited = sys.modules.get("verl.experimental.reward_loop.reward_manager.limited")
        if limited and limited.RateLimitedRewardManager._class_initialized:
            raise RewardFailed(str(error)) from error


stopping_training = _StoppingTraining()


def _is_reward_worker() -> bool:
    ray = sys.modules.get("ray")
    if not (ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return False
    return (ray.get_runtime_context().get_actor_name() or "").startswith("reward_loop_worker")


def _end_trainer() -> None:
    """verl's default trainer logs a rollout's error and trains on, and offers no way to stop it.

    It runs in the actor that made this one, and the driver fails when that ends. No other process is touched.
    """
    import ray
    from ray._private import state
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    actors = state.actors()
    owner = actors[ray.get_runtime_context().get_actor_id()]["OwnerAddress"]
    for actor in actors.values():
        if actor["Address"] == owner and actor["State"] == "ALIVE" and "TaskRunner" in actor["ActorClassName"]:
            there = NodeAffinitySchedulingStrategy(owner["NodeID"], soft=False)
            time.sleep(_GRACE)
            ray.get(ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there)(_end).remote(actor["Pid"]))


def _end(pid: int) -> None:
    os.kill(pid, signal.SIGTERM)
