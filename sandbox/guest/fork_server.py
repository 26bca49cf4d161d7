"""A warm interpreter that forks one confined child at a time, and sees to it that the child leaves nothing behind.

It is handed descriptors, and never reads them. So its memory, which every child inherits, holds nothing of any
program, input or answer.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` makes an enum of every result
import _socket
import errno
import gc
import marshal
import os
import resource
import select
import site
import struct
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from . import imports, kernel
from .folder import Folder

# A child's descriptors, after the three standard ones.
CHANNEL, JOB = 3, 4
ENDING = struct.Struct("id???")  # wait status, CPU seconds, we killed it, its folder overflowed, we can go on
_MOST_THREADS = 64
_MOST_DESCRIPTORS = 128
_MEASURE_EVERY_MS = 10


class Guards:
    """What confines the children. The server is under the wider of two filters itself, since filters are inherited
    for free and take a while to install."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.names: dict[int, str] = settings["calls"]
        seccomp = next(number for number, name in self.names.items() if name == "seccomp")
        kernel.drop_privileges()
        self._ruleset = kernel.Ruleset(settings["readable"], settings["folder"])
        self._narrower = kernel.Filter(seccomp, settings["child_filter"])
        self.listener = kernel.Filter(seccomp, settings["server_filter"]).install_with_listener()

    def confine(self) -> None:
        self._ruleset.enter()
        self._narrower.install()


class ForkServer:
    def __init__(self, control: _socket.socket, folder: Folder, settings: dict[str, Any]) -> None:
        self._control = control
        self._folder = folder
        self._pid = os.getpid()
        self._entry = getattr(sys.modules[settings["module"]], settings["function"])
        self._limits = _limits(settings["memory_limit"], settings["output_limit"])
        self._guards = Guards(settings) if settings["contained"] else None
        self._child_ended, wake = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._events = select.poll()
        for fd in (control.fileno(), self._child_ended, *([self._guards.listener] if self._guards else [])):
            self._events.register(fd, select.POLLIN)

    def serve(self) -> None:
        """Until the owner hangs up. A message with descriptors starts a child, and one without stops it."""
        self._control.send(b"ready")
        while True:
            message, rights, _, _ = self._control.recvmsg(16, _socket.CMSG_SPACE(4 * (JOB + 1)))
            if not message:
                return
            if not rights:
                continue
            fds = memoryview(rights[0][2]).cast("i").tolist()
            if not (pid := os.fork()):
                self._be_child(fds)
            for fd in fds:
                os.close(fd)
            self._control.send(self._supervise(pid))

    def _be_child(self, fds: list[int]) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setpgid(0, 0)
            kernel.signal_when_orphaned(signal.SIGKILL)
            if os.getppid() != self._pid:
                os._exit(1)
            os.dup2(fds[2], 2)  # first, so that a guard which fails can say why
            if self._guards:
                self._guards.confine()
            # They arrive in rising order, so none is overwritten before its turn.
            for place, fd in enumerate(fds):
                os.dup2(fd, place)
            os.closerange(len(fds), max(*fds, _MOST_DESCRIPTORS) + 1)
            with open(JOB, "rb", buffering=0) as job:
                arguments = marshal.loads(job.readall())
            for limit in self._limits:
                resource.setrlimit(*limit)
            os.write(CHANNEL, b"%d" % os.getpid())
            self._entry(*arguments)
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def _supervise(self, pid: int) -> bytes:
        stopped = overflowed = False
        has_files = self._guards is None  # a confined child asks before it makes one
        while not (stopped or overflowed):
            ready = dict(self._events.poll(_MEASURE_EVERY_MS if has_files else None))
            if self._child_ended in ready:
                os.read(self._child_ended, 4096)
                if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    break
            stopped = self._control.fileno() in ready
            if self._guards and self._guards.listener in ready:
                has_files |= self._decide(self._guards, pid)
            overflowed = has_files and self._folder.overflows(pid)
        for target in (pid, -pid):  # a child that is not confined may have children
            with suppress(ProcessLookupError):
                os.kill(target, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
        reusable = True
        try:
            overflowed = overflowed or (has_files and self._folder.overflows(None))
            self._folder.empty()
        except (OSError, RecursionError):
            reusable = False
        return ENDING.pack(status, usage.ru_utime + usage.ru_stime, stopped, overflowed, reusable)

    def _decide(self, guards: Guards, pid: int) -> bool:
        """Answer a system call that a filter cannot judge alone. Returns whether it makes a file."""
        try:
            request, call, argument = kernel.receive_request(guards.listener)
            name, error = guards.names[call], 0
            if name == "clone" and len(os.listdir(f"/proc/{pid}/task")) >= _MOST_THREADS:
                error = errno.EAGAIN
            elif name in ("kill", "tgkill") and argument != pid:
                error = errno.EPERM
            kernel.answer_request(guards.listener, request, error)
        except (FileNotFoundError, InterruptedError):  # a signal has taken the call back
            return False
        return name not in ("clone", "kill", "tgkill")


def _limits(memory: int, output: int) -> list[tuple[int, tuple[int, int]]]:
    """The memory limit is on top of the interpreter's own, so that what was preloaded makes no difference."""
    with open("/proc/self/statm") as sizes:
        memory += int(sizes.read().split()[0]) * resource.getpagesize()
    wanted = {
        resource.RLIMIT_AS: memory,
        resource.RLIMIT_FSIZE: output + 1,
        resource.RLIMIT_NOFILE: _MOST_DESCRIPTORS,
    }
    for kind, value in wanted.items():
        if 0 <= (ceiling := resource.getrlimit(kind)[1]) < value:
            raise OSError(f"a limit of {value} is asked for, but `ulimit -H` allows this process only {ceiling}")
    return [(kind, (value, value)) for kind, value in wanted.items()]


def _prepare_interpreter(settings: dict[str, Any]) -> None:
    """All that every child would otherwise do for itself."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    os.chdir(settings["folder"])
    os.umask(0o077)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # Where core dumps go to a program, 0 does not stop them, and 1 does.
    core = min(1, abs(resource.getrlimit(resource.RLIMIT_CORE)[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (core, core))
    stack = resource.getrlimit(resource.RLIMIT_STACK)[1]
    resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))  # the memory limit covers it
    sys.set_int_max_str_digits(0)
    site.setquit()
    compile("", "", "exec")  # the first call makes all of the syntax tree's classes, which takes as long as a fork
    imports.install(settings["modules"], settings["folder"])
    for name in (settings["module"], *settings["preload"]):
        import_module(name)


def main() -> None:
    settings = marshal.load(sys.stdin.buffer)
    folder = Folder(settings["folder"], settings["output_limit"])
    try:
        _prepare_interpreter(settings)
        control = os.dup(settings["control"])  # down among those that a child closes
        os.close(settings["control"])
        server = ForkServer(_socket.socket(fileno=control), folder, settings)
        del settings
        gc.collect()
        gc.freeze()  # or a child's first collection would copy every page
        with suppress(ConnectionError):
            server.serve()
    except (OSError, ImportError) as error:
        sys.exit(str(error))
    finally:
        with suppress(OSError):
            os.rmdir(folder.path)
