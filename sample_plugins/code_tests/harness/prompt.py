"""The code in a prompt: imports, helpers, and the head of the function to write."""

from contextlib import suppress
from typing import Any

_MOST_CUTS = 4


def run_prompt(text: str, names: dict[str, Any]) -> str:
    """Run as much of it as is Python, and return that. It may end in a bare `def` line, or in prose."""
    lines = text.rstrip().split("\n")
    for _ in range(_MOST_CUTS):
        try:
            code = compile(source := "\n".join(lines), "prompt.py", "exec", dont_inherit=True)
        except SyntaxError as error:
            if "expected an indented block" in error.msg and (error.lineno or 0) >= len(lines):
                lines.append(lines[-1].removesuffix(lines[-1].lstrip()) + " pass")
            else:
                del lines[(error.lineno or 1) - 1 :]
        except ValueError:
            break
        else:
            with suppress(Exception, SystemExit):  # examples of use, which call what is not written yet
                exec(code, names)
            return source
    return ""
