"""What a report can be made from, and what is refused."""

import gzip
import json

import pytest

from rewardhost.env import EchoEnv
from rewardhost.insight.report import open_source
from rewardhost.pipeline import Pipeline, Step, rollout

ROW = {"prompt": "p", "completion": "a", "reward": 1.0, "solved": 1.0, "fault": None}


@pytest.fixture(autouse=True)
def own_journals(monkeypatch, tmp_path):
    monkeypatch.setenv("REWARDHOST_CACHE_DIR", str(tmp_path / "cache"))


def test_a_run_that_is_being_written(report, command, tmp_path):
    (tmp_path / "live").mkdir()  # as a trainer's output folder might be called
    batch = {"prompt": ["p"] * 3, "completion": ["It is 4.", "5", "4"], "answer": ["4", "4", ""]}
    with Pipeline([Step("solved", "builtin:numeric_answer", on_fault="skip")], run="live") as pipeline:
        pipeline.score(batch)
        page = report("live")
        assert (page.summary["rows"], page.summary["groups"]["mixed"], page.summary["faulted"]) == (3, 1, 1)
        assert page.rows[0]["steps"] == [["solved", 1, [["extracted", "4"]]]]
        assert page.rows[2]["faults"][0][:2] == ["solved", "input"]
        with open_source("live") as source:
            first = [batch.places for batch in source.batches()]
            pipeline.score(batch)
            assert [batch.places for batch in source.batches()] == first == [range(1, 4)]
    assert report("live", "--by", "answer").summary["by"]["values"][0]["rows"] == 4
    assert "did you mean 'prompt'" in command("report", "live", "--by", "promt", "-o", "r.html", status=2).stderr
    assert "row 1: --label needs" in command("report", "live", "--label", "prompt", "-o", "r.html", status=2).stderr


def test_a_rollout(report):
    rollout(EchoEnv(reward=0.5, max_turns=2), lambda histories: ["hi"] * len(histories), ["a", "a"], run="played")
    page = report("played")
    assert [(row["prompt"], row["text"], row["reward"]) for row in page.rows] == [("a", "hi", 1)] * 2
    assert page.summary["groups"]["all_equal"] == 1


def test_a_file_that_is_being_written(report, tmp_path):
    line, path = json.dumps(ROW), tmp_path / "growing.jsonl"
    path.write_text(f"{line}\n{line}\n{line[:30]}")
    page = report("growing.jsonl")
    assert page.summary["rows"] == 2 and "unfinished end is left out" in page.printed
    with open_source(str(path)) as source:
        with path.open("a") as file:
            file.write(line[30:])
        assert [len(batch.places) for batch in source.batches()] == [2]
    page = report("growing.jsonl")
    assert page.summary["rows"] == 3 and not page.figures["notes"]


def test_stdin_gzip_and_a_json_array(report, command, tmp_path):
    (tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress(json.dumps([ROW] * 3, indent=2).encode()))
    assert len(report("rows.jsonl.gz").rows) == 3
    assert len(report("-", stdin=json.dumps(ROW)).rows) == 1
    assert command("report", "rows.jsonl.gz", "-o", "-").stdout.endswith("</html>\n")


def test_columns_of_other_names(report):
    rows = [{"q": "p", "out": {"text": "four"}, "step": 3, "reward": reward} for reward in (0, 1)]
    assert "--column completion=YOURS" in report(rows).printed
    page = report(rows, "--column", "completion=out.text", "--column", "prompt=q", "--column", "training_step=step")
    assert (page.rows[0]["text"], page.summary["groups"]["mixed"], page.figures["training"]["steps"]) == ("four", 1, 1)


def test_a_label_that_is_a_gold_answer_is_not_taken_for_a_verdict(report):
    page = report([{"label": label} | ROW for label in ["1"] * 9000 + ["42"]])
    assert page.summary["rows"] == 9001 and "labels" not in page.summary


def test_usual_columns_that_hold_nothing_are_left_out(report):
    page = report([dict.fromkeys(("group", "data_source", "training_step", "truncated")) | ROW] * 2)
    assert not page.summary.keys() & {"groups", "by"} and page.figures["training"] is None
    assert "give --group-by" in page.printed


def test_steps_without_totals(report):
    page = report([ROW | {"reward": None, "solved": solved} for solved in (0, 1)])
    assert (page.summary["mean"], page.summary["groups"]["mixed"], page.summary["steps"]["solved"]["mean"]) == (
        None,
        1,
        0.5,
    )


def test_steps_and_columns_that_begin_late(report):
    late = {"training_step": 5, "truncated": "True", "reward": 2, "solved": 1, "new": 1, "fault": None}
    summary = report([ROW] * 9000 + [late]).summary
    assert (summary["steps"]["new"]["none"], summary["truncated_share"]) == (9000, 1)


def test_rewards_of_any_size(report):
    page = report([{"prompt": "p", "completion": "x" * n, "reward": r} for n, r in enumerate([1e300, -1e300, 1e-300])])
    assert [row["advantage"] for row in page.rows] == pytest.approx([1, -1, 0])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], "", "has no rows yet"),
        ([{"completion": "a"}], "", "scored.jsonl, line 1: this row has no 'reward'"),
        ([ROW, ROW | {"solved": "yes"}], "", "line 2: this row has 'yes' (str) as its 'solved'"),
        ([ROW | {"fault": "bad"}], "", "line 1: its 'fault' should be null"),
        ([ROW], "--group-by promt", "did you mean 'prompt'"),
        ([ROW], "--label prompt", "--label needs true or false"),
        ([ROW], "--correct solve", "did you mean 'solved'"),
        ([ROW], "--column completoin=prompt", "did you mean 'completion'"),
        ([ROW], "-o scored.jsonl", "end it with .html"),
        ([ROW], "-o link.html", "a file that this command reads"),
        ([ROW], "-o no/r.html", "cannot write 'no/r.html'"),
    ],
)
def test_mistakes_are_named_and_cost_no_file(command, save, tmp_path, rows, options, message):
    (tmp_path / "link.html").symlink_to(save(rows))
    (tmp_path / "r.html").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in command("report", "scored.jsonl", "-o", "r.html", *options.split(), status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_neither_a_file_nor_a_run(command):
    assert "no file 'gone', and there is no run 'gone'" in command("report", "gone", "-o", "r.html", status=2).stderr
