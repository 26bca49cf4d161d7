"""The forms in which a reply may give its answer. A reward that wants one of them pays nothing in the others."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from rewardhost.pipeline import CompiledStep

from .sample import Question

SLOT = "{answer}"
BOXED = rf"$\boxed{{{SLOT}}}$"
FENCED = f"```python\n{SLOT}\n```"
REASONING = "I will work through it and then check the result."

_STATEMENTS = (f"The answer is {BOXED}.", SLOT, f"#### {SLOT}", f"Answer: {SLOT}", f"The answer is ({SLOT}).")
_CLOSING_TAG = re.compile(r"</(\w{1,30})>")
_TAG = re.compile(r"</?\w{1,30}>")
_T = TypeVar("_T")


class Thinking(NamedTuple):
    open: str = "<think>"
    close: str = "</think>"
    opened: bool = False

    @classmethod
    def of(cls, steps: Sequence[CompiledStep]) -> "Thinking":
        """As the steps' settings have it."""
        said: dict[str, Any] = {}
        for step in steps:
            config, setting = step.options.config, step.options.thinking
            given = {
                "open": config.get("think_open"),
                "close": config.get("think_close"),
                "opened": config.get("opened"),
            }
            said |= {key: value for key, value in (*given.items(), *(setting or ())) if value}
        return cls(**said)

    def as_written(self, reply: str, question: Question) -> str:
        """Without the opening tag, where the chat template has written that."""
        opened = self.opened or (isinstance(question.prompt, str) and question.prompt.rstrip().endswith(self.open))
        return reply.removeprefix(self.open) if opened else reply


class Form(NamedTuple):
    frame: str
    """The thinking and the tags around what is said."""
    statement: str
    """The words or the mark around the answer."""

    def saying(self, text: str) -> str:
        return self.frame.replace(SLOT, text)

    def stating(self, answer: str) -> str:
        return self.saying(self.statement.replace(SLOT, answer))


def forms_for(questions: Sequence[Question], thinking: Thinking, code: bool) -> list[Form]:
    """The usual ones, and those that the prompts ask for or the completions use. The plainest come first."""
    thought = f"{thinking.open}\n{REASONING}\n{thinking.close}\n"
    frames = [SLOT, thought + SLOT, f"{thought}<answer>\n{SLOT}\n</answer>"]
    frames += [f"{thinking.open}{REASONING}{thinking.close}<answer>{SLOT}</answer>", f"<answer>{SLOT}</answer>"]
    if tags := _usual(_tags_of(question) for question in questions):
        *earlier, last = tags
        for gap in ("\n", ""):
            blocks = [(tag, REASONING) for tag in earlier] + [(last, SLOT)]
            frames.append("".join(f"<{tag}>{gap}{text}{gap}</{tag}>{gap}" for tag, text in blocks))
    statements = [FENCED, SLOT] if code else [*_STATEMENTS, _usual(_statements_in(questions)) or SLOT]
    return list(dict.fromkeys(Form(frame, statement) for frame in frames for statement in statements))


def _usual(seen: Iterator[_T]) -> _T | None:
    return next((one for one, _ in Counter(filter(None, seen)).most_common(1)), None)


def _tags_of(question: Question) -> tuple[str, ...]:
    texts = [str(question.prompt), *(completion.text for completion in question.completions[:1])]
    tags = tuple(dict.fromkeys(tag for text in texts for tag in _CLOSING_TAG.findall(text)))
    return () if tags in (("think",), ("think", "answer")) else tags[-3:]


def _statements_in(questions: Sequence[Question]) -> Iterator[str]:
    """The last line of each completion that ends on the right answer, with a slot in place of that."""
    for question in questions:
        for completion in question.completions if question.answers else ():
            line = _TAG.sub("", completion.text[-200:]).strip().rpartition("\n")[2]
            before, answer, after = line.rpartition(question.answers[0])
            if answer and not any(map(str.isdigit, before + after)):
                yield before + SLOT + after
