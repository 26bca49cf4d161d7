"""A program's private folder. With no mount of its own, its size is kept in bounds by measuring it."""

import os
import stat
from contextlib import suppress

_MOST_ENTRIES = 256


class Folder:
    def __init__(self, path: str, limit: int) -> None:
        self.path = path
        self._limit = limit
        os.utime(path, (0, 0))

    @property
    def used(self) -> bool:
        return os.stat(self.path).st_mtime != 0

    def overflows(self, pid: int | None) -> bool:
        """Whether it holds too much, counting the deleted files that the process `pid` keeps alive."""
        if not self.used:
            return False
        sizes = {}
        entries = 0
        for _, folders, files, fd in os.fwalk(self.path):
            if (entries := entries + len(folders + files)) > _MOST_ENTRIES:
                return True
            for name in folders + files:
                with suppress(FileNotFoundError):
                    found = os.stat(name, dir_fd=fd, follow_symlinks=False)
                    sizes[found.st_ino] = found.st_size if stat.S_ISREG(found.st_mode) else 0
        if pid is not None:
            with suppress(OSError):  # it has just ended
                sizes = self._held_by(pid) | sizes
        return len(sizes) > _MOST_ENTRIES or sum(sizes.values()) > self._limit

    def _held_by(self, pid: int) -> dict[int, int]:
        sizes = {}
        # Threads share their descriptors and maps, but /proc shows none for one that has ended, even the first.
        for thread in os.listdir(f"/proc/{pid}/task"):
            task = f"/proc/{pid}/task/{thread}"
            with suppress(OSError), open(f"{task}/maps", errors="replace", newline="\n") as maps:
                lines = maps.readlines()
                for line in lines:
                    if self.path in line and line.endswith("(deleted)\n"):
                        sizes[int(line.split()[4])] = self._limit  # a map does not tell its file's size
                for fd in os.listdir(f"{task}/fd"):
                    with suppress(OSError):
                        if os.readlink(link := f"{task}/fd/{fd}").startswith(self.path):
                            found = os.stat(link)
                            sizes[found.st_ino] = found.st_size
                if lines:
                    break
        return sizes

    def empty(self) -> None:
        if self.used:
            for _, folders, files, fd in os.fwalk(self.path, topdown=False):
                for name in files:
                    os.unlink(name, dir_fd=fd)
                for name in folders:
                    os.rmdir(name, dir_fd=fd)
            os.utime(self.path, (0, 0))
