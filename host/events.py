"""What steps tell `logging`. An event holds names, counts and times, and never a row's content."""

import logging

log = logging.getLogger("rewardhost.pipeline")
log.addHandler(logging.NullHandler())

_LEVELS = {
    "started": logging.DEBUG,
    "finished": logging.INFO,
    "replayed": logging.INFO,
    "faulted": logging.WARNING,
    "budget spent": logging.WARNING,
}


def emit(event: str, step: str, rows: int, seconds: float = 0.0) -> None:
    if log.isEnabledFor(level := _LEVELS[event]):
        extra = {"event": event, "step": step, "rows": rows, "seconds": seconds}
        log.log(level, "step %r %s: %d rows, %.3f s", step, event, rows, seconds, extra=extra)
