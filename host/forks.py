"""A forked child inherits its parent's pipes and locks, but not its threads. Objects forget them here."""

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()


def watch(item: ForkAware) -> None:
    """Call `item.after_fork()` in every forked child, for as long as the item lives."""
    _watched.add(item)


def _in_child() -> None:
    for item in list(_watched):
        item.after_fork()


os.register_at_fork(after_in_child=_in_child)
