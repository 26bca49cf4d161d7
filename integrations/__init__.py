"""Adapters for trainers, and the server. Importing an adapter imports no trainer.

Other folders import the module `server`.
"""

__all__: list[str] = []
