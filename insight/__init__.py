"""What rewards look like on a data file: its batches, their summary and report, and how two runs differ.

Other folders import the modules that are listed here.
"""

__all__ = [
    "analysis",
    "audit",
    "batches",
    "diff",
    "histogram",
    "inputs",
    "report",
    "roles",
    "row_table",
    "summary",
    "wording",
]
