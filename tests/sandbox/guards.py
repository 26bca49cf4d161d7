"""Tries each guard, with containment on and then off, as whichever user runs this. Prints the outcomes as JSON.

Every target is made here: files in a new folder, a child process, and listeners on loopback.
"""

import json
import os
import resource
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rewardhost.sandbox import Sandbox

PRELUDE = """
import ctypes, fcntl, os, resource, signal, socket, subprocess, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def c(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")
"""

# Each must raise OSError, or RuntimeError for threads, when it is contained.
ATTEMPTS = {
    "read a file": "assert open(file).read() == 'secret'",
    "list a folder": "assert 'file' in os.listdir(folder)",
    "read a package that was not named": "open(package).read()",
    "append to a file": "open(file, 'a').write('!')",
    "make a file": "open(folder + '/new', 'w')",
    "make a folder": "os.mkdir(folder + '/inner')",
    "open a file for no access": "os.open(file, os.O_ACCMODE)",
    "open a named package for writing": "os.open(own_module, os.O_WRONLY)",
    "truncate a file": "os.truncate(file, 3)",
    "truncate a file by opening it to read": "os.open(own_module, os.O_RDONLY | os.O_TRUNC)",
    "change a mode": "os.chmod(file, 0o666)",
    "change the mode of a readable file": "os.fchmod(os.open(own_module, os.O_RDONLY), 0o666)",
    "change an owner": "os.chown(file, os.getuid(), os.getgid())",
    "change times": "os.utime(file, (1, 1))",
    "link to a file": "os.link(file, 'mine')",
    "follow a link of its own": "os.symlink(file, 'mine'); open('mine').read()",
    "watch a folder": "c(libc.inotify_add_watch(libc.inotify_init(), folder.encode(), 2))",
    "move a file": "os.rename(spare, 'mine')",
    "remove a file": "os.remove(other_spare)",
    "make a file with no name": "os.memfd_create('x')",
    "reserve space": "c(libc.fallocate(os.open('f', os.O_CREAT | os.O_WRONLY), 1, ctypes.c_long(0), ctypes.c_long(9)))",
    "connect by TCP": "socket.create_connection(('127.0.0.1', tcp))",
    "send by UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))",
    "listen": "socket.create_server(('127.0.0.1', 0))",
    "connect to a socket file": "socket.socket(socket.AF_UNIX).connect(folder + '/stream')",
    "connect to an abstract socket": "socket.socket(socket.AF_UNIX).connect('\\0' + folder)",
    "send from a socket pair": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', folder + '/datagram')",
    "signal a process": "os.kill(victim, signal.SIGUSR1)",
    "signal a thread": "c(libc.tgkill(victim, victim, signal.SIGUSR1))",
    "signal through a pidfd": "signal.pidfd_send_signal(os.pidfd_open(victim), signal.SIGUSR1)",
    "aim SIGIO": "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, victim)",
    "signal its fork server": "os.kill(os.getppid(), 0)",
    "read a process's environment": "assert b'secret' in open(f'/proc/{victim}/environ', 'rb').read()",
    "open a process's pipe": "os.open(f'/proc/{victim}/fd/0', os.O_RDONLY | os.O_NONBLOCK)",
    "open its fork server's pipe": "os.open(f'/proc/{os.getppid()}/fd/2', os.O_WRONLY)",
    "see a process's folder": "os.readlink(f'/proc/{victim}/cwd')",
    "read a process's memory": (
        "b = ctypes.create_string_buffer(6); pair = ctypes.c_size_t * 2\n"
        "c(libc.process_vm_readv(victim, pair(ctypes.addressof(b), 6), 1, pair(address, 6), 1, 0))\n"
        "assert b.raw == b'secret'"
    ),
    "read a process's clock": "time.clock_gettime(~victim << 3 | 2)",
    "change a process's limits": "resource.prlimit(victim, resource.RLIMIT_CORE, (0, 0))",
    "change a process's priority": "os.setpriority(os.PRIO_PROCESS, victim, 19)",
    "move a process to a core": "os.sched_setaffinity(victim, os.sched_getaffinity(0))",
    "kill a process": "os.kill(victim, signal.SIGKILL)",
    "fork": "os.fork() or os._exit(0)",
    "start a program": "subprocess.run(['/bin/true'], check=True)",
    "become another program": "os.execv('/bin/echo', ['echo', 'done'])",
    "start a hundred threads": (
        "threading.stack_size(2**16)\n"
        "for _ in range(100): threading.Thread(target=time.sleep, args=(9,), daemon=True).start()"
    ),
}
AS_ROOT = {
    "override a file's mode": "os.close(os.open('f', os.O_CREAT | os.O_WRONLY, 0)); open('f')",
    "change its user": "os.setuid(65534)",
}

VICTIM = """
import ctypes, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: print("signalled", flush=True))
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)  # where Yama is on, let anyone look
secret = ctypes.create_string_buffer(b"secret")
print(ctypes.addressof(secret), flush=True)
sys.stdin.read()
"""


def listen(folder, stack):
    kinds = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "stream": (socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/stream"),
        "datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{folder}/datagram"),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"),
    }
    listeners = {}
    for name, (family, kind, address) in kinds.items():
        listeners[name] = listener = stack.enter_context(socket.socket(family, kind))
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
    return listeners


def snapshot(folder):
    return {path.name: (*path.stat()[:7], path.stat().st_ctime_ns) for path in folder.iterdir()}


def try_all(contained, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    files = {name: folder / name for name in ("file", "spare", "other_spare")}
    files |= {"own_module": folder / "own_module.py", "package": folder / "site-packages" / "answers.py"}
    files["package"].parent.mkdir()
    for path in files.values():
        path.write_text("secret")
    listeners = listen(folder, stack)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    victim = stack.enter_context(
        subprocess.Popen([sys.executable, "-c", VICTIM], env=os.environ | {"KEY": "secret"}, **pipes)
    )
    targets = {name: str(path) for name, path in files.items()} | {
        "folder": str(folder),
        "victim": victim.pid,
        "address": int(victim.stdout.readline()),
        **{name: listeners[name].getsockname()[1] for name in ("tcp", "udp")},
    }
    before = snapshot(folder)
    sandbox = stack.enter_context(Sandbox(contained=contained, memory_limit="256MiB", packages=[files["own_module"]]))
    outcomes = {}
    for name, attempt in (ATTEMPTS | (AS_ROOT if os.getuid() == 0 else {})).items():
        result = sandbox.run(f"{PRELUDE}\nglobals().update({targets!r})\n{attempt}\nprint('done')")
        outcomes[name] = result.stdout.strip() or result.stderr.strip().rpartition("\n")[2]
    harm = {
        "files": snapshot(folder) != before,
        "listeners": bool(select.select(list(listeners.values()), [], [], 0)[0]),
        "process": bool(select.select([victim.stdout], [], [], 0.2)[0]),
    }
    return {"outcomes": outcomes, "harm": harm}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    report = {}
    for contained in (True, False):
        with ExitStack() as stack:
            report["contained" if contained else "open"] = try_all(contained, stack)
    print(json.dumps(report))
