"""`rewardhost report`: writes the page, and prints its findings."""

import os
import sys
import textwrap
from contextlib import nullcontext, suppress
from typing import Any

from rewardhost.data.output import STDOUT, in_use, whole_file
from rewardhost.data.rows import Row
from rewardhost.host.errors import ConfigError
from rewardhost.insight.report import Options, build, open_source, render
from rewardhost.insight.wording import count

from .terminal import say, say_json


def write_report(source: str, output: str, as_json: bool, **options: Any) -> None:
    piped = output in STDOUT
    if piped and sys.stdout.isatty():
        raise ConfigError("the report is a page for a browser, not for a terminal; give -o report.html")
    # Any other name is more likely a slip, which could cost a data file.
    if not piped and (not output.lower().endswith((".html", ".htm")) or os.path.isdir(output)):
        raise ConfigError(f"the report is one HTML file, which {output!r} would misname; end it with .html")
    with open_source(source) as opened:
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(1) if piped else os.stat(output), opened.stat) and opened.stat.st_size:
                raise in_use(output)
        with nullcontext(sys.stdout.buffer) if piped else whole_file(output) as file:
            figures, records = build(opened, Options(**options))
            file.write(render(figures, records))
            file.flush()
    printed = sys.stderr if piped else sys.stdout
    if as_json:
        say_json(figures, printed)
    else:
        say(_as_text(figures, "the page" if piped else output), printed)


def _as_text(figures: Row, output: str) -> str:
    blocks = [
        f"{finding['title']}.\n{textwrap.fill(finding['detail'], 100, initial_indent='  ', subsequent_indent='  ')}"
        for finding in figures["findings"]
    ]
    rows, sampled = figures["summary"]["rows"], figures["sampled"]
    shown = "all of them" if sampled == rows else f"a sample of {sampled:,}"
    ending = [*figures["notes"], f"Wrote {output}, with figures of {count(rows, 'row')} and the text of {shown}."]
    return "\n\n".join([*(blocks or ["Nothing stands out."]), "\n".join(ending)])
