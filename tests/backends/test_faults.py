"""In a sidecar, one bad row costs one row."""

import asyncio
import logging
import os
import resource
import signal
import sys
from collections import Counter

import pytest
from support import PLUGINS, alive, eventually

from rewardhost import ConfigError, LoadError, PluginBroken, PluginContract, PluginFault

BOTH = [
    ("raise", "raised", "division by zero"),
    ("sleep", "timeout", "0.5 s"),
    ("deaf", "timeout", "0.5 s"),
    ("segfault", "crashed", "SIGSEGV"),
    ("abort", "crashed", "its last output:\nmy last words"),
    ("exit", "crashed", "status 7"),
    ("exit 0", "crashed", "status 0"),
    ("memory", "crashed", "memory_limit is 200000000"),
]
PYTHON = [("regex", "timeout", "0.5 s"), ("stuck in c", "timeout", "0.5 s"), ("sys.exit", "raised", "SystemExit: 3")]


def batch_with(bad, rows=64):
    """A batch, and the rewards of its good rows."""
    texts = [bad.get(row, "x" * row) for row in range(rows)]
    return {"completion": texts}, [None if row in bad else row for row in range(rows)]


@pytest.mark.parametrize(
    ("plugin", "mood", "kind", "message"),
    [*(("moody.py", *case) for case in BOTH + PYTHON), *(("moody.c", *case) for case in BOTH)],
)
def test_one_bad_row(host, plugin, mood, kind, message):
    timeout = 0.5 if kind == "timeout" else 30
    handle = host.load(PLUGINS / plugin, workers=2, timeout=timeout, memory_limit="200MB")
    batch, rewards = batch_with({41: mood})
    with pytest.raises(PluginFault) as caught:
        handle.score(batch)
    (fault,) = caught.value.faults
    assert (fault.row, fault.kind) == (41, kind)
    assert message in fault.message
    assert caught.value.scores.rewards == rewards
    assert handle.score({"completion": ["ab"]}).rewards == [2]


@pytest.mark.parametrize("plugin", ["moody.py", "moody.c"])
@pytest.mark.parametrize("workers", [1, 3])
def test_several_bad_rows(host, plugin, workers):
    bad = {0: "segfault", 1: "sleep", 2: "raise", 30: "exit", 31: "abort", 62: "raise", 63: "segfault"}
    batch, rewards = batch_with(bad)
    scores = host.load(PLUGINS / plugin, workers=workers, timeout=0.5, on_fault="skip").score(batch)
    assert scores.rewards == rewards
    assert [fault.row for fault in scores.faults] == list(bad)


def test_a_run_of_bad_rows_is_not_a_broken_plugin(host):
    batch, rewards = batch_with(dict.fromkeys(range(20), "exit"))
    assert host.load(PLUGINS / "moody.py", workers=1, on_fault="skip").score(batch).rewards == rewards


def test_a_plugin_that_dies_on_every_row(host):
    handle = host.load(PLUGINS / "moody.py", workers=2, on_fault=0)
    with pytest.raises(PluginBroken, match=r"16 times running.*status 7"):
        handle.score({"completion": ["exit"] * 10_000})
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_a_replacement_that_cannot_start(host, write, tmp_path):
    source = f"import os\nos.mkdir({str(tmp_path / 'once')!r})\ndef score(completion): os.abort()"
    handle = host.load(f"{write('once.py', source)}:score", workers=1, on_fault=0)
    with pytest.raises(LoadError, match="FileExistsError"):
        handle.score({"completion": ["a", "b"]})


@pytest.mark.parametrize(("lie", "kind"), [("segfault", "crashed"), ("sleep", "timeout"), ("error", "raised")])
def test_a_command_is_narrowed_down(host, lie, kind):
    handle = host.load(command=[sys.executable, PLUGINS / "liar.py", "independent"], timeout=0.5, on_fault="skip")
    batch, rewards = batch_with({41: lie})
    scores = handle.score(batch)
    assert scores.rewards == rewards
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(41, kind)]


def test_the_clock_is_per_row_and_starts_with_the_work(host, write):
    source = "import time\ntime.sleep(0.8)\ndef score(completion): time.sleep(0.1); return 1"
    handle = host.load(f"{write('slow.py', source)}:score", workers=2, timeout=0.6)
    assert handle.score({"completion": ["a"] * 20}).rewards == [1] * 20


@pytest.mark.parametrize("plugin", ["moody.py", "moody.c"])
def test_slow_rows_that_lie_together_are_shared_out(host, plugin):
    handle = host.load(PLUGINS / plugin, workers=2, timeout=None)
    eventually(lambda: len(set(handle.score({"completion": ["nap"] * 4}).rewards)) == 2)
    handle.score({"completion": ["a"] * 5000})
    scores = handle.score({"completion": ["nap"] * 12 + ["a"] * 500})
    assert min(Counter(scores.rewards[:12]).values()) in (4, 5, 6)
    assert scores.rewards[12:] == [1] * 500


def test_sharing_out_runs_no_row_twice(host, write, tmp_path):
    source = f"""
        import os, time
        log = os.open({str(tmp_path / "log")!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        def score(n: int):
            os.write(log, b"%d " % n)
            if n % 97 < 3:
                time.sleep(0.004)
            return n
    """
    handle = host.load(f"{write('counted.py', source)}:score", workers=3)
    for start in range(0, 6000, 300):
        assert handle.score({"n": range(start, start + 300)}).rewards == list(range(start, start + 300))
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(6000))


@pytest.mark.parametrize("wait", [False, True])
def test_a_worker_that_died_while_idle_costs_no_row(host, wait):
    handle = host.load(PLUGINS / "moody.py", workers=1)
    for _ in range(3):
        pid = int(handle.score({"completion": ["pid"]}).rewards[0])
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not (wait and alive(pid)))  # noqa: B023
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_a_batch_past_the_frame_limit_is_split_or_refused(host, write):
    handle = host.load(PLUGINS / "moody.py", max_frame="64KiB")
    assert handle.score({"completion": ["x" * 30_000] * 50}).rewards == [30_000] * 50
    with pytest.raises(ConfigError, match="max_frame is 65536"):
        handle.score({"completion": ["a", "x" * 70_000]})
    whole = host.load(write("whole.py", "def rewardhost_score(rows): return [1] * rows"), max_frame="64KiB")
    with pytest.raises(ConfigError, match="cannot be split"):
        whole.score({"completion": ["x" * 30_000] * 3})
    assert whole.score({"completion": ["a"]}).rewards == [1]


def test_a_reply_past_the_frame_limit_is_split_or_a_breach(host, write):
    source = "def score(n: int): return {'reward': n, 'x': 'x' * n}"
    handle = host.load(f"{write('wordy.py', source)}:score", max_frame="64KiB", workers=1)
    assert handle.score({"n": [20_000] * 8}).rewards == [20_000] * 8
    with pytest.raises(PluginContract, match=r"row 1: .*max_frame"):
        handle.score({"n": [1, 70_000]})


def test_what_a_plugin_prints_is_logged(host, write, caplog):
    source = r"""
        import os, subprocess, sys
        print("loading \x1b[2J\ud800")
        def score(completion):
            os.write(1, b"\0\0\0\1\xff\n")
            subprocess.run(["echo", "from a child"])
            return len(sys.stdin.read())
    """
    assert host.load(f"{write('loud.py', source)}:score").score({"completion": ["a"]}).rewards == [0]
    assert host.load(PLUGINS / "moody.c").score({"completion": ["printf"]}).rewards == [6]
    host.close()
    for text in (r"loading \x1b[2J\ud800", "from a child", "hello from C"):
        assert text in caplog.text
    assert {record.name for record in caplog.records} == {"rewardhost.plugin.score", "rewardhost.plugin.moody"}


def test_a_hundred_megabytes_of_output(host, write, monkeypatch):
    sizes = []
    log = logging.getLogger("rewardhost.plugin.flood")
    monkeypatch.setattr(log, "filters", [lambda record: sizes.append(record.getMessage().count("x"))])
    plugin = write("flood.py", "def flood(completion): print('x' * 10**6, end=completion); return 1")
    assert host.load(f"{plugin}:flood", workers=1).score({"completion": ["", "\n"] * 50}).rewards == [1] * 100
    host.close()
    assert sum(sizes) == 10**8


def test_workers_dump_no_core(host, write):
    plugin = write("limit.py", "import resource\ndef limit(): return resource.getrlimit(resource.RLIMIT_CORE)[0]")
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (before[1], before[1]))
    try:
        assert host.load(f"{plugin}:limit").score({"completion": ["a"]}).rewards == [0]
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, before)


def test_env_and_the_main_thread(host, write):
    source = """
        import os, signal, sys
        def score(completion):
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            heavy = sorted({"pydantic", "_cffi_backend"} & set(sys.modules))
            return {"reward": int(os.environ["MINE"]), "name": __name__, "heavy": heavy}
    """
    scores = host.load(f"{write('mine.py', source)}:score", env={"MINE": "4"}).score({"completion": ["a"]})
    assert (scores.rewards, scores.columns) == ([4], {"name": ["mine"], "heavy": [[]]})


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_plugin_can_use_multiprocessing(host, write, method):
    write("helper.py", "FACTOR = 2")
    source = f"""
        import multiprocessing, helper
        def double(text): return helper.FACTOR * len(text)
        def rewardhost_score(batch):
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                return pool.map(double, batch["completion"])
    """
    assert host.load(write("pooled.py", source)).score({"completion": ["a", "bb"]}).rewards == [2, 4]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["sidecar", "python"])
def test_a_forked_child_that_exits_does_not_go_on_scoring(host, write, backend):
    source = "import os, sys\ndef score(n: int): return os.waitpid(os.fork() or sys.exit(n), 0)[1] >> 8"
    handle = host.load(f"{write('forks.py', source)}:score", backend=backend)
    assert handle.score({"n": [3, 4]}).rewards == asyncio.run(handle.ascore({"n": [3, 4]})).rewards == [3, 4]


def test_a_row_is_not_blamed_for_memory_that_others_took(host, write):
    plugin = write("leaky.py", "kept = []\ndef score(n: int): kept.append(bytearray(30 << 20)); return n")
    assert host.load(f"{plugin}:score", workers=1, memory_limit="200MB").score({"n": range(12)}).rewards == [*range(12)]


def test_workers_that_greet_and_leave_are_not_started_for_ever(host, tmp_path):
    liar = f"{sys.executable} {PLUGINS / 'liar.py'}"
    start = f"mkdir {tmp_path}/once 2>/dev/null && exec {liar} independent; exec {liar} 'independent, quits'"
    handle = host.load(command=["sh", "-c", start], max_frame="64KiB", on_fault=0)
    with pytest.raises(PluginBroken, match="status 0"):
        handle.score({"completion": ["x" * 40_000, "segfault", "x" * 40_000]})


def test_a_plugin_that_fits_once_gets_one_worker_unless_more_were_asked_for(host, write, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})
    source = (
        "import os, time\ndef rewardhost_setup(config): os.mkdir(config['claim'])\ndef f(n): time.sleep(0.02); return n"
    )
    plugin = f"{write('once.py', source)}:f"
    assert host.load(plugin, config={"claim": str(tmp_path / "a")}).score({"n": range(50)}).rewards == [*range(50)]
    with pytest.raises(LoadError, match="FileExistsError"):
        host.load(plugin, config={"claim": str(tmp_path / "b")}, workers=2).score({"n": range(5000)})
