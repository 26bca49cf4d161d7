"""What a reward would teach, found by scoring replies that solve nothing beside right and wrong ones."""

from .results import Audit
from .running import Options, audit

__all__ = ["Audit", "Options", "audit"]
