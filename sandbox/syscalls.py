"""Which system calls a program may make. Any that is not named here fails with EPERM.

There are two seccomp filters. A fork server runs under the first, and its children add the second, which takes away
what only the server needs. libseccomp compiles them, and knows each architecture's numbers.
"""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import socket
import termios
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from .guest.kernel import NOTIFY_RECEIVE, NOTIFY_SEND

_LIBRARY = "libseccomp.so.2"

_ALLOW = 0x7FFF0000
_ASK_SERVER = 0x7FC00000
_FAIL_WITH = 0x00050000
_REFUSE = _FAIL_WITH | errno.EPERM

# These touch only the process itself, the descriptors that it has, or paths, which are Landlock's to judge.
_HARMLESS = """
    read readv pread64 write writev pwrite64 lseek close close_range dup dup2 dup3 ftruncate getdents64 sendfile
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getcwd chdir fchdir
    unlink unlinkat rmdir rename renameat
    brk mmap munmap mremap mprotect madvise msync
    futex set_robust_list set_tid_address rseq sched_yield exit exit_group restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    alarm setitimer getitimer pause nanosleep gettimeofday time times getrusage
    pipe pipe2 eventfd2 poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    sendto recvfrom recvmsg shutdown getsockname
    getpid gettid getppid getpgrp getuid geteuid getgid getegid getgroups getrandom getrlimit getcpu uname sysinfo
"""
_SERVER_ONLY = "wait4 waitid setpgid prctl seccomp landlock_restrict_self utimensat"
_THREAD = 0x00010F00  # CLONE_THREAD, with the memory, folder, descriptors and handlers of its process
_CLONE_THREAD = 0x00010000
_CLONE_VFORK = 0x00004000  # its wait looks like one for the disk, which is not charged
_FCNTLS = "DUPFD DUPFD_CLOEXEC GETFD SETFD GETFL SETFL GETLK SETLK SETLKW"  # not SETOWN, which aims a signal
_IOCTLS = "TCGETS TIOCGWINSZ FIONREAD FIONBIO FIOCLEX FIONCLEX"


class _Condition(ctypes.Structure):
    """libseccomp's `scmp_arg_cmp`."""

    _fields_ = (("index", ctypes.c_uint), ("operator", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def _is(index: int, value: int, mask: int = 2**64 - 1) -> _Condition:
    return _Condition(index, 7, mask, value)


def _is_not(index: int, value: int) -> _Condition:
    return _Condition(index, 1, value, 0)


class _Rule:
    def __init__(self, action: int, names: str, *conditions: _Condition) -> None:
        self.action = action
        self.names = names.split()
        self.conditions = (_Condition * len(conditions))(*conditions)


def _file_rules() -> Iterator[_Rule]:
    # Landlock does not see a file opened for neither reading nor writing, nor before Linux 6.2 one that is truncated
    # as it is opened for reading. O_TMPFILE would make a file that the folder does not show.
    looked_at = os.O_ACCMODE | os.O_CREAT | (os.O_TMPFILE & ~os.O_DIRECTORY)
    for name, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_WRONLY, os.O_RDWR):
            mask = looked_at | (os.O_TRUNC if mode == os.O_RDONLY else 0)
            yield _Rule(_ALLOW, name, _is(flags, mode, mask))
            yield _Rule(_ASK_SERVER, name, _is(flags, mode | os.O_CREAT, mask))
    # The server must be able to measure and remove every folder.
    yield _Rule(_ASK_SERVER, "mkdir", _is(1, 0o700, 0o700))
    yield _Rule(_ASK_SERVER, "mkdirat", _is(2, 0o700, 0o700))
    yield _Rule(_ALLOW, "renameat2", _is(4, 0))
    yield _Rule(_FAIL_WITH | 0, "fsync fdatasync")  # nothing here outlives its program, and a wait for the disk is free
    for command in _FCNTLS.split():
        yield _Rule(_ALLOW, "fcntl", _is(1, getattr(fcntl, f"F_{command}")))
    for request in (*(getattr(termios, name) for name in _IOCTLS.split()), NOTIFY_RECEIVE, NOTIFY_SEND):
        yield _Rule(_ALLOW, "ioctl", _is(1, request, 2**32 - 1))


def _server_rules() -> Iterator[_Rule]:
    yield _Rule(_ALLOW, _HARMLESS + _SERVER_ONLY)
    yield from _file_rules()
    yield _Rule(_ALLOW, "clone", _is(0, 0, _CLONE_THREAD))
    yield _Rule(_ASK_SERVER, "clone", _is(0, _THREAD, _THREAD | _CLONE_VFORK))
    yield _Rule(_FAIL_WITH | errno.ENOSYS, "clone3 openat2")  # their flags are out of a filter's sight
    yield _Rule(_ALLOW, "kill", _is(1, signal.SIGKILL))
    yield _Rule(_ASK_SERVER, "kill", _is_not(1, signal.SIGKILL))
    yield _Rule(_ASK_SERVER, "tgkill")
    # asyncio needs a pair of sockets. Of the datagram kind, one could still send to an address.
    yield _Rule(_ALLOW, "socketpair", _is(0, socket.AF_UNIX), _is(1, socket.SOCK_STREAM, 0xF))
    # A negative clock is some process's CPU time.
    yield _Rule(_ALLOW, "clock_gettime clock_getres clock_nanosleep", _is(0, 0, 1 << 31))
    yield _Rule(_ALLOW, "prlimit64 sched_getaffinity", _is(0, 0))
    yield _Rule(_FAIL_WITH | errno.ENOSYS, "sched_getaffinity", _is_not(0, 0))


def _child_rules() -> Iterator[_Rule]:
    yield _Rule(_REFUSE, _SERVER_ONLY)
    yield _Rule(_REFUSE, "clone", _is(0, 0, _CLONE_THREAD))
    # A program cannot bring SIGKILL on itself either, so one that dies of it was killed from outside.
    yield _Rule(_REFUSE, "kill", _is(1, signal.SIGKILL, 2**32 - 1))
    yield _Rule(_REFUSE, "tgkill", _is(2, signal.SIGKILL, 2**32 - 1))
    yield _Rule(_REFUSE, "prlimit64", _is(1, resource.RLIMIT_CPU, 2**32 - 1), _is_not(2, 0))


def _number(library: ctypes.CDLL, name: str) -> int:
    """Ubuntu 20.04 has kernels with Landlock, and a libseccomp that has not heard of it."""
    newer = {"close_range": 436, "landlock_restrict_self": 446}
    return newer.get(name) or int(library.seccomp_syscall_resolve_name(name.encode()))


def _compile(library: ctypes.CDLL, default: int, rules: Iterable[_Rule]) -> bytes:
    if not (context := ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(default)))):
        raise OSError("libseccomp cannot start a filter")
    try:
        for rule in rules:
            for name in rule.names:
                if (number := _number(library, name)) < 0:  # this architecture has no such call
                    continue
                if library.seccomp_rule_add_array(context, rule.action, number, len(rule.conditions), rule.conditions):
                    raise OSError(f"seccomp cannot take the rule for {name}: it needs Linux 5.5 and libseccomp 2.5")
        with open(os.memfd_create("filter"), "rb") as file:
            if library.seccomp_export_bpf(context, file.fileno()):
                raise OSError("libseccomp cannot compile a filter")
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)


@cache
def filters() -> dict[str, Any]:
    """The two filters, and the names of the calls that a server must know by number."""
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        raise OSError("libseccomp is missing: install libseccomp2 (Debian, Ubuntu) or libseccomp") from None
    library.seccomp_init.restype = ctypes.c_void_p
    asked = [name for rule in _server_rules() if rule.action == _ASK_SERVER for name in rule.names]
    return {
        "server_filter": _compile(library, _REFUSE, _server_rules()),
        "child_filter": _compile(library, _ALLOW, _child_rules()),
        "calls": {_number(library, name): name for name in ("seccomp", *asked)},
    }
