"""A row's outcome depends on the paths that it has, and not on those of earlier rows."""

from itertools import permutations

import pytest

from rewardhost.integrations import trl, verl
from rewardhost.pipeline import CompileError, Pipeline, replay


def outcomes(steps, name, values):
    """Each row's reward and faults, which must be the same in one batch, and one a call in any order."""
    with Pipeline(steps) as pipeline:
        scores = pipeline.score({name: values})
    whole = [(reward, [f.message for f in scores.faults if f.row == row]) for row, reward in enumerate(scores.rewards)]
    for order in permutations(range(len(values))):
        with Pipeline(steps) as pipeline:
            for row in order:
                alone = pipeline.score({name: [values[row]]})
                assert (alone.rewards[0], len(alone.faults)) == (whole[row][0], len(whole[row][1]))
    return whole


INFOS = [{"gold": 4}, {"gald": 4}, {"gold": None}]
LACKS = "the row has no 'info.gold' (did you mean 'info.gald'?), which is read as 'x'"


@pytest.mark.parametrize(
    ("parameters", "rewards"), [("x: int", [4, None, None]), ("x: int | None", [4, None, 7]), ("x: int = 7", [4, 7, 7])]
)
def test_a_row_without_a_required_key_is_a_fault_that_names_it(step, parameters, rewards):
    steps = [step("a", parameters, "x or 7", columns={"x": "info.gold"}, on_fault="skip")]
    found = outcomes(steps, "info", INFOS)
    assert [reward for reward, _ in found] == rewards
    assert found[1][1] == ([] if rewards[1] else [LACKS])


def test_a_row_without_a_gating_key_is_passed_over(step):
    steps = [step("a", "info", "1", when="info.gold"), step("b", "info", "2", unless="info.gold")]
    assert outcomes(steps, "info", INFOS) == [(1, []), (2, []), (2, [])]


def test_a_column_that_a_step_adds_only_to_some_rows(step):
    steps = [
        step("a", "x", "{'reward': 0, 'valid': True} if x else 0"),
        step("gated", "x", "1", when="a.valid"),
        step("reads", "valid: bool", "2", columns={"valid": "a.valid"}, on_fault=-4),
    ]
    assert [reward for reward, _ in outcomes(steps, "x", [0, 1])] == [-4, 3]


def test_under_verl_a_misspelled_gold_is_never_none(write):
    write("theirs.py", "def compute_score(solution_str, ground_truth): return solution_str == ground_truth")
    step = 'name = "a"\nplugin = "theirs.py"\non_fault = -1\ncolumns = { answer = "extra_info.gold" }'
    config = write("run.toml", f"[[step]]\n{step}")
    infos = [{"glod": "4"}, {"gold": "4"}, {"glod": "4"}]
    assert [verl.compute_score("quiz", "4", "", info, config=config)["score"] for info in infos] == [-1, 1, -1]


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({"when": "info.falg"}, "info.falg"),
        ({"unless": "a.vaild"}, "a.vaild"),
        ({"columns": {"y": "info.falg"}}, "info.falg"),
        ({"columns": {"y": ["falg", "info.flag"]}}, "falg"),
    ],
)
def test_a_path_that_the_first_thousand_rows_all_lack_is_logged_once(step, caplog, settings, path):
    steps = [step("a", "info", "{'reward': 0, 'valid': 1}"), step("b", "info, y=0", "1", **settings)]
    with Pipeline(steps) as pipeline:
        for rows, logged in ((999, 0), (1, 1), (2000, 1)):
            pipeline.score({"info": [{"flag": 1}] * rows})
            assert [(record.step, record.column) for record in caplog.records] == [("b", path)] * logged
    assert len(caplog.records) == 1 and repr(path) in caplog.text


def test_a_path_that_one_row_has_is_not_logged_and_a_short_run_is_told_at_its_end(step, caplog):
    with Pipeline([step("a", "info", "1", when="info.flag"), step("b", "info", "1", when="info.falg")]) as pipeline:
        pipeline.score({"info": [{}] * 9 + [{"flag": 0}]})
        assert not caplog.records
    assert [record.column for record in caplog.records] == ["info.falg"]


# Lists of columns


def test_a_list_of_columns_is_the_first_that_is_not_none(step):
    steps = [step("a", "x: int", "x", columns={"x": ["gold", "info.gold", "absent", "label"]}, on_fault=-1)]
    batch = {"gold": [0, None, float("nan"), None], "info": [{}, {"gold": 2}, {}, None], "label": [9, 9, 3, None]}
    with Pipeline(steps, run="r") as pipeline:
        scores = pipeline.score(batch)
    assert scores.rewards == [0, 2, 3, -1]
    assert "no 'gold' or 'info.gold' or 'absent' or 'label'" in scores.faults[0].message
    assert list(next(replay("r")).inputs) == ["gold", "info.gold", "label"]


def test_a_list_may_name_steps_and_may_be_the_pipelines(step):
    steps = [
        step("math", "x", "{'reward': 0, 'pred': 10}", when={"kind": "math"}),
        step("code", "x", "{'reward': 0, 'pred': 20}", when={"kind": "code"}),
        step("both", "pred: int, x", "pred + x", columns={"pred": ["math.pred", "code.pred"]}),
    ]
    with Pipeline(steps, columns={"x": ["mine", "yours"]}) as pipeline:
        assert pipeline.score({"kind": ["math", "code"], "mine": [1, None], "yours": [5, 2]}).rewards == [11, 22]


def test_every_column_of_a_list_is_checked(step):
    steps = [step("a", "x", "0", adds={}), step("b", "y", "0", columns={"y": ["x", "a.n"]})]
    with pytest.raises(CompileError, match=r"(?s)'b' reads 'a\.n'.*'export' takes 'acc' from 'c'"):
        Pipeline(steps, export={"acc": ["a", "c"]})
    private = [step("a", "y", "0", columns={"y": ["x", "z"]}, journal=False), step("b", "z", "0")]
    with pytest.raises(CompileError, match=r"would journal \['z'\]"):
        Pipeline(private, run="r")


def test_export_takes_the_first_step_that_applied(write):
    def routed(name, plugin):
        return f'[[step]]\nname = "{name}"\nplugin = "builtin:{plugin}"\nwhen = {{ data_source = "{name}" }}\n'

    steps = routed("math", "numeric_answer") + routed("quiz", "exact_match")
    config = write("run.toml", f'export = {{ acc = ["math", "quiz"] }}\non_none = -1.0\n{steps}')
    rows = [("math", "so 4"), ("math", "5"), ("quiz", "4"), ("quiz", "so 4"), ("poem", "4")]
    assert [verl.compute_score(*row, "4", {}, config=config)["acc"] for row in rows] == [1, 0, 1, 0, -1]
    extras = {}
    sources, texts = map(list, zip(*rows, strict=True))
    trl.reward_func(config)(completions=texts, answer=["4"] * 5, data_source=sources, log_extra=extras.__setitem__)
    assert extras == {"acc": [1, 0, 1, 0, None]}
