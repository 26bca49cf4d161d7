"""What a plugin says about itself when it is loaded."""

import math
from functools import cached_property
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import ConfigError, PluginContract, show
from .options import BATCH_TIMEOUT, ROW_TIMEOUT, Concurrency, LoadOptions
from .schema import REPLY_KINDS, Column, Schema
from .thinking import Replies, Thinking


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
    self_timed: bool = False
    """Those have their own deadlines and retries, so none is cancelled and no worker is replaced for their faults."""
    independent: bool = False
    """A batch plugin whose rows do not affect each other."""
    group_by: str | None = None
    """A batch plugin whose rows affect only those with the same value in this column."""
    accepts_blank: bool = False
    """A blank `answer` is a gold answer like any other, and no fault."""
    timeout: float | None = Field(default=None, gt=0)
    """Its own default for that setting."""
    concurrency: Concurrency | None = None
    """Its own default for that setting."""

    _replies: Replies | None = None

    @cached_property  # pydantic is slow to give a private attribute
    def replies(self) -> Replies | None:
        """How the host reads a model's reply for it, if it asks for that."""
        return self._replies

    @property
    def needs(self) -> dict[str, Column]:
        """The columns that its rewards depend on: those that it reads, and those that the host reads for it."""
        consulted = self._replies.needs if self._replies else {}
        needs = {**self.reads, **{name: column for name, column in consulted.items() if name not in self.reads}}
        if self.group_by is not None:
            needs[self.group_by] = Column(needs.get(self.group_by, Column("any")).kind)
        return needs

    @property
    def splittable(self) -> bool:
        return self.per_row or self.independent or self.group_by is not None

    @classmethod
    def decode(cls, value: object, options: LoadOptions) -> Self:
        """What a plugin said, and what the user's settings say in its place."""
        try:
            description = cls.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"])) or "description"
            raise PluginContract("a valid description", f"{show(first['input'])} as {key}: {first['msg']}") from None
        if description.per_row and description.group_by is not None:
            raise PluginContract("a description with per_row or group_by", "both")
        return description._overridden(options)

    def _overridden(self, options: LoadOptions) -> Self:
        changes: dict[str, object] = {}
        if options.accepts_blank is not None:
            changes["accepts_blank"] = options.accepts_blank
        if options.group_by is not None and options.independent:
            raise ConfigError("rows are either 'independent' or in groups; give one of that and 'group_by'")
        if self.per_row:
            if options.group_by is not None or options.independent is False:
                raise ConfigError("it scores one row at a time, so its rows are independent and cannot be grouped")
        elif options.group_by is not None or options.independent is not None:
            changes |= {"independent": bool(options.independent), "group_by": options.group_by}
        described = self.model_copy(update=changes)
        if any(column.kind in REPLY_KINDS for column in self.reads.values()):
            described._replies = Replies(options.thinking or Thinking(), options.config)
        elif options.thinking:
            raise ConfigError("'thinking' is for a plugin that reads the final text, and this one does not")
        return described

    def timeout_under(self, options: LoadOptions) -> float | None:
        """The user's `timeout`, or else the plugin's own, or else the default for its kind."""
        if "timeout" in options.model_fields_set:
            return options.timeout
        if self.timeout is not None:
            return None if self.timeout == math.inf else self.timeout
        return ROW_TIMEOUT if self.per_row else BATCH_TIMEOUT

    def concurrency_under(self, options: LoadOptions) -> int:
        if self.concurrency is None or "concurrency" in options.model_fields_set:
            return options.concurrency
        return self.concurrency
