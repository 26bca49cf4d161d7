import json
import subprocess
import sys
from dataclasses import dataclass

import pytest


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line, parse_constant=pytest.fail) for line in self.out.split("\n")[:-1]]

    @property
    def rewards(self):
        return [row["reward"] for row in self.rows]

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def start(tmp_path):
    """Starts the command in tmp_path. Arguments are split at spaces, unless they are paths."""
    started = []

    def start(*arguments, **options):
        words = [word for one in arguments for word in (one.split(" ") if isinstance(one, str) else [one])]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "rewardhost.cli", *words]
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    def run(*arguments, status=0, stdin=None):
        process = start(*arguments)
        out, err = process.communicate(stdin, timeout=120)
        assert process.returncode == status, err.decode()
        assert b"rewardhost/cli" not in err and b"/cli/commands.py" not in err, "a traceback of the command's own"
        return Done(status, out.decode(), err.decode())

    return run


@pytest.fixture
def rows_file(write):
    return lambda rows, name="rows.jsonl": write(name, "".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def plugin(write):
    """Writes mine.py, a per-row reward with these lines as its body."""

    def plugin(*body, parameters="completion: str"):
        head = f"import os, pathlib, time\nfrom rewardhost import reward\n@reward\ndef score({parameters}):\n    "
        return write("mine.py", head + "\n    ".join(body))

    return plugin
