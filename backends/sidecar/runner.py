"""The `sidecar` backend: works out how to launch a plugin, starts its first worker, and picks a pool."""

import os
import select
import shutil
import sys
from collections import deque
from typing import Any

from rewardhost.host import forks, wire
from rewardhost.host.description import Description
from rewardhost.host.errors import CallFailed, ConfigError, LoadError
from rewardhost.host.job import Job
from rewardhost.host.options import BATCH_TIMEOUT, LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import Runner

from .async_pool import AsyncPool
from .pool import Pool
from .process import Launch, Process

_MOST_DEFAULT_WORKERS = 8

# The worker gets the host's import path. `-c` also keeps multiprocessing from importing a main module.
_BOOTSTRAP = """\
import sys
limit, sys.path[:], sys.argv[1:] = int(sys.argv[1]), sys.argv[2:], []
from rewardhost.backends.sidecar import keeper
keeper.split(limit)
from rewardhost.backends.sidecar import worker
worker.main()
"""


class _OneCall(Job):
    """A plain round trip, dressed as a job of one row so that the pools need no second path."""

    def __init__(self, method: str, payload: Any) -> None:
        self.method = method
        self.pending = deque([range(1)])
        self._payload = payload
        self.result: Any = None

    def payload(self, rows: range) -> Any:
        return self._payload

    def accept(self, rows: range, result: Any, kept: int | None = None) -> None:
        self.result = result

    def fail(self, rows: range, kind: Any, message: str) -> bool:
        raise CallFailed(kind, message)

    def placed(self, breach: Any, rows: range) -> Any:
        return breach


class SidecarRunner(Runner):
    languages = frozenset({"python", "c", "command"})
    settings = frozenset(
        {"workers", "concurrency", "timeout", "start_timeout", "memory_limit", "max_frame", "env", "cflags"}
    )

    def __init__(self, plugin: Reference, options: LoadOptions) -> None:
        if sys.platform != "linux":
            raise ConfigError("the sidecar needs Linux; elsewhere, use backend 'python' or 'c'")
        launch, sources = _launch(plugin, options)
        first = Process(launch)
        try:
            greeting = _greeting(first)
            launch.described = greeting.get("description")
            self.description = description = Description.decode(launch.described)
            if plugin.language == "python":
                sources.update(greeting["files"])  # imported dynamically; later workers get them too
            self.sources = sources
            self._pool: Pool | AsyncPool
            if description.asynchronous and plugin.language == "python":
                self.capacity = options.concurrency
                self._pool = AsyncPool(first, options.workers or 1, options.concurrency, options.timeout)
            else:
                self.capacity = options.workers or (default_workers() if description.per_row else 1)
                default = not description.per_row and "timeout" not in options.model_fields_set
                self._pool = Pool(first, description, self.capacity, BATCH_TIMEOUT if default else options.timeout)
        except BaseException:
            first.close()
            raise
        forks.watch(self._pool)

    def run(self, job: Job) -> None:
        self._pool.run(job)

    def call(self, method: str, payload: Any) -> Any:
        call = _OneCall(method, payload)
        self._pool.run(call)
        return call.result

    def close(self) -> None:
        self._pool.close()


def default_workers() -> int:
    """This rank's share of the usable cores."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = len(os.sched_getaffinity(0)) // max(int(ranks) if ranks.isdecimal() else 1, 1)
    return min(max(share, 1), _MOST_DEFAULT_WORKERS)


def _launch(plugin: Reference, options: LoadOptions) -> tuple[Launch, dict[str, bytes]]:
    hello: dict[str, Any] = {"protocol": wire.PROTOCOL, "config": options.config}
    limit = str(options.memory_limit or 0)
    if options.command:
        program, *arguments = options.command
        if not (found := shutil.which(program, path=options.env.get("PATH"))):
            raise LoadError(f"there is no program {program!r}, or it is not executable")
        keeper = os.path.join(os.path.dirname(__file__), "keeper.py")
        argv = [sys.executable, "-I", "-S", keeper, limit, found, *arguments]
        return Launch(plugin.name, argv, hello, options, ours=False), {}

    if plugin.language == "c":
        from rewardhost.backends.c.compiler import build

        library, sources = build(str(plugin.path), options.cflags)
        hello["library"] = str(library)
    else:
        from rewardhost.backends.python.sources import snapshot

        code = snapshot(plugin)
        sources = code.files
        hello |= {"code": code.as_map(), "name": plugin.name, "attribute": plugin.attribute}
        hello |= options.model_dump(include={"timeout", "concurrency", "memory_limit"})
    path = [*filter(None, options.env.get("PYTHONPATH", "").split(os.pathsep)), *map(os.fspath, sys.path)]
    argv = [sys.executable, "-u", "-c", _BOOTSTRAP, limit, *map(os.path.abspath, path)]
    return Launch(plugin.name, argv, hello, options, ours=True), sources


def _greeting(process: Process) -> dict[str, Any]:
    while process.greeting is None:
        poll = select.poll()
        process.watch(poll)
        process.shake_hands(process.reader in dict(poll.poll(50)))
    return process.greeting
