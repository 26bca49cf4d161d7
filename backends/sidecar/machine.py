"""What workers take over from the process that starts them: its share of the cores, and its environment."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_MOST_DEFAULT_WORKERS = 8

# What launchers set to tell a process its place in a distributed job. A library in a worker would take that place.
_LAUNCHER_NAMES = {
    *("RANK", "LOCAL_RANK", "GROUP_RANK", "NODE_RANK", "CROSS_RANK", "ROLE_RANK", "ROLE_NAME"),
    *("WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "LOCAL_SIZE", "CROSS_SIZE"),
    *("MASTER_ADDR", "MASTER_PORT", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_NTASKS", "SLURM_NPROCS"),
}
_LAUNCHER_PREFIXES = (
    *("TORCHELASTIC_", "ACCELERATE_", "FSDP_", "PARALLELISM_CONFIG_"),
    *("OMPI_COMM_WORLD_", "PMI_", "PMIX_", "MV2_COMM_WORLD_", "MPI_LOCAL"),
)


def worker_environment(changes: Mapping[str, str | bool | None]) -> dict[str, str]:
    """Ours, without the launcher's part. In `changes`, true keeps a variable, and false or None removes it."""
    env = {
        name: value
        for name, value in os.environ.items()
        if changes.get(name, name not in _LAUNCHER_NAMES and not name.startswith(_LAUNCHER_PREFIXES))
    }
    return env | {name: value for name, value in changes.items() if isinstance(value, str)}


def default_workers(proc: Path = Path("/proc/self")) -> int:
    """This rank's share of the usable cores."""
    cores = min([len(os.sched_getaffinity(0)), *map(math.ceil, _cpu_quotas(proc))])
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = cores // max(int(ranks) if ranks.isdecimal() else 1, 1)
    return min(max(share, 1), _MOST_DEFAULT_WORKERS)


def _cpu_quotas(proc: Path) -> Iterator[float]:
    """In cores, for each cgroup above this process that has one. A container sees every core of its machine."""
    for folder in _cpu_cgroups(proc):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield quota / period


def _cpu_cgroups(proc: Path) -> Iterator[Path]:
    try:
        memberships = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (proc / "mountinfo").read_text(errors="replace").splitlines()]
    except OSError:
        return
    for _, _, _, root, mount_point, *_, kind, _, options in (mount for mount in mounts if len(mount) >= 10):
        controller = {"cgroup2": "", "cgroup": "cpu"}.get(kind)
        if controller is None or (controller and controller not in options.split(",")):
            continue
        for _, controllers, path in memberships:
            if controller in controllers.split(","):
                below = Path(path).relative_to(root) if Path(path).is_relative_to(root) else Path()
                yield from (mount_point / folder for folder in (below, *below.parents))
