"""Turns what a plugin raised into words."""

import os

from rewardhost.host.errors import BadInput

_BACKENDS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OURS = (_BACKENDS, "<frozen importlib", f"{os.sep}pluggy{os.sep}", f"{os.sep}importlib{os.sep}")


def is_fatal(error: BaseException, fatal: tuple[type, ...]) -> bool:
    """Whether it is one of `fatal`, or comes from the handler of a signal that tells this process to stop."""
    import signal
    import traceback

    handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2))
    codes = {getattr(one, "__code__", None) for handler in handlers for one in (handler, type(handler).__call__)}
    return isinstance(error, fatal) or any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def describe(error: BaseException) -> tuple[str, str]:
    """The kind of fault, and the plugin's own part of the traceback."""
    if isinstance(error, BadInput):
        return "input", str(error)
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not any(part in frame.filename for part in _OURS)]
    return "timeout" if isinstance(error, TimeoutError) else "raised", "".join(report.format())
