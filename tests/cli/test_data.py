"""Data as people have it: shards, Arrow, saved data sets, and the output of servers."""

import csv
import gzip
import io
import json
import resource
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost.data import text
from rewardhost.data.readers import DataFile, DataSet
from rewardhost.data.rows import DataError
from rewardhost.host.paths import ABSENT, follow
from rewardhost.pipeline import Pipeline, Step

SCORE = "--plugin builtin:numeric_answer -o -"


def rows_of(*numbers):
    return [{"completion": f"It is {number}.", "answer": str(number)} for number in numbers]


def parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, content := io.BytesIO(), **options)
    return content.getvalue()


def arrow(rows, writer=pa.ipc.new_stream):
    table = pa.Table.from_pylist(rows)
    with writer(content := io.BytesIO(), table.schema) as file:
        file.write_table(table, max_chunksize=2)
    return content.getvalue()


def feather(rows):
    return arrow(rows, pa.ipc.new_file)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return save


def read(*sources, format=None):
    with DataSet(sources, format) as data:
        return [row for rows in data for row in rows.values]


@pytest.mark.parametrize("given", ["d/p2.jsonl.gz d/p9.csv d/p10.parquet d/sub/p1.arrow", "d", "d/*", "d/**/p*"])
def test_files_a_folder_or_a_pattern(run, save, given):
    save("d/p2.jsonl.gz", gzip.compress(lines(rows_of(1, 2))))
    save("d/p9.csv", b"completion,answer\nIt is 3.,3\n")
    save("d/p10.parquet", parquet(rows_of(4)))
    save("d/sub/p1.arrow", arrow(rows_of(5)))
    save("d/.hidden.jsonl", b"not data")
    done = run(f"score {given} {SCORE}")
    assert [(row["answer"], row["reward"]) for row in done.rows] == [(str(number), 1) for number in range(1, 6)]


def test_a_folder_says_what_it_leaves_out(run, save):
    for name in ("d/README.md", "d/_SUCCESS", "d/dataset_info.json", "d/b.jsonl.zst"):
        save(name, b"x")
    assert "has no data files" in run(f"score d {SCORE}", status=2).err
    save("d/a.jsonl", lines(rows_of(1)))
    assert "data file: 'd/b.jsonl.zst'\n" in run(f"score d {SCORE}").err
    assert "no file matches 'd/*.csv'" in run(f"score d/*.csv {SCORE}", status=2).err


def test_a_name_that_exists_is_no_pattern(save):
    save("a1.jsonl", lines(rows_of(1)))
    assert read(save("a[1].jsonl", lines(rows_of(2)))) == rows_of(2)


def test_errors_and_faults_name_the_file_and_its_own_line(run, save):
    save("a.jsonl", lines(rows_of(1, 2, 3)))
    save("b.jsonl", lines([*rows_of(4), {"completion": "5", "answer": ""}]))
    save("c.jsonl", lines([{"completion": True, "answer": "1"}]))
    done = run("score a.jsonl b.jsonl --plugin builtin:numeric_answer", status=1)
    assert "first at line 2 of b.jsonl" in done.out
    assert "line 1 of c.jsonl holds True" in run(f"score a.jsonl c.jsonl {SCORE}", status=2).err
    assert "this command reads" in run("score *.jsonl --plugin builtin:exact_match -o b.jsonl", status=2).err


def test_a_group_may_go_on_in_the_next_file(run, save, write):
    write(
        "size.py",
        """
        def rewardhost_describe(): return {"reads": ["answer"], "group_by": "answer"}
        def rewardhost_score(batch): return [batch["answer"].count(one) for one in batch["answer"]]
        """,
    )
    save("a.jsonl", lines(rows_of(1, 2)))
    save("b.parquet", parquet(rows_of(2, 3)))
    assert run("score a.jsonl b.parquet --plugin size.py --batch-size 1 -o -").rewards == [1, 2, 2, 1]


SHARDS = st.lists(st.lists(st.sampled_from(["", "x", "PAR1PAR1", "ARROW1"]), min_size=1, max_size=3), min_size=1)
WRITERS = {
    "plain": ("parquet", lambda rows: parquet(rows, compression=None)),
    "indexed": ("parquet", lambda rows: parquet(rows, compression=None, write_page_index=True, row_group_size=1)),
    "stream": ("arrow", arrow),
    "feather": ("arrow", feather),
}


@given(SHARDS, st.sampled_from(list(WRITERS)), st.booleans())
def test_shards_that_were_joined_lose_no_row(tmp_path_factory, texts, writer, zipped):
    format, written = WRITERS[writer]
    shards = [[{"text": one, "shard": number} for one in shard] for number, shard in enumerate(texts)]
    content = b"".join(map(written, shards))
    (path := tmp_path_factory.getbasetemp() / "joined").write_bytes(gzip.compress(content) if zipped else content)
    assert read(str(path), format=format) == [row for shard in shards for row in shard]


def test_two_parquet_shards_piped_in_together(run):
    first, second = parquet(rows_of(1, 2)), parquet(rows_of(3, 4))
    done = run(f"score - --format parquet {SCORE}", stdin=first + second)
    assert [row["answer"] for row in done.rows] == ["1", "2", "3", "4"]
    assert "cut short" in run(f"score - --format parquet {SCORE}", stdin=first[:-20] + second, status=2).err


@pytest.mark.parametrize("content", [b"", b"a,b\n", arrow(rows_of(1, 2, 3))[:-30], feather(rows_of(1))[:-9]], ids=len)
def test_a_broken_arrow_file_is_refused(save, content):
    with pytest.raises(DataError, match="cannot be read as Arrow"):
        read(save("a.arrow", content))


def test_a_saved_data_set_is_its_listed_shards(save, tmp_path):
    for split in ("train", "test"):
        save(f"d/{split}/data-0.arrow", arrow(rows_of(1)))
        save(f"d/{split}/data-1.arrow", arrow(rows_of(2)))
        save(f"d/{split}/stale.arrow", arrow(rows_of(9)))
        save(f"d/{split}/dataset_info.json", b"{}")
        save(f"d/{split}/state.json", lines([{"_data_files": [{"filename": f"data-{n}.arrow"} for n in (0, 1)]}]))
    save("d/dataset_dict.json", b'{"splits": ["train", "test"]}')
    assert read(str(tmp_path / "d/train")) == rows_of(1, 2)
    with pytest.raises(DataError, match=r"several splits.*d/test .*d/train"):
        read(str(tmp_path / "d"))


@pytest.mark.heavy
def test_what_datasets_saves(tmp_path):
    import datasets

    rows = [{**row, "info": {"gold": [index, "a"]}} for index, row in enumerate(rows_of(1, 2, 3))]
    features = {"completion": datasets.Value("string"), "answer": datasets.Value("string"), "info": datasets.Json()}
    saved = datasets.Dataset.from_list(rows, datasets.Features(features))
    datasets.DatasetDict(train=saved).save_to_disk(tmp_path / "d", num_shards={"train": 2})
    datasets.load_from_disk(tmp_path / "d").map(lambda row: {"more": 1})  # which leaves a cache beside the shards
    assert read(str(tmp_path / "d")) == rows


OUTPUTS = [("It is 4.", "stop"), ("It is 4.", "length"), ("It is 5.", "stop")]
VLLM = {"outputs": [{"text": said, "finish_reason": why} for said, why in OUTPUTS]}
CHOICES = [{"message": {"role": "assistant", "content": said}, "finish_reason": why} for said, why in OUTPUTS]


@pytest.mark.parametrize("saved_as", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("row", "options"),
    [
        (VLLM, "completion=outputs.*.text"),
        (VLLM, "completion=outputs.*.text --column truncated=outputs.*.finish_reason"),
        ({"choices": CHOICES}, "completion=choices.*.message"),
        ({"response": {"body": {"choices": CHOICES}}}, "completion=response.body.choices.*.message.content"),
        ({"body": json.dumps({"choices": CHOICES})}, "completion=body.choices.*.message"),
        ({"runs": [{"choices": CHOICES[:2]}, {"choices": CHOICES[2:]}]}, "completion=runs.*.choices.*.message"),
        ({"texts": [said for said, _ in OUTPUTS], "finish_reason": [why for _, why in OUTPUTS]}, "completion=texts"),
    ],
)
def test_the_output_of_servers(run, save, saved_as, row, options):
    rows = [{**row, "answer": "4", "right": [True, False, False]}]
    save(f"a.{saved_as}", lines(rows) if saved_as == "jsonl" else parquet(rows))
    done = run(f"score a.{saved_as} {SCORE} --column {options}" + " --label right" * ("runs" not in row))
    assert done.rewards == [1, 0, 0]
    assert "runs" in row or [row["right"] for row in done.rows] == [True, False, False]


def test_a_request_that_failed_or_gave_nothing_is_a_fault_and_no_reward(run, rows_file):
    rows_file(
        [{"r": {"choices": CHOICES[:1]}, "answer": 4}, {"r": None, "answer": 4}, {"r": {"choices": []}, "answer": 4}]
    )
    assert run(f"score rows.jsonl {SCORE} --column completion=r.choices.*.message", status=1).rewards == [1, None, None]


def test_a_completion_that_reads_like_a_list_stays_text(run, rows_file):
    rows_file([{"texts": ['["a", "b"]', '{"a": 1}'], "answer": '{"a": 1}'}])
    assert run("score rows.jsonl --plugin builtin:exact_match -o - --column completion=texts.*").rewards == [0, 1]


def test_the_hint_for_a_missing_column_goes_through_the_list(run, rows_file):
    rows_file([{**VLLM, "answer": "4"}])
    assert "--column 'completion=outputs.*.text'" in run(f"score rows.jsonl {SCORE}", status=2).err


def test_a_lone_message_is_a_chat_to_a_trainers_function(run, rows_file, write):
    write("trl_style.py", "def score(completions, **kwargs): return [len(c[0]['content']) for c in completions]")
    rows_file([{"completion": {"role": "assistant", "content": "four"}}])
    assert run("score rows.jsonl --plugin trl_style.py -o -").rewards == [4]


def test_finish_reason_in_a_table(run, write):
    write("a.csv", "completion,answer,why\nIt is 4.,4,stop\nIt is 4.,4,LENGTH\nIt is 4.,4,\n")
    assert run(f"score a.csv {SCORE} --column truncated=why").rewards == [1, 0, 1]
    write("a.csv", "completion,answer,why\nIt is 4.,4,tired\n")
    assert "line 2: column 'why'" in run(f"score a.csv {SCORE} --column truncated=why", status=2).err


@pytest.mark.parametrize(
    ("column", "path"),
    [
        (pa.array([[("gold", "3.10")]], pa.map_(pa.string(), pa.string())), "gold"),
        (pa.array([[(7, {"gold": "3.10"})]], pa.map_(pa.int8(), pa.struct({"gold": pa.string()}))), "7.gold"),
        (pa.array(['{"gold": ["3.10"]}'], pa.json_()), "gold.0"),
        (pa.array(['{"a": {"gold": 3.10}}']), "a.gold"),
    ],
)
def test_paths_into_maps_and_json_columns(run, save, column, path):
    save("a.parquet", parquet(pa.table({"completion": ["3.10"], "info": column})))
    assert run(f"score a.parquet --plugin builtin:exact_match -o - --column answer=info.{path}").rewards == [1]


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_paths_into_a_tables_cell(run, tmp_path, spell):
    with open(tmp_path / "a.csv", "w") as file:
        csv.writer(file).writerows([("completion", "info"), ("4", spell({"gold": "4"})), ("4", "{broken")])
    assert run(f"score a.csv {SCORE} --column answer=info.gold", status=1).rewards == [1, None]


def test_a_narrow_float_in_a_map_keeps_its_decimal(save):
    column = pa.array([[("gold", 0.1)]], pa.map_(pa.string(), pa.float32()))
    assert read(save("a.parquet", parquet(pa.table({"info": column})))) == [{"info": {"gold": 0.1}}]


def test_a_trainers_batch_has_the_same_paths():
    info = [json.dumps({"refs": [{"a": "x"}, {"a": "y"}]}), [("refs", [{"a": "z"}])]]
    with Pipeline([Step("same", "builtin:exact_match", columns={"answer": "info.refs.*.a"})]) as pipeline:
        assert pipeline.score({"completion": ["y", "y"], "info": info}).rewards == [1, 0]


@given(st.lists(st.lists(st.integers(), min_size=1), min_size=1), st.booleans())
def test_a_path_through_lists_gives_every_item_in_order(groups, as_text):
    value = [{"b": [{"c": number} for number in group]} for group in groups]
    value = json.dumps(value) if as_text else value
    assert follow([value], ["*", "b", "*", "c"]) == [[number for group in groups for number in group]]
    assert follow([value], ["*", "x"], ABSENT) == [ABSENT]


def test_rows_that_are_passed_over_are_counted(run, write):
    write("a.csv", "completion,answer\n4,4\n,\n\ncompletion,answer\n5,5\n")
    write("b.jsonl", '{"completion": "6", "answer": "6"}\n\n')
    command = "score a.csv b.jsonl --plugin builtin:exact_match"
    summary = run(command, "--json").json
    assert (summary["rows"], summary["passed_over"]) == (3, {"blank": 3, "header": 1})
    assert "passed over: 3 blank rows, 1 repeated header" in run(command).out


@pytest.mark.parametrize("size", [1001, 1100, 1500, 2100])
@pytest.mark.parametrize("piece", [64, 1 << 18])
def test_the_row_limit_holds_in_an_array(save, monkeypatch, size, piece):
    monkeypatch.setattr(text, "LONGEST_ROW", 1000)
    monkeypatch.setattr(text, "PIECE", piece)
    path = save("a.json", json.dumps([{"a": "x" * 900}, {"a": "x" * size}]).encode())
    with DataFile(path) as file, pytest.raises(DataError, match="longer than the limit"):
        list(file)


def small_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize(("output", "named"), [("o.jsonl", "o.jsonl"), ("o.gz", "o.gz"), ("-", "standard output")])
def test_a_failed_write_names_its_file(start, save, tmp_path, count, output, named):
    save("a.jsonl", lines(rows_of(*range(count))))
    with open("/dev/full", "wb") as full:
        command = f"score a.jsonl --plugin builtin:exact_match --backend python -o {output}"
        process = start(command, stdout=full, preexec_fn=small_disk)
        err = process.communicate()[1].decode()
    assert (process.returncode, err.startswith(f"Error: {named}: ")) == (2, True), err
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]
