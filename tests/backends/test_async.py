"""`async def` rewards."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, eventually

from rewardhost import ConfigError, PluginBroken, PluginContract

JUDGE = """
import asyncio, ctypes, os, sys, time
from rewardhost import reward

flying = most = 0

async def rewardhost_setup():
    global loop
    loop = asyncio.get_running_loop()

def rewardhost_call(method):
    return globals()[method]

@reward
async def judge(completion: str):
    global flying, most
    assert asyncio.get_running_loop() is loop
    flying += 1
    most = max(most, flying)
    try:
        await asyncio.sleep(0.1)
        match completion:
            case "raise": 1 / 0
            case "sys.exit": sys.exit(1)
            case "cancelled": raise asyncio.CancelledError
            case "nan": return float("nan")
            case "wait": await asyncio.sleep(1000)
            case "block": time.sleep(1000)
            case "dawdle": time.sleep(0.2); await asyncio.sleep(0.01)
            case "segfault": ctypes.string_at(0)
            case "segfault in a thread": await asyncio.to_thread(ctypes.string_at, 0)
            case "thread": await asyncio.to_thread(time.sleep, 1000)
            case "brief thread": await asyncio.to_thread(time.sleep, 0)
            case "busy": [time.sleep(0.002) or await asyncio.sleep(0) for _ in range(20)]
            case "swallow":
                try:
                    await asyncio.sleep(1000)
                except BaseException:
                    return 0.0
        await asyncio.sleep(0.02)
        return {"reward": len(completion), "pid": os.getpid()}
    finally:
        flying -= 1
"""


@pytest.fixture
def judge(write):
    return write("judge.py", JUDGE)


@pytest.fixture(params=["python", "sidecar"])
def backend(request):
    return request.param


def test_concurrency_holds_across_calls(host, judge, backend):
    handle = host.load(judge, backend=backend, concurrency=20)
    with ThreadPoolExecutor(6) as threads:
        calls = threads.map(lambda n: handle.score({"completion": ["x" * n] * 10}).rewards, range(6))
        assert list(calls) == [[n] * 10 for n in range(6)]
    assert handle.call("most") == 20


def test_one_row_calls_fly_together(host, judge, backend):
    handle = host.load(judge, backend=backend, concurrency=40)

    async def main():
        return await asyncio.gather(*(handle.ascore({"completion": ["x" * n]}) for n in range(200)))

    assert [scores.rewards for scores in asyncio.run(main())] == [[n] for n in range(200)]
    assert handle.call("most") == 40


def test_faults_and_breaches(host, judge, backend):
    handle = host.load(judge, backend=backend, on_fault="skip")
    scores = handle.score({"completion": ["a", "raise", "sys.exit", "cancelled", "abc"]})
    assert scores.rewards == [1, None, None, None, 3]
    assert [fault.kind for fault in scores.faults] == ["raised"] * 3
    with pytest.raises(PluginContract, match="row 1"):
        handle.score({"completion": ["a", "nan"]})
    assert handle.score({"completion": []}).rewards == []


def test_cancelling_a_call_cancels_its_rows(host, judge, backend):
    handle = host.load(judge, backend=backend, concurrency=4)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(handle.ascore({"completion": ["wait", "swallow"] * 5}), 0.4))
    eventually(lambda: handle.call("flying") == 0)
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_a_timeout_cancels_its_row_and_spares_the_worker(host, judge):
    handle = host.load(judge, timeout=0.6, on_fault="skip")
    before = handle.score({"completion": ["a"]}).columns["pid"]
    scores = handle.score({"completion": ["a", "wait", "swallow"]})
    assert scores.rewards == [1, None, None]
    assert [fault.kind for fault in scores.faults] == ["timeout"] * 2
    assert handle.score({"completion": ["a"]}).columns["pid"] == before


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("mood", "kind"), [("block", "timeout"), ("segfault", "crashed"), ("segfault in a thread", "crashed")]
)
def test_one_bad_row_among_many_in_flight(host, judge, mood, kind, workers):
    texts = [mood if row == 11 else "x" * row for row in range(32)]
    scores = host.load(judge, timeout=0.8, on_fault="skip", workers=workers).score({"completion": texts})
    assert scores.rewards == [None if row == 11 else row for row in range(32)]
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(11, kind)]


def test_rows_are_not_charged_for_others_that_block_the_loop(host, judge):
    assert host.load(judge, timeout=0.8).score({"completion": ["dawdle"] * 8}).rewards == [6] * 8
    assert host.load(judge, timeout=0.8).score({"completion": ["busy"] * 32}).rewards == [4] * 32


def test_the_row_on_the_loop_is_not_blamed_for_anothers_thread(host, judge):
    texts = ["segfault in a thread", *["busy"] * 7]
    assert host.load(judge, on_fault="skip").score({"completion": texts}).rewards == [None] + [4] * 7


def test_a_crash_is_traced_while_other_calls_go_on(host, judge):
    handle = host.load(judge, on_fault="skip")
    with ThreadPoolExecutor(1) as thread:
        bad = thread.submit(handle.score, {"completion": ["segfault in a thread"]})
        eventually(lambda: handle.score({"completion": ["a"] * 8}).rewards == [1] * 8 and bad.done())
    assert [fault.kind for fault in bad.result().faults] == ["crashed"]


def test_rows_that_hang_in_threads_hold_up_no_other_and_do_not_pile_up(host, judge):
    handle = host.load(judge, timeout=0.6, on_fault="skip")
    first = handle.score({"completion": ["a"] + ["thread"] * 40 + ["brief thread"]})
    assert first.rewards == [1] + [None] * 40 + [12]
    eventually(lambda: handle.score({"completion": ["brief thread"]}).columns["pid"][0] != first.columns["pid"][0])


def test_cancelling_a_row_that_blocks_the_loop(host, judge):
    handle = host.load(judge, timeout=None)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(handle.ascore({"completion": ["block"]}), 0.4))
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_a_judge_that_always_crashes(host, write):
    handle = host.load(f"{write('bad.py', 'import os' + chr(10) + 'async def f(completion): os._exit(3)')}:f")
    with pytest.raises(PluginBroken, match="status 3"):
        handle.score({"completion": ["a"] * 500})


def test_concurrency_needs_an_async_reward(host, backend):
    with pytest.raises(ConfigError, match="'concurrency' is for an async def reward"):
        host.load("builtin:exact_match", backend=backend, concurrency=4)


def test_the_standalone_example(host):
    example = ROOT / "examples" / "standalone_sidecar.py"
    assert "rewardhost" not in example.read_text()
    scores = host.load(command=[sys.executable, example], config={"words": 2}).score(
        {"completion": ["a \ud800", "a b c"]}
    )
    assert (scores.rewards, scores.columns) == ([1, 0], {"words": [2, 3]})
