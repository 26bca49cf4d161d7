"""Sorts what a plugin raised into what ends the call and what is a fault, and turns the latter into words."""

import os
import signal
import traceback  # now, since a plugin that has used up its descriptors can import nothing

from rewardhost.host.errors import BadInput, Fatal, tidy

_BACKENDS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OURS = (_BACKENDS, "<frozen importlib", f"{os.sep}pluggy{os.sep}", f"{os.sep}importlib{os.sep}")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def fatal_in(error: BaseException) -> Fatal | None:
    """The error if it is a `Fatal`, or the first such in it if it is a group, as from an `asyncio.TaskGroup`."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(fatal_in, error.exceptions)), None)
    return error if isinstance(error, Fatal) else None


def is_interrupt(error: BaseException, interrupts: tuple[type, ...]) -> bool:
    """Whether it is one of `interrupts`, or comes from the handler of a signal that tells this process to stop."""
    handlers = map(signal.getsignal, _STOP_SIGNALS)
    codes = {getattr(one, "__code__", None) for handler in handlers for one in (handler, type(handler).__call__)}
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, interrupts) or any(frame.f_code in codes for frame, _ in frames)


def describe(error: BaseException) -> tuple[str, str]:
    """The kind of fault, and the plugin's own part of the traceback."""
    if isinstance(error, BadInput):
        return "input", tidy(str(error))
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not any(part in frame.filename for part in _OURS)]
    return "timeout" if isinstance(error, TimeoutError) else "raised", tidy("".join(report.format()))
