"""Runs Python code that nobody trusts, without root, containers or a service. See docs/sandbox.md.

A `Sandbox` keeps warm fork servers. Each program is a child of one, confined by Landlock, seccomp and resource limits.
The folder guest/ is what runs in those processes. The rest runs in the caller's.
"""

from .process import Process, Status
from .program import Program, Result
from .sandbox import Sandbox
from .server import SandboxError

__all__ = ["Process", "Program", "Result", "Sandbox", "SandboxError", "Status"]
