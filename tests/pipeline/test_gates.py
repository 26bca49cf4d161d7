from decimal import Decimal
from fnmatch import fnmatchcase

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import PluginFault, SchemaMismatch
from rewardhost.pipeline import Pipeline
from rewardhost.pipeline.gates import gates_of


def score(steps, batch, **settings):
    with Pipeline(steps, **settings) as pipeline:
        return pipeline.score(batch)


def test_when_takes_true_and_non_zero_however_they_are_written(step):
    yes = [True, 1, -0.5, np.True_, np.int64(2), Decimal(1), "1", " TRUE ", "0.5"]
    no = [False, 0, 0.0, None, float("nan"), np.False_, np.float32("nan"), "0", "0.0", "False", ""]
    scores = score([step("a", "x", "1", when="on")], {"on": yes + no, "x": [0] * len(yes + no)})
    assert scores.rewards == [1.0] * len(yes) + [None] * len(no)


@pytest.mark.parametrize("value", ["maybe", [1], {}])
def test_when_does_not_guess(step, value):
    with pytest.raises(SchemaMismatch, match=r"step 'a' is gated by 'on'.*row 1"):
        score([step("a", "x", "1", when="on")], {"on": [1, value], "x": [0, 0]})


def test_routing_by_value_needs_every_column_to_match(step):
    route = {"source": ["gsm8k", "aime*", "a[1]"], "info.level": [1, "2"]}
    rows = [
        ("gsm8k", 1, True),
        ("aime24", "1", True),
        ("a[1]", 2, True),
        ("gsm8k", 1.0, True),
        ("gsm8k-hard", 1, False),
        ("AIME", 1, False),
        ("a1", 1, False),
        (None, 1, False),
        ("gsm8k", "one", False),
        ("gsm8k", None, False),
    ]
    batch = {"source": [row[0] for row in rows], "info": [{"level": row[1]} for row in rows]}
    assert score([step("a", "source", "1", when=route)], batch).rewards == [1.0 if row[2] else None for row in rows]


@given(st.text("ab.\n*", max_size=6), st.text("ab.\n", max_size=6))
def test_a_star_stands_for_any_characters(pattern, value):
    assert gates_of({"x": [pattern]}, None)[0].passes(value) == fnmatchcase(value, pattern)


def test_passed_over_rows_are_neither_sent_nor_checked(step, calls):
    steps = [
        step("math", "n: int", "n", when={"kind": "math"}, input_schema={"n": int}),
        step("code", "tests: list", "1", when={"kind": "code"}, adds={"log": "str"}),
    ]
    scores = score(steps, {"kind": ["text", "math", "text"], "n": ["word", 3, None]})
    assert (scores.rewards, scores.faults, calls("math"), calls("code")) == ([None, 3.0, None], [], [3], [])
    assert scores.columns["code.log"] == [None] * 3


def test_unless_runs_a_costly_step_on_what_a_cheap_one_left(step, calls):
    steps = [step("quick", "x: int", "None if x > 1 else x"), step("slow", "x: int", "10", unless="quick")]
    assert (score(steps, {"x": [0, 1, 2]}).rewards, calls("slow")) == ([0.0, 1.0, 10.0], [2])


@pytest.mark.parametrize(("on_fault", "total"), [("skip", None), (0.5, 100.5)])
def test_a_fault_is_never_taken_for_does_not_apply(step, calls, on_fault, total):
    steps = [
        step("a", "x: int", "{'reward': None, 'n': 1 // x}", on_fault=on_fault),
        step("fallback", "x", "None", unless="a"),
        step("last_resort", "x", "1", unless="fallback"),
        step("reader", "n: int", "1", columns={"n": "a.n"}),
        step("gated", "x", "1", when="a"),
        step("apart", "x", "100"),
    ]
    scores = score(steps, {"x": [0, 1]}, require=["last_resort"])
    assert scores.rewards == [total, 102.0]
    assert [(fault.row, fault.step) for fault in scores.faults] == [(0, "a")]
    assert [calls(name) for name in ("fallback", "last_resort", "reader", "gated")] == [[1], [1], [1], []]


def test_a_row_that_a_step_would_not_have_taken_is_not_held_back_by_a_fault(step):
    steps = [
        step("a", "x: int", "1 / x", on_fault=0),
        step("code", "a: float", "5", when={"kind": "code"}),
        step("rest", "x", "7", unless="code"),
    ]
    assert score(steps, {"x": [0, 0], "kind": ["code", "math"]}).rewards == [0.0, 7.0]


def test_require_faults_a_row_that_none_of_its_steps_took(step):
    steps = [step(name, "kind", "0", when={"kind": name}) for name in ("math", "code")] + [step("style", "kind", "1")]
    with pytest.raises(PluginFault, match="Row 1: none of the required steps applied: math, code") as raised:
        score(steps, {"kind": ["math", "poem", "code"]}, require=["math", "code"])
    assert raised.value.scores.rewards == [1.0, None, 1.0]
