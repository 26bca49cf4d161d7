"""What rewards look like on a data file: its batches, their summary, and how two runs differ.

Other folders import the modules that are listed here.
"""

__all__ = ["batches", "diff", "summary"]
