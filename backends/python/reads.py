"""Notes the files that are opened while a plugin loads, such as its answer key, so that a run can tell if they change.

It sees every thread, since a plugin may read on threads of its own. It does not see what C code opens.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class Opened:
    def __init__(self) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()

    def only_read(self) -> list[str]:
        """A file that it also wrote is its own log or cache."""
        return list(filter(os.path.isfile, self.read - self.written))


_watchers: list[Opened] = []


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and not isinstance(arguments[0], int):
        path, _, flags = arguments
        for opened in _watchers:
            paths = opened.written if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND) else opened.read
            paths.add(os.path.abspath(os.fsdecode(path)))


@cache
def _install() -> None:
    sys.addaudithook(_audit)


@contextmanager
def watching_reads(wanted: bool) -> Iterator[Opened]:
    opened = Opened()
    if not wanted:
        yield opened
        return
    _install()
    _watchers.append(opened)
    try:
        yield opened
    finally:
        _watchers.remove(opened)
