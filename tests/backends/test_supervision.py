"""Whom a failure is blamed on, when a worker is replaced, and when a plugin is given up on."""

import asyncio
import logging
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PLUGINS

import rewardhost
from rewardhost import ConfigError, Fatal, PluginBroken, PluginFault
from rewardhost.host import fault_watch

LOGGED = """
import os, sys
log = os.open(__file__ + ".log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def note(*words): os.write(log, (" ".join(map(str, words)) + "\\n").encode())
note("start")
"""


@pytest.fixture
def logged(write, tmp_path):
    """Writes a plugin that has `note`. Its `lines()` are the notes, with "start" for each worker."""

    def logged(source):
        path = write("mine.py", source)
        path.write_text(LOGGED + path.read_text())
        return f"{path}:score"

    logged.lines = lambda: (tmp_path / "mine.py.log").read_text().splitlines()
    return logged


def in_calls(handle, values, size, column="n"):
    calls = (handle.score({column: values[at : at + size]}) for at in range(0, len(values), size))
    return [reward for scores in calls for reward in scores.rewards]


# A worker that has gone bad

BREAKS_ITS_POOL = """
    from concurrent.futures import ProcessPoolExecutor
    pool = ProcessPoolExecutor(1)
    def grade(n): return os._exit(1) if n < 0 else n
    def score(n: int): return pool.submit(grade, n).result()
"""
CLOSES_STDOUT = """
    def score(n: int):
        if n < 0:
            sys.stdout.close()
        print(end="")
        return n
"""


@pytest.mark.parametrize("source", [BREAKS_ITS_POOL, CLOSES_STDOUT], ids=["pool", "stdout"])
@pytest.mark.parametrize("size", [1, 64, 400])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_row_that_breaks_its_worker_costs_that_row(host, logged, source, size, workers):
    numbers = [-1 if n in (63, 64, 200) else n for n in range(400)]
    handle = host.load(logged(source), workers=workers, on_fault="skip")
    assert in_calls(handle, numbers, size) == [None if n < 0 else n for n in numbers]


def test_a_worker_that_runs_out_of_descriptors_costs_no_row(host, logged):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        def score(n: int):
            os.open(os.devnull, os.O_RDONLY)
            return n
    """
    assert host.load(logged(source), workers=1).score({"n": range(1000)}).rewards == list(range(1000))


def test_a_worker_on_which_only_most_rows_fail_is_replaced(host, logged):
    source = """
        broken = False
        def score(n: int):
            global broken
            broken |= n < 0
            return n if n % 4 == 0 or not broken else 1 / 0
    """
    numbers = [-1 if n == 21 else n for n in range(201)]
    scores = host.load(logged(source), workers=1, on_fault="skip").score({"n": numbers})
    assert scores.rewards == [None if n < 0 else n for n in numbers]


def test_a_batch_plugin_and_an_async_one_are_replaced_too(host, write):
    source = """
        broken = False
        async def each(n: int):
            global broken
            broken |= n < 0
            return 1 / 0 if broken else n
        async def whole(completions, n):
            return [await each(one) for one in n]
    """
    path = write("mine.py", source)
    for name, spared in (("each", [None, 4]), ("whole", [None, None])):
        handle = host.load(f"{path}:{name}", on_fault="skip")
        calls = [handle.score({"completion": ["", ""], "n": n}).rewards for n in ([1, 2], [-1, 4], [5, 6], [7, 8])]
        assert calls == [[1, 2], spared, [5, 6], [7, 8]]


def test_rows_that_just_raise_run_once_and_replace_no_worker(host, logged):
    handle = host.load(logged("def score(n: int): note(n); return 1 / (n % 10)"), workers=1, on_fault="skip")
    assert in_calls(handle, list(range(500)), 50).count(None) == 50
    assert logged.lines() == ["start", *map(str, range(500))]


@pytest.mark.parametrize("bad", [range(56, 64), range(6, 8)], ids=["a whole call", "a call's end"])
def test_bad_rows_that_come_in_runs_soon_stop_causing_restarts(host, logged, bad):
    handle = host.load(logged(f"def score(n: int): return 1 / (n % 64 not in {bad})"), workers=1, on_fault="skip")
    assert in_calls(handle, list(range(1280)), 8).count(None) == 20 * len(bad)
    assert logged.lines().count("start") <= 7


def test_bad_async_rows_do_not_wait_for_a_hung_one_nor_hold_up_others(host):
    async def score(n: int):
        await asyncio.sleep(1000 * (n < 0))
        return 1 / n

    async def main(handle):
        hung = asyncio.create_task(handle.ascore({"n": [-1]}))
        await asyncio.sleep(0.05)
        results = [(await handle.ascore({"n": n})).rewards for n in ([0, 0], [1])]
        return results, hung.done()

    assert asyncio.run(main(host.load(score, timeout=None, on_fault="skip"))) == ([[None, None], [1]], False)


@pytest.mark.parametrize("size", [1, 100])
def test_an_outage_causes_ever_fewer_restarts(host, logged, size):
    handle = host.load(logged("def score(n: int): note(n); 1 / 0"), workers=1, on_fault=0, max_fault_share=1)
    assert in_calls(handle, list(range(2000)), size) == [0] * 2000
    runs = Counter(logged.lines())
    assert runs.pop("start") <= 15 and runs.total() <= 2015


# Crashes


@pytest.mark.parametrize("size", [1, 64])
@pytest.mark.parametrize("has_worked", [False, True])
def test_crashing_rows_are_as_many_faults_in_one_call_as_in_many(host, size, has_worked):
    handle = host.load(PLUGINS / "moody.c", on_fault=-1)
    assert not has_worked or handle.score({"completion": ["a"]}).rewards == [1]
    assert in_calls(handle, ["exit"] * 64, size, "completion") == [-1] * 64


def test_a_run_of_hanging_rows_is_not_a_broken_plugin(host):
    handle = host.load(PLUGINS / "moody.c", workers=4, timeout=0.3, on_fault=-1)
    assert handle.score({"completion": ["sleep"] * 20 + ["a"] * 20}).rewards == [-1] * 20 + [1] * 20


def test_what_a_row_prints_decides_nothing(host, logged):
    source = """
        def score(n: int):
            note(n)
            print("MemoryError")
            return os.abort() if n == 2 else n
    """
    handle = host.load(logged(source), workers=1, memory_limit="500MB", on_fault="skip")
    assert in_calls(handle, [1, 2, 3], 1) == [1, None, 3]
    assert logged.lines().count("2") == 1


# Narrowing down

INDEPENDENT = """
    def score(completions):
        note(len(completions))
        if "bad" in completions:
            raise ValueError("429 Too Many Requests")
        return list(map(len, completions))
"""


@pytest.mark.parametrize("backend", ["python", "sidecar"])
@pytest.mark.parametrize("pattern", ["a tenth", "every other", "the first half"])
def test_every_good_row_of_an_independent_batch_keeps_its_reward(host, logged, backend, pattern):
    chance = random.Random(0)
    is_bad = {
        "a tenth": lambda n: chance.random() < 0.1,
        "every other": lambda n: n % 2 == 0,
        "the first half": lambda n: n < 4096,
    }[pattern]
    texts = ["bad" if is_bad(n) else "x" * (n % 7 + 4) for n in range(8192)]
    handle = host.load(logged(INDEPENDENT), backend=backend, independent=True, on_fault="skip", max_fault_share=1)
    scores = handle.score({"completion": texts})
    assert scores.rewards == [None if text == "bad" else len(text) for text in texts]
    assert not any("not tried alone" in fault.message for fault in scores.faults)


@pytest.mark.parametrize("settings", [{"backend": "python"}, {"workers": 1}, {"workers": 2}])
def test_an_error_that_hits_every_row_is_not_tried_on_every_row(host, logged, settings):
    handle = host.load(logged(INDEPENDENT), independent=True, **settings)
    with pytest.raises(PluginFault) as caught:
        handle.score({"completion": ["bad"] * 8192})
    faults = caught.value.faults
    alone = [fault.row for fault in faults if "not tried alone" not in fault.message]
    assert len(faults) == 8192 and all("429" in fault.message for fault in faults)
    assert {row // 1024 for row in alone} == set(range(8))
    assert len([line for line in logged.lines() if line != "start"]) <= 40


# Fatal errors

RAISES = {
    "per row": "def score(n: int): return fail() if n else 0",
    "async": "async def score(n: int): return fail() if n else 0",
    "task group": """async def score(n: int):
        async def failing(): fail()
        async with asyncio.TaskGroup() as group: n and group.create_task(failing())""",
    "verl": "def score(solution_str, n): return fail() if n else 0",
    "TRL": "def score(completions): fail()",
}


@pytest.mark.parametrize("backend", ["python", "sidecar"])
@pytest.mark.parametrize("kind", RAISES)
@pytest.mark.parametrize("error", ["ConfigError", "SchemaMismatch", "Fatal", "Mine"])
def test_a_fatal_error_is_fatal_from_every_kind_of_plugin(host, write, backend, kind, error):
    head = "import asyncio\nfrom rewardhost import *\nclass Mine(Fatal):\n    def __str__(self): return 'bad API key'"
    path = write("mine.py", f"{head}\ndef fail(): raise {error}('bad API key')\n{RAISES[kind]}")
    handle = host.load(f"{path}:score", backend=backend, on_fault=0)
    with pytest.raises(getattr(rewardhost, error, Fatal), match="bad API key") as caught:
        handle.score({"completion": ["", ""], "n": [0, 1]})
    assert (caught.value.plugin, caught.value.backend) == ("score", backend)
    assert caught.value.row == (None if kind == "TRL" else 1)


@pytest.mark.parametrize("backend", ["c", "sidecar"])
def test_a_fatal_error_is_fatal_from_c(host, write, backend):
    source = """
        #include "rewardhost.h"
        static double score(rh_row *row) { return rh_misconfigured(row, "bad API key"); }
        REWARDHOST_PLUGIN(plugin) { rh_name(plugin, "keyed", ""); rh_scores_with(plugin, score); }
    """
    with pytest.raises(ConfigError, match="bad API key"):
        host.load(write("keyed.c", source), backend=backend, on_fault=0).score({"n": [1]})


# Faults that pass


def judge(completion: str):
    if completion == "down":
        raise ConnectionError("the judge is down")
    return 1


def test_faults_that_pass_reach_stderr_with_no_set_up(write):
    source = """
        from rewardhost.pipeline import Pipeline, Step
        def judge(completion): raise ConnectionError("the judge is down")
        with Pipeline([Step("quality", judge, on_fault=0)]) as pipeline:
            for _ in range(100):
                assert pipeline.score({"completion": ["a"] * 4}).rewards == [0] * 4
    """
    done = subprocess.run([sys.executable, write("train.py", source)], capture_output=True, text=True, check=True)
    assert [line for line in done.stderr.splitlines() if line.startswith("step")] == [
        f"step 'quality': {rows} rows faulted (raised), which on_fault let pass. The first cause: Traceback "
        "(most recent call last):"
        for rows in (4, 396)
    ]
    assert "ConnectionError: the judge is down" in done.stderr


def test_each_kind_is_logged_at_once_and_then_at_a_bounded_rate(host, caplog, monkeypatch):
    handle = host.load(judge, backend="python", on_fault={"raised": 0, "input": 0})
    now = [0.0]
    monkeypatch.setattr(fault_watch, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    for now[0], text in [(0, "down"), (1, "down"), (2, None), (59, "down"), (61, "fine"), (62, "fine")]:
        handle.score({"completion": [text]})
    reports = [(record.levelno, record.kind, record.rows) for record in caplog.records]
    assert reports == [(logging.WARNING, *report) for report in (("raised", 1), ("input", 1), ("raised", 2))]


def test_faults_that_raise_are_neither_logged_nor_counted(host, caplog):
    with pytest.raises(PluginFault):
        host.load(judge, backend="python").score({"completion": ["down"] * 2000})
    assert not caplog.records


@pytest.mark.parametrize("size", [1, 100, 501])
def test_too_many_faults_raise_at_the_501st_and_a_later_call_tries_again(host, size):
    handle = host.load(judge, backend="python", on_fault=0)
    assert in_calls(handle, ["down"] * (501 - size), size, "completion") == [0] * (501 - size)
    with pytest.raises(PluginBroken, match="(?s)501 of .*max_fault_share.*the judge is down") as caught:
        handle.score({"completion": ["down"] * size + ["fine"]})
    assert caught.value.scores.rewards == [0] * size + [1]
    with pytest.raises(PluginBroken):
        handle.score({"completion": ["down"]})
    assert handle.score({"completion": ["fine"] * 1000}).rewards == [1] * 1000
    assert handle.score({"completion": ["down"]}).rewards == [0]


@pytest.mark.parametrize(
    ("share", "every", "raises"), [(0.5, 2, False), (0.1, 10, False), (0.1, 9, True), (1, 1, False)]
)
def test_the_share_is_of_the_last_thousand_rows(host, share, every, raises):
    handle = host.load(judge, backend="python", on_fault="skip", max_fault_share=share)
    batch = {"completion": ["fine" if n % every else "down" for n in range(every * 10)]}
    with ThreadPoolExecutor(4) as threads:
        errors = [call.exception() for call in [threads.submit(handle.score, batch) for _ in range(300)]]
    assert {type(error) for error in errors if error} == ({PluginBroken} if raises else set())


# What a plugin says of itself


def test_a_plugin_has_its_own_defaults_and_a_setting_wins(host, write):
    source = """
        import asyncio
        from rewardhost import reward
        flying = 0

        @reward(timeout=0.3, concurrency=3)
        async def score(seconds: float):
            global flying
            flying += 1
            most = flying
            await asyncio.sleep(seconds)
            flying -= 1
            return most
    """
    path, slow, many = write("mine.py", source), {"seconds": [0.6]}, {"seconds": [0.05] * 12}
    own = host.load(path, on_fault="skip")
    assert max(own.score(many).rewards) == max(host.load(path, backend="python").score(many).rewards) == 3
    assert "timeout of 0.3 s" in own.score(slow).faults[0].message
    told = host.load(path, timeout=None, concurrency=6)
    assert (max(told.score(many).rewards), told.score(slow).rewards) == (6, [1])


def test_a_c_plugin_and_a_batch_plugin_have_their_own_timeouts(host, write):
    in_c = (PLUGINS / "moody.c").read_text().replace("rh_scores_with(", "rh_timeout(plugin, 0.2); rh_scores_with(")
    batched = "import time\ndef rewardhost_describe(): return {'timeout': 0.2}\ndef rewardhost_score(): time.sleep(99)"
    for path in (write("mine.c", in_c), write("mine.py", batched)):
        (fault,) = host.load(path, on_fault="skip").score({"completion": ["sleep"]}).faults
        assert "timeout of 0.2 s" in fault.message


@pytest.mark.parametrize("settings", [{"group_by": "prompt"}, {"independent": False}])
def test_a_per_row_plugin_cannot_be_given_groups(host, settings):
    with pytest.raises(ConfigError, match="one row at a time"):
        host.load(judge, **settings)
