"""One pipeline for a whole cluster, over HTTP. It needs the extra `http`."""

from .. import protocol as _protocol  # noqa: F401 (it says how to install the extra)
from .process import serve

__all__ = ["serve"]
