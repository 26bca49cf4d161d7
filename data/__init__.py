"""Reading and writing data files.

Other folders import the modules that are listed here.
"""

__all__ = ["columns", "output", "readers", "rows"]
