"""Prompts and completions as text, whether they came as text or as chat messages."""

from contextlib import suppress
from typing import Any, NamedTuple

from rewardhost.data.rows import encode
from rewardhost.host.final_text import ReplyReader
from rewardhost.host.turns import Message, last_message, read_message

_READER = ReplyReader()


class Reply(NamedTuple):
    turns: str
    """The chat messages other than the model's last, and that one's calls of tools."""
    thinking: str
    text: str


def characters(completion: Any) -> int | None:
    """How much the model wrote, its thinking included."""
    if isinstance(completion, str):
        return len(completion)
    if (messages := _messages(completion)) is None:
        return None
    own = (read_message(message) for message in messages if message["role"] == "assistant")
    return sum(len(text) + len(thinking or "") for text, thinking in own)


def as_text(value: Any) -> str:
    """Chat messages as a transcript, and anything else but text as JSON."""
    if (messages := _messages(value)) is not None:
        return _transcript(messages)
    return value if isinstance(value, str) else encode(value).decode()


def split_reply(completion: Any, prompt: Any) -> Reply:
    """What a reward reads apart from the rest. Nothing that the model wrote is left out."""
    if (messages := _messages(completion)) is None:
        return Reply("", *_thinking_and_text("" if completion is None else as_text(completion), prompt))
    last = last_message(messages, "assistant")
    parsed = read_message(last)
    thinking, text = _thinking_and_text(parsed.text, None)
    others = [message for message in messages if message is not last or message.get("tool_calls")]
    return Reply(_transcript(others), (parsed.thinking or "") + thinking, text)


def _thinking_and_text(whole: str, prompt: Any) -> tuple[str, str]:
    text = _READER.final_text(whole, _READER.is_opened_by(prompt))
    # The final text is no single piece of the whole where calls of tools were taken out of it.
    start = whole.rfind(text) if text else -1
    before, rest = (whole, text) if start < 0 else (whole[:start], whole[start:])
    return before if before.strip() else "", rest


def _messages(value: Any) -> list[Any] | None:
    messages = [value] if isinstance(value, dict) else value
    if isinstance(messages, list) and messages:
        with suppress(TypeError, LookupError, AttributeError):
            if all(isinstance(one["role"], str) and isinstance(read_message(one), Message) for one in messages):
                return messages
    return None


def _transcript(messages: list[Any]) -> str:
    turns = []
    for message in messages:
        text, thinking = read_message(message)
        calls = message.get("tool_calls") and encode(message["tool_calls"]).decode()
        turns.append("\n".join(filter(None, [f"[{message['role']}]", thinking, text, calls])))
    return "\n\n".join(turns)
