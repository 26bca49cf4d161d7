"""The page itself: figures, rows, styles and scripts in one file."""

import base64
import hashlib
import html
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from rewardhost.data.rows import Row, encode
from rewardhost.host.errors import printable

_STYLES = ("theme.css", "overview.css", "rows.css")
_SCRIPTS = ("dom.js", "selection.js", "charts.js", "training.js", "overview.js", "rows.js", "group.js", "main.js")


def inert_json(value: Any) -> bytes:
    """JSON that can stand in a script element, which only a `<` can end."""
    return encode(value).replace(b"<", rb"\u003c")


def render(figures: Row, records: Sequence[bytes]) -> bytes:
    script, plotly = (
        "\n".join(map(_asset, _SCRIPTS)),
        (files("plotly") / "package_data/plotly.min.js").read_text("utf-8"),
    )
    page = Template(_asset("page.html")).substitute(
        title=html.escape(printable(figures["source"])),
        # The browser is told to run these two scripts and no other, and to fetch nothing.
        scripts_allowed=" ".join(map(_hash, (script, plotly))),
        styles="\n".join(map(_asset, _STYLES)),
        figures=inert_json(figures).decode(),
        rows=b",\n".join(records).decode(),
        script=script,
        plotly=plotly,
    )
    return page.encode()


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
