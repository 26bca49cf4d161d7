"""What a model finally said: its last turn, without its thinking and its end tokens.

Every step is a scan of the text, so the time is linear whatever the model wrote.
"""

import re
from collections.abc import Collection, Sequence
from itertools import repeat
from typing import Annotated, Any

from .schema import Column
from .turns import END_TOKENS, Message, last_message, last_turn, read_message, without_tools

FinalText = Annotated[str, Column("final_text")]
"""As a parameter's annotation: what the model finally said, or "" if it never did."""

_SPACE = " \t\n\r\v\f"
_OPENING_TAGS = ("<think>", "[THINK]", "<|channel>thought", "<|channel|>analysis<|message|>")
# gpt-oss thinks in every channel but the last. With its special tokens skipped, a channel's name is glued to its text.
_OPENS = r"""
    <think> | \[THINK\] | <\|channel>thought | <\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?
    | assistant(?:analysis|commentary|\ to=functions)
    | analysis(?<=\Aanalysis)(?=[^\W_]|[\\$"*\#]|\(\d\)) | =functions(?<=\A\ to=functions)
"""
_CLOSES = r"""
    </think> | \[/THINK\] | <channel\|> | assistantfinal
    | <\|end\|>\s*+<\|start\|>assistant<\|channel\|>final<\|message\|>
    | <\|channel\|>final(?:\ ?<\|constrain\|>\w++)?<\|message\|>
"""
_HEADER = re.compile(r"\s*+(?:<\|start\|>)?(?:assistant)?", re.ASCII)

# Most texts hold no token at all, which these tell quickly. Each starts with a literal, since that is fast to find.
_ANGLED_TOKEN = re.compile(r">(?<=[a-zA-Z/]{2}>|.[|｜]>)(?<!answer>)", re.DOTALL)
_SQUARE_TOKEN = re.compile(r"\](?<=[A-Z]{3}\])")
_BARE_TOKEN = re.compile(r"assistant(?:\n|\w{5}| to=|\Z|\0)")
_BARE_STARTS = ("analysis", " to=")

# How a reply ends, as thinking that ran out of tokens hardly ever does: on a firm answer, or after one short sentence.
_ANSWERS = re.compile(r"\\boxed\{|\\fbox\{|</answer>|[Aa]nswer(?: is|:)")
_MUSES = re.compile(r"\b(?:wait|maybe|perhaps|hmm+|but|or|let me|let's)\b(?! know)", re.IGNORECASE)
_STOPS = re.compile(r"(?:[}.!]|</answer>|```|#### .+|[Aa]nswer:.+)[\s$*\\)\]]*+\Z")
_ONE_SENTENCE = re.compile(r"\s*+(?:\S++(?: \S++)?|(?:[^.!?\n]|[.!?](?=\S))*+[.!?])\s*+")
_SENTENCE_SIZE = 200


class ReplyReader:
    """Reads completions in the usual formats, or with one pair of thinking `tags` in their place."""

    def __init__(self, tags: tuple[str, str] | None = None, kept: Collection[object] = ()) -> None:
        """`kept` are end tokens that must stay, since a plugin is looking for them."""
        opens, closes = map(re.escape, tags) if tags else (_OPENS, _CLOSES)
        self._named_tags = tags or ()
        self._opening_tags = tags[:1] if tags else _OPENING_TAGS
        self._usual_tags = tags or ("<think>", "</think>")
        self._closes = re.compile(closes, re.VERBOSE)
        self._opens = re.compile(opens, re.VERBOSE)
        self._ends = tuple(token for token in END_TOKENS if token not in kept and token not in self._named_tags)
        runs = "|".join(f"(?:{re.escape(end[::-1])})++" for end in self._ends)
        self._leading_ends = re.compile(rf"\A(?:{'|'.join(map(re.escape, self._ends))})++")
        self._reversed_ends = re.compile(f"(?:[{_SPACE}]*+(?:{runs}))*+")

    def is_opened_by(self, prompt: object) -> bool:
        return isinstance(prompt, str) and prompt.rstrip(_SPACE).endswith(self._opening_tags)

    def are_plain(self, texts: list[str]) -> bool:
        """Whether each is surely its own final text. Asking that of a whole column at once saves time."""
        if not (is_plain := all(map(self._is_plain, texts[:3]))) or len(texts) <= 3:
            return is_plain
        return self._is_plain("\0".join(texts)) and not any(map(str.startswith, texts, repeat(_BARE_STARTS)))

    def _is_plain(self, text: str) -> bool:
        return not (
            (">" in text and _ANGLED_TOKEN.search(text))
            or ("]" in text and _SQUARE_TOKEN.search(text))
            or ("assistant" in text and _BARE_TOKEN.search(text))
            or ("`" in text and "```output" in text)
            or text.startswith(_BARE_STARTS)
            or (self._named_tags and any(tag in text for tag in self._named_tags))
        )

    def final_text(self, reply: str | Message, opened: bool = False, truncated: bool | None = None) -> str:
        """`opened` says that the chat template began the thinking, and `truncated` that the reply was cut off."""
        if isinstance(reply, Message):
            text = self.final_text(reply.text)
            if not opened or reply.thinking is not None or self._closes.search(reply.text):
                return text
            # Either no parser ran and the thinking never ended, or one ran and dropped an empty think block.
            return text if (_looks_finished(text) if truncated is None else not truncated) else ""
        thought, close, text = reply.rpartition(self._usual_tags[1])
        closed = bool(close)
        if not self._is_plain(text := self._without_ends(text)):
            earlier, turn = last_turn(self._leading_ends.sub("", thought + close + text))
            *before, since = self._closes.split(earlier)  # a tool may have been called from within the thinking
            opened = (opened and not before) or bool(self._opens.search(since))
            *thoughts, text = self._closes.split(turn)
            closed = bool(thoughts)
            text = "" if self._opens.search(text) else self._without_ends(without_tools(text))
        return text.lstrip("\n") if closed else "" if opened else text

    def thinking_and_text(self, reply: str | Message, opened: bool) -> list[str | None]:
        """The thinking is `None` unless the turn is exactly one think block and then its text."""
        thinking: str | None
        if isinstance(reply, Message) and reply.thinking is not None:
            thinking, text = reply.thinking, last_turn(reply.text)[1]
        else:
            whole = reply.text if isinstance(reply, Message) else reply
            if parts := self._usual_block(whole, opened):
                return parts
            thinking, text = self._first_block(whole, opened)
        if thinking is None or any(self._holds_tag(part) for part in (thinking, text)):
            return [None, self.final_text(reply, opened)]
        return [thinking, self._without_ends(text).lstrip("\n")]

    def _usual_block(self, reply: str, opened: bool) -> list[str | None] | None:
        """A short cut for a reply that has the usual tags where they belong, and no other token."""
        thinking, close, text = reply.rpartition(self._usual_tags[1])
        if not close or not (opened or thinking.startswith(self._usual_tags[0])):
            return None
        thinking, text = thinking if opened else thinking[len(self._usual_tags[0]) :], self._without_ends(text)
        return [thinking, text.lstrip("\n")] if self._is_plain(thinking) and self._is_plain(text) else None

    def _first_block(self, reply: str, opened: bool) -> tuple[str | None, str]:
        """The think block that the last turn begins with, if it does, and the rest."""
        earlier, turn = last_turn(reply)
        opening = self._opens.match(turn.lstrip(_SPACE)) or self._opens.match(turn, _end(_HEADER, turn))
        thinking, *rest = self._closes.split(opening.string[opening.end() :] if opening else turn, maxsplit=1)
        return (thinking, rest[0]) if rest and bool(opening) != (opened and not earlier) else (None, "")

    def _holds_tag(self, part: str) -> bool:
        inner = f"  {part}"  # it is not the start of a turn
        return bool(self._opens.search(inner) or self._closes.search(inner))

    def _without_ends(self, text: str) -> str:
        last = text.rstrip(_SPACE)
        if not (last.endswith((">", "]")) and last.endswith(self._ends)):
            return text
        return text[: len(text) - _end(self._reversed_ends, text[::-1])]


_USUAL = ReplyReader()


def _end(pattern: re.Pattern[str], text: str) -> int:
    """How much of the text's start the pattern takes."""
    match = pattern.match(text)
    return match.end() if match else 0


def _looks_finished(text: str) -> bool:
    if len(text) <= _SENTENCE_SIZE and _ONE_SENTENCE.fullmatch(text):
        return True
    end = text[-_SENTENCE_SIZE:]
    stop = _STOPS.search(end)
    return bool(stop and (stop[0][0] in "`#" or _ANSWERS.search(end)) and not _MUSES.search(end[-80:]))


def final_text(completion: str | Sequence[Any]) -> str:
    """What a `FinalText` parameter would get for this text or these chat messages, under the default settings."""
    reply = completion if isinstance(completion, str) else read_message(last_message(completion, "assistant"))
    return _USUAL.final_text(reply)
