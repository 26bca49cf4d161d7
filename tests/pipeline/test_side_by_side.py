"""Steps that do not read each other run at the same time, and the outcome is that of running them in order."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import alive, eventually

from rewardhost import ConfigError, HandleClosed, LoadError, PluginBroken
from rewardhost.pipeline import CompileError, Pipeline, RunChanged, Step, replay, run_info


@pytest.fixture(params=["score", "ascore"])
def score(request):
    return lambda pipeline, batch: (
        pipeline.score(batch) if request.param == "score" else asyncio.run(pipeline.ascore(batch))
    )


@pytest.fixture
def ordered(plugin):
    """A step that ends only after those named in `after` have, so it hangs unless they run beside it."""

    def ordered(name, after=(), result="x", **settings):
        source = f"""
            from rewardhost import ConfigError
            def fail(): raise ConfigError({name!r})
            @reward
            def score(x: int):
                while not all(flag(other + ".done") for other in {list(after)}):
                    time.sleep(0.005)
                time.sleep(0.02 * {bool(after)})
                open(os.path.join(os.path.dirname(__file__), "{name}.done"), "w").close()
                return {result}
        """
        return Step(name, plugin(name, source), **{"backend": "python", **settings})

    return ordered


@pytest.mark.parametrize("backend", ["python", "sidecar"])
def test_steps_that_end_in_reverse_give_the_same_results_faults_and_journal(ordered, score, backend):
    names = ["a", "b", "c", "d"]
    results, files = [], []
    for run in ("reversed", "at once"):  # the second finds every flag there
        steps = [
            ordered(name, names[n + 1 : n + 2], f"{n} / x", on_fault=n, backend=backend) for n, name in enumerate(names)
        ]
        with Pipeline(steps, run=run.replace(" ", "-")) as pipeline:
            results.append(score(pipeline, {"x": [0, 1, 2]}))
        with closing(sqlite3.connect(run_info(pipeline.run).path)) as db:
            files.append(db.execute("SELECT * FROM effects").fetchall())
    assert results[0] == results[1] == next(replay("reversed")).scores
    assert (results[0].rewards, list(results[0].columns)) == ([6, 6, 3], names)
    assert [fault.step for fault in results[0].faults] == names
    assert files[0] == files[1] and [effect[1] for effect in files[0]] == [0, 1, 2, 3]


def test_a_step_begins_as_soon_as_those_that_it_needs_have_ended(ordered, score):
    steps = [ordered("slow", ["gated"]), ordered("quick"), ordered("gated", when="quick")]
    with Pipeline(steps) as pipeline:
        assert score(pipeline, {"x": [1]}).rewards == [3]


def test_of_several_errors_the_first_steps_is_raised(ordered, score):
    steps = [ordered("a"), ordered("b", ["c"], "fail()"), ordered("c", [], "fail()")]
    with Pipeline(steps) as pipeline, pytest.raises(ConfigError) as caught:
        score(pipeline, {"x": [1]})
    assert caught.value.step == "b"


def test_an_error_stops_the_steps_after_it(step, plugin, calls, score):
    source = "@reward\ndef score(x):\n    called(os.getpid())\n    time.sleep(600)"
    waits = "[time.sleep(0.01) for _ in iter(lambda: flag('hangs.py.calls'), True)] and 'text' or 'text'"
    steps = [step("fails", "x", waits), Step("hangs", plugin("hangs", source))]
    with Pipeline(steps) as pipeline:
        with pytest.raises(Exception, match="broke the contract in step 'fails'"):
            score(pipeline, {"x": [1]})
        (worker,) = eventually(lambda: calls("hangs"))
        eventually(lambda: not alive(worker))


def test_a_lone_python_step_runs_on_the_callers_thread_beside_others():
    steps = [Step("a", "builtin:exact_match"), Step("b", lambda answer: threading.get_native_id(), backend="python")]
    with Pipeline(steps) as pipeline:
        assert pipeline.score({"completion": ["4"], "answer": ["5"]}).rewards == [threading.get_native_id()]


def test_a_step_with_too_many_faults_is_broken_and_only_its_own_rows_count(step):
    steps = [step("fine", "x", "1"), step("down", "x", "1 / 0", when="x", on_fault=0)]
    with Pipeline(steps, run="r") as pipeline:
        assert pipeline.score({"x": [1, 0, 0, 0] * 500}).rewards == [1] * 2000
        with pytest.raises(PluginBroken) as caught:
            pipeline.score({"x": [0, 1]})
    assert (caught.value.step, caught.value.scores.rewards) == ("down", [1, 1])
    assert run_info("r").rows == 2002


# Reloading

CONFIG = 'on_none = {0}\n[[step]]\nname = "a"\nplugin = "a.py:f"\nweight = {0}\n[[step]]\nname = "b"\nplugin = "b.py:f"'


def source(value):
    return f"import os\ndef f(x): return {{'reward': {value}, 'pid': os.getpid()}}"


def test_reload_runs_all_of_the_edits_or_none(write):
    write("a.py", source(1)), write("b.py", source(10))
    with Pipeline.from_config(write("run.toml", CONFIG.format(1))) as pipeline:
        first = pipeline.score({"x": [0]})
        write("a.py", source(2)), write("b.py", "not Python"), write("run.toml", CONFIG.format(3))
        with pytest.raises(LoadError, match="step 'b'"):
            pipeline.reload()
        assert pipeline.score({"x": [0]}) == first
        write("b.py", source(20))
        pipeline.reload()
        assert (first.rewards, pipeline.score({"x": [0]}).rewards, pipeline.on_none) == ([11], [26], 3)
        assert not alive(first.columns["a.pid"][0])
    with pytest.raises(HandleClosed):
        pipeline.reload()


def test_reload_keeps_to_the_file_that_was_loaded(write, tmp_path, monkeypatch):
    write("a.py", source(1)), write("elsewhere/a.py", source(2))
    monkeypatch.chdir(tmp_path)
    with Pipeline([Step("a", "a.py:f")]) as pipeline:
        monkeypatch.chdir("elsewhere")
        pipeline.reload()
        assert pipeline.score({"x": [0]}).rewards == [1]


def test_reload_checks_the_edges_again(step):
    steps = [step("a", "x", "{'reward': 0, 'n': 1}", adds={"n": "int"}), step("b", "n", "n", columns={"n": "a.n"})]
    with Pipeline(steps) as pipeline:
        step("a", "x", "{'reward': 0, 'm': 1}", adds={"m": "int"})
        with pytest.raises(CompileError, match="'a.n'"):
            pipeline.reload()
        assert pipeline.score({"x": [0]}).rewards == [1]


def test_a_call_in_flight_finishes_on_the_old_code_of_every_step(ordered, step, calls, write):
    steps = [step("first", "x", "1"), ordered("a", ["gate"]), step("b", "a", "10")]
    with Pipeline(steps) as pipeline, ThreadPoolExecutor(1) as thread:
        call = thread.submit(pipeline.score, {"x": [1]})
        try:
            eventually(lambda: calls("first"))
            step("b", "a", "20")
            pipeline.reload()
        finally:
            write("gate.done", "")
        assert (call.result().rewards, pipeline.score({"x": [1]}).rewards) == ([12], [22])


def test_a_journaled_run_refuses_to_reload_other_code(step):
    with Pipeline([step("a", "x", "1")], run="r") as pipeline:
        pipeline.score({"x": [0]})
        pipeline.reload()
        step("a", "x", "2")
        with pytest.raises(RunChanged, match="'a.py' of step 'a' changed"):
            pipeline.reload()
        assert pipeline.score({"x": [1]}).rewards == [1]
