import asyncio
import logging
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import columns_of, eventually, read_rows

from rewardhost import HandleClosed, PluginContract, PluginFault, SchemaMismatch, Scorer
from rewardhost.pipeline import Pipeline, Step


def score(steps, batch, **settings):
    with Pipeline(steps, **settings) as pipeline:
        return pipeline.score(batch)


def test_the_total_is_the_weighted_sum_of_the_steps_that_applied(step):
    steps = [
        step("a", "x: int", "{'reward': x if x < 3 else None, 'twice': 2 * x}", weight=-0.5),
        step("b", "twice: int", "twice if twice in (2, 6) else None", columns={"twice": "a.twice"}, weight=2),
    ]
    scores = score(steps, {"x": np.arange(5), "unread": object()})
    assert repr(scores.rewards) == "[0.0, 3.5, -1.0, 12.0, None]"
    assert list(scores.columns.items()) == [
        ("a", [0.0, 1.0, 2.0, None, None]),
        ("a.twice", [0, 2, 4, 6, 8]),
        ("b", [None, 2.0, None, 6.0, None]),
    ]


def test_real_rows_get_the_labelled_rewards(data):
    batch = columns_of(read_rows(data / "gsm8k.jsonl"))
    assert score([Step("correct", "builtin:numeric_answer")], batch).rewards == batch["label"]


def test_an_empty_batch_and_a_plugin_that_reads_nothing(plugin):
    constant = Step("one", plugin("one", "@reward\ndef one(): return 1"), backend="python")
    assert score([constant], {"x": []}).columns == {"one": []}
    assert score([constant], {"x": [5, 6]}).rewards == [1.0, 1.0]


def test_each_step_has_its_own_policy_and_raising_comes_last(step):
    steps = [
        step("raises", "x: int", "1 + 0 / x"),
        step("skips", "x: int", "1 + 0 / (x - 1)", on_fault="skip"),
        step("numbers", "x: int", "1 + 0 / (x - 2)", on_fault={"raised": -1}, weight=10),
    ]
    with pytest.raises(
        PluginFault, match=r"(?s)1 of 4 rows faulted \(1 raised in step 'raises'\).*ZeroDivision"
    ) as raised:
        score(steps, {"x": [3, 2, 1, 0]})
    scores = raised.value.scores
    assert scores.rewards == [12.0, -8.0, None, None]
    assert scores.columns["numbers"] == [1.0, -1.0, 1.0, 1.0]
    assert [(fault.row, fault.step) for fault in scores.faults] == [(1, "numbers"), (2, "skips"), (3, "raises")]


def test_a_crash_in_a_gated_step_is_its_rows_fault(step):
    crashes = step(
        "a", "x: int", "os._exit(3) if x == 2 else x", when="x", backend="sidecar", workers=1, on_fault="skip"
    )
    scores = score([crashes], {"x": [0, 1, 2, 3]})
    assert (scores.rewards, [(f.row, f.kind) for f in scores.faults]) == ([None, 1.0, None, 3.0], [(2, "crashed")])


@pytest.mark.parametrize("weights", [[1e308], [1e308, -1e308], [1e307] * 2])
def test_a_total_that_overflows_is_a_fault(step, weights):
    steps = [step(f"s{n}", "x: int", "x", weight=weight, on_fault=0) for n, weight in enumerate(weights)]
    with pytest.raises(PluginFault, match="too large") as raised:
        score(steps, {"x": [1, 1, 10]})
    assert raised.value.scores.rewards == [sum(weights)] * 2 + [None]


def test_fatal_errors_name_the_step_and_the_row_of_the_whole_batch(step):
    with pytest.raises(PluginContract, match="step 'a'") as raised:
        score([step("a", "x", "x", when="on", on_fault=0)], {"on": [0, 1, 1], "x": [1, 1, "1.0"]})
    assert raised.value.row == 2
    with pytest.raises(SchemaMismatch, match="step 'a': column 'x' should hold int, but row 2"):
        score([step("a", "x: int", "x", when="on")], {"on": [0, 1, 1], "x": ["a", 1, "b"]})


def test_a_declared_input_schema_is_enforced(step, calls):
    lax = step("a", "x", "1", input_schema={"x": "int"}, on_fault={"input": -1})
    scores = score([lax], {"x": [1, None, 3]})
    assert (scores.rewards, scores.faults[0].message, calls("a")) == ([1.0, -1.0, 1.0], "column 'x' is null", [1, 3])
    with pytest.raises(SchemaMismatch, match="step 'a': column 'x' should hold int, but row 1"):
        score([lax], {"x": [1, "two"]})


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ({"n": "int"}, {"reward": 1, "n": 1}, {"reward": 1, "n": "1"}),
        ({"n": "str|None"}, {"reward": 1, "n": None}, {"reward": 1, "n": 1}),
        ({"n": "str"}, {"reward": None}, {"reward": 1, "n": None}),
        ({"n": "str"}, {"reward": 1, "n": "a"}, 1),
        ({"reward": "float"}, 1, None),
    ],
)
def test_a_declared_output_schema_is_enforced(step, declared, good, bad):
    with Pipeline([step("a", "x: object = None", "x", output_schema=declared)]) as pipeline:
        assert pipeline.score({"x": [good]}).faults == []
        with pytest.raises(SchemaMismatch, match="step 'a' breaks its output_schema"):
            pipeline.score({"x": [bad]})


def test_dotted_paths_lead_into_maps_and_lists_and_a_literal_column_wins(step):
    with Pipeline([step("a", "x: int", "x", columns={"x": "info.runs.0.n"}, on_fault="skip")]) as pipeline:
        nested = [{"runs": [{"n": 1}]}, {"runs": np.array([{"n": 2}])}, {"runs": []}, None, {"runs": "text"}]
        assert pipeline.score({"info": nested}).rewards == [1.0, 2.0, None, None, None]
        assert [fault.kind for fault in pipeline.score({"info": [{}]}).faults] == ["input"]
        assert pipeline.score({"info": nested[:1], "info.runs.0.n": [7]}).rewards == [7.0]
        assert pipeline.score({"info.runs": [[{"n": 8}]]}).rewards == [8.0]


def test_a_plugin_that_reads_everything_gets_the_data_and_what_is_mapped(step, plugin, calls):
    path = plugin("all", "def rewardhost_score(batch, rows):\n    called(batch)\n    return [0] * rows")
    steps = [step("a", "x", "x"), Step("all", path, backend="python", columns={"first": "a"}, when="x")]
    score(steps, {"x": [0, 2], "text": ["p", "q"]}, columns={"completion": "text"})
    assert calls("all") == [{"x": [2], "text": ["q"], "first": [2.0], "completion": ["q"]}]


def test_events_go_to_logging_without_the_rows_content(step, caplog):
    caplog.set_level(logging.DEBUG, "rewardhost.pipeline")
    with Pipeline([step("a", "x: str", "int(x)", when="on", on_fault="skip")]) as pipeline:
        pipeline.score({"on": [1, 1, 0], "x": ["1", "private", "3"]})
    records = [record for record in caplog.records if record.name == "rewardhost.pipeline"]
    events = [(record.event, record.step, record.rows) for record in records]
    assert events == [("started", "a", 2), ("faulted", "a", 1), ("finished", "a", 2)]
    assert records[-1].seconds == pipeline.seconds["a"] > 0
    assert not any("private" in record.getMessage() for record in records)


def test_ascore_gives_the_same_and_can_be_cancelled(step, calls):
    steps = [
        step("a", "x: int", "time.sleep(600) if x < 0 else 1 / x", backend="sidecar", workers=1, input_schema={}),
        step("b", "x", "x", when="a"),
    ]

    async def main(pipeline):
        stuck = asyncio.create_task(pipeline.ascore({"x": [-1]}))
        await asyncio.to_thread(eventually, lambda: calls("a"))
        stuck.cancel()
        await asyncio.wait([stuck])
        assert stuck.cancelled() and calls("b") == []
        with pytest.raises(PluginFault):
            await pipeline.ascore({"x": [0]})
        return await pipeline.ascore({"x": [1, 2]})

    with Pipeline(steps) as pipeline:
        assert asyncio.run(main(pipeline)) == pipeline.score({"x": [1, 2]})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_share_one_load_and_a_forked_child_scores_too(plugin, calls):
    path = plugin("a", "called('loaded')\n@reward\ndef score(x: int): return x")
    with Pipeline([Step("a", path, workers=1, input_schema={"x": int})]) as pipeline:
        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(lambda x: pipeline.score({"x": [x]}).rewards[0], range(200))) == list(range(200))
        assert calls("a") == ["loaded"]
        fork = multiprocessing.get_context("fork")
        results = fork.SimpleQueue()
        child = fork.Process(target=lambda: results.put(pipeline.score({"x": [7]}).rewards))
        child.start()
        child.join()
        assert child.exitcode == 0
        assert results.get() == pipeline.score({"x": [7]}).rewards == [7.0]
    assert isinstance(pipeline, Scorer)
    with pytest.raises(HandleClosed):
        pipeline.score({"x": [1]})
