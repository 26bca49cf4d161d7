"""Groups, `--by` and disagreements in the terminal, and whose ranking changed in `diff`."""

import subprocess
import sys

import pytest

CONFIG = """
    [[step]]
    name = "exact"
    plugin = "builtin:exact_match"
    [[step]]
    name = "size"
    plugin = "mine.py"
    backend = "python"
    weight = 0.2
"""
REPLIES = {"p": ["4", " 4 "], "q": ["5", "6"], "r": ["4", "5555555"], "s": ["4", "4"]}


@pytest.fixture
def score(run, write, plugin, rows_file):
    plugin("return len(completion)")
    write("run.toml", CONFIG)
    rows_file(
        {"prompt": prompt, "completion": replies[n], "answer": "4", "ok": prompt != "s", "set": {"name": prompt < "s"}}
        for n in (0, 1)
        for prompt, replies in REPLIES.items()
    )
    return lambda options, **more: run("score rows.jsonl --config run.toml", options, **more)


def test_flat_groups_are_split_and_judged_for_each_step(score):
    exact, size, total, groups = score("--group-by prompt --correct exact").out.split("\n\n")
    assert exact.endswith("3 of 4 (75.0%) have rewards that are all equal\n    of those, 2 all right, 1 all wrong")
    assert "groups: 2 of 4" in size
    assert total.endswith("2 of 4 (50.0%) have rewards that are all equal\n    of those, 1 all right, 1 all wrong")
    assert groups.splitlines() == [
        "4 groups: 2 all right, 1 all wrong, 1 mixed, going by exact",
        "  size decides the ranking of 2, where advantage correlates with length at +1.00",
        "  1 would be flat by exact alone",
        "  a wrong reply outranks a right one in 1, lifted by size in 1",
    ]


def test_by_a_column(score):
    table = score("--by set.name --group-by prompt --correct exact").out.split("\n\n")[-1]
    assert [" ".join(line.split()) for line in table.splitlines()] == [
        "set.name rows mean exact size right faults characters flat groups",
        "true 6 0.9667 0.5 2.333 50.0% 0 2 1 of 3",
        "false 2 1.2 1 1 100% 0 1 1 of 1",
    ]
    assert "which --by reads" in score("--by sett", status=2).err
    assert "did you mean 'exact'" in score("--correct exactt", status=2).err


def test_disagreements_are_named_by_line(score):
    assert "false positives at lines 4, 8\n    false negatives at lines 2, 6, 7\n" in score("--label ok").out
    assert score("--label ok --json").json["steps"]["exact"]["labels"]["false_negative_lines"] == [2, 6, 7]


def test_many_disagreements_are_counted_and_the_first_named(run, rows_file):
    rows_file([{"completion": "4", "answer": "4", "ok": False}] * 3000)
    assert "9, 10 and 2,990 more" in run("score rows.jsonl --plugin builtin:exact_match --label ok").out


def test_an_empty_file_has_no_groups(run, write):
    write("rows.jsonl", "")
    summary = run("score rows.jsonl --plugin builtin:exact_match --group-by a --by b --json").json
    assert summary["groups"]["count"] == summary["steps"]["exact_match"]["groups"]["count"] == 0


def test_a_plain_summary_does_without_numpy(rows_file):
    path = rows_file([{"completion": "4", "answer": "4", "ok": True}])
    command = ["-m", "rewardhost.cli", "score", path, "--plugin", "builtin:exact_match", "--label", "ok"]
    imported = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True).stderr
    assert "insight.summary" in imported and "numpy" not in imported


def test_diff_says_whose_ranking_changed(run, rows_file):
    groups = {
        "shifted": [(0, 1), (1, 3), (1, 3)],
        "swapped": [(0, 1), (1, 0), (0.5, 0.5)],
        "flattened": [(0, 1), (1, 1), (1, 1)],
        "split": [(1, 1), (1, 0.99), (1, 1)],
        "dropped": [(0, None), (1, 1), (2, 2)],
        "still flat": [(0, 0.3), (0, 0.1 + 0.2), (0, None)],
    }
    for side, name in enumerate(["old.jsonl", "new.jsonl"]):
        rows_file([{"prompt": prompt, "reward": groups[prompt][n][side]} for n in range(3) for prompt in groups], name)
    found = run("diff old.jsonl new.jsonl --group-by prompt --json").json["groups"]
    assert [found[key] for key in ("count", "changed", "reordered", "now_flat", "was_flat")] == [6, 4, 2, 1, 1]
    assert found["changes"][0] == {
        "kind": "reordered",
        "rows": 3,
        "lines": [2, 8, 14],
        "old": [0, 1, 0.5],
        "new": [1, 0, 0.5],
    }
    text = run("diff old.jsonl new.jsonl --group-by prompt --limit 1").out
    assert "the group of line 2, 3 rows: reordered\n  line 2     0  ->  1\n" in text
    assert text.endswith("The ranking changed in 4 of 6 groups: 2 reordered, 1 now flat, 1 no longer flat.\n")
    assert "did you mean 'prompt'" in run("diff old.jsonl new.jsonl --group-by promt", status=2).err


def test_diff_takes_the_column_group_by_default(run, rows_file):
    for name, bonus in (("old.jsonl", 0), ("new.jsonl", 1)):
        rows_file([{"group": row % 700, "reward": row + bonus} for row in range(2100)], name)
    assert run("diff old.jsonl new.jsonl").out.endswith("No ranking changed in 700 groups.\n")
