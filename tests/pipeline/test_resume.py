import contextlib
import json
import logging
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rewardhost import PluginContract, PluginFault, SchemaMismatch
from rewardhost.pipeline import Pipeline, RunChanged, Step, replay, run_info

FLAKY = "1 / 0 if x % 3 == 0 and not flag('mended') else random.random()"


def play(steps, xs, size, run="r", **settings):
    """The rows of a run, as (total, columns, faulted steps)."""
    with Pipeline(steps, run=run, **settings) as pipeline:
        return rows_of(pipeline.score({"x": list(xs[at : at + size])}) for at in range(0, len(xs), size))


def rows_of(batches):
    return [
        (
            total,
            {n: v[row] for n, v in scores.columns.items() if v[row] is not None},
            [f.step for f in scores.faults if f.row == row],
        )
        for scores in batches
        for row, total in enumerate(scores.rewards)
    ]


def replayed(run="r"):
    return rows_of(batch.scores for batch in replay(run))


@pytest.fixture
def batch_step(plugin):
    def batch_step(**description):
        source = f"""
            def rewardhost_describe(): return {{"reads": ["x"], **{description}}}
            def rewardhost_score(batch):
                called(batch["x"])
                if 9 in batch["x"] and not flag("mended"):
                    raise ValueError
                return [random.random() for _ in batch["x"]]
            """
        return Step("batch", plugin("batch", source), backend="python", on_fault="skip")

    return batch_step


def test_without_a_run_id_nothing_is_stored(step, runs_folder):
    play([step("a", "x", "x")], range(3), 3, run=None)
    assert not runs_folder.exists()


@pytest.mark.parametrize("size", [1, 3, 4, 100])
def test_resume_calls_plugins_only_for_new_rows_at_any_batch_size(step, calls, caplog, size):
    steps = [
        step("a", "x", "{'reward': random.random(), 'odd': x % 2}"),
        step("b", "x", "random.random()", when="a.odd"),
    ]
    first = play(steps, range(8), 4)
    calls("a"), calls("b")
    caplog.set_level(logging.INFO, "rewardhost.pipeline")
    resumed = play(steps, range(11), size)
    assert (calls("a"), calls("b")) == ([8, 9, 10], [9])
    assert sum(record.rows for record in caplog.records if record.event == "replayed") == 8 + 4
    assert resumed[:8] == first and replayed() == resumed


def test_resume_retries_faults_and_the_steps_behind_them_and_replay_shows_them(step, calls, write):
    steps = [step("a", "x", FLAKY, on_fault=-1), step("b", "a: float", "a", weight=2)]
    first = play(steps, range(1, 8), 4, require=["b"])
    assert replayed() == first and first[2] == (-1.0, {"a": -1.0}, ["a"])
    size = run_info("r").size
    assert play(steps, range(1, 8), 4, require=["b"]) == first and run_info("r").size == size
    calls("a"), calls("b")
    write("mended", "")
    mended = play(steps, range(1, 8), 5, require=["b"])
    assert (calls("a"), len(calls("b"))) == ([3, 6], 2)
    assert [row for row in range(7) if mended[row] != first[row]] == [2, 5]
    assert replayed() == mended and not any(faults for *_, faults in mended)


def test_a_batch_that_raised_its_faults_is_recorded(step, calls):
    with pytest.raises(PluginFault) as raised:
        play([step("a", "x", FLAKY)], range(3), 3)
    assert [batch.scores for batch in replay("r")] == [raised.value.scores]


def test_replay_needs_no_plugin_and_gives_the_inputs(step, tmp_path):
    values = [2**80, "\ud800\0", {1: [None, b"x"]}, float("inf")]
    steps = [step("a", "n, x", "{'reward': random.random(), 'echo': x}", columns={"x": "info.x"}, when="n")]
    with Pipeline(steps, run="r") as pipeline:
        scores = pipeline.score(
            {"n": [1, 1, 1, 1, 0], "info": [{"x": x} for x in (*values, "unread")], "other": [0] * 5}
        )
    (tmp_path / "a.py").unlink()
    (batch,) = replay("r")
    assert (batch.start, batch.inputs, batch.scores) == (0, {"n": [1, 1, 1, 1, 0], "info.x": [*values, None]}, scores)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("changed", [30, 3.0])
def test_a_changed_input_stops_the_run(step, calls, size, changed):
    steps = [step("a", "x", "1")]
    play(steps, [float("nan"), 1, 2, 3], 2)
    calls("a")
    with pytest.raises(RunChanged, match="run 'r' at step 'a': column 'x' of row 3 changed"):
        play(steps, [float("nan"), 1, 2, changed], size)
    assert calls("a") == []


def test_a_changed_gate_stops_the_run(step):
    steps = [step("a", "x", "1", when="x")]
    play(steps, [1, 0], 2)
    with pytest.raises(RunChanged, match="column 'x' of row 1 changed"):
        play(steps, [1, 1], 2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"config": {"k": 2}}, "the setting 'config.k' of step 'a' changed"),
        ({"config": {}}, "the setting 'config.k' of step 'a' is gone"),
        ({"accepts_blank": True}, "'accepts_blank'"),
        ({"when": "x"}, "'when'"),
        ({"columns": {"x": "y"}}, "'columns'"),
        ({"journal": False}, "'journal'"),
    ],
)
def test_a_changed_setting_stops_the_run(step, change, words):
    play([step("a", "x, config", "1", config={"k": 1})], range(2), 2)
    with pytest.raises(RunChanged, match=words):
        play([step("a", "x, config", "1", **{"config": {"k": 1}, **change})], range(2), 2)


def test_changed_steps_stop_the_run_once_it_has_records(step):
    with pytest.raises(SchemaMismatch):
        play([step("typo", "y", "1")], range(2), 2)
    play([step("a", "x", "1")], range(2), 2)
    with pytest.raises(RunChanged, match=r"the steps were \['a'\], and are now \['a', 'b'\]"):
        play([step("a", "x", "1"), step("b", "x", "1")], range(2), 2)


def test_a_changed_import_stops_the_run_but_a_move_or_another_backend_does_not(write, tmp_path):
    path = write("old/a.py", "import random\ndef f(x):\n    import lib.scale\n    return random.random()")
    write("old/lib/scale.py", "")
    first = play([Step("a", f"{path}:f", backend="python")], range(2), 2)
    (tmp_path / "old").rename(tmp_path / "new")
    moved = [Step("a", f"{tmp_path}/new/a.py:f", backend="sidecar", workers=1, timeout=99)]
    assert play(moved, range(2), 2) == first
    write("new/lib/scale.py", "SCALE = 2")
    with pytest.raises(RunChanged, match=r"the source file 'lib/scale\.py' of step 'a' changed"):
        play(moved, range(2), 2)


@pytest.mark.parametrize("name", ["serve.py", "serve"])
def test_a_changed_script_of_a_command_stops_the_run(write, name):
    source = """
        import sys, msgpack
        while head := sys.stdin.buffer.read(4):
            request = msgpack.unpackb(sys.stdin.buffer.read(int.from_bytes(head)))
            result = {"protocol": 1, "description": {"name": "p"}, "rewards": [1] * request["payload"].get("rows", 0)}
            reply = msgpack.packb({"id": request["id"], "result": result})
            sys.stdout.buffer.write(len(reply).to_bytes(4) + reply)
            sys.stdout.buffer.flush()
        """
    steps = [Step("a", command=[sys.executable, write(name, source)])]
    play(steps, range(2), 2)
    write(name, source.replace("[1]", "[2]"))
    with pytest.raises(RunChanged, match=f"{name}' of step 'a' changed"):
        play(steps, range(2), 2)


def test_a_whole_batch_plugin_is_reused_or_retried_whole(batch_step, calls, write):
    steps = [batch_step()]
    first = play(steps, [1, 2, 9, 4], 2)
    calls("batch"), write("mended", "")
    assert play(steps, [1, 2, 9, 4], 2)[:2] == first[:2] and calls("batch") == [[9, 4]]
    with pytest.raises(RunChanged, match="same batch size"):
        play(steps, [1, 2, 9, 4], 4)


def test_a_group_is_reused_only_if_it_has_the_same_rows(batch_step, calls):
    steps, xs = [batch_step(group_by="x")], [1, 1, 2, 2, 2, 3]
    first = play(steps, xs, 4)
    calls("batch")
    whole = play(steps, xs, 6)
    assert calls("batch") == [[2, 2, 2]]
    assert (whole[:2], whole[5]) == (first[:2], first[5])


def test_a_step_runs_again_where_an_unjournaled_one_now_says_something_else(step, calls, write):
    steps = [step("a", "x", "x * flag('more')", journal=False), step("b", "a: float", "a")]
    play(steps, range(3), 3, may_store=["a"])
    calls("b"), write("more", "")
    assert [total for total, *_ in play(steps, range(3), 3, may_store=["a"])] == [0.0, 2.0, 4.0]
    assert calls("b") == [1.0, 2.0]


def test_a_batch_that_failed_gives_its_place_to_the_next(step, calls):
    steps = [step("a", "x", "random.random()"), step("b", "x: int", "x")]
    with Pipeline(steps, run="r") as pipeline:
        with pytest.raises(SchemaMismatch):
            pipeline.score({"x": ["one", "two"]})
        assert replayed() == [] and pipeline.score({"x": []}).rewards == []
        first = rows_of([pipeline.score({"x": [1, 2]})])
    assert replayed() == first == play(steps, [1, 2], 2)


def test_rows_from_many_threads_are_all_recorded(step):
    with Pipeline([step("a", "x", "x"), step("b", "x", "x")], run="r") as pipeline, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda x: pipeline.score({"x": [x]}), range(100)))
    assert sorted((*batch.inputs["x"], *batch.scores.rewards) for batch in replay("r")) == [
        (x, 2 * x) for x in range(100)
    ]


_run_ids = count()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 12), st.integers(0, 12)), min_size=1, max_size=4))
def test_replay_is_consistent_wherever_runs_were_cut_short(step, write, attempts):
    run = f"cut{next(_run_ids)}"
    steps = [
        step("a", "x", "random.random() / (random.random() < 0.6)", on_fault="skip"),
        step("b", "x, a: float", "a if x != int(open(__file__ + '.stop').read()) else 'a breach'"),
    ]
    kept = {}
    for size, rows, stop in attempts:
        write("b.py.stop", str(stop))
        with Pipeline(steps, run=run) as pipeline, contextlib.suppress(PluginContract):
            for at in range(0, rows, size):
                for row, total in enumerate(pipeline.score({"x": list(range(rows)[at : at + size])}).rewards, at):
                    assert kept.get(row) in (None, total)
                    kept[row] = total
        assert [total for total, *_ in replayed(run)] == list(kept.values())


KILLED = """
    import json, os, signal, sys, threading
    from rewardhost.pipeline import Pipeline

    with Pipeline.from_config(sys.argv[1], run=sys.argv[2]) as pipeline:
        for at in range(0, 3000, 50):
            if at == int(sys.argv[3]):
                threading.Timer(float(sys.argv[4]), os.kill, [os.getpid(), signal.SIGKILL]).start()
            scores = pipeline.score({"x": list(range(at, at + 50)), "text": ["long " * 400] * 50})
            print(json.dumps(scores.rewards), flush=True)
    """


def test_a_killed_run_resumes_to_the_same_output(write, plugin, calls):
    for name in "ab":
        source = """
            def rewardhost_describe(): return {"reads": ["x", "text"], "independent": True}
            def rewardhost_score(batch):
                called(batch["x"][0])
                return [x % 7 for x in batch["x"]]
            """
        plugin(name, source)
    config = write(
        "run.toml", "".join(f'[[step]]\nname = "{n}"\nplugin = "{n}.py"\nbackend = "python"\n' for n in "ab")
    )
    command = [sys.executable, write("main.py", KILLED), config, "r"]
    for at, delay in ((0, 0.0), (500, 0.001), (1500, 0.002)):
        assert subprocess.run([*command, str(at), str(delay)], capture_output=True).returncode == -signal.SIGKILL
    recorded = run_info("r").rows
    calls("a"), calls("b")
    output = subprocess.check_output([*command, "-1", "0"], text=True)
    assert [total for line in output.splitlines() for total in json.loads(line)] == [2 * (x % 7) for x in range(3000)]
    assert recorded >= 1500 and calls("b") == list(range(recorded, 3000, 50))
    assert calls("a") in (list(range(recorded, 3000, 50)), list(range(recorded + 50, 3000, 50)))


KEYED = """
    import json, pathlib, tempfile
    here = pathlib.Path(__file__).parent
    def rewardhost_setup():
        global key
        key = json.loads((here / "keys" / "answers.json").read_text().strip())
        (here / "own.cache").write_text(str(random.random())), (here / "own.cache").read_text()
        (here.parent / "elsewhere").read_text()
    @reward
    def score(x): return key + random.random()
"""


@pytest.mark.parametrize("backend", ["python", "sidecar"])
@pytest.mark.parametrize("size", [1, 17 << 20])
def test_a_changed_file_that_the_plugin_read_while_loading_stops_the_run(plugin, write, backend, size):
    steps = [Step("a", plugin("project/a", KEYED), backend=backend)]
    key = write("project/keys/answers.json", "1".ljust(size))
    write("elsewhere", "")
    first = play(steps, range(2), 2)
    write("elsewhere", "not beside it"), write("project/unread.json", "")
    if size == 1:
        key.write_text("1")  # a small file is known by its content
    assert play(steps, range(2), 2) == first
    key.write_text("2".ljust(size))
    with pytest.raises(RunChanged, match=r"the file 'keys/answers\.json' of step 'a' changed"):
        play(steps, range(2), 2)


def test_weight_and_on_fault_may_change(step, calls):
    assert [total for total, *_ in play([step("a", "x", "6 / x", on_fault=0)], range(3), 3)] == [0, 6, 3]
    started = run_info("r").started
    calls("a")
    resumed = play([step("a", "x", "6 / x", on_fault=-1, weight=2)], range(3), 3)
    assert ([total for total, *_ in resumed], calls("a")) == ([-2, 12, 6], [0])
    assert (replayed(), run_info("r").started) == (resumed, started)
