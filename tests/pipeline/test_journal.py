import contextlib
import gzip
import itertools
import multiprocessing
import os
import random
import resource
import sqlite3
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import ConfigError, Fault, Scores
from rewardhost.journal import run_files
from rewardhost.journal.file import Key, uppermost
from rewardhost.pipeline import JournalError, Pipeline, Step, delete_run, replay, run_info, runs

FIXTURES = Path(__file__).parent / "fixtures"
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def pipeline(run="r"):
    return Pipeline([Step("a", "builtin:exact_match")], run=run)


def batch(number, rows=4):
    return {"completion": [f"{number} {row} " * 20 for row in range(rows)], "answer": [f"{number} 1 " * 20] * rows}


def record(run="r", batches=3, rows=4):
    with pipeline(run) as recording:
        return [recording.score(batch(number, rows)) for number in range(batches)]


def in_children(*targets):
    children = [FORK.Process(target=target) for target in targets]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


def test_a_run_is_one_file_that_only_its_owner_can_read(runs_folder):
    with pipeline() as recording:
        recording.score(batch(0))
        assert {stat.S_IMODE(path.stat().st_mode) for path in runs_folder.iterdir()} == {0o600}
        assert run_info("r").rows == 4
    assert [path.name for path in runs_folder.iterdir()] == ["r.sqlite"]


def test_runs_are_listed_and_deleted(runs_folder):
    assert runs() == []
    record("first.1"), record("second", batches=1)
    (runs_folder / "broken.sqlite").write_text("not a database, but long enough to be read as one" * 9)
    found = {info.id: (info.kind, info.steps, info.rows, info.problem is None) for info in runs()}
    assert found == {
        "first.1": ("pipeline", ("a",), 12, True),
        "second": ("pipeline", ("a",), 4, True),
        "broken": (None, (), 0, False),
    }
    delete_run("broken"), delete_run("second")
    assert [path.name for path in runs_folder.iterdir()] == ["first.1.sqlite"]
    for use in (run_info, replay, delete_run):
        with pytest.raises(JournalError, match=r"no run 'first' \(did you mean 'first\.1'\?\)"):
            use("first")


@pytest.mark.parametrize("run", ["", "../up", "a/b", ".hidden", "-o", "a\n", "x" * 129, 7])
def test_a_run_id_is_a_plain_name(run):
    for use in (pipeline, replay, delete_run):
        with pytest.raises(ConfigError, match="a run id is"):
            use(run)


def test_a_second_writer_is_refused():
    with pipeline() as first:
        for use in (pipeline, delete_run):
            with pytest.raises(JournalError, match="being written by another"):
                use("r")

        def child():
            with pytest.raises(JournalError, match="being written by another"):
                pipeline()
            with pytest.raises(JournalError, match="forked"):
                first.score(batch(1))
            first.close()

        scores = [first.score(batch(0))]
        assert in_children(child) == [0]
        scores.append(first.score(batch(1)))
        with pytest.raises(JournalError, match="being written by another"):
            pipeline()
    assert [one.scores for one in replay("r")] == scores == record(batches=2)


def test_eight_processes_journal_their_own_runs_at_once():
    assert in_children(*(lambda n=n: record(f"rank{n}", batches=20) for n in range(8))) == [0] * 8
    assert [info.rows for info in runs()] == [80] * 8


def test_a_full_disk_is_a_clear_error_and_the_run_resumes():
    pipeline().close()

    def child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with pytest.raises(JournalError, match="Is the disk full"):
            record(batches=50, rows=200)

    assert in_children(child) == [0]
    assert 0 < run_info("r").rows < 50 * 200
    assert record(batches=50, rows=200) == [one.scores for one in replay("r")]


def test_a_cache_that_cannot_be_made_is_a_clear_error(runs_folder):
    runs_folder.write_text("a file in the way")
    with pytest.raises(JournalError, match="REWARDHOST_CACHE_DIR"):
        pipeline()


def test_damage_anywhere_is_an_error_or_harmless():
    record(batches=5)
    path, expected = run_info("r").path, list(replay("r"))
    whole = path.read_bytes()
    chance = random.Random(0)
    used = [at for at, byte in enumerate(whole) if byte]
    pages = {at // 2**15: [] for at in used}
    for at in used:
        pages[at // 2**15].append(at)
    damaged = [whole[:size] for size in (50, 2**15, len(whole) - 2**15)]
    for at in (at for page in pages.values() for at in chance.sample(page, min(len(page), 100))):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
    noticed = 0
    for content in damaged:
        path.write_bytes(content)
        try:
            assert list(replay("r")) == expected
        except JournalError:
            noticed += 1
    assert noticed > len(damaged) / 2


def test_resume_refuses_a_damaged_record():
    record()
    path = run_info("r").path
    path.write_bytes(path.read_bytes().replace(b"1 3 1 3", b"1 3 1 4", 1))
    with pytest.raises(JournalError, match="damaged: a record does not match its checksum"):
        record()


@pytest.mark.parametrize(
    ("statement", "words"),
    [("PRAGMA user_version = 2", "format 2.*upgrade"), ("PRAGMA application_id = 1", "not a rewardhost journal")],
)
def test_a_newer_or_foreign_file_is_refused_and_left_alone(statement, words):
    record()
    path = run_info("r").path
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute(statement)
    before = path.read_bytes()
    for use in (pipeline, replay):
        with pytest.raises(JournalError, match=words):
            use("r")
    assert path.read_bytes() == before


def test_version_1_replays_and_resumes(runs_folder):
    runs_folder.mkdir()
    for packed in FIXTURES.glob("*.sqlite.gz"):
        (runs_folder / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    (stored,) = replay("pipeline-v1")
    assert stored.inputs == {"x": [0, 1, None]}
    assert stored.scores == Scores(
        [0.0, 3.0, -1.0],
        {"a": [0.0, 1.0, -1.0], "a.word": ["é", "é", None], "b": [None, 1.0, None], "b.word": [None, "é", None]},
        [Fault(2, "input", "column 'x' is null", "a")],
    )
    with Pipeline.from_config(FIXTURES / "v1.toml", run="pipeline-v1") as resumed:
        assert resumed.score(stored.inputs) == stored.scores
    with Pipeline([Step("a", FIXTURES / "v1.c", backend="c")], run="c-v1") as resumed:
        assert resumed.score({"x": [1, 2, 3]}).rewards == [2, 4, 6]
    assert [batch.scores.rewards for batch in replay("c-v1")] == [[2, 4, 6]]
    (trajectory,) = replay("rollout-v1")
    assert ([turn.action for turn in trajectory.turns], trajectory.reward, trajectory.stopped_by) == (
        ["1", "3"],
        2.0,
        "talk",
    )


def test_a_disk_is_local_only_if_its_own_mount_is(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text(
        "/dev/a / ext4 rw 0 0\nserver:/ /shared\\040home nfs4 rw 0 0\ntmpfs /shared\\040home/tmp tmpfs rw 0 0\n"
    )
    places = ["/var/r", "/shared home/me/r", "/shared home/tmp/r", "/shared home2/r"]
    assert [run_files.is_local(Path(place), mounts) for place in places] == [True, False, True, True]
    assert not run_files.is_local(tmp_path, tmp_path / "no such table")


def test_a_network_disk_gets_no_write_ahead_log(runs_folder, monkeypatch):
    first = record(batches=1)
    monkeypatch.setattr(run_files, "is_local", lambda path: False)
    with pipeline() as recording:
        scores = [recording.score(batch(number)) for number in range(2)]
        assert sorted(os.listdir(runs_folder)) == ["r.lock", "r.sqlite"]
        assert [one.scores for one in replay("r")] == scores and scores[:1] == first


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 9))), st.integers(0, 20), st.integers(0, 30))
def test_the_newest_effect_shows_for_each_row(ranges, start, stop):
    keys = [Key(number, 0, first, first + size) for number, (first, size) in enumerate(ranges)]
    painted = {row: key for key in keys for row in range(max(key.start, start), min(key.stop, stop))}
    spans = uppermost(sorted(keys, key=lambda key: key.start), start, stop)
    assert [(row, span.key) for span in spans for row in range(span.start, span.stop)] == sorted(painted.items())
    assert all(one.key != following.key for one, following in itertools.pairwise(spans))
