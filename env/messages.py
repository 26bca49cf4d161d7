"""Prompts, actions and observations as chat messages."""

from collections.abc import Iterable, Mapping
from typing import Any

Message = dict[str, Any]
History = list[Message]
"""Chat messages. Plain text is the `user`'s if it came from the environment, and else the `assistant`'s."""
Text = str | Message | list[Message]
"""A string, a chat message, or a list of those messages."""


def is_text(value: Any) -> bool:
    if isinstance(value, str):
        return True
    messages = [value] if isinstance(value, Mapping) else value
    return hasattr(messages, "__len__") and all(isinstance(one, Mapping) and "role" in one for one in messages)


def copied(value: Any) -> Any:
    """New lists and dicts at every depth. What else a message holds, such as an image, is shared."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {key: copied(item) for key, item in value.items()}
    return list(map(copied, value)) if isinstance(value, list | tuple) else value


def messages_of(text: Any, role: str) -> History:
    """They are made anew, so whoever gets them may edit them. `role` speaks what is no message yet."""
    if isinstance(text, str) or not is_text(text):
        return [{"role": role, "content": text}]
    return [copied(text)] if isinstance(text, Mapping) else list(map(copied, text))


def conversation(prompt: Text, turns: Iterable[tuple[Text, Text]]) -> History:
    """`turns` are pairs of an action and the observation that followed it."""
    history = messages_of(prompt, "user")
    for action, observation in turns:
        history += messages_of(action, "assistant")
        history += messages_of(observation, "user")
    return history


def as_cells(texts: list[Any]) -> list[Any]:
    """For a scorer, which takes messages only in lists."""
    if set(map(type, texts)) <= {str, list}:
        return texts
    return [[text] if isinstance(text, Mapping) else text for text in texts]


def cut_off(action: Any) -> bool | None:
    """Whether something other than the model ended the action. `None` for a message with no `finish_reason`."""
    if isinstance(action, str):
        return False
    last = action[-1] if isinstance(action, list | tuple) and action else action
    reason = last.get("finish_reason") if isinstance(last, Mapping) else None
    return None if reason is None else reason in ("length", "content_filter")
