"""Honest programs behave as under `python main.py`, which is the oracle here."""

import asyncio
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import alive, eventually

from rewardhost.sandbox import Sandbox, SandboxError

STDIN = "3 4\r\né\n"
PROGRAMS = {
    "input": "print(repr(input()), input())",
    "end of input": "input(); input(); input()",
    "buffer": "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1][:1] + b'!')",
    "open(0)": "print(open(0).read().split())",
    "the size of stdin": "import os; os.write(1, os.read(0, os.fstat(0).st_size))",
    "mapped stdin": "import mmap; print(mmap.mmap(0, 0, access=mmap.ACCESS_READ).readline())",
    "/dev/stdin": "print(open('/dev/stdin').readline(), file=open('/dev/stdout', 'w'))",
    "a file left open": "out = open(1, 'w'); out.write('late')\ndef cycle(): pass",
    "a wrapped stdout": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('wrapped')",
    "a closed stdout": "import sys; print('first'); sys.stdout.close()",
    "exit()": "print(1); exit(); print(2)",
    "quit(3)": "print(1); quit(3)",
    "exit with words": "import sys; sys.exit('why')",
    "os._exit": "import os; print(1, flush=True); print(2); os._exit(0)",
    "abort": "import os; os.abort()",
    "a syntax error": "print(1)\nprint(",
    "atexit": "import atexit; atexit.register(print, 'last'); print('first')",
    "a finaliser": "class A:\n    def __del__(self): print('gone')\na = A()",
    "a thread": "import threading, time\nthreading.Thread(target=lambda: time.sleep(0.05) or print('late')).start()",
    "a thread that fails": "import threading; threading.Thread(target=lambda: 1 / 0).start()",
    "a daemon": "import threading, time; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
    "a pool": "from concurrent.futures import ThreadPoolExecutor as P; pool = P(4); pool.submit(print, 'pooled')",
    "asyncio": "import asyncio; print(asyncio.run(asyncio.wait_for(asyncio.to_thread(len, 'ab'), 5)))",
    "deep recursion": "import sys; sys.setrecursionlimit(10**6)\nf = lambda n: n and f(n - 1) + 1\nprint(f(500_000))",
    "deep recursion in C": """
import functools, sys, threading
sys.setrecursionlimit(10**6); threading.stack_size(2**30)
f = functools.cache(lambda n: n and f(n - 1) + 1)
threading.Thread(target=lambda: print(f(100_000))).start()
""",
    "a raised stack": "import resource as r; r.setrlimit(r.RLIMIT_STACK, (r.getrlimit(r.RLIMIT_STACK)[1],) * 2)",
    "endless recursion": "def f(): f()\nf()",
    "nearly a thousand frames": "f = lambda n: n and f(n - 1) + 1\nprint(f(990))",
    "huge integers": "print(len(str(7**20_000)), int('9' * 5000) % 7)",
    "__main__": "import pickle\nclass A: pass\nif __name__ == '__main__': print(type(pickle.loads(pickle.dumps(A()))))",
    "an alarm": "import signal; signal.signal(14, lambda *_: exit(4)); signal.setitimer(0, 0.01); signal.pause()",
    "files": """
import os, pathlib, shutil, sqlite3, tempfile
os.makedirs('a/b'); pathlib.Path('a/b/m.py').write_text('x = 5')
shutil.copyfile('a/b/m.py', 'n'); os.rename('n', 'm.py')
import m
with tempfile.TemporaryFile() as f, tempfile.TemporaryDirectory(): f.write(b'x')
print(m.x, sqlite3.connect('db').execute('create table t (x)').fetchall()); shutil.rmtree('a')
""",
    "libraries": "import bz2, ctypes, hashlib, ssl, uuid, zlib; uuid.uuid4(); print(hashlib.md5().hexdigest())",
    "NumPy": "import numpy as np; print(np.linalg.inv(np.eye(2) * 2), np.fft.fft([1, 0]), np.random.rand() < 1)",
}


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_under_python(sandbox, name, tmp_path):
    (tmp_path / "main.py").write_text(PROGRAMS[name])
    (tmp_path / "stdin").write_bytes(STDIN.encode())
    command = [sys.executable, "-E", "-X", "utf8", "-X", "int_max_str_digits=0", "main.py"]
    with open(tmp_path / "stdin") as stdin:
        plain = subprocess.run(command, cwd=tmp_path, stdin=stdin, capture_output=True, timeout=60)
    result = sandbox.run(PROGRAMS[name], STDIN)
    assert (result.stdout, result.exit_code) == (plain.stdout.decode(), plain.returncode)
    assert result.status == ("error" if plain.returncode else "ok")
    assert result.stderr.splitlines()[-1:] == plain.stderr.decode().splitlines()[-1:]


def test_a_traceback_shows_only_the_program(sandbox):
    lines = sandbox.run("x = 0\n1 / x").stderr.splitlines()
    assert [line.strip() for line in lines[1:3]] == ['File "main.py", line 2, in <module>', "1 / x"]


def test_megabytes_go_in_and_out(sandbox):
    text = "0123456789\n" * 2**20
    assert sandbox.run("import sys; sys.stdout.write(sys.stdin.read())", text).stdout == text


def test_runs_share_nothing(sandbox):
    program = "import math, os; print(hasattr(math, 'x'), os.listdir(), os.stat('.').st_mtime); math.x = open('f', 'w')"
    assert {sandbox.run(program).stdout for _ in range(3)} == {"False [] 0.0\n"}


def test_a_loaded_program_gets_new_globals_and_descriptors(sandbox):
    with sandbox.load("print('x' in globals(), open(0).read()); x = 1") as program:
        assert [program.run(text).stdout for text in ("long input", "b")] == ["False long input\n", "False b\n"]
    with pytest.raises(ValueError, match="has ended"):
        program.run()


def test_random_is_seeded_only_on_request(sandbox):
    source = "import random; print(random.random())"
    assert sandbox.run(source).stdout != sandbox.run(source).stdout
    with sandbox.load(source, seed=1) as program:
        assert program.run().stdout == program.run().stdout


def test_packages_are_named_or_given_by_path(write):
    module = write("mine/__init__.py", "from .inner import x").parent
    write("mine/inner.py", "x = 5")
    with Sandbox(packages=["iniconfig", module]) as sandbox:
        assert sandbox.run("import iniconfig, mine; print(mine.x)").stdout == "5\n"
        assert "No module named 'numpy'" in sandbox.run("import numpy").stderr


def test_many_callers(sandbox):
    async def all_at_once():
        return await asyncio.gather(*(sandbox.arun("print(int(input()) ** 2)", str(n)) for n in range(30)))

    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(sandbox.run, ["print(int(input()) ** 2)"] * 30, map(str, range(30))))
    for results in (threaded, asyncio.run(all_at_once())):
        assert [int(result.stdout) for result in results] == [n**2 for n in range(30)]


def test_cancelling_ends_the_program(tmp_path, monkeypatch):
    async def cancel(sandbox):
        task = asyncio.create_task(sandbox.arun("import os\nopen(str(os.getpid()), 'w')\nwhile True: pass"))
        [file] = await asyncio.to_thread(eventually, lambda: list(tmp_path.glob("*/*")))
        task.cancel()
        return file.name

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Sandbox(time_limit=60) as sandbox:
        pid = asyncio.run(cancel(sandbox))
        eventually(lambda: not alive(pid))


def test_a_fork_of_the_caller_gets_servers_of_its_own(sandbox):
    program = "import os; print(os.getppid())"
    server = sandbox.run(program).stdout
    if not (pid := os.fork()):
        try:
            is_own = sandbox.run(program).stdout not in ("", server)
            sandbox.close()
            os._exit(0 if is_own else 1)
        finally:
            os._exit(2)
    assert os.waitpid(pid, 0)[1] == 0
    assert sandbox.run(program).stdout == server


def test_a_closed_sandbox_says_so():
    with Sandbox() as sandbox:
        pass
    with pytest.raises(SandboxError, match="closed"):
        sandbox.run("")
    with pytest.raises(SandboxError, match="closed"):
        asyncio.run(sandbox.arun(""))
