"""A question with `{column}` fields. It is cut into parts once, so that no value is ever searched for fields."""

import json
import re
from collections.abc import Mapping
from typing import Any

from rewardhost import BadInput, ConfigError

from .fencing import defuse

# Other braces stand for themselves, as in an example of JSON. `{{name}}` gives `{name}`, as for `\boxed{{x}}`.
_FIELD = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{([^\W\d]\w*)\}")
_TAG = re.compile(r"</?([A-Za-z][\w-]*)>")


class Template:
    def __init__(self, text: str) -> None:
        pieces = _FIELD.split(text)
        self._texts = [text + (escaped or "") for text, escaped in zip(pieces[::3], [*pieces[1::3], ""], strict=True)]
        self._fields: list[str | None] = [*pieces[2::3], None]
        if "completion" not in self._fields:
            raise ConfigError("'template' has no {completion}, so the judge would not see what it is to judge")
        self.columns = [name for name in dict.fromkeys(self._fields) if name and name != "completion"]
        self.tags = frozenset(tag.lower() for tag in _TAG.findall(text))
        """Its own delimiters, which no value may spell."""

    def fill(self, row: Mapping[str, Any]) -> list[str]:
        """The texts before, between and after the places of the completion."""
        parts = [""]
        for text, name in zip(self._texts, self._fields, strict=True):
            parts[-1] += text
            if name == "completion":
                parts.append("")
            elif name:
                parts[-1] += defuse(as_text(value_of(row, name)), self.tags)
        return parts


def value_of(row: Mapping[str, Any], column: str) -> Any:
    if (value := row.get(column)) is None or value != value:  # NaN is how pandas says "missing"
        raise BadInput(f"column {column!r} is null")
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
