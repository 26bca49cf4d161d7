"""Calls that wait for the same plugin go to it together, and each still gets what it would have got alone."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PLUGINS, eventually

from rewardhost import ConfigError, PluginContract, SchemaMismatch

# The row "gate" holds the worker until a file appears, so that the calls behind it are sure to wait together.
PLUGIN = """
import os, time
from rewardhost import ConfigError, reward

def note(line):
    with open(__file__ + ".log", "a") as log:
        log.write(line + "\\n")

def one(text):
    while text.startswith("gate") and not os.path.exists(f"{__file__}.{text}"):
        time.sleep(0.005)
    match text:
        case "raise": raise ValueError("this row's own")
        case "fatal": raise ConfigError("bad API key")
        case "nan": return float("nan")
        case "hang": time.sleep(1000)
        case "crash": os.abort()
    return len(text)

def batched(completions, bonus=None):
    note(",".join(completions))
    return [one(text) + extra for text, extra in zip(completions, bonus or [0] * len(completions))]

@reward
def per_row(completion: str, bonus: int = 0, thing=None):
    note(completion)
    return {"reward": one(completion) + bonus, **({"wordy": "x" * 70_000} if completion == "wordy" else {})} | (
        {"extra": None} if completion == "extra" else {}
    )
"""


@pytest.fixture
def plugin(write):
    return Plugin(write("merged.py", PLUGIN))


class Plugin:
    def __init__(self, path):
        self.path = path

    def load(self, host, kind, backend="sidecar", **settings):
        settings = {"on_fault": "skip", **({"workers": 1} if backend == "sidecar" else {}), **settings}
        return host.load(f"{self.path}:{kind}", backend=backend, independent=True, **settings)

    def log(self):
        log = self.path.with_name("merged.py.log")
        return log.read_text().splitlines() if log.exists() else []

    def open(self, gate="gate"):
        self.path.with_name(f"merged.py.{gate}").touch()

    async def begun(self, text):
        await asyncio.to_thread(eventually, lambda: any(text in line.split(",") for line in self.log()))

    async def queued(self, handle, batches):
        """Tasks for calls that have all waited behind another, which has now been let go."""
        blocker = asyncio.create_task(handle.ascore({"completion": ["gate"]}))
        await self.begun("gate")
        tasks = [asyncio.create_task(handle.ascore(b if isinstance(b, dict) else {"completion": [b]})) for b in batches]
        await asyncio.sleep(0)
        self.open()
        await blocker
        return tasks

    def together(self, handle, batches):
        async def main():
            return await asyncio.gather(*await self.queued(handle, batches), return_exceptions=True)

        return asyncio.run(main())


BOTH_BACKENDS = pytest.mark.parametrize("backend", ["sidecar", "python"])
BOTH_KINDS = pytest.mark.parametrize("kind", ["batched", "per_row"])


@BOTH_BACKENDS
def test_waiting_calls_go_together_and_none_waits_for_a_batch_to_fill(host, plugin, backend):
    texts = ["x" * n for n in range(1, 101)]
    results = plugin.together(plugin.load(host, "batched", backend), texts)
    assert [scores.rewards for scores in results] == [[n] for n in range(1, 101)]
    assert plugin.log() == ["gate", ",".join(texts)]


def test_calls_from_threads_go_together(host, plugin):
    handle = plugin.load(host, "batched")
    with ThreadPoolExecutor(9) as threads:
        threads.submit(handle.score, {"completion": ["gate"]})
        eventually(plugin.log)
        calls = [threads.submit(handle.score, {"completion": ["x" * n]}) for n in range(1, 9)]
        eventually(lambda: len(handle._version.dispatcher._waiting) == 9)
        plugin.open()
        assert [call.result().rewards for call in calls] == [[n] for n in range(1, 9)]
    assert len(plugin.log()) == 2


@pytest.mark.parametrize("settings", [{"independent": False}, {"group_by": "completion"}])
def test_calls_whose_rows_affect_each_other_are_never_merged(host, plugin, settings):
    plugin.together(host.load(f"{plugin.path}:batched", **settings), ["a", "a", "b"])
    assert plugin.log() == ["gate", "a", "a", "b"]


def test_only_calls_with_the_same_columns_are_merged(host, plugin):
    batches = [{"completion": [text], **({"bonus": [10]} if text in "bd" else {})} for text in "abcd"]
    results = plugin.together(plugin.load(host, "batched"), batches)
    assert [scores.rewards for scores in results] == [[1], [11], [1], [11]]
    assert plugin.log() == ["gate", "a,c", "b,d"]


@BOTH_BACKENDS
@BOTH_KINDS
def test_no_call_gets_anothers_error(host, plugin, kind, backend):
    two_rows = {"completion": ["abc", "nan"]}
    good, raised, fatal, breach, *others = plugin.together(
        plugin.load(host, kind, backend), ["a", "raise", "fatal", two_rows, *["bb"] * 20]
    )
    assert [(scores.rewards, scores.faults) for scores in (good, *others)] == [([1], [])] + [([2], [])] * 20
    assert [(fault.row, fault.kind) for fault in raised.faults] == [(0, "raised")]
    assert isinstance(fatal, ConfigError)
    assert isinstance(breach, PluginContract) and breach.row == 1


@BOTH_KINDS
def test_no_call_is_blamed_for_anothers_crash(host, plugin, kind):
    results = plugin.together(plugin.load(host, kind), ["a", "crash", "bb"])
    assert [scores.rewards for scores in results] == [[1], [None], [2]]


@BOTH_BACKENDS
def test_a_value_that_cannot_be_sent_fails_its_own_call(host, plugin, backend):
    batches = [{"completion": ["a"], "thing": [thing]} for thing in (1, object(), 3)]
    before, refused, after = plugin.together(plugin.load(host, "per_row", backend), batches)
    assert (before.rewards, after.rewards) == ([1], [1])
    assert isinstance(refused, SchemaMismatch) and (refused.column, refused.row) == ("thing", 0)


def test_a_request_or_a_reply_that_is_too_large_fails_its_own_call(host, plugin):
    results = plugin.together(plugin.load(host, "per_row", max_frame="64KiB"), ["a", "wordy", "x" * 70_000, "bb"])
    assert (results[0].rewards, results[3].rewards) == ([1], [2])
    assert isinstance(results[1], PluginContract) and isinstance(results[2], ConfigError)


def test_an_async_reply_that_is_too_large_fails_its_own_call(host):
    async def judge(n: int):
        await asyncio.sleep(0.3 if n < 100 else 0)
        return {"reward": n, "reason": "x" * n}

    async def main(handle):
        return await asyncio.gather(*(handle.ascore({"n": [n]}) for n in (1, 70_000, 2)), return_exceptions=True)

    before, refused, after = asyncio.run(main(host.load(judge, max_frame="64KiB")))
    assert (before.rewards, after.rewards) == ([1], [2])
    assert isinstance(refused, PluginContract) and "max_frame" in refused.expected


@BOTH_BACKENDS
def test_a_call_gets_only_the_columns_that_its_own_rows_added(host, plugin, backend):
    handle = plugin.load(host, "per_row", backend)
    texts = ["a", "extra", "raise"]
    merged = [scores.columns for scores in plugin.together(handle, texts)]
    assert merged == [handle.score({"completion": [text]}).columns for text in texts] == [{}, {"extra": [None]}, {}]


@BOTH_KINDS
@pytest.mark.parametrize("place", [0, 10, 20])
def test_rows_merged_with_a_hung_one_wait_for_one_timeout_at_most(host, plugin, kind, place):
    handle = plugin.load(host, kind, timeout=1)
    texts = ["a"] * place + ["hang"] + ["a"] * (20 - place)

    async def main():
        tasks = await plugin.queued(handle, texts)
        hung = tasks.pop(place)
        innocent = await asyncio.gather(*tasks)
        return innocent, hung.done(), await hung

    innocent, hung_ended_first, hung = asyncio.run(main())
    assert [scores.rewards for scores in innocent] == [[1]] * 20
    assert [fault.kind for fault in hung.faults] == ["timeout"]
    if kind == "per_row":
        assert plugin.log().count("hang") == 1
    else:  # the merged slice timed out; the hung call's own, full timeout came after all others were done
        assert not hung_ended_first
        assert sum("hang" in line and line != "hang" for line in plugin.log()) == 1


def test_rows_not_yet_begun_move_to_a_free_worker(host, plugin):
    handle = plugin.load(host, "per_row", workers=2, timeout=None)

    async def main():
        stuck, *others = [asyncio.create_task(handle.ascore({"completion": [text]})) for text in ["gate", *"abcd"]]
        results = await asyncio.gather(*others)
        assert not stuck.done()
        plugin.open()
        return [*results, await stuck]

    assert [scores.rewards for scores in asyncio.run(main())] == [[1]] * 4 + [[4]]
    assert sorted(plugin.log()) == [*"abcd", "gate"]


def test_rows_not_yet_begun_move_to_a_free_instance_of_a_library(host):
    handle = host.load(PLUGINS / "moody.c", backend="c", workers=2)
    calls = []
    invoke = handle._version.runner.pool.invoke
    handle._version.runner.pool.invoke = lambda *slice: calls.append(slice[1].sent) or invoke(*slice)
    assert handle.score({"completion": ["nap"] * 10 + ["a"] * 10}).rewards[10:] == [1] * 10
    assert calls[:2] == [10, 10] and len(calls) > 2


@BOTH_KINDS
def test_cancelling_a_call_that_hangs_costs_the_others_no_row(host, plugin, kind):
    handle = plugin.load(host, kind, timeout=None)

    async def main():
        before, hung, after = await plugin.queued(handle, ["a", "hang", "bb"])
        await plugin.begun("hang")
        hung.cancel()
        return await asyncio.gather(before, after)

    assert [(scores.rewards, scores.faults) for scores in asyncio.run(main())] == [([1], []), ([2], [])]


@BOTH_BACKENDS
@BOTH_KINDS
def test_cancelling_a_call_in_mid_slice_costs_the_others_no_row(host, plugin, kind, backend):
    handle = plugin.load(host, kind, backend)

    async def main():
        before, slow, cancelled, after = await plugin.queued(handle, ["a", "gate2", "gone", "bb"])
        await plugin.begun("gate2")
        cancelled.cancel()
        await asyncio.sleep(0.05)
        plugin.open("gate2")
        return await asyncio.gather(before, slow, after)

    assert [scores.rewards for scores in asyncio.run(main())] == [[1], [5], [2]]


def test_a_batch_plugin_is_not_killed_for_one_of_its_calls_being_cancelled(host, plugin):
    handle = plugin.load(host, "batched")

    async def main():
        patient, impatient = await plugin.queued(handle, ["gate2", "gone"])
        await plugin.begun("gate2")
        impatient.cancel()
        await asyncio.sleep(1.3)
        plugin.open("gate2")
        return await patient

    assert asyncio.run(main()).rewards == [5]
    assert plugin.log() == ["gate", "gate2,gone"]


def test_the_last_call_on_replaced_code_does_not_make_the_loop_wait_for_its_end(host, plugin):
    handle = plugin.load(host, "per_row", "python")

    async def main():
        call = asyncio.create_task(handle.ascore({"completion": ["gate"]}))
        await plugin.begun("gate")
        host.reload(handle)
        call.cancel()
        await asyncio.wait([call])
        plugin.open()

    asyncio.run(main())
    assert handle.score({"completion": ["a"]}).rewards == [1]


def test_a_command_gets_calls_together(host):
    handle = host.load(command=[sys.executable, PLUGINS / "liar.py", "independent"], on_fault="skip")

    async def main():
        texts = ["error" if n == 7 else "x" * n for n in range(50)]
        return await asyncio.gather(*(handle.ascore({"completion": [text]}) for text in texts))

    assert [scores.rewards for scores in asyncio.run(main())] == [[None if n == 7 else n] for n in range(50)]


@BOTH_BACKENDS
@pytest.mark.parametrize("prefix", ["", "async "])
def test_ascore_parks_no_thread_for_each_call(host, write, backend, prefix):
    nap = "await asyncio.sleep(0.2)" if prefix else "time.sleep(0.0005)"
    path = write("slow.py", f"import asyncio, time\n{prefix}def f(n: int):\n    {nap}\n    return n")
    handle = host.load(f"{path}:f", backend=backend, **({"concurrency": 1000} if prefix else {}))
    before, seen = threading.active_count(), []

    async def one(n):
        scores = await handle.ascore({"n": [n]})
        seen.append(threading.active_count())
        return scores.rewards[0]

    async def main():
        return await asyncio.gather(*map(one, range(1000)))

    assert asyncio.run(main()) == list(range(1000))
    assert max(seen) - before <= 10
