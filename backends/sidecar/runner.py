"""The `sidecar` backend: works out how to launch a plugin, starts its first worker, and picks a pool."""

import math
import os
import select
import shutil
import sys
from typing import Any

from rewardhost.host import wire
from rewardhost.host.description import Description
from rewardhost.host.errors import ConfigError, LoadError
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import Runner

from .async_pool import AsyncPool
from .machine import default_workers, worker_environment
from .pool import SyncPool
from .process import Launch, Process
from .stopwatch import tick_for

# The worker gets the host's import path. `-c` also keeps multiprocessing from importing a main module.
_BOOTSTRAP = """\
import sys
limit, sys.path[:], sys.argv[1:] = int(sys.argv[1]), sys.argv[2:], []
from rewardhost.backends.sidecar import keeper
keeper.split(limit)
from rewardhost.backends.sidecar import worker
worker.main()
"""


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
            self.description = description = Description.decode(launch.described, options)
            if plugin.language == "python":
                sources.update(greeting["files"])  # imported dynamically; later workers get them too
                self.data_files = greeting["data"]
                launch.hello["track_reads"] = launch.hello["setup"]["first"] = False
            self.sources = sources
            timeout = description.timeout_under(options)
            if description.asynchronous and plugin.language == "python":
                concurrency = description.concurrency_under(options)
                self.pool = AsyncPool(first, description, options.workers or 1, concurrency, timeout)
            else:
                size = options.workers or (default_workers() if description.per_row else 1)
                self.pool = SyncPool(first, description, size, timeout)
        except BaseException:
            first.close()
            raise


def _launch(plugin: Reference, options: LoadOptions) -> tuple[Launch, dict[str, bytes]]:
    hello: dict[str, Any] = {"protocol": wire.PROTOCOL, "config": options.config}
    limit = str(options.memory_limit or 0)
    env = worker_environment(options.env)
    if options.command:
        program, *arguments = options.command
        if not (found := shutil.which(program, path=env.get("PATH"))):
            raise LoadError(f"there is no program {program!r}, or it is not executable")
        keeper = os.path.join(os.path.dirname(__file__), "keeper.py")
        argv = [sys.executable, "-I", "-S", keeper, limit, found, *arguments]
        return Launch(plugin.name, argv, hello, options, ours=False, env=env), {}

    hello |= options.model_dump(include={"max_frame", "memory_limit"})
    hello |= {"name": plugin.name, "attribute": plugin.attribute, "track_reads": plugin.track_reads}
    timeout = (options.timeout or math.inf) if "timeout" in options.model_fields_set else None
    hello["setup"] = {"first": True, "workers": options.workers or 1, "timeout": timeout}
    sources: dict[str, bytes] = {}
    if plugin.function:
        from rewardhost.backends.python.sources import snapshots

        pickled, modules = plugin.function.pack()
        helpers = snapshots(modules)
        sources = {path: source for code in helpers for path, source in code.files.items()}
        hello["function"] = [pickled, plugin.function.folder, [code.as_map() for code in helpers]]
    elif plugin.language == "c":
        from rewardhost.backends.c.compiler import build

        library, sources = build(str(plugin.path), options.cflags)
        hello["library"] = str(library)
    else:
        from rewardhost.backends.python.sources import snapshot

        code = snapshot(plugin)
        sources = code.files
        hello["code"] = code.as_map()
    asked = options.env.get("PYTHONPATH")
    path = [*(asked.split(os.pathsep) if asked and isinstance(asked, str) else ()), *map(os.fspath, sys.path)]
    argv = [sys.executable, "-u", "-c", _BOOTSTRAP, limit, *map(os.path.abspath, path)]
    return Launch(plugin.name, argv, hello, options, ours=True, env=env), sources


def _greeting(process: Process) -> dict[str, Any]:
    while process.greeting is None:
        poll = select.poll()
        process.watch(poll)
        process.shake_hands(process.reader in dict(poll.poll(tick_for(process.launch.options.start_timeout) * 1000)))
    return process.greeting
