"""Runs a script as root or as a user with no rights, whichever the tests themselves run as."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from support import require

import rewardhost

USERS = ["root", "another user"]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def run_as(user, script, *arguments):
    """Returns what it prints."""
    is_root = os.getuid() == 0
    require(is_root or user != "root", "the tests do not run as root")
    identity = NOBODY if is_root and user != "root" else {}
    # Root's Python and checkout may lie where nobody else can go.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copytree(Path(rewardhost.__file__).parent, Path(folder, "rewardhost"))
        Path(folder, "script.py").write_text(script)
        path = os.pathsep.join([folder, sysconfig.get_path("purelib")])
        environment = {"PYTHONPATH": path, "HOME": folder, "TMPDIR": folder, "PATH": os.defpath}
        settings = {"cwd": folder, "env": environment, "capture_output": True, "text": True, "timeout": 120, **identity}
        pythons = [sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"]
        python = next((python for python in pythons if _works(python, settings)), None)
        require(python, f"{user} can run none of {pythons} with this environment's packages")
        done = subprocess.run([python, "script.py", *arguments], **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _works(python, settings):
    try:
        return subprocess.run([python, "-c", "import msgspec"], **settings).returncode == 0
    except OSError:
        return False
