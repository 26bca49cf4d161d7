"""The Linux calls that Python does not wrap: Landlock, seccomp and capabilities."""

import ctypes
import fcntl
import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress

_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl = _libc.syscall, _libc.prctl

_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522

# These have the same numbers on every architecture.
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(1, 6))
_MAKE_DIR, _MAKE_REG, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_RIGHTS_IN_ABI = {1: 13, 2: 14, 3: 15}  # later ones add nothing that seccomp leaves open

_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_NEW_LISTENER = 8
_SECCOMP_CONTINUE = 1
NOTIFY_RECEIVE, NOTIFY_SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("=Q8xi12xQ40x")  # id, system call, and its first argument


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(f"{what} ({os.strerror(ctypes.get_errno())})")
    return result


def drop_privileges() -> None:
    """Root keeps its user id, so that it can still reach a Python under /root, and loses all else."""
    _checked(_prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs cannot be set")
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    _checked(_libc.capset(header, bytes(24)), "capabilities cannot be dropped")


def signal_when_orphaned(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)


class Ruleset:
    """A Landlock ruleset. Each process that enters it gets a domain of its own, and cannot look into any other."""

    def __init__(self, readable: Iterable[str], folder: str) -> None:
        missing = "Landlock is missing: it needs Linux 5.13 or later, with landlock among the boot option lsm="
        abi = _checked(_syscall(_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1), missing)
        self._handled = (1 << _RIGHTS_IN_ABI[min(abi, 3)]) - 1
        attributes = struct.pack("Q", self._handled)
        self._fd = _checked(_syscall(_LANDLOCK_CREATE_RULESET, attributes, ctypes.c_size_t(8), 0), missing)
        for path in readable:
            with suppress(FileNotFoundError):
                self._allow(path, _READ_FILE | _READ_DIR)
        self._allow(os.devnull, _READ_FILE | _WRITE_FILE)
        changes = _WRITE_FILE | _TRUNCATE | _MAKE_REG | _MAKE_DIR | _REMOVE_FILE | _REMOVE_DIR | _REFER
        self._allow(folder, _READ_FILE | _READ_DIR | changes)

    def _allow(self, path: str, rights: int) -> None:
        fd = os.open(path, os.O_PATH)
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= ~_READ_DIR
        rule = struct.pack("=Qi", rights & self._handled, fd)
        _checked(_syscall(_LANDLOCK_ADD_RULE, self._fd, 1, rule, 0), f"Landlock refuses a rule for {path}")
        os.close(fd)

    def enter(self) -> None:
        _checked(_syscall(_LANDLOCK_RESTRICT_SELF, self._fd, 0), "Landlock refuses to confine a process")


class Filter:
    """A compiled seccomp filter. `call` is the number of the system call `seccomp`."""

    def __init__(self, call: int, program: bytes) -> None:
        self._call = call
        self._program = ctypes.create_string_buffer(program)
        self._header = struct.pack("HP", len(program) // 8, ctypes.addressof(self._program))

    def install(self) -> None:
        _checked(_syscall(self._call, _SECCOMP_SET_MODE_FILTER, 0, self._header), "seccomp filters are missing")

    def install_with_listener(self) -> int:
        """Returns the descriptor on which the calls that need approval arrive."""
        result = _syscall(self._call, _SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER, self._header)
        return _checked(result, "seccomp filters with user notification are missing, or another program is using them")


def receive_request(listener: int) -> tuple[int, ...]:
    """The id of a call that waits for approval, its number and its first argument."""
    notification = bytearray(_NOTIFICATION.size)
    fcntl.ioctl(listener, NOTIFY_RECEIVE, notification)
    return _NOTIFICATION.unpack(notification)


def answer_request(listener: int, request: int, error: int) -> None:
    """Fail the call with this errno, or with 0, let it go ahead."""
    fcntl.ioctl(listener, NOTIFY_SEND, struct.pack("=QqiI", request, 0, -error, 0 if error else _SECCOMP_CONTINUE))
