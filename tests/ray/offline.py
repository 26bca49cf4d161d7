"""Runs a command where Ray cannot reach outside the machine: `python offline.py COMMAND...`.

Even with its dashboard off, Ray asks cloud metadata addresses where it is and posts a usage report. So the
command gets Ray's switches for those, and a network namespace that has only the loopback device. It also gets a
process namespace, so that no Ray process outlives it.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

_DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_INSIDE = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def run(command, **options):
    """`subprocess.run`, cut off from the network."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # a short name, since Ray's sockets lie in it
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        Path(home, "ray").mkdir()
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env |= {**_SWITCHES, "HOME": home, "RAY_TMPDIR": home, "PATH": f"{env['PATH']}:/usr/sbin:/sbin"}
        return subprocess.run([*_DIES_WITH_US, *_UNSHARE, *_INSIDE, *map(str, command)], env=env, **options)


def cluster():
    """An empty `ray.cluster_utils.Cluster`. It refuses to make one anywhere but inside `run`."""
    devices = {name for _, name in socket.if_nameindex()}
    if devices != {"lo"} or not _SWITCHES.items() <= os.environ.items():
        raise RuntimeError(f"Ray could reach outside the machine; start this through {__file__}")
    from ray.cluster_utils import Cluster

    return Cluster()


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]).returncode)
