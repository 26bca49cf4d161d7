"""What a backend implements. Its `Runner` is registered under the entry point group `rewardhost.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .description import Description
from .options import LoadOptions
from .reference import Language, Reference
from .supervisor import Supervisor

SLICE_BYTES = 1 << 19
"""About how much one slice should pack to: it then stays in the processor's cache, and fits a pipe."""


class Pool(ABC):
    """The I/O between a supervisor and its workers. One thread at a time uses it, but for `wake` and `interrupt`."""

    supervisor: Supervisor[Any]

    @abstractmethod
    def turn(self) -> None:
        """Send what the supervisor hands out, wait for something to happen, and tell it what did."""

    @abstractmethod
    def wake(self) -> None:
        """Make the turn that is waiting, or the next, return soon."""

    def interrupt(self, closing: bool) -> None:
        """A job was cancelled, or the pool is `closing`. A turn that runs the plugin itself must be told to stop."""
        self.wake()

    @abstractmethod
    def reset(self) -> None:
        """A turn was cut short at any point, as by Ctrl-C. Drop whatever is in flight."""

    @abstractmethod
    def close(self) -> None:
        """Release everything."""

    @abstractmethod
    def after_fork(self) -> None:
        """In a forked child: let go of the parent's workers and threads."""


class Runner(ABC):
    """One loaded plugin on one backend."""

    languages: ClassVar[frozenset[Language]]
    settings: ClassVar[frozenset[str]]
    """The load options that it honours, beside those that the host does."""

    description: Description
    sources: Mapping[str, bytes]
    """The local files that the running code came from, by absolute path."""
    data_files: Sequence[str] = ()
    """The other files beside the plugin that it read while it loaded, if the reference asked for them."""
    pool: Pool

    @abstractmethod
    def __init__(self, plugin: Reference, options: LoadOptions) -> None: ...
