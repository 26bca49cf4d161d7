"""Compiling and opening C plugins."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rewardhost import LoadError
from rewardhost.backends.c import _abi, abi
from rewardhost.backends.c.compiler import build

ONE = {"completion": ["a"]}
SOURCE = """
#include "rewardhost.h"
#include "my values/value.h"
static double score(rh_row *row) { return VALUE; }
REWARDHOST_PLUGIN(plugin) {
    rh_name(plugin, "constant", "");
    rh_scores_with(plugin, score);
}
"""


@pytest.fixture
def source(write):
    write("my values/value.h", "#ifndef VALUE\n#define VALUE 1\n#endif")
    return write("constant.c", SOURCE)


def test_the_generated_declarations_are_current(tmp_path):
    abi.write(tmp_path / "_abi.py")
    assert (tmp_path / "_abi.py").read_text() == Path(_abi.__file__).read_text()


def test_the_cache_follows_includes_and_flags(host, write, source):
    first = host.load(source, backend="c")
    flagged = host.load(source, backend="c", cflags=["-DVALUE=3"])
    header = write("my values/value.h", "#define VALUE 2")
    second = host.load(source, backend="c")
    assert [handle.score(ONE).rewards for handle in (first, second, flagged)] == [[1], [2], [3]]
    assert {str(source), str(header)} < set(second.sources)


def test_a_cached_library_needs_no_compiler(host, source, write, monkeypatch):
    host.load(source, backend="c")
    monkeypatch.setenv("PATH", "")
    assert host.load(source, backend="c").score(ONE).rewards == [1]
    write("my values/value.h", "#define VALUE 2")
    with pytest.raises(LoadError, match=r"no C compiler 'cc'.*rewardhost build"):
        host.load(source, backend="c")


@pytest.mark.parametrize("backend", ["c", "sidecar"])
def test_a_rebuilt_library_runs_its_new_code(host, source, tmp_path, backend):
    handles = []
    for value in (5, 6):
        shutil.copyfile(build(str(source), [f"-DVALUE={value}"]).library, tmp_path / "libmine.so")
        handles.append(host.load(tmp_path / "libmine.so", backend=backend))
    assert [handle.score(ONE).rewards for handle in handles] == [[5], [6]]


@pytest.mark.parametrize("backend", ["c", "sidecar"])
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("bad.c", "int f(void) { return oops; }", "(?s)compilation failed.*oops"),
        ("bad.c", '#include "absent.h"', "absent.h"),
        ("bad.c", "void gone(void); __attribute__((constructor)) void f(void) { gone(); }", "undefined symbol: gone"),
        ("bad.so", "no library", "does not open"),
    ],
)
def test_errors_while_loading(host, write, backend, name, text, message):
    with pytest.raises(LoadError, match=message):
        host.load(write(name, text), backend=backend)


def test_eight_ranks_compile_at_once(source, tmp_path):
    script = "import sys, rewardhost; rewardhost.PluginHost().load(sys.argv[1], backend='c')"
    env = {**os.environ, "REWARDHOST_CACHE_DIR": str(tmp_path / "new")}
    ranks = [subprocess.Popen([sys.executable, "-c", script, source], env=env) for _ in range(8)]
    assert [rank.wait() for rank in ranks] == [0] * 8
    assert sorted(path.suffix for path in (tmp_path / "new" / "libraries").iterdir()) == [".json", ".so"]


def test_workers_run_at_the_same_time(host, write):
    meeting = """
        #include <unistd.h>
        #include "rewardhost.h"
        static _Atomic int arrived;
        static double score(rh_row *row) {
            arrived++;
            for (int wait = 0; arrived < 3 && wait < 10000; wait++) usleep(1000);
            return arrived;
        }
        REWARDHOST_PLUGIN(plugin) { rh_name(plugin, "meeting", ""); rh_scores_with(plugin, score); }
    """
    handle = host.load(write("meeting.c", meeting), backend="c", workers=3)
    assert handle.score({"completion": ["a"] * 3}).rewards == [3, 3, 3]
