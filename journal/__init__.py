"""The file of a recorded run: writing it, reading it, and its format.

Other folders import the modules that are listed here.
"""

__all__ = ["catalog", "effect", "errors", "file", "run_files", "training"]
