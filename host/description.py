"""What a plugin says about itself when it is loaded."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import PluginContract, show
from .schema import Schema


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    name: str = Field(min_length=1)
    summary: str = ""
    reads: Schema = Schema()
    reads_all: bool = False
    """Also send every column that `reads` does not name, unconverted."""
    adds: Schema | None = None
    """The columns beside the reward. `None` is "unknown"."""
    options: dict[str, str] | None = None
    """What each config key means. `None` accepts any key."""
    per_row: bool = False
    """It scores one row after another, and says which through the progress counter."""
    asynchronous: bool = False
    """Its rows are coroutines, many of which can be in flight."""
    independent: bool = False
    """A batch plugin whose rows do not affect each other."""
    group_by: str | None = None
    """A batch plugin whose rows affect only those with the same value in this column."""

    @property
    def splittable(self) -> bool:
        return self.per_row or self.independent or self.group_by is not None

    @classmethod
    def decode(cls, value: object) -> Self:
        try:
            description = cls.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"])) or "description"
            raise PluginContract("a valid description", f"{show(first['input'])} as {key}: {first['msg']}") from None
        if description.per_row and description.group_by is not None:
            raise PluginContract("a description with per_row or group_by", "both")
        return description
