"""What every trainer's adapter does: start its source of rewards on first use, once in each process."""

import os
import threading
import uuid
import weakref
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from rewardhost.host import forks
from rewardhost.host.errors import ConfigError
from rewardhost.pipeline import Pipeline

from .source import Backing, Local, Source

Rewards = str | os.PathLike[str] | Pipeline
"""A config file, a server's URL, or a pipeline."""


def _is_url(rewards: Rewards) -> bool:
    return isinstance(rewards, str) and rewards.startswith(("http://", "https://"))


class Adapter:
    """All copies that pickling makes of it share one pipeline in each process. With `run`, it records every row."""

    _made: ClassVar["weakref.WeakValueDictionary[str, Adapter]"] = weakref.WeakValueDictionary()

    def __init__(self, rewards: Rewards, run: str | None = None, _identity: str | None = None) -> None:
        self.__name__ = "rewardhost"
        if not (isinstance(rewards, Pipeline) or _is_url(rewards)):
            rewards = Path(rewards).expanduser().absolute()
            self.__name__ = rewards.stem
            if _identity is None and not rewards.is_file():
                raise ConfigError(f"there is no config file {str(rewards)!r}")
        self._rewards, self._run = rewards, run
        # Not the path: an adapter that is made after the file was edited must not get the old pipeline.
        self._identity = _identity or uuid.uuid4().hex
        self._made[self._identity] = self
        self._source: Source | None = None
        self._lock = threading.Lock()
        forks.watch(self)

    def load(self) -> Source:
        """Start the plugins now, if they are not running, and not in the first training step."""
        if self._source is None:
            with self._lock:
                self._source = self._source or Source(self._backing(), self._run)
        return self._source

    def _backing(self) -> Backing:
        if isinstance(self._rewards, Pipeline):
            return Local(self._rewards, "the pipeline's config", owns=False)
        if isinstance(self._rewards, str):
            from .remote import Remote

            return Remote(self._rewards)
        return Local(Pipeline.from_config(self._rewards), str(self._rewards), owns=True)

    def close(self) -> None:
        """Stop the plugins that it started. A later call would load them again."""
        with self._lock:
            source, self._source = self._source, None
        if source:
            source.close()

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __reduce__(self) -> Any:
        if isinstance(self._rewards, Pipeline):
            raise TypeError("a Pipeline cannot be pickled; give the adapter its config file, or a server's URL")
        return _copy, (type(self), self._rewards, self._run, self._identity)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {str(self._rewards).partition('?')[0]}>"  # a URL's query has its token


@cache
def _copy(kind: type[Adapter], rewards: Rewards, run: str | None, identity: str) -> Adapter:
    return kind._made.get(identity) or kind(rewards, run, identity)
