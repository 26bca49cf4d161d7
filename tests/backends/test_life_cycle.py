"""No process outlives its host, and a host works wherever Python does."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import PLUGINS, alive, eventually

from rewardhost import HandleClosed, PluginHost

MOODY = PLUGINS / "moody.py"
PID = {"completion": ["pid"]}

# Starts a child, a child in its own session, and an orphaned grandchild that holds every inherited pipe.
FAMILY = """
import ctypes, os, subprocess, time

def score(completion, folder):
    pids = [os.getpid(), os.getppid()]
    pids += [subprocess.Popen(["sleep", "1000"], start_new_session=new).pid for new in (False, True)]
    pids.append(int(subprocess.check_output("setsid sleep 1000 >&2 & echo $!", shell=True)))
    if not (child := os.fork()):
        time.sleep(1000)
    with open(f"{folder}/new", "w") as file:
        print(*pids, child, file=file)
    os.rename(file.name, f"{folder}/pids")
    if completion == "hang":
        ctypes.PyDLL(None).sleep(1000)
    if completion == "killpg":
        os.killpg(0, 9)
    return os.abort() if completion == "crash" else 1
"""

GATED = """
import os, time

def score(completion):
    if completion:
        open(completion + ".begun", "w").close()
        while not os.path.exists(completion):
            time.sleep(0.01)
    return {"reward": 1, "pid": os.getpid()}
"""


@pytest.fixture
def family(write):
    return f"{write('family.py', FAMILY)}:score"


@pytest.fixture
def gated(write):
    return f"{write('gated.py', GATED)}:score"


def pids_in(folder):
    eventually((folder / "pids").exists)
    return list(map(int, (folder / "pids").read_text().split()))


def script(source, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("mood", ["fine", "hang", "crash", "killpg"])
def test_a_worker_takes_its_family_with_it(host, family, tmp_path, mood):
    handle = host.load(family, timeout=1.5, on_fault="skip")
    scores = handle.score({"completion": [mood], "folder": [str(tmp_path)]})
    assert [fault.kind for fault in scores.faults] == {"fine": [], "hang": ["timeout"]}.get(mood, ["crashed"])
    if mood == "fine":
        assert all(map(alive, pids_in(tmp_path)))
        host.close()
    assert not any(map(alive, pids_in(tmp_path)))


def test_a_worker_whose_keeper_was_killed_is_still_ended(host, family, tmp_path):
    handle = host.load(family, timeout=1.5, on_fault="skip")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(handle.score, {"completion": ["hang"], "folder": [str(tmp_path)]})
        worker, keeper, child, *strays = pids_in(tmp_path)
        os.kill(keeper, signal.SIGKILL)
    try:
        eventually(lambda: not alive(worker) and not alive(child))
    finally:
        for pid in filter(alive, strays):  # in sessions of their own, these were the keeper's to find
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def test_a_host_without_stdin():
    source = "import os, sys, rewardhost; os.close(0); print(rewardhost.PluginHost().load(sys.argv[1]).call('echo', 4))"
    assert script(source, MOODY).communicate()[0] == "4\n"


def test_cancelling_stops_a_library_between_rows(host):
    handle = host.load(PLUGINS / "moody.c", backend="c")
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(handle.ascore({"completion": ["nap"] * 100 + ["segfault"]}), 0.1))
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_a_command_takes_its_family_with_it(host, tmp_path):
    start = f"(setsid sleep 1000 & echo $! > {tmp_path}/pids); exec {sys.executable} {PLUGINS}/liar.py whole"
    host.load(command=["sh", "-c", start])
    assert alive(*pids_in(tmp_path))
    host.close()
    assert not alive(*pids_in(tmp_path))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_outlives_a_killed_host(family, tmp_path, ending):
    source = """
        import os, sys, time, rewardhost
        handle = rewardhost.PluginHost().load(sys.argv[1])
        if not (copy := os.fork()):
            time.sleep(1000)
        print(copy, flush=True)
        handle.score({"completion": ["hang"], "folder": [sys.argv[2]]})
    """
    with script(source, family, tmp_path, stderr=subprocess.DEVNULL) as process:
        copy = int(process.stdout.readline())
        try:
            pids = pids_in(tmp_path)
            process.send_signal(ending)
            eventually(lambda: not any(map(alive, pids)))
        finally:
            os.kill(copy, signal.SIGKILL)


@pytest.mark.parametrize("prefix", ["", "async "])
def test_the_handle_works_after_ctrl_c(write, tmp_path, prefix):
    source = """
        import sys, rewardhost
        handle = rewardhost.PluginHost().load(sys.argv[1], timeout=None if "def" == sys.argv[3] else 1)
        try:
            handle.score({"completion": [sys.argv[2]] * 4})
        except KeyboardInterrupt:
            print(handle.score({"completion": ["", ""]}).rewards)
    """
    plugin = write("gated.py", GATED.replace("def ", f"{prefix}def "))
    with script(source, f"{plugin}:score", tmp_path / "gate", f"{prefix}def", start_new_session=True) as process:
        eventually((tmp_path / "gate.begun").exists)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=20)[0] == "[1.0, 1.0]\n"


def test_interrupts_at_any_moment_never_misplace_a_reward():
    source = """
        import random, signal, sys, rewardhost
        random.seed(0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        handle = rewardhost.PluginHost().load(sys.argv[1], workers=2, timeout=10)
        for round in range(60):
            texts = [f"{round}-{row}" for row in range(random.choice([1, 30, 1500]))]
            assert handle.score({"completion": texts}).columns["echo"] == texts
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
                for _ in range(2000):
                    handle.score({"completion": ["stale"] * len(texts)})
            except KeyboardInterrupt:
                pass
        print("done")
    """
    assert script(source, MOODY).communicate(timeout=120)[0] == "done\n"


def test_a_worker_outlives_the_thread_that_started_it(host):
    with ThreadPoolExecutor(1) as thread:
        handle = thread.submit(host.load, MOODY, workers=1).result()
        pid = thread.submit(handle.score, PID).result().rewards
    time.sleep(0.2)
    assert handle.score(PID).rewards == pid


def test_a_forgotten_host_leaves_nothing():
    handle = PluginHost().load(MOODY)
    gc.collect()
    pid = int(handle.score(PID).rewards[0])
    del handle
    gc.collect()
    assert not alive(pid)


@pytest.mark.parametrize("backend", ["sidecar", "python"])
@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_forked_daemonic_child_has_its_own_workers(write, backend, prefix):
    source = """
        import asyncio, multiprocessing, os, sys, rewardhost
        host = rewardhost.PluginHost()
        handle = host.load(sys.argv[1], backend=sys.argv[2])
        pid = lambda: asyncio.run(handle.ascore({"completion": [""]})).columns["pid"][0]
        before = pid()
        def child():
            assert pid() != before
            host.close()
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join()
        print(process.exitcode, pid() == before)
    """
    plugin = write("gated.py", GATED.replace("def ", f"{prefix}def "))
    assert script(source, f"{plugin}:score", backend).communicate(timeout=60)[0] == "0 True\n"


def test_a_script_needs_no_main_guard_and_may_be_inside_a_running_loop(write):
    source = f"""
        import asyncio, io, sys, rewardhost
        print("once")
        sys.stderr = io.StringIO()  # as in a notebook, it has no descriptor
        async def cell():
            return rewardhost.PluginHost().load({str(MOODY)!r}).score({{"completion": ["ab"]}})
        print(asyncio.run(cell()).rewards)
    """
    assert subprocess.check_output([sys.executable, write("train.py", source)], text=True) == "once\n[2.0]\n"


def test_a_slow_plugin_blocks_no_other(host, gated, tmp_path):
    slow, quick = host.load(gated, workers=1), host.load(MOODY)

    async def main():
        waiting = [asyncio.create_task(slow.ascore({"completion": [str(tmp_path / "gate")]})) for _ in range(50)]
        await asyncio.sleep(0.1)
        assert (await quick.ascore({"completion": ["ab"]})).rewards == [2]
        assert not any(task.done() for task in waiting)
        (tmp_path / "gate").touch()
        return await asyncio.gather(*waiting)

    assert [scores.rewards for scores in asyncio.run(main())] == [[1]] * 50


def test_one_row_calls_spread_over_the_pool(host, gated, tmp_path):
    handle = host.load(gated, workers=3)
    gates = [tmp_path / name for name in "abc"]
    with ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(handle.score, {"completion": [str(gate)]}) for gate in gates]
        eventually(lambda: len(list(tmp_path.glob("*.begun"))) == 3)
        for gate in gates:
            gate.touch()
    assert len({call.result().columns["pid"][0] for call in calls}) == 3


def test_cancelling_ascore_stops_the_work(host, gated, tmp_path):
    handle = host.load(gated, workers=1, timeout=None)
    pid = handle.score({"completion": [""]}).columns["pid"][0]

    async def main():
        calls = [handle.ascore({"completion": [str(tmp_path / "gate")]}) for _ in range(4)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*calls), 0.5)
        return await handle.ascore({"completion": [""]})

    assert asyncio.run(main()).rewards == [1]
    assert not alive(pid)


@pytest.mark.parametrize("backend", ["sidecar", "python"])
def test_a_call_in_flight_finishes_on_the_old_code(host, write, gated, tmp_path, backend):
    handle = host.load(gated, backend=backend)
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(handle.score, {"completion": [str(tmp_path / "gate"), "", ""]})
        eventually((tmp_path / "gate.begun").exists)
        write("gated.py", GATED.replace('"reward": 1', '"reward": 2'))
        host.reload(handle)
        assert handle.score({"completion": [""]}).rewards == [2]
        (tmp_path / "gate").touch()
        assert call.result().rewards == [1, 1, 1]
    assert alive(call.result().columns["pid"][0]) == (backend == "python")


def test_close_ends_calls_in_flight(host, gated, tmp_path):
    handle = host.load(gated, workers=1, timeout=None, on_fault=0)
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(handle.score, {"completion": [str(tmp_path / "gate")]}) for _ in range(2)]
        eventually((tmp_path / "gate.begun").exists)
        host.close()
        assert all(isinstance(call.exception(), HandleClosed) for call in calls)


def test_close_leaves_no_descriptor_or_thread(write):
    def census():
        gc.collect()
        return len(os.listdir("/proc/self/fd")), threading.active_count()

    plugin = write("judge.py", "async def score(completion): return 1")
    before = census()
    with PluginHost() as host:
        host.load(MOODY, on_fault=0).score({"completion": ["exit", "nap", "nap"]})
        for backend in ("python", "sidecar"):
            host.load(f"{plugin}:score", backend=backend).score(PID)
    eventually(lambda: all(now <= then for now, then in zip(census(), before, strict=True)))
