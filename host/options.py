"""The settings of `PluginHost.load`, and the fault policy among them."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, StrictBool, ValidationError

from .errors import ConfigError, show, suggest
from .scores import FaultKind
from .thinking import Thinking
from .wire import MAX_FRAME

Action = Literal["raise", "skip"] | float
OnFault = Action | dict[FaultKind, Action]

ROW_TIMEOUT = 30.0
BATCH_TIMEOUT = 300.0

DESCRIPTIVE = ("independent", "group_by", "accepts_blank", "thinking")
"""The settings that say what the host is to give a plugin, and so bear on its rewards."""
_FOR_THE_HOST = {"backend", "command", "config", "on_fault", "max_fault_share", *DESCRIPTIVE}


def _action(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    if value not in ("raise", "skip"):
        raise ValueError('should be "raise", "skip", a finite number, or a table of those by kind of fault')
    return value


def _on_fault(value: object) -> object:
    if not isinstance(value, Mapping):
        return _action(value)
    if not value.keys() <= set(get_args(FaultKind)):
        raise ValueError(f"the kinds of fault are {', '.join(get_args(FaultKind))}")
    return {kind: _action(action) for kind, action in value.items()}


def _size(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG])(i?)B", value, re.IGNORECASE)):
        raise ValueError('should be a number of bytes, or a size such as "512MB" or "2GiB"')
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMG".index(match[2].upper())))


# TOML has no null, so `inf` also turns a deadline off.
Seconds = Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(lambda v: None if v == math.inf else v)]
Concurrency = Annotated[int, Field(ge=1, le=65536)]
Size = Annotated[int, BeforeValidator(_size)]
Words = Annotated[list[str], Field(strict=False)]


class LoadOptions(BaseModel):
    """See docs/plugin-host.md for what each setting means, and which backends honour it."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    backend: str | None = None
    command: Annotated[Words, Field(min_length=1)] | None = None
    config: dict[str, Any] = Field(default={}, strict=False)
    on_fault: Annotated[OnFault, PlainValidator(_on_fault)] = "raise"
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    concurrency: Concurrency = 64
    timeout: Seconds = ROW_TIMEOUT
    start_timeout: Seconds = 120.0
    memory_limit: Annotated[Size, Field(ge=2**24)] | None = None
    max_frame: Annotated[Size, Field(ge=2**16, lt=2**32)] = MAX_FRAME
    env: dict[str, str | StrictBool | None] = Field(default={}, strict=False)
    cflags: Words = []
    max_fault_share: float = Field(default=0.5, ge=0, le=1)
    independent: bool | None = None
    group_by: Annotated[str, Field(min_length=1)] | None = None
    accepts_blank: bool | None = None
    thinking: Thinking | None = None

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(settings))
        except ValidationError as error:
            raise ConfigError("; ".join(explain(error, cls))) from None

    @property
    def written(self) -> set[str]:
        """The settings that the user wrote, and that ask something of a backend."""
        asked = {name for name in self.model_fields_set if getattr(self, name) not in (None, [], {})}
        return asked - _FOR_THE_HOST

    def action(self, kind: FaultKind) -> Action:
        """What `on_fault` makes of a fault of this kind."""
        return self.on_fault.get(kind, "raise") if isinstance(self.on_fault, dict) else self.on_fault


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """One plain sentence for each thing that pydantic found wrong with some settings."""
    problems = []
    for found in error.errors():
        key = ".".join(map(str, found["loc"]))
        if found["type"] == "extra_forbidden":
            problems.append(f"unknown setting {key!r}{suggest(key, model.model_fields)}")
        elif found["type"] == "missing":
            problems.append(f"setting {key!r} is missing")
        else:
            reason = found["msg"].removeprefix("Value error, ").removeprefix("Input ")
            problems.append(f"setting {key!r} is {show(found['input'])}: {reason}" if key else reason)
    return problems
