"""Gold answers as data libraries hold them."""

import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import reward
from rewardhost.host.values import plain
from rewardhost.integrations import openrlhf, trl, verl
from rewardhost.pipeline import Pipeline, Step

TENTHS = {
    "numpy": lambda: np.array([0.1], np.float32),
    "numpy, half": lambda: np.array([0.1], np.float16),
    "numpy scalars": lambda: [np.float32(0.1)],
    "arrow": lambda: pa.array([0.1], pa.float32()),
    "arrow, chunked": lambda: pa.chunked_array([[0.1]], pa.float32()),
    "arrow, half": lambda: pa.array(np.array([0.1], np.float16)),
    "arrow, a dictionary": lambda: pa.array([0.1], pa.float32()).dictionary_encode(),
    "pandas, categories": lambda: pd.Series([0.1], dtype="float32").astype("category"),
    "pandas": lambda: pd.Series([0.1], dtype="float32"),
    "pandas, nullable": lambda: pd.Series([0.1], dtype="Float32"),
    "pandas on arrow": lambda: pd.Series([0.1], dtype="float32[pyarrow]"),
    "pandas, objects": lambda: pd.Series([np.float32(0.1)], dtype=object),
}


def as_text(completion: str, answer: str):
    return completion == answer


def as_number(completion: str, answer: float):
    return float(completion) == answer


def as_it_is(solution_str, ground_truth):
    return float(solution_str) == ground_truth


def check_a_tenth(host, column):
    for plugin in ("builtin:exact_match", as_text, as_number, as_it_is):
        assert host.load(plugin).score({"completion": ["0.1"], "answer": column}).rewards == [1], plugin


@pytest.mark.parametrize("source", TENTHS)
def test_a_narrow_float_is_the_decimal_that_was_meant(host, source):
    check_a_tenth(host, TENTHS[source]())


@pytest.mark.heavy
def test_a_tensor_is_the_decimal_that_was_meant(host):
    import torch

    for column in (torch.tensor([0.1]), [torch.tensor(0.1)], torch.tensor([0.1], dtype=torch.float16)):
        check_a_tenth(host, column)


def test_a_narrow_float_inside_an_arrow_struct():
    info = pa.array([{"golds": [0.1]}], pa.struct({"golds": pa.list_(pa.float32())}))
    with Pipeline([Step("a", "builtin:exact_match", columns={"answer": "info.golds.0"})]) as pipeline:
        assert pipeline.score({"completion": ["0.1"], "info": info}).rewards == [1]


@given(st.floats(width=32, allow_nan=False))
def test_a_float32_keeps_its_value(number):
    (found,) = plain(np.array([number], np.float32))
    assert struct.pack("f", found) == struct.pack("f", number)
    assert len(repr(found)) <= len(repr(number))


@pytest.mark.parametrize("dtype", ["string", "Int64", "Float32", "object", "int64[pyarrow]"])
@pytest.mark.parametrize("kind", ["str", "texts", "float", "int", "any"])
def test_pandas_na_is_a_null(host, dtype, kind):
    column = pd.Series([pd.NA], dtype=dtype)
    for spelling, rewards, faults in ((kind, [None], ["input"]), (f"{kind}|None", [1], [])):
        function = reward(reads={"answer": spelling})(lambda answer: answer is None)
        scores = host.load(function, backend="python", on_fault="skip").score({"answer": column})
        assert (scores.rewards, [fault.kind for fault in scores.faults]) == (rewards, faults)


def test_pandas_na_is_a_null_in_gates_and_paths():
    steps = [
        Step("a", lambda x: 1, when="flag", backend="python"),
        Step("b", lambda x=5: x, unless="flag", columns={"x": "info.x"}, backend="python"),
    ]
    with Pipeline(steps) as pipeline:
        frame = pd.DataFrame({"x": [0, 0], "flag": pd.array([True, pd.NA]), "info": [{"x": 1}, pd.NA]})
        assert pipeline.score(frame).rewards == [1, 5]


SUBSTRING = "def compute_score(solution_str, ground_truth): return ground_truth.strip() in solution_str"


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_gold_answer_is_a_fault_through_every_door(host, write, blank):
    plugin = write("lenient.py", SUBSTRING)
    config = write("run.toml", '[[step]]\nname = "a"\nplugin = "lenient.py"\non_fault = -1')
    scores = host.load(plugin, on_fault="skip").score({"completion": ["4", "4"], "answer": [blank, "4"]})
    assert (scores.rewards, [fault.kind for fault in scores.faults]) == ([None, 1], ["input"])
    assert trl.reward_func(config)(prompts=["?"], completions=["4"], answer=[blank]) == [-1]
    assert verl.compute_score("quiz", "4", blank, {}, config=config)["score"] == -1
    assert openrlhf.reward_func(config)(["?4"], ["?"], [blank])["rewards"] == -1


def test_a_blank_row_keeps_its_place_in_a_batch_that_is_scored_as_a_whole(host):
    def first_of_each_pair(completions, answer):
        return [place % 2 == 0 for place in range(len(completions))]

    scores = host.load(first_of_each_pair, on_fault=-1).score({"completion": [*"abcd"], "answer": [[""], *"444"]})
    assert (scores.rewards, [fault.kind for fault in scores.faults]) == ([-1, 0, 1, 0], ["input"])


def test_a_list_of_blank_answers_is_blank(host):
    def among(completion: str, answer: str | list[str]):
        return completion in answer

    batch = {"completion": ["", "", "4"], "answer": [[], ["", " "], ["", "4"]]}
    assert host.load(among, backend="python", on_fault=-1).score(batch).rewards == [-1, -1, 1]


def test_the_plugin_or_the_step_can_accept_blanks(host, write):
    in_c = """
        #include "rewardhost.h"
        static double score(rh_row *row) { return rh_str(row, 0).size == 0; }
        REWARDHOST_PLUGIN(plugin) {
            rh_name(plugin, "blank", "");
            rh_reads(plugin, "answer", "str");
            rh_accepts_blank(plugin);
            rh_scores_with(plugin, score);
        }
    """
    batch = {"completion": [""], "answer": [""]}
    for plugin in (reward(accepts_blank=True)(lambda answer: answer == ""), write("blank.c", in_c)):
        assert host.load(plugin).score(batch).rewards == [1]
        assert host.load(plugin, accepts_blank=False, on_fault=-1).score(batch).rewards == [-1]
    with Pipeline([Step("a", as_text, accepts_blank=True)]) as pipeline:
        assert pipeline.score(batch).rewards == [1]
