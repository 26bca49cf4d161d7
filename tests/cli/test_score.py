"""`rewardhost score`, from a data file to its rewards and summary."""

import csv
import gzip
import json

import pytest
from support import ROOT, read_rows

EXACT = "--plugin builtin:exact_match"
CAPITALS = ROOT / "examples" / "capitals.jsonl"
COUNTER = """
    def rewardhost_describe():
        return {"reads": ["completion"], %s}
    def rewardhost_score(rows):
        return [rows] * rows
"""


@pytest.mark.parametrize("backend", ["c", "sidecar"])
def test_gsm8k_gets_the_rewards_that_its_labels_say(run, data, tmp_path, backend):
    options = f"--plugin builtin:numeric_answer --backend {backend} -o out.jsonl --label label --json"
    summary = run("score", data / "gsm8k.jsonl", options).json
    rows, scored = read_rows(data / "gsm8k.jsonl"), read_rows(tmp_path / "out.jsonl")
    assert [row["reward"] for row in scored] == [row["label"] for row in rows]
    assert [{name: row[name] for name in rows[0]} for row in scored] == rows
    assert list(scored[0])[4:] == ["reward", "numeric_answer", "numeric_answer.extracted", "fault"]
    assert summary["histogram"][1] == {"low": 1, "high": 1, "rows": 1028}
    assert summary["labels"]["agreement"] == 1


def test_the_summary_for_people(run):
    lines = run("score", CAPITALS, EXACT, "--backend python --label label --group-by prompt").out.splitlines()
    assert lines[0].startswith("exact_match: 10 rows, mean 0.6 (")
    assert [line.split()[-2:] for line in lines[1:3]] == [["4", "40.0%"], ["6", "60.0%"]]
    assert lines[3:7] == [
        "  groups: 3 of 5 (60.0%) have rewards that are all equal",
        "    of those, 2 all right, 1 all wrong",
        "  labels: 9 of 10 (90.0%) agree; 0 false positives, 1 false negative",
        "    false negative at line 6",
    ]


def test_the_summary_has_the_total_and_each_step(run, write, plugin):
    plugin("if len(completion) == 7: raise ZeroDivisionError", "return 1 if completion else None")
    write(
        "run.toml",
        """
        [[step]]
        name = "correct"
        plugin = "builtin:exact_match"
        [[step]]
        name = "wrote"
        plugin = "mine.py"
        weight = 0.25
        on_fault = "skip"
        """,
    )
    summary = run("score", CAPITALS, "--config run.toml --json").json
    correct, wrote = summary["steps"].values()
    assert (correct["mean"], correct["none"], correct["faults"]) == (0.6, 0, {})
    assert (wrote["mean"], wrote["none_share"], wrote["faults"]["raised"]["count"]) == (1, 0.5, 4)
    assert wrote["faults"]["raised"]["first"]["line"] == 2
    assert [(bar["low"], bar["rows"]) for bar in summary["histogram"]] == [(0, 1), (0.25, 2), (1.25, 3)]
    text = run("score", CAPITALS, "--config run.toml").out
    assert [block.partition(":")[0] for block in text.split("\n\n")] == ["correct", "wrote", "total"]
    assert "4 raised, first at line 2" in text and "ZeroDivisionError" in text


def test_gzip_on_stdin_and_into_the_output(run, tmp_path):
    run("score -", EXACT, "--format csv -o out.jsonl.gz", stdin=gzip.compress(b"completion,answer\n007,007\n7,007\n"))
    rows = map(json.loads, gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines())
    assert [(row["answer"], row["reward"]) for row in rows] == [("007", 1), ("007", 0)]


def test_a_missing_column_says_what_there_is_and_how_to_map_it(run, data):
    options = "--plugin builtin:exact_match --column completion=reward_model.ground_truth"
    error = run("score", data / "verl_math500.parquet", options, status=2).err
    assert "extra_info.solution" in error and "--column answer=reward_model.ground_truth" in error
    done = run("score", data / "verl_math500.parquet", options, "--column answer=reward_model.ground_truth -o -")
    assert done.rewards == [1] * 500


def test_chat_messages_are_one_completion(run, data, plugin):
    plugin("return len(completion)")
    done = run("score", data / "chat.jsonl", "--plugin mine.py -o -")
    said = [[m["content"] or "" for m in row["completion"] if m["role"] == "assistant"] for row in done.rows]
    assert done.rewards == [len(texts[-1]) for texts in said]
    assert len(said) == 20


def test_a_list_of_completions_becomes_a_row_for_each(run, write):
    write(
        "rows.jsonl",
        """\
        {"out": {"texts": ["4", "5"], "t": 0.70, "ok": [true, true]}, "answer": "4", "tags": ["a", "b"]}
        {"out": {"texts": [[{"role": "assistant", "content": "6"}]], "ok": [1]}, "answer": "6"}
        {"out": {"texts": "7", "ok": "no"}, "answer": "8"}
        """,
    )
    done = run("score rows.jsonl", EXACT, "--column completion=out.texts --label out.ok -o -")
    assert done.rewards == [1, 0, 1, 0]
    assert '{"out":{"texts":"5","t":0.70,"ok":true},"answer":"4","tags":["a","b"],' in done.out
    assert "3 of 4 (75.0%) agree" in done.err


def test_headers_may_differ_in_case_and_spaces(run, write):
    write("rows.csv", "COMPLETION ;Gold Answer\n3.10;3.10\n3.1;3.10\n")
    done = run("score rows.csv", EXACT, "--column answer=gold_answer -o -")
    assert done.rewards == [1, 0]
    assert list(done.rows[0])[:2] == ["COMPLETION ", "Gold Answer"]


def test_a_title_that_a_spreadsheet_padded_is_named_as_the_cause(run, write):
    write("rows.csv", "Results,\ncompletion,answer\n4,4\n")
    assert "If it is a title, remove it" in run("score rows.csv", EXACT, status=2).err


def test_a_table_gives_a_plugin_the_types_that_it_asks_for(run, write, plugin):
    plugin("return level * ok + len(tests)", parameters="level: int, ok: bool, tests: list")
    write("rows.csv", 'level,ok,tests\n007,TRUE,"[1, 2]"\n3,0,[]\n')
    done = run("score rows.csv --plugin mine.py --backend python -o -")
    assert [(row["level"], row["reward"]) for row in done.rows] == [("007", 9), ("3", 0)]
    write("rows.csv", 'level,ok,tests\n1,1,[]\n"1,200",1,[]\n')
    assert "line 3: column 'level' should hold int" in run("score rows.csv --plugin mine.py", status=2).err


@pytest.mark.parametrize(
    "source",
    [
        "def score(completion: str, answer: str): return completion.endswith(answer)",
        "def score(completion: str, answer: str = ''): return completion.endswith(answer)",
        "def rewardhost_score(batch): return list(map(str.endswith, batch['completion'], batch['answer']))",
    ],
)
def test_a_blank_gold_answer_is_that_rows_fault_whatever_the_plugin(run, write, source):
    write("mine.py", source)
    write("rows.csv", "completion,answer\n4,\n,4\n4, \n4,4\n")
    options = f"--plugin mine.py{':score' * source.startswith('def score')} --backend python -o -"
    done = run("score rows.csv", options, status=1)
    assert [(row["answer"], row["reward"]) for row in done.rows] == [("", None), ("4", 0), (" ", None), ("4", 1)]
    assert "2 input, first at line 2: the gold answer, 'answer', is empty" in done.err
    assert run("score rows.csv", options, "--set on_fault=-1").rewards == [-1, 0, -1, 1]


def test_a_blank_gold_answer_is_a_fault_like_any_other(run, write):
    write("mine.py", "def lenient(answer=''): return 1\ndef short(completion): return 2")
    steps = [("short", ""), ("lenient", 'when = "short"\non_fault = -1')]
    write("run.toml", "\n".join(f'[[step]]\nname = "{n}"\nplugin = "mine.py:{n}"\n{more}' for n, more in steps))
    write("rows.csv", "completion,answer\n4,\n4,4\n")
    assert run("score rows.csv --config run.toml --run blank -o -").rewards == [1, 3]
    assert run("replay blank -o -").rewards == [1, 3]


def test_a_blank_gold_answer_down_a_path(run, rows_file, plugin):
    plugin("return 1", parameters="answer: str")
    rows_file([{"model": {"gold": ""}}, {"model": {"gold": 4}}])
    done = run("score rows.jsonl --plugin mine.py --backend python --column answer=model.gold -o -", status=1)
    assert [(row["model"]["gold"], row["reward"]) for row in done.rows] == [("", None), (4, 1)]


def test_a_plugin_that_compares_rows_gets_them_all_unless_told_otherwise(run, write, rows_file):
    write("mine.py", COUNTER % "")
    rows_file([{"completion": "x" * 3000}] * 3000)
    assert run("score rows.jsonl --plugin mine.py --backend python --json").json["mean"] == 3000
    assert run("score rows.jsonl --plugin mine.py --backend python --json --batch-size 500").json["mean"] == 500


def test_a_group_is_never_cut_and_must_be_adjacent(run, write, rows_file):
    source = """
        def rewardhost_describe():
            return {"reads": ["completion"], "group_by": "prompt"}
        def rewardhost_score(batch):
            return [batch["prompt"].count(prompt) for prompt in batch["prompt"]]
    """
    write("mine.py", source)
    rows = [{"prompt": f"p{index // 7}", "completion": "x" * 300} for index in range(2100)]
    rows_file(rows)
    assert run("score rows.jsonl --plugin mine.py --backend python -o - --batch-size 10").rewards == [7] * 2100
    rows_file([*rows, rows[3]])
    error = run("score rows.jsonl --plugin mine.py --backend python", status=2).err
    assert "line 2101: the group whose 'prompt' is 'p0'" in error


def test_a_row_without_a_column_is_a_fault_in_any_batch(run, rows_file):
    rows_file([{"completion": "4", "answer": "4"}, {"completion": "4"}])
    done = run("score rows.jsonl", EXACT, "--batch-size 1 -o -", status=1)
    assert done.rows[1]["fault"] == {"step": "exact_match", "kind": "input", "message": "column 'answer' is null"}


def test_errors_name_the_files_line(run, rows_file, plugin):
    rows_file([{"completion": "4", "answer": "4"}] * 1500 + [{"completion": "nan", "answer": {"a": 1}}])
    assert "line 1501 holds" in run("score rows.jsonl", EXACT, status=2).err
    plugin("return float(completion)")
    assert (
        "line 1501: plugin 'mine' on backend 'sidecar' broke" in run("score rows.jsonl --plugin mine.py", status=2).err
    )


def test_settings_reach_the_plugin(run, rows_file):
    rows_file([{"completion": "3.14", "answer": "3.1416"}])
    assert run("score rows.jsonl --plugin builtin:numeric_answer --set config.tolerance=0.01 -o -").rewards == [1]


def test_an_empty_file_has_no_rows(run, write, tmp_path):
    write("rows.jsonl", "")
    assert "0 rows" in run("score rows.jsonl", EXACT, "-o out.jsonl").out
    assert (tmp_path / "out.jsonl").read_bytes() == b""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --plugin or --config"),
        ("--config run.toml --backend c", "go with --plugin"),
        (f"{EXACT} --column answer", "PLUGINS=YOURS"),
        (f"{EXACT} --set timout=1", "did you mean 'timeout'"),
        (f"{EXACT} --label lable", "did you mean 'label'"),
        (f"{EXACT} --label prompt", "line 1: --label needs true or false"),
        (f"{EXACT} -o out.csv", "JSON Lines"),
        (f"{EXACT} -o no/out.jsonl", "cannot write 'no/out.jsonl'"),
    ],
)
def test_wrong_options(run, options, message):
    assert message in run("score", CAPITALS, *filter(None, [options]), status=2).err


def test_a_json_number_is_read_as_it_is_spelled(run, write):
    numbers = ["3.10", "0.12345678901234567891", "72.0"]
    write("rows.jsonl", "".join(f'{{"completion": "{n}", "answer": {n}, "deep": {{"gold": {n}}}}}\n' for n in numbers))
    for column in ("answer", "deep.gold"):
        assert run(f"score rows.jsonl --plugin builtin:exact_match --column answer={column} -o -").rewards == [1, 1, 1]


def test_an_empty_cell_opens_an_unless_gate(run, write):
    write("rows.csv", "completion,answer,human\n4,4,\n4,4,0\n")
    assert run("score rows.csv --plugin builtin:exact_match --set unless=human -o -").rewards == [1, None]


def test_a_stray_quote_does_not_merge_the_rows_of_a_tsv(run, write):
    write("rows.tsv", 'completion\tanswer\n"so 1\t1\n2\t2\n3"\t3\n')
    assert "line 2: a cell starts with" in run("score rows.tsv --plugin builtin:numeric_answer", status=2).err


def test_groups_are_what_the_plugin_sees_at_any_batch_size(run, write, rows_file):
    describe = "def rewardhost_describe(): return {'reads': ['prompt'], 'group_by': 'prompt'}"
    write("mine.py", f"{describe}\ndef rewardhost_score(rows): return [rows] * rows")
    rows_file([{"prompt": [{"role": "system", "content": s}, {"role": "user", "content": "q"}]} for s in "ab"])
    assert run("score rows.jsonl --plugin mine.py --batch-size 1 -o -").rewards == [2, 2]


def test_another_spelling_does_not_get_a_private_column_journaled(run, write):
    step = '[[step]]\nname = "{}"\nplugin = "builtin:repetition"\n{}\n'
    write("run.toml", step.format("a", "journal = false") + step.format("b", 'columns.completion = "Completion"'))
    write("rows.csv", "completion\nsecret\n")
    assert "may_store" in run("score rows.csv --config run.toml --run spelling", status=2).err


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_messages_and_references_in_a_table_cell(run, tmp_path, spell):
    chat = [{"role": "user", "content": "Lyon?"}, {"role": "assistant", "content": "Paris"}]
    with open(tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([["completion", "answer"], [spell(chat), spell(["Lyon", "Paris"])], ["[{x}]", "x"]])
    assert run("score rows.csv --plugin builtin:token_f1 -o -").rewards == [1, 1]


def test_the_output_never_replaces_a_plugins_source(run, write, rows_file, plugin):
    path = plugin("return 1")
    source = path.read_text()
    write("run.toml", '[[step]]\nname = "mine"\nplugin = "mine.py"')
    rows_file([{"completion": "a"}])
    assert "choose another" in run("score rows.jsonl --config run.toml -o mine.py", status=2).err
    assert path.read_text() == source


def test_a_plugins_option_in_place_of_a_setting(run, rows_file):
    rows_file([{"completion": "4", "answer": 4}])
    assert "config.tolerance" in run("score rows.jsonl --plugin builtin:numeric_answer --set tolerance=1", status=2).err


def test_plan_points_at_a_misspelled_gate_and_at_a_refused_run(run, write):
    step = '[[step]]\nname = "{}"\nplugin = "builtin:repetition"\n{}\n'
    write("run.toml", step.format("format", "journal = false") + step.format("b", 'when = "formt"'))
    printed = run("plan --config run.toml").out
    assert "did you mean 'format'" in printed and "--run would be refused" in printed
