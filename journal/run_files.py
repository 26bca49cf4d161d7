"""Where a run's files are, and the lock that gives it one writer."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

from rewardhost.host import forks
from rewardhost.host.cache import cache_dir
from rewardhost.host.errors import ConfigError, show

from .errors import JournalError

SUFFIX = ".sqlite"
TRAINING_SUFFIX = ".training"
ID = re.compile(r"\w[\w.+=@-]{0,127}", re.ASCII)

_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


def folder() -> Path:
    return cache_dir() / "runs"


def path_of(run: str) -> Path:
    if not (isinstance(run, str) and ID.fullmatch(run)):
        raise ConfigError(
            f"a run id is up to 128 ASCII letters, digits and _ . + = @ -, from a letter or digit on, not {show(run)}"
        )
    return folder() / (run + SUFFIX)


def training_folder(run: str) -> Path:
    return path_of(run).with_suffix(TRAINING_SUFFIX)


def files_of(path: Path) -> list[Path]:
    """SQLite's side files, then the database. A side file must never outlive it and meet a new one."""
    return [path.with_name(path.name + ending) for ending in ("-wal", "-shm", "-journal", "")]


def is_sealed(path: Path) -> bool:
    """Whether a run is all in its one file, and we could not write there."""
    writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return not writable and not any(side.exists() for side in files_of(path)[:-1])


def is_local(path: Path, mounts: Path = Path("/proc/self/mounts")) -> bool:
    """Whether a path is known to be on a disk of this machine."""
    real, kinds = path.resolve(), {}
    with suppress(OSError):
        for line in mounts.read_bytes().splitlines():
            _, point, kind, *_ = line.split()
            point = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), point)
            kinds[Path(os.fsdecode(point))] = os.fsdecode(kind)
    return next((kinds[place] for place in (real, *real.parents) if place in kinds), None) in _LOCAL


class WriterLock:
    """The kernel lets go of it when its process dies, so a killed run can be resumed at once.

    It has a file of its own: closing any descriptor of the database would drop SQLite's locks on it.
    """

    def __init__(self, journal: Path) -> None:
        self._path = journal.with_suffix(".lock")
        journal.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            self._file = open(self._path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with suppress(FileNotFoundError):  # its last holder may have removed it since we opened it
                    if os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()):
                        break
            except BlockingIOError:
                self._file.close()
                raise JournalError(
                    f"run {journal.stem!r} is being written by another process or pipeline; "
                    "wait for that to end, or give each writer its own run id"
                ) from None
            self._file.close()
        forks.watch(self)

    def release(self) -> None:
        if not self._file.closed:
            self._path.unlink(missing_ok=True)
            self._file.close()

    def after_fork(self) -> None:
        self._file.close()  # or the child would keep the run locked after its parent's death
