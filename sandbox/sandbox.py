"""A pool of fork servers, and the ways to run code on one."""

import importlib.util
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, Self

from rewardhost import ConfigError, LoadError

from . import limits
from .process import Process
from .program import Program, Result
from .readable import find_readable
from .server import SandboxError, Server
from .syscalls import filters

# Most programs import some of these, which takes longer than all the rest of a short run.
_COMMON_MODULES = ("bisect", "collections", "functools", "heapq", "itertools", "math", "re", "string", "typing")


class Sandbox:
    """Runs Python programs that can read the standard library and `packages`, write one folder, and do nothing else.

    Any number of threads may share one.

    Args:
        time_limit: Seconds of CPU time for a run. It may also sleep for as long.
        memory_limit: Bytes of address space, or a size such as "512MiB".
        output_limit: Bytes for each of stdout, stderr and the folder.
        packages: Names of installed packages, or `Path`s of your own. By default NumPy, if it is installed.
        contained: False keeps only the limits. It is for a process that is already inside a sandbox.

    Raises:
        LoadError: This machine cannot contain a program. The message says what is missing.
    """

    _idle: defaultdict[tuple[str, ...], list[Server]]
    _threads: ThreadPoolExecutor

    def __init__(
        self,
        *,
        time_limit: float = 6,
        memory_limit: int | str = "1GiB",
        output_limit: int | str = "64MiB",
        packages: Iterable[str | os.PathLike[str]] | None = None,
        contained: bool = True,
    ) -> None:
        self.time_limit = limits.seconds("time_limit", time_limit)
        self.memory_limit = limits.size("memory_limit", memory_limit, least=2**24)
        self.output_limit = limits.size("output_limit", output_limit, least=2**10)
        if type(contained) is not bool:
            raise ConfigError(f"contained should be true or false, but is {contained!r}")
        if isinstance(packages, str):
            raise ConfigError(f"packages should be a list of names, but is {packages!r}")
        readable = find_readable(self.default_packages() if packages is None else packages)
        self._settings: dict[str, Any] = {
            "contained": contained,
            "memory_limit": self.memory_limit,
            "output_limit": self.output_limit,
            "modules": readable.modules,
            "readable": readable.paths,
        }
        self._closed = False
        self._adopt()
        try:
            self._settings |= filters() if contained else {}
            self._check()
        except (OSError, SandboxError) as error:
            self.close()
            advice = ". Inside another sandbox, `contained` can be set to false" if contained else ""
            raise LoadError(f"programs cannot be sandboxed here: {error}{advice}") from None

    @staticmethod
    def default_packages() -> list[str]:
        return ["numpy"] if "numpy" in sys.modules or importlib.util.find_spec("numpy") else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the fork servers. One whose program still runs ends with it."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, defaultdict(list)
        self._threads.shutdown(wait=False, cancel_futures=True)
        for servers in idle.values():
            for server in servers:
                server.close()

    def run(self, code: str, stdin: str | bytes = "") -> Result:
        """Run `code` in a new process, as `python main.py < stdin` would."""
        return self._run(code, stdin, None)

    async def arun(self, code: str, stdin: str | bytes = "") -> Result:
        """As `run`. Cancelling it ends the program. Calls beyond a few for each core wait their turn."""
        import asyncio

        self._require_open()
        cancel = threading.Event()
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, code, stdin, cancel)
        finally:
            cancel.set()

    def load(self, code: str, *, seed: int | None = None, preload: Iterable[str] = ()) -> Program:
        """A process in which `code` can run on several inputs. `seed` is given to `random` before each."""
        modules = (*_COMMON_MODULES, *self.worth_preloading(code), *preload)
        process = self.start("guest.script:main", code, seed, preload=modules)
        return Program(process, self.time_limit, self.output_limit)

    def start(self, entry: str, *arguments: Any, preload: Iterable[str] = ()) -> Process:
        """Call "module:function", from one of the packages, in a new process.

        The module and those in `preload` are imported before the guards go up, so they must be trusted. The arguments
        are plain data. The function finds the other end of `send` and `receive` at descriptor 3.
        """
        kind = (entry, *preload)
        server = self._take(kind)
        return Process(server, partial(self._give_back, kind, server), arguments, self._settings["contained"])

    def worth_preloading(self, code: str) -> tuple[str, ...]:
        """NumPy takes a hundred forks' time to import, and slows every fork of a server that has it."""
        return ("numpy",) if "numpy" in code and "numpy" in self._settings["modules"] else ()

    def _run(self, code: str, stdin: str | bytes, cancel: threading.Event | None) -> Result:
        with self.load(code) as program:
            result = program.run(stdin, cancel=cancel)
        if program.process.status == "output_limit":  # the folder is measured once more at the end
            return replace(result, status="output_limit", exit_code=None)
        return result

    def _check(self) -> None:
        if (result := self.run("import json")).status not in ("ok", "time_limit"):
            raise SandboxError(f"a trial program ended with {result.status}: {result.stderr.strip()}")

    def _adopt(self) -> None:
        """Start with no servers: at first, and in a fork of the process that had them."""
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._idle = defaultdict(list)
        self._threads = ThreadPoolExecutor(4 * len(os.sched_getaffinity(0)), "sandbox")

    def _require_open(self) -> None:
        if self._closed:
            raise SandboxError("the sandbox is closed")
        if self._owner != os.getpid():
            self._adopt()

    def _take(self, kind: tuple[str, ...]) -> Server:
        self._require_open()
        with self._lock:
            while self._idle[kind]:
                if (server := self._idle[kind].pop()).alive:
                    return server
        module, _, function = kind[0].partition(":")
        return Server(self._settings | {"module": module, "function": function, "preload": kind[1:]})

    def _give_back(self, kind: tuple[str, ...], server: Server) -> None:
        with self._lock:
            if not self._closed:
                self._idle[kind].append(server)
                return
        server.close()
