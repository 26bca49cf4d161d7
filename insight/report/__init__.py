"""One HTML page about a scored file or a run: figures of every row, and a sample of the rows behind each.

The source is read twice. The first pass keeps only numbers, from which come the figures and the choice of rows.
The second fetches the text of those rows.
"""

from .build import Options, build
from .page import render
from .sources import open_source

__all__ = ["Options", "build", "open_source", "render"]
