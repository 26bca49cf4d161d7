"""Each format gives the rows that were written, wherever the pieces are cut, or an error that names the line."""

import csv
import datetime
import decimal
import gzip
import io
import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import Fault, Scores
from rewardhost.data import text
from rewardhost.data.output import render
from rewardhost.data.readers import DataFile
from rewardhost.data.rows import DataError, Rows

# No low surrogates: after a high one, JSON would read the two as a pair.
TEXT = st.text(st.characters() | st.sampled_from('\ud83d"\\\n\r,;]} '), max_size=8).filter(
    lambda text: not any("\udc00" <= character <= "\udfff" for character in text)
)
NAMES = TEXT | st.sampled_from(["reward", "fault", "input.reward", "step"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**40) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)
ROWS = st.lists(st.dictionaries(NAMES, VALUES, max_size=4), min_size=1, max_size=5)
PIECES = st.sampled_from([4, 7, 64, 1 << 18])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("read")

    def read(name, content, piece=text.PIECE):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.MonkeyPatch.context() as patch, DataFile(str(folder / name)) as file:
            patch.setattr(text, "PIECE", piece)
            return Rows.join(list(file) or [Rows([], [])])

    return read


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def finite(value):
    return json.loads(json.dumps(value), parse_constant=lambda name: None)


def written(rows, **columns):
    scores = Scores([1.0] * len(rows), columns)
    return render(rows, scores, set().union(*rows.values)).decode().split("\n")[:-1]


@given(ROWS, PIECES, st.sampled_from(["\n", "\r\n", " \n\n"]), st.booleans())
def test_json_lines(read, rows, piece, ending, zipped):
    content = ending.join(map(json.dumps, rows)).encode()
    got = read("rows.jsonl", gzip.compress(content) if zipped else content, piece)
    assert json.dumps(got.values) == json.dumps(rows)
    assert list(map(strictly, got.lines)) == finite(rows)
    assert list(got.places) == [1 + index * ending.count("\n") for index in range(len(rows))]


@given(ROWS, PIECES, st.sampled_from([None, 0, 2]))
def test_json_arrays(read, rows, piece, indent):
    content = json.dumps(rows, indent=indent)
    got = read("rows.json", content, piece)
    assert json.dumps(got.values) == json.dumps(rows)
    assert list(map(strictly, got.lines)) == finite(rows)
    assert all("{" in content.split("\n")[place - 1] for place in got.places)


CELLS = st.text(st.characters(codec="utf-8") | st.sampled_from('",;\t\r\n '), max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS).filter(any), max_size=5), PIECES, st.sampled_from(",;\t|"), st.booleans())
def test_tables(read, rows, piece, delimiter, quote_all):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=int(quote_all)).writerows([("completion", "answer"), *rows])
    assert [tuple(row.values()) for row in read("rows.csv", content.getvalue(), piece).values] == rows


@given(ROWS, st.data())
def test_output_is_valid_json_that_loses_no_value(read, rows, data):
    added = data.draw(st.lists(VALUES, min_size=len(rows), max_size=len(rows)))
    lines = written(read("rows.jsonl", "\n".join(map(json.dumps, rows))), step=added)
    for line, row, value in zip(lines, finite(rows), finite(added), strict=True):
        *kept, reward, step, fault = strictly(line).items()
        assert [reward, step, fault] == [("reward", 1.0), ("step", value), ("fault", None)]
        assert [value for _, value in kept] == list(row.values())
        assert [name.replace("input.", "") for name, _ in kept] == [name.replace("input.", "") for name in row]


@pytest.mark.parametrize("more", ["", ', "reward": 0', ', "x": NaN', ', "x": "\\ud83d", "fault": 1'])
@pytest.mark.parametrize("form", ["{}", "[{}]"])
def test_numbers_keep_their_spelling(read, form, more):
    row = '{"a": 3.10, "b": [1e400, 0.12345678901234567890123], "c": 123456789012345678901234567890' + more + "}"
    [line] = written(read("rows.json", form.format(row)))
    assert '"a":3.10,"b":[1e400,0.12345678901234567890123],"c":123456789012345678901234567890' in line.replace(" ", "")


def test_a_taken_name_goes_behind_as_many_prefixes_as_it_needs(read):
    [line] = written(read("rows.csv", "reward,input.reward\na,b\n"))
    assert strictly(line) == {"input.input.reward": "a", "input.reward": "b", "reward": 1.0, "fault": None}


def test_every_fault_of_a_row_is_written():
    faults = [Fault(0, "timeout", "slow", "a"), Fault(0, "raised", "oops", "b")]
    fault = strictly(render(Rows([1], [{}]), Scores([None], {}, faults), set()))["fault"]
    also = [{"step": "b", "kind": "raised", "message": "oops"}]
    assert fault == {"step": "a", "kind": "timeout", "message": "slow", "also": also}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'a,b\n007,"1,200"\n'),
        ("a.csv", '\ufeff\r\na,b\r\n\r\n,\r\n007,"1,200"\r\n'),
        ("a.csv", 'a,b\r007,"1,200"\r'),
        ("a.csv", 'a, b\n007, "1,200"'),
        ("a.CSV", "a;b\n007;1,200\na;b\n"),
        ("a.tsv", "a\tb\n007\t1,200\n"),
        ("a.tsv", "a;b\n007;1,200\n"),
        ("a.csv.gz", gzip.compress(b"a;b\n007;1,200\n", mtime=0)),
        ("a.jsonl", '\ufeff\n{"a": "007", "b": "1,200"} \r\n\r\n'),
        ("a.json", '\ufeff [\r\n{"a": "007",\r\n "b": "1,200"}\r\n]\r\n'),
    ],
)
def test_files_as_people_save_them(read, name, content):
    assert read(name, content).values == [{"a": "007", "b": "1,200"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"a": 1}\n\n{"a": }\n', "line 3: this is not JSON"),
        ("a.jsonl", '{"a": 1}\n{"a": 1} {"a": 2}\n', "line 2: this is not JSON"),
        ("a.jsonl", '{"a": 1}\n"text"\n', "line 2: a row should be a JSON object"),
        ("a.jsonl", b'{"a": 1}\n{"a": "caf\xe9"}\n', "line 2: this is not UTF-8"),
        ("a.jsonl", '{"a": 1}'.encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, "line 1: this row is nested too deeply"),
        ("a.jsonl", '{"a": ' + "1" * 5000 + "}", "line 1: an integer has more than 4300 digits"),
        ("a.txt", "a,b\n1,2\n", "give --format"),
        ("a.json", '[{"a": 1},\n{"a": 2}\n{"a": 3}]', "line 2: this is not JSON: expecting ',' or ']'"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "line 2: this is not JSON"),
        ("a.json", '[{"a": 1}]\n[{"a": 2}]', "goes on after"),
        ("a.json", "[1]", "line 1: a row should be a JSON object"),
        ("a.csv", "My results\na,b\n1,2\n", "If line 1, 'My results', is a title"),
        ("a.csv", "sep=,\na,b,c\n1,2,3\n", "If line 1, 'sep=', is a title"),
        ("a.csv", 'a,b\n"x\ny",2\n1,2,3\n', "line 4: this row has 3 cells"),
        ("a.csv", 'a,b\n1,2\n"open,2\n3,4\n', "line 3: this row's quotes do not pair up"),
        ("a.csv", "a,a\n1,2\n", "'a' 2 times"),
        ("a.csv", b"a,b\n1,2\ncaf\xe9,2\n", "line 3: this is not UTF-8"),
        ("a.jsonl.gz", gzip.compress(b'{"a": 1}\n', mtime=0)[:-9], "ended before"),
        ("a.xlsx", "PK", "save it as CSV"),
        ("a.parquet", "a,b\n", "cannot be read as Parquet"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "form"), [("a.jsonl", '{}\n{"a": "%s"}'), ("a.json", '[{},\n{"a": "%s"}]'), ("a.csv", "a\n%s")]
)
def test_a_row_past_the_limit_is_refused(read, monkeypatch, name, form):
    monkeypatch.setattr(text, "LONGEST_ROW", 1000)
    with pytest.raises(DataError, match="line 2: this row is longer than the limit"):
        read(name, form % ("x" * 10_000), piece=64)
    csv.field_size_limit(1 << 17)


def test_parquet_values_arrive_as_they_were_meant(read):
    narrow = pa.struct([("gold", pa.float32()), ("all", pa.list_(pa.float32()))])
    columns = {
        "model": pa.array([{"gold": 0.1, "all": [0.7]}, None], narrow),
        "price": [decimal.Decimal("3.10"), None],
        "day": [datetime.date(2024, 2, 1), None],
        "at": pa.array([1, None], pa.timestamp("ns")),
        "id": [2**63 - 1, None],
        "loss": [float("nan"), None],
    }
    pq.write_table(pa.table(columns), content := io.BytesIO())
    first, second = written(read("a.parquet", content.getvalue()))
    assert first.startswith(
        '{"model":{"gold":0.1,"all":[0.7]},"price":3.10,"day":"2024-02-01","at":"1970-01-01 00:00:00.000000001",'
        '"id":9223372036854775807,"loss":null,'
    )
    assert strictly(second) == {**dict.fromkeys(columns), "reward": 1.0, "fault": None}


def test_without_pyarrow_the_error_says_how_to_install_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "rewardhost.data.arrow", raising=False)
    with pytest.raises(DataError, match=r'pip install "\.\[tables\]"'):
        read("a.parquet", "")
