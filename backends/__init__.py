"""The ways to run a plugin. The host finds them through entry points.

Other folders import the modules that are listed here.
"""

__all__ = ["c"]
