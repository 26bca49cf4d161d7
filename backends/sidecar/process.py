"""One worker process, seen from the host: its pipes, its handshake, its output and its end."""

import fcntl
import io
import logging
import mmap
import os
import re
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from codecs import getincrementaldecoder
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from tempfile import TemporaryFile, mkdtemp
from typing import IO, Any

from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, ConfigError, LoadError, PluginContract, printable, show
from rewardhost.host.options import LoadOptions
from rewardhost.host.slices import Slice

from . import keeper
from .stopwatch import Stopwatch

_PIPE_SIZE = 1 << 20
_TAIL = 2000  # characters of output that go into a fault
# The lines of a crash report that say nothing about the plugin. They would crowd out those that do.
_NOISE = re.compile(
    r'^(  File "(<string>|.*/(pluggy|backends/(python|c|sidecar))/\w+\.py)", line \d+ in '
    r"|Extension modules: |Current thread's C stack trace|  Binary file |  <truncated rest of calls>).*\n",
    re.MULTILINE,
)
SHUTDOWN_GRACE = 5.0


@dataclass
class Launch:
    """How to start a plugin's workers. It is fixed at load, so a late worker is like the first."""

    name: str
    argv: list[str]
    hello: dict[str, Any]
    options: LoadOptions
    ours: bool
    """The worker is our own, and not a foreign command."""
    env: dict[str, str]
    cwd: str = field(default_factory=os.getcwd)
    described: Any = None


class Ended(Exception):
    """The worker has closed its end of the pipe."""


class Oversized(ConfigError):
    """A request is larger than `max_frame`."""


class Process:
    """Never blocks, except to end. One thread at a time may use it."""

    _popen: Any

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.greeting: dict[str, Any] | None = None
        self.requests = 0
        self.outbox = bytearray()
        self._sent = 0
        self._frames = wire.FrameReader(launch.options.max_frame)
        self._encoder = wire.Encoder()
        self._tail = ""
        self.ended = self._reaped = False
        # The thread that drains the worker also starts it, since an interrupt inside Popen would lose the child.
        spawned: Future[None] = Future()
        self._drainer = threading.Thread(target=self._live, args=[spawned], daemon=True)
        try:
            self._drainer.start()
            spawned.result()
            self._starting = self.stopwatch(launch.options.start_timeout)
            self.tell({"id": 0, "method": "hello", "payload": launch.hello})
        except BaseException:
            if not spawned.cancel() and spawned.exception() is None:
                self.close()
            raise

    def _live(self, spawned: "Future[None]") -> None:
        if spawned.set_running_or_notify_cancel():
            try:
                self._spawn()
            except Exception as error:
                return spawned.set_exception(LoadError(f"cannot start a worker: {error}"))
            spawned.set_result(None)
            self._drain(self._popen.stderr)

    def _spawn(self) -> None:
        launch = self.launch
        with ExitStack() as ours, ExitStack() as undo:
            shared = ours.enter_context(_shared_file())
            self.progress = memoryview(mmap.mmap(shared.fileno(), keeper.SHARED_BYTES)).cast("q")
            self.progress[0] = -1
            env = {
                **launch.env,
                "REWARDHOST_HOST_PID": str(os.getpid()),
                "REWARDHOST_PROGRESS_FD": str(shared.fileno()),
            }
            self._folder = _temporary_folder(launch.env.get("TMPDIR"))
            if self._folder:
                undo.callback(keeper.remove_folder, self._folder)
                env |= {"TMPDIR": self._folder, "REWARDHOST_TEMPORARY": self._folder}
            # We keep the reading end open too. Writing to a worker that has died then never raises SIGPIPE.
            reading, self.writer = os.pipe()
            self._stdin = [undo.enter_context(io.FileIO(reading)), undo.enter_context(io.FileIO(self.writer, "w"))]
            self._popen = subprocess.Popen(
                launch.argv,
                bufsize=0,
                stdin=reading,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=launch.cwd,
                env=env,
                pass_fds=[shared.fileno()],
                start_new_session=True,
            )
            undo.pop_all()
        self.reader: int = self._popen.stdout.fileno()
        os.set_blocking(self.writer, False)
        with suppress(OSError):  # past the user's quota, a small pipe is only slower
            fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)

    def stopwatch(self, limit: float | None) -> Stopwatch | None:
        """One that starts now, if there is a limit to hold the worker to."""
        pids = [self._popen.pid, self.progress[keeper.GROUP] or self._popen.pid]
        return None if limit is None else Stopwatch(pids, limit)

    def _drain(self, stderr: IO[bytes]) -> None:
        log = logging.getLogger(f"rewardhost.plugin.{self.launch.name}")
        decode = getincrementaldecoder("utf-8")("replace").decode
        line = ""
        with stderr:
            while data := stderr.read(1 << 16):
                text = decode(data)
                self._tail = (self._tail + text)[-10 * _TAIL :]
                whole, _, line = (line + text).rpartition("\n")
                if len(line) > 1 << 16:
                    whole, line = f"{whole}\n{line}" if whole else line, ""
                if whole and log.isEnabledFor(logging.WARNING):
                    log.warning("%s", printable(whole))
        if line:
            log.warning("%s", printable(line))

    def send(self, slice: Slice) -> int:
        """Queue a request, whose id is then `requests`. Returns its size."""
        request = {"id": self.requests + 1, "method": slice.job.method, "payload": slice.payload()}
        with self._encoder.encode(request, scalars=slice.is_bulk) as packed:
            if (size := len(packed)) > (limit := self.launch.options.max_frame):
                raise Oversized(
                    f"a request that cannot be split packs to {size} bytes, and max_frame is {limit}; "
                    "send less at once, or raise max_frame"
                )
            self.requests += 1
            self._write(packed)
        return size

    def tell(self, message: dict[str, Any]) -> None:
        self._write(wire.pack(message))

    def _write(self, message: Any) -> None:
        head = wire.prefix(len(message))
        self._sent = 0 if self.outbox else self._try_write(head, message)
        if self._sent < 4 + len(message):
            self.outbox += head[self._sent :]
            self.outbox += message[max(self._sent - 4, 0) :]

    def _try_write(self, *parts: Any) -> int:
        try:
            return os.writev(self.writer, parts)
        except BlockingIOError:
            return 0

    def watch(self, poll: "select.poll") -> None:
        """Write what the pipe now has room for, and register what is worth waking up for."""
        poll.register(self.reader, select.POLLIN)
        if self.outbox:
            written = self._try_write(self.outbox)
            self._sent += written
            del self.outbox[:written]
            if self.outbox:
                poll.register(self.writer, select.POLLOUT)

    def receive(self) -> list[dict[Any, Any]]:
        """The replies that have come. Call it when `reader` is readable."""
        if not (data := os.read(self.reader, 1 << 16)):
            raise Ended
        return list(map(wire.unpack, self._frames.feed(data)))

    def receive_one(self) -> dict[Any, Any] | None:
        """The reply to the one request in flight, once it is whole."""
        if not (replies := self.receive()):
            return None
        if (found := replies[0].get("id")) != self.requests or type(found) is not int:
            raise PluginContract(f"the reply to request {self.requests}", f"one with the id {show(found)}")
        if len(replies) > 1 or self._frames.unfinished:
            raise PluginContract("one reply to one request", "trailing bytes after its frame")
        return replies[0]

    def shake_hands(self, readable: bool) -> None:
        """Take the handshake a step further. `greeting` is set once it is done."""
        try:
            if not (readable and (reply := self.receive_one())):
                timeout = self.launch.options.start_timeout
                if timeout is not None and self._starting and self._starting.read() > timeout:
                    raise LoadError(self.stop(f"no handshake within start_timeout ({timeout:g} s)"))
                return
            greeting = wire.result_of(reply)
        except Ended:
            raise LoadError(f"it did not start: {self.cause_of_end()}") from None
        except CallFailed as failure:
            raise LoadError(failure.message) from None
        except PluginContract as breach:
            if self.launch.ours:
                raise
            raise PluginContract(f"a handshake, as {breach.expected}", breach.came) from None
        version = greeting.get("protocol") if isinstance(greeting, dict) else None
        if version != wire.PROTOCOL or type(version) is not int:
            raise PluginContract(f"protocol version {wire.PROTOCOL}", show(version))
        if self.launch.described not in (None, greeting.get("description")):
            raise PluginContract("the same description from every worker", show(greeting.get("description")))
        self.greeting = greeting

    def never_read(self) -> bool:
        """Whether the worker left all of the last request in the pipe, so that it cannot be to blame."""
        return int.from_bytes(fcntl.ioctl(self.writer, termios.FIONREAD, bytes(4)), sys.byteorder) >= self._sent

    def cause_of_end(self) -> str:
        """Why the worker closed its pipe, in words. Raises a breach if it left a frame unfinished on purpose."""
        self._drainer.join(1.0)
        if self._drainer.is_alive() and self._popen.poll() is None:
            return self.stop("the worker closed its stdout")
        self.kill(grace=1.0)
        status = self.progress[keeper.STATUS]
        code = os.waitstatus_to_exitcode(status - 1) if status else self._popen.returncode or -signal.SIGKILL
        if code == 0 and self._frames.unfinished:
            raise PluginContract("a whole frame", f"{self._frames.unfinished} bytes of one, and then exit status 0")
        cause = f"exited with status {code}" if code >= 0 else f"was killed by {_signal_name(-code)}"
        limit = self.launch.options.memory_limit
        return self.stop(f"the worker {cause}" + (f" (memory_limit is {limit} bytes)" if limit else ""))

    @property
    def ran_out_of_memory(self) -> bool:
        return bool(self.progress[keeper.OUT_OF_MEMORY])

    def stop(self, reason: str) -> str:
        """Kill the worker. Returns `reason` and the last that it printed."""
        self.kill()
        tail = _NOISE.sub("", self._tail)[-_TAIL:].strip()
        return f"{reason}; its last output:\n{tail}" if tail else reason

    def dismiss(self) -> None:
        """Tell an idle worker to shut down. Follow with `close`."""
        for end in self._stdin:
            end.close()

    def kill(self, grace: float = 0.0) -> None:
        """End the worker and all that it started, after `grace` seconds in which it may end by itself."""
        self.ended = True
        if self._reaped:
            return
        try:
            self._await_exit(grace)
        finally:
            self._popen.terminate()  # the keeper's cue
            self._await_exit(SHUTDOWN_GRACE)
            self._popen.kill()
            # What follows is the keeper's work, unless it was killed itself.
            if group := self.progress[keeper.GROUP]:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)
            self._popen.wait()
            keeper.remove_folder(self._folder)
            self._reaped = True

    def _await_exit(self, seconds: float) -> None:
        # The keeper holds stderr to the last, so this wakes sooner than polling does, with the tail complete.
        if seconds and self._drainer is not threading.current_thread():
            deadline = time.monotonic() + seconds
            while self._drainer.is_alive() and self._popen.poll() is None and time.monotonic() < deadline:
                self._drainer.join(0.05)
            if self._drainer.is_alive():
                self._drainer.join(0.05)
            else:
                self._popen.wait()

    def close(self, grace: float = 0.0) -> None:
        try:
            self.kill(grace)
        finally:
            self.dismiss()
            self._popen.stdout.close()

    def disown(self) -> None:
        """In a forked child: let go of the parent's worker without touching it."""
        self._popen.returncode = 0
        self.ended = self._reaped = True
        for pipe in (*self._stdin, self._popen.stdout, self._popen.stderr):
            pipe.close()


def close_all(processes: list[Process]) -> None:
    """Let idle workers run their shutdown hooks, all at the same time."""
    deadline = time.monotonic() + SHUTDOWN_GRACE
    try:
        for process in processes:
            process.dismiss()
        for process in processes:
            process.close(max(deadline - time.monotonic(), 0) if process.greeting else 0)
    finally:
        for process in processes:
            process.close()


def _shared_file() -> IO[bytes]:
    """For the counters. It is not in /dev/shm, which trainers fill: touching its pages would then raise SIGBUS."""
    # A Python that was built for an old C library, as conda's is, has no memfd_create.
    with io.FileIO(os.memfd_create("rewardhost"), "r+") if hasattr(os, "memfd_create") else TemporaryFile() as file:
        os.write(file.fileno(), bytes(keeper.SHARED_BYTES))
        return io.FileIO(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "r+")  # clear of the child's stdio


def _temporary_folder(parent: str | None) -> str:
    """A worker's own, so that what a killed row leaves can be removed. Empty if no disk has room for one."""
    for place in (parent, None):
        with suppress(OSError):
            return os.path.abspath(mkdtemp(prefix="rh", dir=place or None))  # short, since sockets are made in it
    return ""


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
