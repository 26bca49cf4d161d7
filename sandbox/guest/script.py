"""Runs a source text as `python main.py` would, and again on new input each time that it is asked."""

import _io
import atexit
import builtins
import gc
import os
import random
import resource
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any, TextIO

from .fork_server import CHANNEL

OUT_OF_MEMORY = b"memory"
_STREAMS = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__")
_FILE = "main.py"
_RECURSION_LIMIT = sys.getrecursionlimit() + 8  # our own frames lie below the program's
_set_stack_size = threading.stack_size


def main(source: str, seed: int | None) -> None:
    # Programs close the standard descriptors, as `open(0).read()` does.
    standard = [os.dup(fd) for fd in range(3)]
    threading.stack_size = _stack_size
    while os.read(CHANNEL, 1):
        for fd, copy in enumerate(standard):
            os.dup2(copy, fd)
        if seed is not None:
            random.seed(seed)
        if generator := sys.modules.get("numpy.random"):  # if it was preloaded, every child has the same state
            generator.seed(seed)
        try:
            code = _run(source)
        except MemoryError:
            os.write(CHANNEL, OUT_OF_MEMORY)
            return
        if threading.active_count() > 1 or not threading.main_thread().is_alive():
            os._exit(code)
        os.write(CHANNEL, b"%d" % code)


def _stack_size(size: int = 0) -> int:
    """Programs ask for far more stack than they touch, and the memory limit counts all of it."""
    return _set_stack_size(min(size, resource.getrlimit(resource.RLIMIT_AS)[0] // 4096 // 3 * 4096))


@lru_cache(1)
def _compile(source: str) -> CodeType:
    return compile(source, _FILE, "exec", dont_inherit=True)


def _stream(fd: int, mode: str, errors: str, buffering: int = -1) -> TextIO:
    return open(fd, mode, buffering, "utf-8", errors, newline="\n", closefd=False)  # type: ignore[return-value]


def _run(source: str) -> int:
    """The exit code."""
    streams = (
        _stream(0, "r", "surrogateescape"),
        _stream(1, "w", "surrogateescape"),
        _stream(2, "w", "backslashreplace", 1),
    )
    vars(sys).update(zip(_STREAMS, streams * 2, strict=True))
    del streams
    sys.argv = [_FILE]
    sys.setrecursionlimit(_RECURSION_LIMIT)
    sys.modules["__main__"] = module = ModuleType("__main__")
    vars(module).update(__file__=os.path.abspath(_FILE), __builtins__=builtins)
    starved: list[bool] = []

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is MemoryError:
            starved.append(True)
        threading.__excepthook__(failure)

    threading.excepthook = thread_failed
    code = 0
    try:
        exec(_compile(source), vars(module))
    except MemoryError:
        vars(module).clear()
        raise
    except SystemExit as ending:
        code = _exit_code(ending.code)
    except BaseException as error:
        _print_traceback(error, source)
        code = 1
    _wait_for_threads()
    if starved:
        raise MemoryError
    atexit._run_exitfuncs()
    # The collector may close an open file before the buffer in front of it.
    _flush(value for value in list(vars(module).values()) if issubclass(type(value), _io._IOBase))
    # Freed, not cleared, since finalisers may still use the globals.
    sys.modules.pop("__main__", None)
    del module
    gc.collect()
    _flush(getattr(sys, name, None) for name in _STREAMS)
    vars(sys).update(dict.fromkeys(_STREAMS))  # one of the program's own would close its descriptor in the next run
    return code


def _exit_code(value: object) -> int:
    if value is None or isinstance(value, int):
        return (value or 0) & 0xFF
    print(value, file=sys.stderr)
    return 1


def _print_traceback(error: BaseException, source: str) -> None:
    import linecache
    import traceback

    linecache.cache[_FILE] = (len(source), None, source.splitlines(keepends=True), _FILE)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames, limit=-30)


def _wait_for_threads() -> None:
    if "concurrent.futures.thread" in sys.modules:
        threading._shutdown()  # type: ignore[attr-defined]  # only this tells a pool's idle threads to end
    me = threading.current_thread()
    while others := [thread for thread in threading.enumerate() if not thread.daemon and thread is not me]:
        for thread in others:
            thread.join()


def _flush(streams: Iterable[Any]) -> None:
    for stream in streams:
        if stream is not None:
            with suppress(Exception):  # it may be closed, or anything at all
                stream.flush()
