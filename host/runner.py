"""What a backend implements. It is registered under the entry point group `rewardhost.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from .description import Description
from .errors import CallFailed, PluginContract
from .job import Job
from .options import LoadOptions
from .reference import Language, Reference

SLICE_BYTES = 1 << 19
"""About how much one slice should pack to: it then stays in the processor's cache, and fits a pipe."""


class Runner(ABC):
    """One loaded plugin on one backend. Every method may be called from many threads."""

    languages: ClassVar[frozenset[Language]]
    settings: ClassVar[frozenset[str]]
    """The load options that it honours, beside `config` and `on_fault`."""

    description: Description
    sources: Mapping[str, bytes]
    """The local files that the running code came from, by absolute path."""
    capacity: int = 1
    """How many calls can make progress at once."""

    @abstractmethod
    def __init__(self, plugin: Reference, options: LoadOptions) -> None: ...

    @abstractmethod
    def call(self, method: str, payload: Any) -> Any:
        """One round trip to one instance. Raises `CallFailed` if there is no result."""

    @abstractmethod
    def run(self, job: Job) -> None:
        """Score slices of the job until none is pending, or it is cancelled."""

    @abstractmethod
    def close(self) -> None:
        """Release everything. Calls in flight end soon, with their result or with `HandleClosed`."""


def settle(job: Job, rows: range, outcome: Callable[..., Any], *args: Any) -> None:
    """Tell a job how one slice went: `outcome(*args)` returns its result, or raises."""
    try:
        result = outcome(*args)
    except CallFailed as failure:
        job.fail(rows, failure.kind, failure.message)
    except PluginContract as breach:
        raise job.placed(breach, rows) from None
    else:
        job.accept(rows, result)
