"""What the compiler and the runtime need to know about a step without running it."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer, model_validator

from .errors import ConfigError
from .options import explain
from .schema import Schema


class Distribution(BaseModel):
    """Where a step may run. Its plain form is `"local"`, `"any"`, `{worker = ID}` or `{tag = TAG}`."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    kind: Literal["local", "remote", "any"] = "local"
    worker: str | None = Field(default=None, min_length=1)
    tag: str | None = Field(default=None, min_length=1)

    @classmethod
    def local(cls) -> Self:
        """Never leaves this machine."""
        return cls()

    @classmethod
    def any(cls) -> Self:
        """On the cluster if this process is connected to one, else here."""
        return cls(kind="any")

    @classmethod
    def remote(cls, worker: str | None = None, *, tag: str | None = None) -> Self:
        """On the node with the id `worker`, or on the nodes that have `tag`."""
        return cls.parse({"worker": worker, "tag": tag})

    @classmethod
    def parse(cls, value: object) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise ConfigError(f"distribution {'; '.join(explain(error, cls))}") from None

    @model_validator(mode="before")
    @classmethod
    def _from_plain(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"kind": value}
        return {"kind": "remote", **value} if isinstance(value, dict) and value else value

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if (self.worker is not None) + (self.tag is not None) != (self.kind == "remote"):
            raise ValueError('should be "local", "any", { worker = "NODE ID" } or { tag = "TAG" }')
        return self

    @model_serializer
    def _to_plain(self) -> str | dict[str, str]:
        return {"worker": self.worker} if self.worker else {"tag": self.tag} if self.tag else self.kind

    def __str__(self) -> str:
        return f"worker {self.worker}" if self.worker else f"tag {self.tag}" if self.tag else self.kind


class StepMeta(BaseModel):
    """A `[[step]]` table has the same keys. For TOML, which has no null, dump with `exclude_none=True`."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    name: str = Field(min_length=1)
    """In every event and error about the step."""
    max_turns: int = Field(default=24, ge=1)
    """A budget: an episode that is not finished by then is stopped, and marked truncated."""
    journal: bool = True
    """Whether the step's effects may be written to disk."""
    input_schema: Schema | None = None
    """What it accepts. `None` is "anything"."""
    output_schema: Schema | None = None
    """What it produces. `None` is "unknown"."""
    distribution: Distribution = Distribution()

    def __init__(self, name: str | None = None, **fields: Any) -> None:
        super().__init__(**(fields if name is None else {"name": name, **fields}))

    def with_max_turns(self, max_turns: int) -> Self:
        return self._with(max_turns=max_turns)

    def without_journal(self) -> Self:
        return self._with(journal=False)

    def with_input_schema(self, schema: Schema | None) -> Self:
        return self._with(input_schema=schema)

    def with_output_schema(self, schema: Schema | None) -> Self:
        return self._with(output_schema=schema)

    def with_distribution(self, distribution: Distribution | str | dict[str, str]) -> Self:
        return self._with(distribution=distribution)

    def _with(self, **changes: Any) -> Self:
        return type(self)(**{**dict(self), **changes})
