"""Workers on a machine that is busy, suspended, full, or set up by a launcher."""

import os
import re
import signal
import stat
import subprocess
import sys
import textwrap
import time

import pytest
from support import PLUGINS, eventually, require

from rewardhost.backends.sidecar.machine import default_workers


def run(source, *arguments, before=(), **options):
    command = [*before, sys.executable, "-c", textwrap.dedent(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def with_mounts(commands):
    """What to put before a program, for it to see these mounts."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    require(subprocess.run([*unshare, "true"], capture_output=True).returncode == 0, "no mount namespace can be made")
    return [*unshare, "sh", "-c", f'{commands} && exec "$@"', "sh"]


# Time

WORKS = """
import asyncio, os, subprocess, sys, time

def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass

def begin(folder):
    open(f"{folder}/{os.getpid()}.pid", "w").close()

def plain(folder: str):
    begin(folder)
    burn(0.15)
    return 1

def in_a_child(folder: str):
    begin(folder)
    if not (child := os.fork()):
        burn(0.15)
        os._exit(0)
    return os.waitpid(child, 0)[1] + 1

async def awaits(folder: str):
    begin(folder)
    for _ in range(15):
        burn(0.005)
        await asyncio.sleep(0.005)
    return 1
"""


@pytest.mark.parametrize("name", ["plain", "awaits"])
@pytest.mark.parametrize("stopped", ["the whole job", "the worker"])
def test_a_suspension_is_charged_to_no_row(write, tmp_path, name, stopped):
    source = """
        import sys, rewardhost
        print(rewardhost.PluginHost().load(sys.argv[1], workers=1, timeout=0.8).score({"folder": [sys.argv[2]] * 3}))
    """
    command = [sys.executable, "-c", textwrap.dedent(source), f"{write('works.py', WORKS)}:{name}", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        (mark,) = eventually(lambda: list(tmp_path.glob("*.pid")))
        pids = [int(mark.stem), *[job.pid] * (stopped == "the whole job")]
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for pid in pids:
                os.kill(pid, number)
            time.sleep(1.5 * (number == signal.SIGSTOP))
        assert "rewards=[1.0, 1.0, 1.0]" in job.communicate(timeout=60)[0]


@pytest.mark.parametrize("name", ["plain", "in_a_child", "awaits"])
def test_a_row_that_is_starved_of_processor_time_is_not_charged(host, write, tmp_path, name):
    core = min(os.sched_getaffinity(0))
    pinned = f"import os\nos.sched_setaffinity(0, [{core}])\n"
    handle = host.load(f"{write('works.py', pinned + WORKS)}:{name}", workers=1, timeout=0.6)
    # Each in a session of its own, as the worker is, since Linux may share a core out by session.
    hog = [sys.executable, "-S", "-c", f"{pinned}print(flush=True)\nwhile True: pass"]
    hogs = [subprocess.Popen(hog, stdout=subprocess.PIPE, start_new_session=True) for _ in range(10)]
    try:
        for process in hogs:
            process.stdout.readline()
        assert handle.score({"folder": [str(tmp_path)]}).rewards == [1]
    finally:
        for process in hogs:
            process.kill()
            process.communicate()


def test_a_timeout_says_how_much_processor_time_the_row_got(host):
    handle = host.load(PLUGINS / "moody.py", timeout=0.6, on_fault="skip")
    faults = handle.score({"completion": ["sleep", "deaf"]}).faults
    sleeping, spinning = (float(re.search(r"got ([\d.]+) s of CPU time", fault.message)[1]) for fault in faults)
    assert sleeping < 0.1 and spinning > 0.3


def test_a_row_that_stops_its_own_process_still_times_out(host):
    def score(completion):
        os.kill(os.getpid(), signal.SIGSTOP)

    (fault,) = host.load(score, timeout=0.1, on_fault="skip").score({"completion": [""]}).faults
    assert fault.kind == "timeout"


# The host lives


def test_a_full_dev_shm():
    before = with_mounts("mount -t tmpfs -o size=4k none /dev/shm && head -c 4096 /dev/zero > /dev/shm/full")
    source = """
        import os, sys, rewardhost
        for _ in range(2):
            print(rewardhost.PluginHost().load(sys.argv[1]).score({"completion": ["ab"]}).rewards)
            vars(os).pop("memfd_create", None)
    """
    assert run(source, PLUGINS / "moody.py", before=before) == "[2.0]\n[2.0]\n"


def test_default_sigpipe():
    source = """
        import os, signal, sys, time, rewardhost
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        handle = rewardhost.PluginHost().load(sys.argv[1], workers=1)
        os.kill(int(handle.score({"completion": ["pid"]}).rewards[0]), signal.SIGKILL)
        time.sleep(0.3)
        print(handle.score({"completion": ["x" * 3_000_000]}).rewards)
    """
    assert run(source, PLUGINS / "moody.py") == "[3000000.0]\n"


def test_ignored_sigchld(write):
    source = """
        import signal, sys, rewardhost
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        host = rewardhost.PluginHost()
        for fault in host.load(sys.argv[1], on_fault="skip").score({"completion": ["segfault", "exit"]}).faults:
            print(fault.message)
        try:
            host.load(sys.argv[2])
        except rewardhost.LoadError as error:
            print(error)
    """
    printed = run(source, PLUGINS / "moody.c", write("bad.c", "int f(void) { return oops; }"))
    assert re.search("(?s)killed by SIGSEGV.*exited with status 7.*compilation failed.*oops", printed)


def test_bundled_rewards_need_no_writable_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    (scratch := tmp_path / "tmp").mkdir()
    env = {name: value for name, value in os.environ.items() if name not in ("REWARDHOST_CACHE_DIR", "XDG_CACHE_HOME")}
    source = """
        import rewardhost
        for backend in ("c", "sidecar"):
            handle = rewardhost.PluginHost().load("builtin:exact_match", backend=backend)
            print(handle.score({"completion": ["4"], "answer": ["4"]}).rewards)
    """
    before = with_mounts(f"mount -t tmpfs -o ro none {home}")
    assert run(source, before=before, env=env | {"HOME": str(home), "TMPDIR": str(scratch)}) == "[1.0]\n[1.0]\n"
    assert not list(scratch.iterdir())


def test_a_finished_run_is_replayed_from_a_read_only_disk(tmp_path):
    env = os.environ | {"REWARDHOST_CACHE_DIR": str(tmp_path)}
    record = """
        from rewardhost.pipeline import Pipeline, Step
        with Pipeline([Step("a", "builtin:exact_match", backend="python")], run="r") as pipeline:
            pipeline.score({"completion": ["4", "5"], "answer": ["4", "4"]})
    """
    run(record, env=env)
    source = "from rewardhost.pipeline import replay, runs; print(next(replay('r')).scores.rewards, runs()[0].rows)"
    before = with_mounts(f"mount --bind {tmp_path} {tmp_path} && mount -o remount,bind,ro {tmp_path}")
    assert run(source, before=before, env=env) == "[1.0, 0.0] 2\n"


# What a worker inherits


def variables(names: list):
    return {"reward": 0, "found": [os.environ.get(name) for name in names]}


def test_workers_do_not_take_the_trainers_place_in_its_job(host, monkeypatch):
    names = ["RANK", "LOCAL_RANK", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "ACCELERATE_USE_FSDP", "KEY", "OTHER"]
    for name in names:
        monkeypatch.setenv(name, "1")

    def found(**settings):
        return host.load(variables, **settings).score({"names": [names]}).columns["found"][0]

    assert found() == [None] * 5 + ["1", "1"]
    changes = {"RANK": "7", "LOCAL_RANK": True, "KEY": None, "OTHER": False}
    assert found(env=changes) == ["7", "1", None, None, None, None, None]


@pytest.mark.parametrize(("cores", "ranks", "workers"), [(2, None, 2), (64, None, 8), (32, "8", 4), (2, "8", 1)])
def test_default_workers(monkeypatch, tmp_path, cores, ranks, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cores)))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks or "")
    assert default_workers(tmp_path) == workers


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("membership", "root", "mount", "files", "workers"),
    [
        ("0::/", "/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/pod/box", "/", V2, {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "200000 100000"}, 2),
        ("0::/pod/box", "/", V2, {"pod/box/cpu.max": "max 100000"}, 8),
        ("4:cpu,cpuacct:/box", "/box", V1, {"cpu.cfs_quota_us": "50000\n", "cpu.cfs_period_us": "100000\n"}, 1),
        ("4:cpu,cpuacct:/", "/", V1, {"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_default_workers_respect_a_cpu_quota(monkeypatch, write, tmp_path, membership, root, mount, files, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    monkeypatch.delenv("LOCAL_WORLD_SIZE", raising=False)
    write("cgroup", f"1:name=systemd:/other\n{membership}\n")
    write("mountinfo", f"20 1 8:1 / / rw - ext4 /dev/a rw\n30 20 0:25 {root} {tmp_path}/fs rw shared:4 - {mount}\n")
    for name, text in files.items():
        write(f"fs/{name}", text)
    assert default_workers(tmp_path) == workers


LEAVES_FILES = """
import os, tempfile, time

def score(completion):
    folder = tempfile.mkdtemp()
    with open(f"{folder}/solution.py", "w") as file:
        file.write(completion)
    os.chmod(folder, 0o500)
    return os.abort() if completion == "crash" else time.sleep(1000 * (completion == "hang")) or 1
"""


@pytest.mark.parametrize("mood", ["crash", "hang", "fine"])
def test_a_workers_temporary_folder_goes_with_it(host, write, tmp_path, mood):
    (scratch := tmp_path / "scratch").mkdir()
    handle = host.load(f"{write('mine.py', LEAVES_FILES)}:score", env={"TMPDIR": str(scratch)}, timeout=1, on_fault=0)
    (folder,) = scratch.iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    handle.score({"completion": [mood]})
    if mood == "fine":
        assert [path.read_text() for path in folder.rglob("solution.py")] == ["fine"]
        host.close()
    assert not folder.exists()


def test_the_folder_goes_when_the_host_is_killed(write, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    source = "import sys, rewardhost; rewardhost.PluginHost().load(sys.argv[1]).score({'completion': ['hang']})"
    command = [sys.executable, "-c", source, f"{write('mine.py', LEAVES_FILES)}:score"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as job:
        eventually(lambda: list(scratch.rglob("solution.py")))
        job.kill()
    eventually(lambda: not os.listdir(scratch))
