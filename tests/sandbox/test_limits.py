"""Each limit stops a program that passes under a higher one, and nothing is left behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading

import pytest
from support import alive, eventually
from users import USERS, run_as

from rewardhost import ConfigError
from rewardhost.sandbox import Sandbox, SandboxError

SPIN = "import time\nwhile time.process_time() < 0.4: pass"
FILL = "for n in range(6):\n    f = open(str(n), 'wb+'); f.write(bytes(500_000)); f.flush()\n"
HOLD = "import ctypes, os, time\nkept = []\n" + FILL + "    os.remove(str(n)); {}\ntime.sleep(0.15)"
MAP = "ctypes.CDLL(None).mmap(None, ctypes.c_size_t(1), 1, 1, f.fileno(), ctypes.c_long(0)); f.close()"
PROGRAMS = {
    "CPU time": (SPIN, "time_limit"),
    "CPU time in a thread": (
        f"import threading\nthreading.Thread(target=exec, args=({SPIN!r}, {{}})).start()",
        "time_limit",
    ),
    "sleep": ("import time; time.sleep(0.7)", "time_limit"),
    "memory": ("bytearray(100 * 2**20)", "memory_limit"),
    "memory in small pieces": ("x = [[n] for n in range(1_000_000)]", "memory_limit"),
    "memory in a thread": (
        "import threading; threading.Thread(target=bytearray, args=(10**8,)).start()",
        "memory_limit",
    ),
    "shared memory": ("import mmap; mmap.mmap(-1, 100 * 2**20)", "error"),
    "stdout": ("print('x' * 2**21)", "output_limit"),
    "stderr": ("import sys; sys.stderr.write('x' * 2**21)", "output_limit"),
    "stdout, deaf to the signal": (
        "import os, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); os.write(1, bytes(2**21))",
        "output_limit",
    ),
    "one file": ("open('f', 'wb').write(bytes(2**21))", "output_limit"),
    "several files": (FILL, "output_limit"),
    "deleted files that are open": (HOLD.format("kept.append(f)"), "output_limit"),
    "deleted files that are mapped": (HOLD.format(MAP), "output_limit"),
}
TRY_ALL = """
import json, sys
from rewardhost.sandbox import Sandbox

programs = json.loads(sys.argv[1])
with Sandbox(time_limit=0.3, memory_limit="32MiB", output_limit="1MiB") as tight:
    print(json.dumps({name: tight.run(program).status for name, program in programs.items()}))
"""


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(memory_limit="256MiB") as sandbox:
        yield sandbox


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("user", USERS)
def test_each_limit_stops_its_program(user):
    statuses = json.loads(run_as(user, TRY_ALL, json.dumps({name: code for name, (code, _) in PROGRAMS.items()})))
    assert statuses == {name: status for name, (_, status) in PROGRAMS.items()}


@pytest.mark.parametrize("name", [name for name in PROGRAMS if "mapped" not in name])
def test_it_passes_under_higher_limits(sandbox, name):
    assert sandbox.run(PROGRAMS[name][0]).status == "ok"


@pytest.mark.parametrize(("count", "status"), [(200, "ok"), (300, "output_limit")])
@pytest.mark.parametrize("step", ["open(str(n), 'w')", "os.mkdir('d' * 200); os.chdir('d' * 200)"])
def test_the_number_of_files_is_limited(sandbox, step, count, status):
    assert sandbox.run(f"import os\nfor n in range({count}): {step}").status == status
    assert sandbox.run("import os; print(os.listdir())").stdout == "[]\n"


@pytest.mark.parametrize("kind", ["AS", "FSIZE", "NOFILE"])
def test_a_limit_cannot_be_raised(sandbox, kind):
    assert "not allowed" in sandbox.run(f"import resource; resource.setrlimit(resource.RLIMIT_{kind}, (-1, -1))").stderr


@pytest.mark.parametrize(
    "program",
    [
        "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
        "import os; os.closerange(0, 99)\nwhile True: pass",
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\nwhile True: pass",
        "import os\nfor n in range(200): open(str(n), 'w')\nwhile True: open('0', 'w')",
        "import time\nwhile True: time.sleep(0.001)",
        # A thread that pauses, with CLONE_VFORK, so that its parent waits as if for the disk.
        "import ctypes as c; libc = c.CDLL(None); stack = c.create_string_buffer(2**16)\n"
        "libc.clone(libc.pause, c.byref(stack, 2**15), 0x14F00, None)\nwhile True: pass",
    ],
)
def test_there_is_no_way_to_stall(program):
    with Sandbox(time_limit=0.2) as sandbox:
        assert sandbox.run(program).status == "time_limit"


def test_time_in_which_the_caller_is_suspended_is_not_charged(tmp_path):
    program = "import time; open('started', 'w'); time.sleep(0.1); print('woke')"
    script = f"from rewardhost.sandbox import Sandbox; print(Sandbox(time_limit=0.5).run({program!r}).status)"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as caller:
        eventually(lambda: list(tmp_path.glob("*/started")) or caller.poll() is not None)
        caller.send_signal(signal.SIGSTOP)
        threading.Timer(1, caller.send_signal, [signal.SIGCONT]).start()
        assert caller.communicate()[0] == b"ok\n"


def test_nothing_is_left_behind(temporary):
    descriptors = os.listdir("/proc/self/fd")
    with Sandbox() as sandbox:
        program = "import os; os.makedirs('a/b'); os.open('a/f', os.O_CREAT | os.O_WRONLY, 0)"
        program += "; print(os.getpid(), os.getppid())"
        pid, server = map(int, sandbox.run(program).stdout.split())
        assert not alive(pid) and alive(server) and not list(temporary.glob("*/*"))
    assert not alive(server) and not list(temporary.iterdir())
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_killed_caller_leaves_nothing_behind(tmp_path):
    program = "import os\nopen(f'{os.getpid()} {os.getppid()}', 'w')\nwhile True: pass"
    script = f"from rewardhost.sandbox import Sandbox; Sandbox(time_limit=30).run({program!r})"
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}) as caller:
        [file] = eventually(lambda: list(tmp_path.glob("*/*")))
        caller.kill()
    eventually(lambda: not any(map(alive, file.name.split())) and not list(tmp_path.iterdir()))


@pytest.mark.parametrize(("which", "message"), [(0, "killed from outside"), (1, "fork server was lost")])
def test_a_kill_from_outside_is_not_the_programs_result(temporary, which, message):
    def kill():
        [file] = eventually(lambda: list(temporary.glob("*/*")))
        pids.extend(map(int, file.name.split()))
        os.kill(pids[which], signal.SIGKILL)

    pids = []
    with Sandbox(time_limit=30) as sandbox:
        threading.Thread(target=kill).start()
        with pytest.raises(SandboxError, match=message):
            sandbox.run("import os, time; open(f'{os.getpid()} {os.getppid()}', 'w'); time.sleep(20)")
        eventually(lambda: not alive(pids[0]))
        assert not list(temporary.glob("*/*"))
        assert sandbox.run("print(1)").stdout == "1\n"


@pytest.mark.parametrize(
    "program",
    [
        "os.kill(os.getpid(), 9)",
        "signal.raise_signal(9)",
        "resource.setrlimit(resource.RLIMIT_CPU, (0, 0))\nwhile True: pass",
    ],
)
def test_a_program_cannot_pass_for_one_that_was_killed(sandbox, program):
    assert sandbox.run(f"import os, resource, signal\n{program}").exit_code == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"time_limit": 0},
        {"time_limit": float("nan")},
        {"memory_limit": "lots"},
        {"memory_limit": 1024},
        {"output_limit": True},
        {"contained": "no"},
        {"packages": "numpy"},
        {"packages": ["no_such_package"]},
        {"packages": [5]},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Sandbox(**settings)
