"""What a program cannot do, as root and as another user, and that it can with containment off."""

import json
import os
import runpy
import sysconfig
from functools import cache
from pathlib import Path

import pytest
from users import USERS, run_as

from rewardhost import LoadError
from rewardhost.sandbox import Sandbox

SCRIPT = Path(__file__).with_name("guards.py")
GUARDS = runpy.run_path(SCRIPT)


@cache
def report(user):
    return json.loads(run_as(user, SCRIPT.read_text()))


@pytest.mark.parametrize(
    ("user", "attempt"),
    [*((user, name) for user in USERS for name in GUARDS["ATTEMPTS"]), *(("root", name) for name in GUARDS["AS_ROOT"])],
)
def test_a_program_cannot(user, attempt):
    assert report(user)["open"]["outcomes"][attempt] == "done"
    assert report(user)["contained"]["outcomes"][attempt].startswith(("PermissionError", "OSError", "RuntimeError"))


@pytest.mark.parametrize("user", USERS)
def test_no_attempt_reaches_its_target(user):
    assert report(user)["open"]["harm"] == {"files": True, "listeners": True, "process": True}
    assert report(user)["contained"]["harm"] == {"files": False, "listeners": False, "process": False}


@pytest.mark.parametrize("contained", [True, False])
def test_site_packages_is_hidden_even_below_the_standard_library(contained):
    folders = {sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")}
    programs = [f"import os; os.listdir({folder!r})" for folder in folders] + [f"open({pytest.__file__!r})"]
    with Sandbox(contained=contained) as sandbox:
        assert {sandbox.run(program).status for program in programs} == {"error" if contained else "ok"}
        assert "No module named 'pytest'" in sandbox.run("import pytest").stderr


def test_nothing_of_the_host_is_inherited(monkeypatch, tmp_path):
    monkeypatch.setenv("API_KEY", "secret")
    files = [(tmp_path / "file").open("w") for _ in range(200)]  # which also pushes the sandbox's own descriptors up
    for file in files:
        os.set_inheritable(file.fileno(), True)
    with Sandbox() as sandbox, sandbox.load("import os; print(os.environ)") as program:
        assert "secret" not in program.run().stdout
        folder = Path(f"/proc/{program.process.pid}")
        assert b"secret" not in (folder / "environ").read_bytes()
        targets = [os.readlink(fd).partition(":")[0] for fd in (folder / "fd").iterdir()]
        assert sorted(targets) == ["/memfd"] * 6 + ["socket"]
        status = dict(line.split(":\t", 1) for line in (folder / "status").read_text().splitlines() if ":\t" in line)
        assert (int(status["CapEff"], 16), int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, 0, "1")
    for file in files:
        file.close()


def test_no_program_is_in_the_memory_of_the_next():
    with Sandbox() as sandbox:
        sandbox.run("print(input(), 'needle in the code')", "needle in the input")
        with sandbox.load("haystack = 'the next program'") as program:
            program.run()
            memory = memory_of(program.process.pid)
    assert b"the next program" in memory and b"needle in the" not in memory


def memory_of(pid):
    found = bytearray()
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for span, rights, *_ in map(str.split, maps):
            if rights.startswith("rw"):
                start, end = (int(address, 16) for address in span.split("-"))
                found += os.pread(memory.fileno(), end - start, start)
    return found


WITHOUT = """
import ctypes, errno, sys
from rewardhost import LoadError
from rewardhost.sandbox import Sandbox

library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))
library.seccomp_rule_add(context, 0x50000 | errno.ENOSYS, library.seccomp_syscall_resolve_name(sys.argv[1].encode()), 0)
assert library.seccomp_load(context) == 0
try:
    Sandbox()
except LoadError as error:
    print(error)
print(Sandbox(contained=False).run("print('uncontained')").stdout)
"""


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("landlock_create_ruleset", "Landlock is missing"),
        ("landlock_restrict_self", "Landlock refuses to confine"),
        ("seccomp", "seccomp"),
    ],
)
def test_a_kernel_that_lacks_a_guard_is_refused(call, named):
    """A filter of the test's own makes the call fail as it would on such a kernel."""
    refusal, fallback = run_as("another user", WITHOUT, call).strip().split("\n")
    assert named in refusal and "`contained`" in refusal
    assert fallback == "uncontained"


def test_a_missing_libseccomp_is_named(monkeypatch):
    from rewardhost.sandbox import syscalls

    monkeypatch.setattr(syscalls, "_LIBRARY", "libseccomp.so.absent")
    syscalls.filters.cache_clear()
    with pytest.raises(LoadError, match="install libseccomp2"):
        Sandbox()
