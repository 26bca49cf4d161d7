"""Finds the code in a completion, and in its prompt."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

PYTHON = ("python", "python3", "py", "py3")

_FENCE = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)[ \t]*+([\w+#-]*+)(.*)")
_CODE_LINE = re.compile(r"^(?:(?:async )?def \w|class \w|import \w|from [\w.]++ import |@\w|\w++ = )", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:(?:async )?def \w++\(|class \w++[(:]|import \w|from [\w.]++ import )", re.MULTILINE)


class Solution(NamedTuple):
    source: str
    """Empty if there is no code."""
    prompt: str
    """The prompt's code."""
    may_be_prose: bool
    """It has no fence, and no line that is plainly Python."""


@dataclass
class _Block:
    language: str
    fence: str
    indent: int
    start: int
    lines: list[str] = field(default_factory=list)
    closed: bool = False

    @property
    def text(self) -> str:
        return "\n".join(line[min(self.indent, _indent(line)) :] for line in self.lines) + "\n" * self.closed


def find_solution(completion: str, prompt: str, function: str | None) -> Solution:
    """`function` is the name of the one under test, if the tests tell it."""
    lines = _lines(completion)
    blocks = list(_blocks(lines))
    head = _code_of_prompt(prompt)
    if not blocks:
        code = "\n".join(lines)
    elif _closes_an_earlier_fence(blocks[0], lines) and not any(block.language in PYTHON for block in blocks):
        code = "\n".join(lines[: blocks[0].start])
    else:
        code = _last_python(blocks)
    may_be_prose = not blocks and not _CODE_LINE.search(code)
    return Solution(_joined(head, code, function) if code.strip() else "", head, may_be_prose)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _blocks(lines: list[str]) -> Iterator[_Block]:
    """Markdown's fenced blocks, and also those whose fence shares a line with other text, as models write them."""
    block = None
    for number, line in enumerate(lines):
        fence = _FENCE.search(line) if "```" in line or line.lstrip().startswith("~~~") else None
        if not fence:
            if block:
                block.lines.append(line)
            continue
        marks, language, rest = fence[1], fence[2].lower(), fence[3].strip()
        before = line[: fence.start()]
        alone = not before.strip()
        if block:
            is_a_fence = fence.start() < block.indent + 4 if alone else not (language or rest) and "#" not in before
            if not (is_a_fence and marks.startswith(block.fence)):
                block.lines.append(line)
                continue
            block.lines += [] if alone else [before]
            block.closed = True
            yield block
            block = None
            if language not in PYTHON:
                continue
        if not rest or (alone and "`" not in rest):
            block = _Block(language, marks, fence.start() if alone else 0, number)
    if block:
        yield block


def _closes_an_earlier_fence(block: _Block, lines: list[str]) -> bool:
    """The prompt opened the block, and the completion begins inside it."""
    before = "\n".join(lines[: block.start]).lstrip("\n")
    return not block.language and bool(before.startswith((" ", "\t")) or _DEFINITION.match(before))


def _last_python(blocks: list[_Block]) -> str:
    """A block that names no language counts only where none names Python: it is often sample output."""
    chosen = [block for block in blocks if block.language in PYTHON] or [b for b in blocks if not b.language]
    return chosen[-1].text if chosen else ""


def _code_of_prompt(prompt: str) -> str:
    if not _DEFINITION.search(prompt):
        return ""
    lines = _lines(prompt)
    if blocks := [block for block in _blocks(lines) if _DEFINITION.search(block.text)]:
        return _last_python(blocks)
    text = "\n".join(lines)
    return text[first.start() :] if (first := _CODE_LINE.search(text)) else ""


def _joined(head: str, code: str, function: str | None) -> str:
    """The whole program, where the code may be a body that continues the prompt's."""
    first = next(line for line in code.split("\n") if line.strip())
    # A body may also call the function, or be followed by it again, but it does not begin with it.
    own = function and re.search(rf"^[ \t]{{0,{_indent(first)}}}(?:def|class) {re.escape(function)}\b", code, re.M)
    if head and _indent(first) and not (own and _indent(own[0]) == _indent(first)):
        return f"{head.rstrip()}\n{code}"
    if head.endswith((" ", "\t")) and not head.rpartition("\n")[2].strip() and not own:  # it has the first indent
        return head + code
    return textwrap.dedent(code).lstrip() if _indent(first) else code
