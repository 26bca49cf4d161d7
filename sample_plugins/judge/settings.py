"""The judge's config, checked at load."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import msgspec

from rewardhost import BadInput, ConfigError

from .rubric import Criterion, parse_rubric
from .template import Template

OPTIONS = {
    "url": "The server's API, such as http://localhost:8000/v1. Required.",
    "model": "The judge's name there. Required.",
    "api_key_env": "The environment variable that holds the key. By default no key is sent.",
    "template": "Your own question, with {completion} and any other {column} in it.",
    "scale": "The lowest and the highest score, such as [1, 5], for a template. Without it the verdict is yes or no.",
    "rubric": "A list of criteria, each a text or { criterion, weight }; or the name of a column that holds one.",
    "request": "More fields of each request, such as max_tokens or chat_template_kwargs.",
    "max_chars": "A longer completion earns 0 with no request. 1,000,000 by default.",
    "requests_per_minute": "The most to send, retries included. By default there is no such limit.",
    "max_in_flight": "The most requests to have open at once. 512 by default.",
    "request_timeout": "Seconds for the server to answer, once it has answered the earlier requests. 120 by default.",
    "patience": "Seconds for which the server may keep failing before rows fault. 60 by default.",
}

_Name = Annotated[str, msgspec.Meta(min_length=1)]
_FOR_THE_CLIENT = ("api_key_env", "requests_per_minute", "max_in_flight", "request_timeout", "patience")


class _Written(msgspec.Struct):
    url: _Name
    model: _Name
    api_key_env: _Name | None = None
    template: str | None = None
    scale: tuple[float, float] | None = None
    rubric: Any = None
    request: dict[str, Any] = {}
    max_chars: Annotated[int, msgspec.Meta(gt=0)] = 1_000_000
    requests_per_minute: float | None = None
    max_in_flight: int | None = None
    request_timeout: float | None = None
    patience: float | None = None


@dataclass(frozen=True)
class Settings:
    url: str
    model: str
    template: Template | None
    scale: tuple[float, float] | None
    rubric: list[Criterion] | str | None
    """The criteria, or the name of their column."""
    request: dict[str, Any]
    max_chars: int
    client: dict[str, Any]

    @classmethod
    def parse(cls, config: dict[str, Any]) -> Self:
        if not {"url", "model"} <= config.keys():
            raise ConfigError('it needs a server, as in config = { url = "http://localhost:8000/v1", model = "NAME" }')
        try:
            written = msgspec.convert(config, _Written)
            rubric = written.rubric if isinstance(written.rubric, str | None) else parse_rubric(written.rubric)
        except (msgspec.ValidationError, BadInput) as error:
            raise ConfigError(f"its config is wrong: {error}") from None
        if written.scale:
            if written.template is None or rubric is not None:
                raise ConfigError("'scale' needs a 'template' that says what to score, and no 'rubric'")
            if not -math.inf < written.scale[0] < written.scale[1] < math.inf:
                raise ConfigError("'scale' should be the lowest score and then the highest, such as [1, 5]")
        if taken := written.request.keys() & {"model", "messages", "stream", "n"}:
            raise ConfigError(f"'request' cannot set {', '.join(map(repr, sorted(taken)))}")
        template = None if written.template is None else Template(written.template)
        client = {name: value for name in _FOR_THE_CLIENT if (value := getattr(written, name)) is not None}
        return cls(
            written.url, written.model, template, written.scale, rubric, written.request, written.max_chars, client
        )
