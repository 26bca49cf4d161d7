import pickle

import pytest

from rewardhost import ConfigError, LoadError, Schema, SchemaMismatch, StepMeta
from rewardhost.host.schema import Column
from rewardhost.pipeline import CompileError, MissingColumn, Pipeline, Step


@pytest.fixture
def declared(write):
    """A step that says all about itself, and whose plugin must not be run."""
    path = write("bomb.py", "raise RuntimeError('the plugin ran')")

    def declared(name, reads=None, adds=None, **settings):
        meta = StepMeta(name, input_schema=Schema(reads), output_schema=Schema(adds))
        return Step(meta, path, backend="python", **settings)

    return declared


def test_every_impossible_edge_is_listed_at_once(declared):
    steps = [
        declared("early", {"late": float}),
        declared("parse", adds={"extracted": str, "parts": list}),
        declared("typo", {"x": str}, columns={"x": "parse.extractd"}),
        declared("misfit", {"parse.extracted": float}),
        declared("gated", when="parse.extracted"),
        declared("routed", when={"parse.parts": ["a"]}),
        declared("own", {"own": str}),
        declared("answer"),
        declared("reader", {"answer": str}),
        declared("late"),
        declared("late"),
        declared("reward"),
    ]
    with pytest.raises(CompileError) as refusal:
        Pipeline(steps, require=["pares"], export={"pred": "parse.text", "acc": "nobody"})
    expected = [
        "steps 10 and 11 are both named 'late'",
        "step 'reward': a name cannot be",
        "step 'early' reads 'late', which the later step 'late' adds",
        "step 'typo' reads 'parse.extractd' (did you mean 'parse.extracted'?), but step 'parse' adds",
        "step 'misfit' reads 'parse.extracted' as float, but step 'parse' gives it as str",
        "step 'gated' is gated by 'parse.extracted' and needs true, false or a number, but step 'parse' gives str",
        "step 'routed' is gated by 'parse.parts'",
        "step 'own' reads 'own', but its own name hides that column",
        "step 'reader' reads the text 'answer' from the data, but step 'answer' hides",
        "'require' names 'pares' (did you mean 'parse'?)",
        "'export' takes 'pred' from 'parse.text'",
        "'export' takes 'acc' from 'nobody'",
    ]
    error = pickle.loads(pickle.dumps(refusal.value))
    assert [problem[: len(start)] for problem, start in zip(error.problems, expected, strict=True)] == expected
    assert isinstance(error, ConfigError) and isinstance(error, SchemaMismatch)


def test_declared_schemas_run_no_plugin_code_until_first_use(declared):
    steps = [declared("a", {"completion": str}, {"n": int}), declared("b", {"n": float}, columns={"n": "a.n"})]
    with Pipeline(steps) as pipeline:
        pipeline.check({"completion": ["x"]})
        assert [(step.backend, step.description) for step in pipeline.steps] == [("python", None)] * 2
        assert pipeline.steps[1].reads == {"n": ("a.n", Column("float"))}
        with pytest.raises(CompileError, match="the plugin ran"):
            pipeline.score({"completion": ["x"]})
    with pytest.raises(LoadError, match="the plugin ran"):
        Pipeline(steps[:1]).load()


def test_schemas_come_from_descriptions_and_unknown_ones_pass(step):
    reader = step("reader", "n: list", "len(n)", columns={"n": "a.n"})
    with pytest.raises(SchemaMismatch, match=r"'reader' reads 'a\.n' as list, but step 'a' gives it as int"):
        Pipeline([step("a", "x", "{'reward': 0, 'n': 1}", adds={"n": "int"}), reader])
    with Pipeline([step("a", "x", "{'reward': 0, 'n': [x, x]}"), reader]) as pipeline:
        assert pipeline.score({"x": [1]}).rewards == [2.0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"input_schema": {"x": "dict"}}, "declares 'x' as dict, but its plugin reads it as int"),
        ({"output_schema": {"m": "int"}}, r"declares 'm', but its plugin adds \['n'\]"),
        ({"output_schema": {"n": "list"}}, "declares 'n' as list, but its plugin adds it as int"),
        ({"output_schema": {"reward": "str"}}, "a reward is a float"),
        ({"columns": {"xx": "y"}}, r"maps 'xx' \(did you mean 'x'\?\)"),
    ],
)
def test_what_a_step_declares_must_fit_its_plugin(step, settings, words):
    with pytest.raises(CompileError, match=words):
        Pipeline([step("a", "x: int", "0", adds={"n": "int"}, **settings)]).load()


def test_a_plugin_gets_an_optional_column_that_its_step_did_not_declare(step):
    with Pipeline([step("a", "x: int, bonus: int = 0", "x + bonus", input_schema={"x": int})]) as pipeline:
        assert pipeline.inputs == {"x": True, "bonus": False}
        assert pipeline.score({"x": [1], "bonus": [2]}).rewards == [3.0]


@pytest.mark.parametrize(("file", "name"), [("size", "size"), ("reward", "reward_step"), ("text", "text_step")])
def test_a_step_without_a_name_takes_a_free_one_from_its_plugin(plugin, file, name):
    path = plugin(file, "@reward\ndef score(text: str): return len(text)")
    with Pipeline([Step(None, path, backend="python")]) as pipeline:
        assert pipeline.score({"text": ["abc"]}).columns == {name: [3.0]}


def test_the_pipelines_columns_rename_the_data_for_every_step(step):
    steps = [
        step("a", "x: int", "x", when="on"),
        step("b", "x: int", "x", columns={"x": "other"}),
        step("c", "x: int", "x", columns={"x": "info.n"}),
    ]
    with Pipeline(steps, columns={"x": "mine", "on": "enabled", "info": "extra"}) as pipeline:
        scores = pipeline.score({"x": [9], "mine": [1], "other": [2], "extra": [{"n": 3}], "enabled": [True]})
        assert pipeline.inputs == {"enabled": True, "mine": False, "other": True, "extra.n": False, "extra": False}
    assert scores.columns == {"a": [1.0], "b": [2.0], "c": [3.0]}


def test_a_mapping_that_nothing_uses_is_refused(step):
    with pytest.raises(ConfigError, match=r"column 'anwser' \(did you mean 'answer'\?\) is mapped"):
        Pipeline([Step("a", "builtin:exact_match")], columns={"anwser": "gold"})


def test_missing_columns_are_all_named_before_any_row_is_scored(step, calls):
    steps = [
        step("first", "x", "1"),
        step("b", "answer", "1", columns={"answer": "info.truth"}),
        step("c", "y: int = 0", "1", columns={"y": "frist"}),
    ]
    with Pipeline(steps) as pipeline, pytest.raises(MissingColumn) as refusal:
        pipeline.check({"x": [1], "info": [{"truht": 1}]})
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.column, error.have) == ("answer", ["x", "info", "info.truht"])
    assert "step 'b' reads 'info.truth' (did you mean 'info.truht'?)" in str(error)
    assert "step 'c' reads 'frist' (did you mean 'first'?)" in str(error)
    with Pipeline(steps) as pipeline, pytest.raises(MissingColumn, match="(?s)2 problems.*'info.truth'.*'frist'"):
        pipeline.score({"x": [1]})
    assert calls("first") == []


def test_check_looks_at_types_and_behind_gates_and_scores_nothing(step, calls):
    steps = [step("a", "x: int", "1", when={"kind": "sum"}), step("b", "tests", "1", when="a")]
    with Pipeline(steps) as pipeline:
        pipeline.check({"kind": ["text", "sum"], "x": ["word", 1], "tests": [0, 0]})
        with pytest.raises(SchemaMismatch, match=r"(?s)'a': column 'x' should hold int, but row 1.*'b' reads 'tests'"):
            pipeline.check({"kind": ["text", "sum"], "x": ["word", "word"]})
    assert calls("a") == []


def test_a_step_cannot_hide_a_column_of_the_data_unless_that_is_spelled_out(step):
    label, batch = step("label", "x", "1"), {"x": [0], "label": [5]}
    with Pipeline([label, step("b", "label: float", "label")]) as pipeline:
        assert pipeline.score({"x": [0]}).columns["b"] == [1.0]
        with pytest.raises(SchemaMismatch, match="both a step and a column of the data"):
            pipeline.score(batch)
    with Pipeline([label, step("b", "label: float", "label", columns={"label": "label"})]) as pipeline:
        assert pipeline.score(batch).columns["b"] == [1.0]


def test_groups_come_from_the_data(step, plugin):
    path = plugin(
        "rank",
        """
        def rewardhost_describe(): return {"reads": ["x"], "group_by": "key"}
        def rewardhost_score(batch): return [batch["key"].count(key) for key in batch["key"]]
        """,
    )
    with Pipeline([Step("rank", path, backend="python", columns={"key": "info.id"})]) as pipeline:
        assert pipeline.group_by == ["info.id"]
        assert pipeline.score({"x": [0] * 3, "info": [{"id": n} for n in (1, 2, 1)]}).rewards == [2.0, 1.0, 2.0]
    with pytest.raises(CompileError, match="groups must come from the data"):
        Pipeline([step("a", "x", "1"), Step("rank", path, backend="python", columns={"key": "a"})])
