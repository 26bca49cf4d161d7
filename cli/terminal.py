"""Text for people. Everything is printed through `say`, so that a model's output cannot steer the terminal."""

import atexit
import json
import logging
import os
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TextIO

from rewardhost.data.rows import encode
from rewardhost.host.errors import RewardHostError, printable
from rewardhost.insight.wording import count as count
from rewardhost.insight.wording import figure as figure
from rewardhost.insight.wording import share as share


def say(text: str, file: TextIO | None = None) -> None:
    file = file or sys.stdout
    print(printable(text).encode(file.encoding, "replace").decode(file.encoding), file=file, flush=True)


def say_json(value: Any, file: TextIO | None = None) -> None:
    # `encode` leaves only values that JSON has, and `dumps` only printable ASCII.
    say(json.dumps(json.loads(encode(value)), indent=2).replace("\x7f", "\\u007f"), file)


def table(rows: Iterable[Sequence[str]], right: Iterable[int] = (), indent: str = "") -> str:
    """Cells in columns. Those numbered in `right` are aligned on that side."""
    rows, right = [[printable(cell) for cell in row] for row in rows], set(right)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = (
        [(str.rjust if index in right else str.ljust)(cell, widths[index]) for index, cell in enumerate(row)]
        for row in rows
    )
    return "\n".join((indent + "  ".join(cells)).rstrip() for cells in aligned)


def tail(text: str, width: int) -> str:
    """The end of a text, where the answer is, on one line."""
    shown = repr(text[-width:])[1:-1]
    return shown if len(text) <= width else f"...{shown}"


def make_way_for_plugins() -> TextIO:
    """Sends whatever plugins print to stderr from now on. Returns the real stdout, which is left to results."""
    results = open(os.dup(1), "w", encoding=sys.stdout.encoding)  # noqa: SIM115
    atexit.register(_close_quietly, results)
    os.dup2(2, 1)
    for name in ("plugin", "faults", "columns"):
        logging.getLogger(f"rewardhost.{name}").addHandler(_AboveTheBar())
    return results


def _close_quietly(file: TextIO) -> None:
    with suppress(OSError):  # its reader has gone, which was already dealt with
        file.close()


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        with suppress(OSError), tqdm.external_write_mode(sys.stderr, nolock=True):
            _, is_plugin, plugin = record.name.partition("rewardhost.plugin.")
            say(f"{plugin if is_plugin else 'Warning'}: {self.format(record)}", sys.stderr)


def explain(error: Exception) -> str:
    """What a user should read. Only an error that nobody foresaw comes with a traceback."""
    if isinstance(error, RewardHostError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "".join(traceback.format_exception(error))
