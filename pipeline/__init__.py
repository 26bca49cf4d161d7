"""Steps over one table, rollouts against an environment, and the journal of both.

Names resolve on first use, so that a pipeline with no run id imports neither sqlite3 nor the environment.
Other folders import these names, and the modules `config`, `outline`, `secrecy` and `training`.
"""

from typing import TYPE_CHECKING

from rewardhost.host.lazy import lazy_names

if TYPE_CHECKING:
    from rewardhost.env import Policy, Trajectory, Turn, rollout
    from rewardhost.journal.catalog import RunInfo, delete_run, run_info, runs
    from rewardhost.journal.errors import JournalError, RunChanged

    from .config import Step
    from .errors import CompileError, MissingColumn
    from .plan import CompiledStep, Read
    from .playback import RecordedBatch, replay
    from .scoring import Pipeline

__all__ = [
    "CompileError",
    "CompiledStep",
    "JournalError",
    "MissingColumn",
    "Pipeline",
    "Policy",
    "Read",
    "RecordedBatch",
    "RunChanged",
    "RunInfo",
    "Step",
    "Trajectory",
    "Turn",
    "delete_run",
    "replay",
    "rollout",
    "run_info",
    "runs",
]

_HOMES = {
    "rewardhost.env": ("Policy", "Trajectory", "Turn", "rollout"),
    "rewardhost.journal.catalog": ("RunInfo", "delete_run", "run_info", "runs"),
    "rewardhost.journal.errors": ("JournalError", "RunChanged"),
    "rewardhost.pipeline.config": ("Step",),
    "rewardhost.pipeline.errors": ("CompileError", "MissingColumn"),
    "rewardhost.pipeline.plan": ("CompiledStep", "Read"),
    "rewardhost.pipeline.playback": ("RecordedBatch", "replay"),
    "rewardhost.pipeline.scoring": ("Pipeline",),
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
