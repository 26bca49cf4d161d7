"""Reading and writing data files.

Other folders import the modules that are listed here.
"""

__all__ = ["columns", "completions", "output", "readers", "rows"]
