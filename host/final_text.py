"""What a model finally said: its last turn, without its thinking and its end tokens.

Every step is a scan of the text, so the time is linear whatever the model wrote.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

from .schema import Column
from .turns import END_TOKENS, Message, last_message, last_turn, read_message, without_tool_calls

FinalText = Annotated[str, Column("final_text")]
"""As a parameter's annotation: what the model finally said, or "" if it never did."""

_SPACE = " \t\n\r\v\f"
_OPENING_TAGS = ("<think>", "[THINK]", "<|channel>thought", "<|channel|>analysis<|message|>")
# gpt-oss thinks in every channel but the last. With its special tokens skipped, a channel's name is glued to its text.
_OPENS = r"""
    <think> | \[THINK\] | <\|channel>thought | <\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?
    | assistant(?:analysis|commentary|\ to=functions)
    | analysis(?<=\Aanalysis)(?=[^\W_]|[\\$"]) | =functions(?<=\A\ to=functions)
"""
_CLOSES = r"""
    </think> | \[/THINK\] | <channel\|> | assistantfinal
    | <\|end\|>\s*+<\|start\|>assistant<\|channel\|>final<\|message\|>
    | <\|channel\|>final(?:\ ?<\|constrain\|>\w++)?<\|message\|>
"""
_HEADER = re.compile(r"\s*+(?:<\|start\|>)?(?:assistant)?", re.ASCII)

_ANGLED_TOKEN = re.compile(r"<(?:[|｜]|/?(?!answer>)[a-zP][\w|]*+>)")
_SQUARE_TOKEN = re.compile(r"\[/?[A-Z]{3}")

# How a reply ends, as thinking that ran out of tokens hardly ever does: with a mark, or after one short sentence.
_ENDS_WITH_MARK = re.compile(r"(?:\\(?:boxed|fbox)\{.*\}|</answer>|```|#### .+)[\s$*.\\)\]]*+\Z")
_ONE_SENTENCE = re.compile(r"\s*+(?:\S++(?: \S++)?|(?:[^.!?\n]|[.!?](?=\S))*+[.!?])\s*+")
_SENTENCE_SIZE = 200


class ReplyReader:
    """Reads completions in the usual formats, or with one pair of thinking `tags` in their place."""

    def __init__(self, tags: tuple[str, str] | None = None, kept: Collection[object] = ()) -> None:
        """`kept` are end tokens that must stay, since a plugin is looking for them."""
        opens, closes = map(re.escape, tags) if tags else (_OPENS, _CLOSES)
        self._named_tags = tags or ()
        self._opening_tags = tags[:1] if tags else _OPENING_TAGS
        self._usual_close = tags[1] if tags else "</think>"
        self._closes = re.compile(closes, re.VERBOSE)
        self._opens = re.compile(opens, re.VERBOSE)
        ends = [token for token in END_TOKENS if token not in kept and token not in self._named_tags]
        runs = "|".join(f"(?:{re.escape(end[::-1])})++" for end in ends)
        self._reversed_ends = re.compile(f"(?:[{_SPACE}]*+(?:{runs}))*+")

    def is_opened_by(self, prompt: object) -> bool:
        return isinstance(prompt, str) and prompt.rstrip(_SPACE).endswith(self._opening_tags)

    def are_plain(self, texts: Iterable[str]) -> bool:
        """Whether these surely hold no token at all. It only saves time, so it may say no when they do not."""
        text = "\0" + "\0".join(texts)
        return not (
            "assistant" in text
            or ("<" in text and _ANGLED_TOKEN.search(text))
            or ("[" in text and _SQUARE_TOKEN.search(text))
            or "\0analysis" in text
            or "\0 to=" in text
            or any(tag in text for tag in self._named_tags)
        )

    def final_text(self, reply: str | Message, opened: bool = False, truncated: bool | None = None) -> str:
        """`opened` says that the chat template began the thinking, and `truncated` that the reply was cut off."""
        if isinstance(reply, Message):
            text = self.final_text(reply.text)
            if not opened or reply.thinking is not None or self._closes.search(reply.text):
                return text
            # Either no parser ran and the thinking never ended, or one ran and dropped an empty think block.
            return text if (_looks_finished(text) if truncated is None else not truncated) else ""
        reply = self._without_ends(reply)
        _, close, text = reply.rpartition(self._usual_close)
        closed = bool(close)
        if not self.are_plain([text]):
            turn, first = last_turn(reply)
            *thoughts, text = self._closes.split(turn)
            closed, opened = bool(thoughts), opened and first
            text = "" if self._opens.search(text) else self._without_ends(without_tool_calls(text))
        return text.lstrip("\n") if closed else "" if opened else text

    def thinking_and_text(self, reply: str | Message, opened: bool) -> list[str | None]:
        """The thinking is `None` unless the turn is exactly one think block and then its text."""
        turn, first = last_turn(reply.text if isinstance(reply, Message) else reply)
        if isinstance(reply, Message) and reply.thinking is not None:
            thinking, text = reply.thinking, turn
        else:
            opening = self._opens.match(turn.lstrip(_SPACE)) or self._opens.match(turn, _end(_HEADER, turn))
            if bool(opening) == (opened and first):
                return [None, self.final_text(reply, opened)]
            thinking, *rest = self._closes.split(opening.string[opening.end() :] if opening else turn, maxsplit=1)
            if not rest:
                return [None, ""]
            text = rest[0]
        if any(tags.search(part) for tags in (self._opens, self._closes) for part in (f" {thinking}", f" {text}")):
            return [None, self.final_text(reply, opened)]
        return [thinking, self._without_ends(text).lstrip("\n")]

    def _without_ends(self, text: str) -> str:
        if not text.rstrip(_SPACE).endswith((">", "]")):
            return text
        return text[: len(text) - _end(self._reversed_ends, text[::-1])]


_USUAL = ReplyReader()


def _end(pattern: re.Pattern[str], text: str) -> int:
    """How much of the text's start the pattern takes."""
    match = pattern.match(text)
    return match.end() if match else 0


def _looks_finished(text: str) -> bool:
    short = len(text) <= _SENTENCE_SIZE
    return bool(_ENDS_WITH_MARK.search(text[-_SENTENCE_SIZE:]) or (short and _ONE_SENTENCE.fullmatch(text)))


def final_text(completion: str | Sequence[Any]) -> str:
    """What a `FinalText` parameter would get for this text or these chat messages, under the default settings."""
    reply = completion if isinstance(completion, str) else read_message(last_message(completion, "assistant"))
    return _USUAL.final_text(reply)
