"""Turns what a plugin raised into words."""

import os

from rewardhost.errors import BadInput

_OURS = (os.path.dirname(__file__), "<frozen importlib", f"{os.sep}pluggy{os.sep}", f"{os.sep}importlib{os.sep}")


def describe(error: BaseException) -> tuple[str, str]:
    """The kind of fault, and the plugin's own part of the traceback."""
    if isinstance(error, BadInput):
        return "input", str(error)
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not any(part in frame.filename for part in _OURS)]
    return "timeout" if isinstance(error, TimeoutError) else "raised", "".join(report.format())
