"""The caller's end of one fork server."""

import io
import marshal
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from rewardhost import RewardHostError

from .guest.fork_server import ENDING

_BOOT = "import sys; sys.path.append(sys.argv.pop()); from guest.fork_server import main; main()"
_ENVIRONMENT = {
    "LC_ALL": "C.UTF-8",
    "PYTHONHASHSEED": "0",  # the order of a set must not depend on which server ran the program
    "MALLOC_ARENA_MAX": "1",  # each further arena would take 64 MiB of the memory limit
    # Left to itself, malloc raises these as it goes, and the same test can take ten times as long in a fresh process.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "LD_BIND_NOW": "1",  # or each child would look up the same symbols again
}


class SandboxError(RewardHostError):
    """The sandbox itself failed, which says nothing of the program. The next run gets a new fork server."""


class Ending(NamedTuple):
    wait_status: int
    seconds: float
    stopped: bool
    overflowed: bool
    reusable: bool


class Server:
    def __init__(self, settings: dict[str, Any]) -> None:
        folder = os.path.realpath(tempfile.mkdtemp(prefix="rewardhost-sandbox-"))
        libraries = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.control.settimeout(None)
        with theirs, memory_file(marshal.dumps(settings | {"folder": folder, "control": theirs.fileno()})) as stdin:
            process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-B", "-X", "utf8", "-c", _BOOT, os.path.dirname(__file__)],
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=_ENVIRONMENT | libraries | {"HOME": folder, "TMPDIR": folder},
                start_new_session=True,
            )
        self.pid = process.pid
        self._process = process
        self._owner = os.getpid()
        self.close = weakref.finalize(self, _shut_down, self._owner, process, self.control, folder)
        if not self.control.recv(16):
            raise SandboxError(self.close() or "a fork server ended as it started")

    @property
    def is_ours(self) -> bool:
        """False in a fork of the process that started it."""
        return self._owner == os.getpid()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def has_report(self) -> bool:
        """Whether the child has ended, or the server itself."""
        events = select.poll()
        events.register(self.control, select.POLLIN)
        return bool(events.poll(0))

    def start_child(self, fds: Sequence[int]) -> None:
        try:
            socket.send_fds(self.control, [b"start"], fds)
        except ConnectionError:
            raise self._lost() from None

    def end_child(self) -> Ending:
        """Kill the child if it still runs, and wait until it and its files are gone."""
        try:
            self.control.send(b"stop")
            if report := self.control.recv(ENDING.size):
                return Ending(*ENDING.unpack(report))
        except ConnectionError:
            pass
        except BaseException:  # an interrupt; the next child would be given this one's report
            self.close()
            raise
        raise self._lost()

    def _lost(self) -> SandboxError:
        return SandboxError(f"a fork server was lost: {self.close() or 'it was killed'}")


def memory_file(content: bytes = b"") -> io.FileIO:
    file = io.FileIO(os.memfd_create("sandbox"), "r+")
    if content:
        rewrite(file, content)
    return file


def rewrite(file: io.FileIO, content: bytes) -> None:
    """A child shares the offset, which is left at the start."""
    file.truncate(0)
    written = 0
    while written < len(content):
        written += os.pwrite(file.fileno(), memoryview(content)[written:], written)
    file.seek(0)


def _shut_down(owner: int, process: subprocess.Popen[bytes], control: socket.socket, folder: str) -> str:
    """Returns the server's last words."""
    if os.getpid() != owner:  # a fork of the owner must leave the owner's server alone
        control.close()
        return ""
    with control:
        control.shutdown(socket.SHUT_RDWR)
    words = process.communicate()[1]
    shutil.rmtree(folder, ignore_errors=True)
    return words.decode(errors="replace").strip()
