"""The parent of each worker, which sees to it that nothing the worker started outlives it or the host.

A worker cannot do that itself: it may be stuck in C, or dead. A process group is not enough either, since
graders start their children in new sessions. The keeper is a subreaper, so every orphan below it becomes
its child. It removes the worker's temporary folder, and ends with the worker's own exit status.

Run as a script, it keeps any command: keeper.py MEMORY_LIMIT PROGRAM [ARGUMENT ...]
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import enum: 4 ms
import os
import resource
import sys

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# After the protocol's two counters, the shared memory has these, each a 64-bit integer.
GROUP = 2  # what is left for the host to kill, should the keeper itself be killed
STATUS = 3  # the worker's wait status plus 1, which a host that ignores SIGCHLD cannot get otherwise
OUT_OF_MEMORY = 4  # set by our own worker as it ends
SHARED_BYTES = 40

_WAKERS = {signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM}


def split(memory_limit: int) -> None:
    """Fork. This returns only in the child, which is to be the worker."""
    host = int(os.environ.pop("REWARDHOST_HOST_PID"))
    folder = os.environ.pop("REWARDHOST_TEMPORARY", "")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, _WAKERS)
    # Crashes are routine here, and a core file would put the rows on disk. A plugin can raise this again.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if worker := os.fork():
        _keep(host, worker, folder)
    os.setpgid(0, 0)  # a plugin that kills its process group must not kill the keeper
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if memory_limit:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))


def _note(slot: int, value: int) -> None:
    os.pwrite(int(os.environ["REWARDHOST_PROGRESS_FD"]), value.to_bytes(8, sys.byteorder), 8 * slot)


def remove_folder(folder: str) -> None:
    """With all that is in it, also where the plugin took away its own rights."""
    try:
        os.rmdir(folder)
    except FileNotFoundError:
        pass
    except OSError:
        import shutil
        from contextlib import suppress

        for parent, folders, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in folders):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _prctl(option: int, value: int) -> None:
    import ctypes  # in our own worker, this loads while the child imports its plugin

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _keep(host: int, worker: int, folder: str) -> None:
    os.close(0)
    os.close(1)
    _note(GROUP, worker)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    # This also fires when just the thread that started us ends, so it only prompts a look at our parent.
    _prctl(_PR_SET_PDEATHSIG, signal.SIGHUP)

    status = None
    while status is None:
        if os.getppid() != host or signal.sigwait(_WAKERS) == signal.SIGTERM:
            os.kill(worker, signal.SIGKILL)
            status = os.waitpid(worker, 0)[1]
        while status is None and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = ended[1] if ended[0] == worker else None
    _note(STATUS, status + 1)
    _kill_descendants()
    _note(GROUP, 0)
    remove_folder(folder)

    if (code := os.waitstatus_to_exitcode(status)) < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code)


def _kill_descendants() -> None:
    """Kill our children, and then theirs as they fall to us, until there are none."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.waitpid(-1, 0)
    except (ChildProcessError, PermissionError):
        pass


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


if __name__ == "__main__":
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # before the fork, since a command may leave an orphan at once
    split(int(sys.argv[1]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
