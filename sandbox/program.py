"""A source text in a confined process, run on one input after another."""

import os
import threading
from dataclasses import dataclass
from typing import Self

from .guest.script import OUT_OF_MEMORY
from .process import Process, Status


@dataclass(frozen=True)
class Result:
    stdout: str
    stderr: str
    status: Status
    seconds: float
    """CPU time."""
    exit_code: int | None
    """Below 0 for a signal. None if it was stopped at a limit."""


class Program:
    """Made by `Sandbox.load`. Each run has new globals, but what one does to modules or files, the next one sees."""

    def __init__(self, process: Process, time_limit: float, output_limit: int) -> None:
        self.process = process
        self._time_limit = time_limit
        self._output_limit = output_limit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    @property
    def alive(self) -> bool:
        """Whether it can run again."""
        return self.process.status is None

    def run(
        self, stdin: str | bytes = "", *, time_limit: float | None = None, cancel: threading.Event | None = None
    ) -> Result:
        if not self.alive:
            raise ValueError("this program's process has ended; load it again")
        process = self.process
        process.feed(stdin.encode(errors="surrogatepass") if isinstance(stdin, str) else stdin)
        before = process.seconds
        process.send(b"!")
        # The program can forge this message, which gains it nothing that exit() does not.
        message = process.receive(time_limit or self._time_limit, cancel=cancel)
        if message is not None and not (message.isdigit() and len(message) <= 3):
            process.stop("memory_limit" if message == OUT_OF_MEMORY else "error")

        fds = process.stdout.fileno(), process.stderr.fileno()
        sizes = [os.fstat(fd).st_size for fd in fds]
        if max(sizes) > self._output_limit:
            process.stop("output_limit")
        stdout, stderr = (
            os.pread(fd, min(size, self._output_limit), 0).decode(errors="replace")
            for fd, size in zip(fds, sizes, strict=True)
        )
        code = int(message) if message and self.alive else process.exit_code
        status = process.status or ("error" if code else "ok")
        return Result(stdout, stderr, status, process.seconds - before, code if status in ("ok", "error") else None)
