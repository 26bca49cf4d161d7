"""One confined process: its descriptors, its clock and how it ended."""

import marshal
import os
import select
import signal
import socket
import threading
import time
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Literal, Self

from .server import SandboxError, Server, memory_file, rewrite

Status = Literal["ok", "error", "time_limit", "memory_limit", "output_limit"]

_LONGEST_MESSAGE = 2**14
_TICK = 0.02


class Process:
    """Made by `Sandbox.start`. Use it in a `with` block, from one thread."""

    def __init__(
        self, server: Server, release: Callable[[], None], arguments: tuple[Any, ...], contained: bool
    ) -> None:
        self.status: Status | None = None
        """None while it runs."""
        self.exit_code: int | None = None
        """Below 0 for a signal."""
        self.seconds = 0.0
        """Its CPU time, as of the last `receive`."""
        self.slept = 0.0
        self._server = server
        self._contained = contained
        self.pid: int | None = None
        with ExitStack() as stack:
            stack.callback(release)
            self.stdin, self.stdout, self.stderr = files = [stack.enter_context(memory_file()) for _ in range(3)]
            self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            stack.enter_context(self._channel).settimeout(None)
            with theirs, memory_file(marshal.dumps(arguments)) as job:
                stack.push(self._discard_server_on_error)
                server.start_child([*(file.fileno() for file in files), theirs.fileno(), job.fileno()])
            # The first message is sent once the guards are up, and before any code that we do not trust has run.
            if not (greeting := self._channel.recv(16)):
                raise SandboxError(f"a process could not be confined: {self.last_words() or 'it was killed'}")
            self.pid = int(greeting)
            self._server_seconds = _cpu_seconds(server.pid) or 0.0
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._server.is_ours:
            with self._resources:
                self.stop()

    @property
    def alive(self) -> bool:
        """Whether it still runs. Unlike `status`, this looks."""
        return self.status is None and self._server.is_ours and not self._server.has_report()

    def feed(self, stdin: bytes) -> None:
        """Give it a new stdin, and an empty stdout and stderr."""
        for file, content in ((self.stdin, stdin), (self.stdout, b""), (self.stderr, b"")):
            rewrite(file, content)

    def send(self, message: bytes, *fds: int) -> None:
        """A short message, with copies of any descriptors. It is dropped if the process does not listen."""
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds))] if fds else []
        with suppress(BlockingIOError, ConnectionError):
            self._channel.sendmsg([message], rights, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def receive(
        self, time_limit: float, *, partner: "Process | None" = None, cancel: threading.Event | None = None
    ) -> bytes | None:
        """Its next message. None if it ends first, or is stopped for using or sleeping away `time_limit` seconds.

        A partner's CPU time counts too, and the process is not asleep while it waits for its partner.
        """
        team = [self, partner] if partner else [self]
        cpu_limit = sum(process.seconds for process in team) + time_limit
        sleep_limit = self.slept + time_limit
        events = select.poll()
        events.register(self._channel, select.POLLIN)
        events.register(self._server.control, select.POLLIN)
        message = None
        while self.status is None and not message:
            ready = dict(events.poll(_TICK * 1000))
            if self._channel.fileno() in ready:
                if not (message := self._read()):
                    events.unregister(self._channel)
            elif ready:
                self.stop()
            elif not any(process._is_awake() for process in team):
                self.slept += _TICK  # however long it really took, since we may not have been running ourselves
            used = sum(process._update_seconds() for process in team)
            if used > cpu_limit or self.slept > sleep_limit or (cancel and cancel.is_set()):
                self.stop("time_limit")
                return None
        return message or None

    def stop(self, status: Status | None = None) -> None:
        """End it if it has not ended. `status` is what to record; by default, that follows from its end."""
        if self.status is None:
            self.status = "error"
            ending = self._server.end_child()
            self.pid = None
            if not ending.reusable:
                self._server.close()
            self.seconds = max(self.seconds, ending.seconds)
            self.exit_code = os.waitstatus_to_exitcode(ending.wait_status)
            if ending.overflowed or self.exit_code == -signal.SIGXFSZ:
                self.status = "output_limit"
            elif self.exit_code == -signal.SIGKILL and self._contained and not ending.stopped:
                raise SandboxError("a program was killed from outside, perhaps because the machine ran out of memory")
            elif self.exit_code == 0:
                self.status = "ok"
        self.status = status or self.status

    def last_words(self) -> str:
        """The last line of its stderr."""
        size = os.fstat(self.stderr.fileno()).st_size
        tail = os.pread(self.stderr.fileno(), 1000, max(size - 1000, 0))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def _discard_server_on_error(self, kind: object, *_: object) -> None:
        if kind is not None:  # it may be in the middle of anything
            self._server.close()

    def _read(self) -> bytes:
        try:
            return self._channel.recv(_LONGEST_MESSAGE)
        except ConnectionResetError:  # it ended with a message of ours unread
            return b""

    def _update_seconds(self) -> float:
        """With the work that it makes for its server, which would otherwise be a way to stall for free."""
        if self.pid is not None and (own := _cpu_seconds(self.pid)) is not None:
            self.seconds = max(self.seconds, own + (_cpu_seconds(self._server.pid) or 0.0) - self._server_seconds)
        return self.seconds

    def _is_awake(self) -> bool:
        return self.pid is not None and (_wants_to_run(self.pid) or _wants_to_run(self._server.pid))


def _cpu_seconds(pid: int) -> float | None:
    try:
        return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid(3) names it
    except OSError:
        return None


def _wants_to_run(pid: int) -> bool:
    """Whether one of its threads runs, or waits for a processor or the disk."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
                if stat.read().rpartition(b") ")[2][:1] in (b"R", b"D"):
                    return True
    return False
