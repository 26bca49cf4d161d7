"""The command as a process: its output file, its pipes, its terminal and its signals."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from support import alive, eventually

EXACT = "--plugin builtin:exact_match"
ROW = {"completion": "4", "answer": "4"}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rewardhost.cli", "score", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"pydantic", "msgspec", "msgpack", "tqdm", "cffi", "pluggy"}


def test_a_bad_line_leaves_the_old_output(run, rows_file, write, tmp_path):
    with rows_file([ROW] * 20_000).open("a") as file:
        file.write("{oops\n")
    old = write("out.jsonl", "old")
    assert "rows.jsonl, line 20001" in run("score rows.jsonl", EXACT, "-o out.jsonl", status=2).err
    assert old.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["out.jsonl", "rows.jsonl"]


def test_a_private_output_stays_private(run, rows_file, write):
    rows_file([ROW])
    (out := write("out.jsonl", "old")).chmod(0o600)
    run("score rows.jsonl", EXACT, "-o out.jsonl")
    assert '"reward":1.0' in out.read_text()
    assert out.stat().st_mode & 0o777 == 0o600


def test_the_output_is_never_an_input(run, start, rows_file, plugin, tmp_path):
    rows, code = rows_file([ROW]), plugin("return 1")
    before = rows.read_bytes(), code.read_bytes()
    (tmp_path / "link.jsonl").symlink_to(rows)
    for output in ("./rows.jsonl", "link.jsonl", "mine.py"):
        assert "this command reads" in run(f"score rows.jsonl --plugin mine.py -o {output}", status=2).err
    with rows.open("rb") as stdin, rows.open("ab") as stdout:
        assert start("score -", EXACT, "-o rows.jsonl", stdin=stdin).wait() == 2
        assert start("score rows.jsonl", EXACT, "-o -", stdout=stdout).wait() == 2
    assert (rows.read_bytes(), code.read_bytes()) == before


def test_head_ends_it_quietly(start, rows_file):
    rows_file([ROW] * 50_000)
    process = start("score rows.jsonl", EXACT, "--backend sidecar -o -")
    assert b'"reward":1.0' in process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("backend", ["python", "sidecar"])
def test_what_a_plugin_prints_stays_out_of_the_rows(run, rows_file, plugin, backend):
    rows_file([ROW])
    plugin("print('from print')", "os.write(1, b'from write\\n')", "return 1")
    done = run(f"score rows.jsonl --plugin mine.py --backend {backend} -o -")
    assert done.rewards == [1]
    assert "from print" in done.err and "from write" in done.err


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_output_and_no_worker(start, rows_file, plugin, tmp_path, stop, status):
    rows_file([ROW] * 5 + [{"completion": "hang"}])
    plugin("if completion == 'hang': os.symlink(str(os.getpid()), 'pid'); time.sleep(60)", "return 1")
    process = start("score rows.jsonl --plugin mine.py -o out.jsonl --batch-size 2")
    eventually((tmp_path / "pid").is_symlink)
    process.send_signal(stop)
    assert process.wait(20) == status
    assert b"Traceback" not in process.stderr.read()
    eventually(lambda: not alive(os.readlink(tmp_path / "pid")))
    assert set(os.listdir(tmp_path)) - {"__pycache__"} == {"rows.jsonl", "mine.py", "pid"}


@pytest.fixture
def on_terminal(start):
    def on_terminal(*arguments):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        start(*arguments, stdout=theirs, stderr=theirs)
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # which is how a terminal ends
            while piece := terminal.read(4096):
                shown += piece
        return shown.decode()

    return on_terminal


def test_a_bar_shows_only_on_a_terminal(run, on_terminal, rows_file, plugin):
    rows_file([ROW] * 4)
    plugin("time.sleep(0.06)", "return 1")
    shown = on_terminal("score rows.jsonl --plugin mine.py --backend python --batch-size 2")
    assert " 50%|" in shown and "| 2/4 [" in shown
    assert run("score rows.jsonl --plugin mine.py --backend python").err == ""


def test_a_completion_never_steers_the_terminal(on_terminal, write, plugin):
    write("rows.jsonl", '{"completion": "\\u001b[2J\x9b31m"}\n')
    plugin("print(completion)", "raise ValueError(completion)")
    shown = on_terminal("score rows.jsonl --plugin mine.py -o -")
    assert "ValueError: \\x1b[2J\\x9b31m" in shown and "\\u009b31m" in shown
    assert "\x1b[2J" not in shown and "\x9b" not in shown
