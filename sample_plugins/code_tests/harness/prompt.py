"""The code in a prompt: imports, helpers, and the head of the function to write."""

from contextlib import suppress
from typing import Any

_MOST_CUTS = 4


class Prompt:
    """As much of the text as is Python. It may end in a bare `def` line, or in prose."""

    def __init__(self, text: str) -> None:
        lines = text.rstrip().split("\n")
        for attempt in range(_MOST_CUTS + 1):
            self.source = "\n".join(lines) if attempt < _MOST_CUTS else ""
            try:
                self.code = compile(self.source, "prompt.py", "exec", dont_inherit=True)
                return
            except SyntaxError as error:
                if "expected an indented block" in error.msg and (error.lineno or 0) >= len(lines):
                    lines.append(lines[-1].removesuffix(lines[-1].lstrip()) + " pass")
                else:
                    del lines[(error.lineno or 1) - 1 :]
            except ValueError:
                lines.clear()

    def run(self, names: dict[str, Any]) -> None:
        with suppress(Exception, SystemExit):  # examples of use, which call what is not written yet
            exec(self.code, names)
