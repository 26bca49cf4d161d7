"""Tests on a real Ray cluster of two nodes. pytest does not collect this file; test_cluster.py runs it.

By hand: python tests/ray/offline.py python -m pytest tests/ray/cluster_cases.py
"""

import asyncio
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
import ray
from support import ROOT, alive, eventually

from rewardhost import ConfigError, HandleClosed, LoadError, PluginBroken, PluginContract, PluginFault, SchemaMismatch
from rewardhost.backends.ray import remote
from rewardhost.pipeline import Pipeline, Step

from . import offline

JUDGE = {"tag": "judge"}

WHERE = """
    import os, time
    from pathlib import Path
    from rewardhost import BadInput, reward

    @reward
    def score(completion: str, gate: str = ""):
        node = os.environ.get("NODE_NAME", "")
        if gate:
            Path(gate, f"{node}-{completion}-{os.getpid()}").touch()
            while completion == "wait" and not Path(gate, "open").exists():
                time.sleep(0.01)
        match completion:
            case "raise": raise ValueError("no good")
            case "input": raise BadInput("no gold")
            case "hang": time.sleep(600)
            case "crash": os.abort()
            case "nan": return float("nan")
        return {"reward": len(completion), "node": node, "pid": os.getpid()}
"""


def add_node(cluster, name, **settings):
    """What runs on the node inherits its name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_NAME", name)
        return cluster.add_node(**settings)


@pytest.fixture(scope="module")
def cluster():
    cluster = offline.cluster()
    quick_to_miss_a_node = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    add_node(cluster, "head", labels={"role": "head"}, include_dashboard=False, _system_config=quick_to_miss_a_node)
    cluster.judge = add_node(cluster, "judge", resources={"judge": 1}, labels={"role": "grader"})
    ray.init(address=cluster.address, log_to_driver=False)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def where(cluster, write):
    return write("where.py", WHERE)


def nodes_of(scorer, rows=16):
    return set(scorer.score({"completion": ["a"] * rows}).columns["node"])


def test_placement_by_id_resource_and_label(host, cluster, where):
    assert nodes_of(host.load(where, distribution={"worker": cluster.head_node.node_id})) == {"head"}
    assert nodes_of(host.load(where, distribution=JUDGE)) == {"judge"}
    assert nodes_of(host.load(where, distribution={"tag": "role=grader"})) == {"judge"}
    assert nodes_of(host.load(where, distribution="any")) == {"head", "judge"}
    assert nodes_of(host.load(where, distribution="local")) == {""}


def test_a_place_that_does_not_exist_is_refused_with_those_that_do(host, cluster, where):
    with pytest.raises(ConfigError, match=r"did you mean 'judge'.*role=grader, role=head"):
        host.load(where, distribution={"tag": "jugde"})
    with pytest.raises(ConfigError, match=cluster.judge.node_id):
        host.load(where, distribution={"worker": "abc"})


def test_a_step_without_a_journal_stays_here(cluster, where):
    steps = [Step("open", where, distribution="any"), Step("private", where, distribution="any", journal=False)]
    with Pipeline(steps) as pipeline:
        columns = pipeline.score({"completion": ["a"] * 16}).columns
    assert "" not in columns["open.node"]
    assert set(columns["private.node"]) == {""}
    with pytest.raises(ConfigError, match="journal = false"):
        Pipeline([Step("private", where, distribution=JUDGE, journal=False)])


@pytest.mark.parametrize("backend", ["c", "python", "sidecar"])
def test_rewards_equal_local_ones(host, cluster, backend):
    texts = ["4", "5", "a\0b", "\ud800", "é" * 70_000, [{"role": "assistant", "content": "4"}], 4, None] * 200
    batch = {"completion": texts, "answer": ["4", "4", "a\0b", "\ud800", "é", "4", 4, "4"] * 200}
    here, there = (
        host.load("builtin:exact_match", backend=backend, on_fault="skip", distribution=place)
        for place in ("local", "any")
    )
    assert there.score(batch) == here.score(batch)
    assert set(here.score(batch).rewards) == {0.0, 1.0, None}
    assert (there.description, there.sources.keys() <= here.sources.keys()) == (here.description, True)


def test_faults_are_the_same_and_the_policy_is_applied_once(host, where, tmp_path):
    handle = host.load(where, distribution=JUDGE, timeout=1, on_fault={"timeout": -1, "crashed": "skip", "input": 0})
    texts = ["ab", "raise", "hang", "crash", "input", None, "abc"]
    with pytest.raises(PluginFault, match="faulted on 1 of 7") as caught:
        handle.score({"completion": texts, "gate": [str(tmp_path)] * 7})
    scores = caught.value.scores
    assert scores.rewards == [2, None, -1, None, 0, 0, 3]
    assert [fault.kind for fault in scores.faults] == ["raised", "timeout", "crashed", "input", "input"]
    assert f'File "{where}"' in scores.faults[0].message
    assert len(list(tmp_path.glob("*-crash-*"))) == 1

    with pytest.raises(PluginContract, match="finite") as breach:
        handle.score({"completion": [None, *"abcdefghijklmnopqrst", "nan"]})
    assert (breach.value.plugin, breach.value.row) == ("where", 21)
    with pytest.raises(PluginFault, match="no such method"):
        handle.call("other")


def test_a_crash_that_takes_the_actor_with_it(host, where, tmp_path):
    handle = host.load(where, backend="python", distribution=JUDGE, on_fault="skip")
    scores = handle.score({"completion": ["crash"], "gate": [str(tmp_path)]})
    assert [fault.kind for fault in scores.faults] == ["crashed"]
    assert len(list(tmp_path.glob("*-crash-*"))) == 1
    assert handle.score({"completion": ["a", "crash", "abc"]}).rewards == [1, None, 3]


def test_a_run_of_crashing_rows_is_not_taken_for_a_broken_plugin(host, where):
    handle = host.load(where, distribution=JUDGE, on_fault="skip", workers=1)
    assert handle.score({"completion": ["crash"] * 17 + ["a"] * 51}).rewards == [None] * 17 + [1] * 51


def test_a_plugin_that_crashes_on_every_row_is_broken(host, where):
    with pytest.raises(PluginBroken):
        host.load(where, distribution=JUDGE, workers=2, on_fault=0).score({"completion": ["crash"] * 600})


def test_a_function_travels_and_its_fatal_errors_come_back(host, cluster):
    def score(completion: str):
        if completion == "key":
            raise ConfigError("bad API key")
        return len(completion) * scale

    scale = 3
    handle = host.load(score, distribution=JUDGE, on_fault=0)
    assert handle.score({"completion": ["ab"]}).rewards == [6]
    with pytest.raises(ConfigError, match="bad API key") as caught:
        handle.score({"completion": [None, "a", "key"]})
    assert (caught.value.node, caught.value.row) == (cluster.judge.node_id, 2)


def test_calls_that_wait_on_a_node_go_to_the_plugin_together(host, cluster):
    def sizes(completions):
        time.sleep(0.1)
        return [len(completions)] * len(completions)

    handle = host.load(sizes, independent=True, distribution=JUDGE)

    async def main():
        return await asyncio.gather(*(handle.ascore({"completion": ["a"]}) for _ in range(64)))

    assert max(scores.rewards[0] for scores in asyncio.run(main())) > 8


def test_an_actor_that_ray_kills_for_memory_is_replaced(host, where, monkeypatch):
    """Ray's own error is put in the place of one reply, since really filling the memory would harm others."""
    handle = host.load(where, distribution=JUDGE)
    killed = Future()
    killed.set_exception(ray.exceptions.OutOfMemoryError("the node is running low on memory"))
    replies = [killed]
    flight = remote._Flight
    monkeypatch.setattr(
        remote, "_Flight", lambda actor, reference, reply: flight(actor, reference, replies.pop() if replies else reply)
    )
    assert handle.score({"completion": ["ab"]}).rewards == [2]
    assert not replies


def test_load_errors_come_from_the_node(host, cluster, write):
    with pytest.raises(
        LoadError, match=rf"(?s)^plugin 'bad' on backend 'sidecar': on node {cluster.judge.node_id}: it"
    ):
        host.load(write("bad.py", "import no_such_module"), distribution=JUDGE)


def test_batches_and_groups_stay_whole(host, cluster, write):
    plugin = write(
        "sizes.py",
        """
        def rewardhost_describe(config):
            return {"reads": ["prompt"], **config}

        def rewardhost_score(batch):
            return [batch["prompt"].count(prompt) for prompt in batch["prompt"]]

        def rewardhost_call(method, payload):
            return [method, payload]
        """,
    )
    grouped = host.load(plugin, config={"group_by": "prompt"}, distribution="any")
    assert grouped.score({"prompt": [str(n) for n in range(20)] * 7}).rewards == [7] * 140
    whole = host.load(plugin, distribution="any")
    assert whole.score({"prompt": ["a"] * 140}).rewards == [140] * 140
    assert whole.call("echo", {1: 2**70}) == ["echo", {1: 2**70}]


def test_threads_share_a_handle_and_cancelling_stops_the_work(host, where, tmp_path):
    handle = host.load(where, distribution="any")
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda n: handle.score({"completion": ["a" * n] * 50}).rewards, range(1, 33))
        assert list(results) == [[n] * 50 for n in range(1, 33)]

    async def cancel():
        task = asyncio.create_task(handle.ascore({"completion": ["wait"], "gate": [str(tmp_path)]}))
        [mark] = await asyncio.to_thread(eventually, lambda: list(tmp_path.glob("*-wait-*")))
        task.cancel()
        return int(mark.name.rpartition("-")[2])

    worker = asyncio.run(cancel())
    eventually(lambda: not alive(worker))
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_the_code_is_fixed_until_reload_and_unload_ends_the_workers(host, cluster, write):
    source = "import os\ndef score(completion):\n    return {{'reward': {}, 'pid': os.getpid(), 'up': os.getppid()}}"
    plugin = write("fixed.py", source.format(1))
    handle = host.load(f"{plugin}:score", backend="python", distribution=JUDGE, on_fault="skip")
    [actor] = handle.score({"completion": ["a"]}).columns["pid"]
    plugin.write_text(source.format(2))
    os.kill(actor, signal.SIGKILL)
    assert handle.score({"completion": ["a", "b"]}).rewards == [1, 1]
    host.reload(handle)
    scores = handle.score({"completion": ["a"]})
    assert scores.rewards == [2]
    host.unload(handle)
    eventually(lambda: not alive(scores.columns["pid"][0]))
    with pytest.raises(HandleClosed):
        handle.score({"completion": ["a"]})


def test_values_that_cannot_travel_and_plugins_that_read_nothing(host, cluster, write):
    plugin = write("any.py", "from rewardhost import reward\n@reward\ndef one(thing=None):\n    return 1")
    handle = host.load(plugin, distribution=JUDGE)
    assert handle.score({"other": [1, 2, 3]}).rewards == [1, 1, 1]
    with pytest.raises(SchemaMismatch, match="'thing', row 1"):
        handle.score({"thing": [1, object()]})


@pytest.mark.parametrize("backend", ["sidecar", "python"])
def test_a_lost_nodes_rows_go_to_another_or_are_faults(host, cluster, where, tmp_path, backend):
    doomed = add_node(cluster, "doomed", resources={"judge": 1, "doomed": 1})
    spread = host.load(where, backend=backend, distribution=JUDGE)
    pinned = host.load(where, backend=backend, distribution={"tag": "doomed"}, on_fault="skip")
    gates = [tmp_path / "spread", tmp_path / "pinned"]
    with ThreadPoolExecutor() as threads, host:  # closing the host ends the calls, should the test fail
        futures = []
        for handle, gate in zip((spread, pinned), gates, strict=True):
            gate.mkdir()
            futures.append(threads.submit(handle.score, {"completion": ["wait"] * 40, "gate": [str(gate)] * 40}))
            eventually(lambda gate=gate: list(gate.glob("doomed-*")))
        cluster.remove_node(doomed, allow_graceful=False)
        lost = futures[1].result()
        (gates[0] / "open").touch()
        saved = futures[0].result()
    assert (saved.rewards, saved.faults) == ([4] * 40, [])
    assert set(saved.columns["node"]) == {"judge"}
    assert lost.rewards == [None] * 40
    assert {(fault.kind, fault.message[:24]) for fault in lost.faults} == {("crashed", "no matching node is left")}


def test_a_node_that_joins_is_used(host, cluster, where):
    handle = host.load(where, distribution=JUDGE)
    late = add_node(cluster, "late", resources={"judge": 1})
    try:
        assert eventually(lambda: "late" in nodes_of(handle, 20_000), seconds=60)
    finally:
        cluster.remove_node(late)
        eventually(lambda: sum(node["Alive"] for node in ray.nodes()) == 2)


def drive(cluster, script, before="true", **env):
    """Runs a script as another driver, with mounts of its own."""
    shell = f'{before} && exec "$0" -c "$1"'
    command = ["unshare", "--mount", "sh", "-c", shell, sys.executable, textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | {"RAY_ADDRESS": cluster.address, **env}, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_nodes_need_no_shared_disk_and_the_driver_no_compiler(cluster, write, tmp_path):
    write("source/helper.py", "WORTH = 7")
    write("source/one.py", "import os, helper\ndef score(path: str):\n    return helper.WORTH - os.path.exists(path)")
    write("source/pack/__init__.py", "WORTH = 8")
    write("source/pack/two.py", "from . import WORTH\ndef score(completion):\n    return WORTH")
    write("source/include/chosen.h", '#include "../code/body.h"')
    write("source/code/body.h", (ROOT / "tests" / "plugins" / "exact_match.c").read_text())
    for header in (ROOT / "c_plugins").glob("_*.h"):
        write(f"source/code/{header.name}", header.read_text())
    write("source/three.c", "#include <chosen.h>")
    private = tmp_path / "private"
    private.mkdir()
    script = f"""
        from rewardhost import PluginHost

        with PluginHost() as host:
            one = host.load("one.py:score", distribution={JUDGE})
            assert one.score({{"path": ["{private}/one.py", "/"]}}).rewards == [7, 6]
            two = host.load("pack.two:score", distribution={JUDGE})
            assert two.score({{"completion": [""]}}).rewards == [8]
            three = host.load("three.c", cflags=["-I{private}/include"], distribution={JUDGE})
            assert three.score({{"completion": ["a", "b"], "answer": ["a", "a"]}}).rewards == [1, 0]
    """
    mount = f"mount -t tmpfs none {private} && cp -r {tmp_path}/source/* {private} && cd {private}"
    drive(cluster, script, mount, CC="/no/compiler", REWARDHOST_CACHE_DIR=f"{private}/cache")
    assert not list(private.iterdir())


def test_after_a_fork_or_a_disconnect_no_cluster_is_started(cluster, where):
    script = f"""
        import os, pytest, ray
        from rewardhost import ConfigError, HandleClosed, PluginHost

        with PluginHost() as host:
            handle = host.load("{where}", distribution={JUDGE})
            if (child := os.fork()) == 0:
                try:
                    handle.score({{"completion": ["a"]}})
                except ConfigError as error:
                    host.close()
                    os._exit("forked" not in str(error))
                os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
            assert handle.score({{"completion": ["a"]}}).rewards == [1]
            ray.shutdown()
            with pytest.raises(HandleClosed, match="left the Ray cluster"):
                handle.score({{"completion": ["a"]}})
        assert not ray.is_initialized()
    """
    drive(cluster, script)


def test_the_page(cluster, tmp_path):
    """Its example is a `py` block, so that the runner of pages, which has no namespace, leaves it alone."""
    page = (ROOT / "docs" / "ray.md").read_text()
    (tmp_path / "run.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    drive(cluster, re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], f"cd {tmp_path}")
