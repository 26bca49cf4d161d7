"""The setting `thinking`, and the columns that are read under it."""

from collections.abc import Mapping
from itertools import repeat
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from .columns import convert
from .errors import ConfigError
from .final_text import ReplyReader
from .schema import Column
from .turns import Message

_TEXT = Column.of("plain_str?")
_Tag = Annotated[str, StringConstraints(strip_whitespace=True, min_length=2)]


class Thinking(BaseModel):
    """How a model marks its thinking, where the defaults do not serve."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    open: _Tag | None = None
    close: _Tag | None = None
    opened: bool | None = None
    """Whether the chat template writes the opening tag. `None` goes by the prompt."""

    @property
    def tags(self) -> tuple[str, str] | None:
        return (self.open or "<think>", self.close or "</think>") if self.open or self.close else None

    @model_validator(mode="after")
    def _tags_differ(self) -> Self:
        if self.tags and (self.tags[0] in self.tags[1] or self.tags[1] in self.tags[0]):
            raise ValueError("should have an opening and a closing tag of which neither contains the other")
        return self


class Replies:
    """Reads one plugin's `final_text` and `thinking_and_text` columns.

    The plugin's config may say what the setting leaves unsaid, by the keys `opened`, `think_open` and `think_close`.
    """

    def __init__(self, thinking: Thinking, config: Mapping[str, Any]) -> None:
        if type(opened := config.get("opened", False)) is not bool:
            raise ConfigError("config key 'opened' should be true or false")
        self._settings = thinking, config
        texts = {key: value.strip() for key, value in config.items() if isinstance(value, str)}
        configured = Thinking.model_construct(open=texts.get("think_open"), close=texts.get("think_close"))
        self._reader = ReplyReader(thinking.tags or configured.tags, kept=texts.values())
        self._opened = opened if thinking.opened is None else thinking.opened
        self._told = thinking.opened is not None or "opened" in config
        self.needs = {"truncated": Column.of("bool?"), "completion_with_tokens": _TEXT}
        """The columns that are consulted, whether or not the plugin reads them."""
        if thinking.opened is None and not opened:
            self.needs |= {"prompt": _TEXT, "prompt_end": _TEXT}

    def __eq__(self, other: object) -> bool:
        """It is part of a plugin's description, which is compared by value."""
        return isinstance(other, Replies) and self._settings == other._settings

    def read(self, name: str, kind: str, replies: list[Any], columns: Mapping[str, list[Any]]) -> list[Any]:
        """`replies` are texts, messages and nulls. `columns` are as the caller gave them."""
        reader = self._reader
        if name == "completion":
            replies = _preferring(columns.get("completion_with_tokens"), replies)
        prompts = None
        if "prompt" in self.needs:
            prompts = _preferring(columns.get("prompt_end"), columns.get("prompt") or [])
        opened = list(map(reader.is_opened_by, prompts)) if prompts else [self._opened] * len(replies)
        if kind == "thinking_and_text":
            if not self._told and not all(isinstance(prompt, str) for prompt in prompts or repeat(None, len(replies))):
                raise ConfigError(
                    "there is no text prompt to show whether the chat template opens the think block, so the setting "
                    "'thinking' needs 'opened': true if the template ends with the opening tag, and false if the model "
                    "writes it"
                )
            return [None if r is None else reader.thinking_and_text(r, o) for r, o in zip(replies, opened, strict=True)]
        if not any(opened) and (kinds := set(map(type, replies))) <= {str, Message}:
            texts = replies if kinds == {str} else [r.text if type(r) is Message else r for r in replies]
            return texts if reader.are_plain(texts) else list(map(reader.final_text, texts))
        truncated = convert("truncated", self.needs["truncated"], columns.get("truncated", []))[0]
        rows = zip(replies, opened, truncated or repeat(None), strict=False)
        return [None if row[0] is None else reader.final_text(*row) for row in rows]


def _preferring(texts: list[Any] | None, others: list[Any]) -> list[Any]:
    """The text in each row that has one, and else the other value."""
    if not texts:
        return others
    return [text if isinstance(text, str) else other for text, other in zip(texts, others or texts, strict=True)]
