"""Steps over one table, rollouts against an environment, and the journal of both.

Names resolve on first use, so that a pipeline with no run id imports neither sqlite3 nor the environment.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .config import Step
    from .errors import CompileError, JournalError, MissingColumn, RunChanged
    from .plan import CompiledStep, Read
    from .records import RecordedBatch, RunInfo, delete_run, replay, run_info, runs
    from .rollouts import Policy, rollout
    from .scoring import Pipeline
    from .trajectory import Trajectory, Turn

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

# Cheapest first: a name is taken from the first of these that has it.
_MODULES = ("errors", "config", "plan", "scoring", "trajectory", "records")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in ("rollouts",) if name in ("Policy", "rollout") else _MODULES:
                if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
