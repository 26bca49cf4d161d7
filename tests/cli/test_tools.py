"""The commands around `score`: diff, plan, plugins, and those for a plugin's author."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from rewardhost.host.reference import builtins

CAPITALS = ROOT / "examples" / "capitals.jsonl"


def scored(*rewards, completion="text"):
    return [{"completion": f"{completion} {row}", "reward": reward} for row, reward in enumerate(rewards)]


def test_diff_shows_the_largest_changes_first(run, rows_file):
    rows_file(scored(0, 1, 0.5, 1, None, 0.25), "old.jsonl")
    rows_file(scored(0.1, 0, 0.5, None, None, 0.75), "new.jsonl")
    report = run("diff old.jsonl new.jsonl --json").json
    assert [change["line"] for change in report["changes"]] == [4, 2, 6, 1]
    assert [report[key] for key in ("rows", "changed", "up", "down", "now_none", "was_none")] == [6, 4, 2, 1, 1, 0]
    assert run("diff old.jsonl new.jsonl --limit 1").out.splitlines() == [
        "line 4: 1 -> none",
        "  completion: text 3",
        "",
        "4 of 6 rows changed: 2 up, 1 down, 1 lost a reward. Mean 0.55 -> 0.3375. --limit shows more than these 1.",
    ]
    assert run("diff old.jsonl old.jsonl").out == "No reward changed in 6 rows.\n"


def test_diff_shows_what_else_changed_in_a_row(run, rows_file):
    for name, gold in (("old", "5"), ("new", "4")):
        rows_file([{"completion": "\x1b[2J so\n4", "answer": gold}])
        run(f"score rows.jsonl --plugin builtin:numeric_answer -o {name}.jsonl")
    lines = run("diff old.jsonl new.jsonl").out.splitlines()
    assert lines[:4] == ["line 1: 0 -> 1", "  completion: \\x1b[2J so\\n4", "  answer: 5 -> 4", ""]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (scored(1), "new.jsonl ends after 1 row"),
        (scored(1, 1, completion="other"), "line 1: its 'completion' is not that of the same row"),
        ([{"completion": "text 0"}], "line 1: this row has no 'reward'"),
    ],
)
def test_diff_refuses_files_that_do_not_match(run, rows_file, new, message):
    rows_file(scored(1, 1), "old.jsonl")
    rows_file(new, "new.jsonl")
    assert message in run("diff old.jsonl new.jsonl", status=2).err


def test_plan_shows_the_flow_and_checks_the_data_without_scoring(run, write, plugin, rows_file):
    plugin("os.abort()", parameters="guess: str")
    write(
        "run.toml",
        """
        [[step]]
        name = "correct"
        plugin = "builtin:numeric_answer"
        [[step]]
        name = "judge"
        plugin = "mine.py"
        weight = -0.5
        when = "correct"
        columns = { guess = "correct.extracted" }
        """,
    )
    shown = " ".join(run("plan --config run.toml", CAPITALS).out.split())
    assert "2. judge: mine.py on sidecar when correct reads guess (str) from step correct.extracted" in shown
    assert shown.endswith(f"reward = correct - 0.5 * judge The steps fit the first 10 rows of {CAPITALS}.")
    rows_file([{"response": "4", "answer": "4"}])
    assert "--column completion=response" in run("plan --config run.toml rows.jsonl", status=2).err


def test_plugins_lists_columns_and_options(run):
    entries = {entry["plugin"]: entry for entry in run("plugins --json").json}
    assert list(entries) == [f"builtin:{name}" for name in builtins()]
    assert entries["builtin:exact_match"]["languages"] == ["c", "python"]
    shown = run("plugins numeric_answer").out
    assert "completion (final_text), answer (texts)" in shown and "config  tolerance: " in shown


@pytest.mark.parametrize("language", ["python", "c"])
def test_new_writes_a_plugin_that_works(run, tmp_path, language):
    run(f"new rewards/last_line --lang {language}")
    assert run("score", CAPITALS, "--config rewards/last_line.toml --json").json["mean"] == 0.6
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in tested.stdout


def test_new_replaces_nothing(run, write, tmp_path):
    write("mine.toml", "mine")
    assert "mine.toml" in run("new mine", status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.toml"]
    assert "try my_math" in run("new math", status=2).err


def test_check_exits_1_on_a_finding(run, plugin, rows_file):
    rows_file([{"out": {"text": "fine"}}, {"out": {"text": "bad"}}])
    plugin("return 1")
    assert "mine.py: no findings" in run("check mine.py rows.jsonl --column completion=out.text").out
    plugin("if completion == 'bad': os.abort()", "return 1")
    [finding] = run("check mine.py rows.jsonl --column completion=out.text --json", status=1).json["findings"]
    assert (finding["kind"], finding["case"]) == ("crashed", "at row 1")


def test_a_built_library_needs_no_compiler(run, monkeypatch):
    assert run("build builtin:exact_match -- -O1").out == "exact_match.so\n"
    monkeypatch.setenv("CC", "no-such-compiler")
    assert run("score", CAPITALS, "--plugin exact_match.so --json").json["mean"] == 0.6


@pytest.mark.parametrize(("source", "message"), [("int x = ;", "compilation failed"), ("int x;", "broke the contract")])
def test_build_writes_only_what_loads(run, write, tmp_path, source, message):
    write("mine.c", source)
    assert message in run("build mine.c", status=2).err
    assert not (tmp_path / "mine.so").exists()


def test_include_prints_the_headers_folder(run):
    assert Path(run("include").out.strip(), "rewardhost.h").is_file()
