"""Steps as the user wrote them, in Python or in a TOML file. Nothing here looks at a plugin."""

import copy
import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from rewardhost.host.errors import ConfigError, show
from rewardhost.host.functions import Function
from rewardhost.host.meta import StepMeta
from rewardhost.host.options import LoadOptions, Words, explain
from rewardhost.host.paths import Source
from rewardhost.host.reference import Plugin, Reference, is_file

from .errors import listed

Pattern = str | bool | int | float
When = str | dict[str, list[Pattern]]

_Name = Annotated[str, Field(min_length=1)]
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Model = TypeVar("_Model", bound=BaseModel)


def _when(value: object) -> When | None:
    if value is None or (value and isinstance(value, str)):
        return value
    if value and isinstance(value, Mapping):
        routes = {key: list(one) if isinstance(one, list | tuple) else [one] for key, one in value.items()}
        if all(patterns and all(isinstance(one, Pattern) for one in patterns) for patterns in routes.values()):
            return routes
    raise ValueError('should be a column, or a table of columns and values such as { "info.source" = ["aime*"] }')


def _source(value: object) -> Source:
    paths: Any = value if isinstance(value, list | tuple) else [value]
    if not (paths and all(path and isinstance(path, str) for path in paths)):
        raise ValueError("should be a column, or a list of columns of which the first that is not None is meant")
    return paths[0] if len(paths) == 1 else tuple(paths)


def _plugin(value: object) -> str | Function | None:
    if not (value is None or isinstance(value, Function) or (value and isinstance(value, str))):
        raise ValueError("should be a function, or name a plugin")
    return value


_Sources = Annotated[dict[_Name, Annotated[Source, PlainValidator(_source)]], Field(strict=False)]


class _StepTable(StepMeta, LoadOptions):
    """Every key of a step in one model, so that a misspelled one is compared with them all."""

    plugin: Annotated[Any, PlainValidator(_plugin)] = None
    weight: _Finite = 1.0
    columns: _Sources = Field(default={})
    when: Annotated[When | None, PlainValidator(_when)] = None
    unless: _Name | None = None


STEP_KEYS = _StepTable.model_fields.keys()


class Settings(BaseModel):
    """What a pipeline takes beside its steps."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    require: Words = []
    may_store: Words = []
    export: _Sources = {}
    on_none: _Finite | None = None


class Renaming(BaseModel):
    """The data's names for columns. A config does not hold them, since they differ from one data set to the next."""

    columns: _Sources


class _File(Settings):
    step: list[dict[str, Any]] = Field(min_length=1)


def parse(model: type[_Model], settings: Mapping[str, Any], problems: list[str], where: str = "") -> _Model | None:
    """The validated settings, or `None` with the reasons added to `problems`."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        problems += [where + problem for problem in explain(error, model)]
        return None


class Step:
    """A plugin, and its place in a pipeline.

    Args:
        meta: The step's `StepMeta`, or just its name. `None` takes the plugin's own name.
        plugin: As for `PluginHost.load`.
        weight: What its reward is multiplied by in the total.
        columns: Where the plugin's columns come from, if not from those of the same name. A list means the first
            that is not `None`.
        when: Run only where this column is true or non-zero, or where these columns have one of these values.
        unless: Run only where this column is `None`.
        load_options: As for `PluginHost.load`. Fields of `StepMeta` may be given here too.
    """

    def __init__(
        self,
        meta: StepMeta | str | None,
        plugin: Plugin | None = None,
        *,
        weight: float = 1.0,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        when: str | Mapping[str, Any] | None = None,
        unless: str | None = None,
        **load_options: Any,
    ) -> None:
        self.named = meta is not None
        given = Function.of(plugin) if callable(plugin) else _spelled(plugin)
        own_name = given.name if isinstance(given, Function) else str(given or "step")
        about = dict(meta) if isinstance(meta, StepMeta) else {"name": meta if self.named else own_name}
        if isinstance(command := load_options.get("command"), list | tuple):
            load_options["command"] = list(map(_spelled, command))
        wiring = {"plugin": given, "weight": weight, "columns": columns or {}, "when": when}
        problems: list[str] = []
        where = f"step {about['name']!r}: "
        table = parse(_StepTable, {**about, **load_options, **wiring, "unless": unless}, problems, where)
        if table is None:
            raise ConfigError(listed(problems))
        self.meta = StepMeta(**{key: getattr(table, key) for key in StepMeta.model_fields})
        self.options = LoadOptions.parse({key: getattr(table, key) for key in load_options.keys() & _LOAD_KEYS})
        self.plugin: str | Function | None = table.plugin
        self.weight = table.weight
        self.columns = table.columns
        self.when = table.when
        self.unless = table.unless

    @property
    def label(self) -> str:
        """The plugin as it was written, the function's name, or the command line."""
        if isinstance(self.plugin, Function):
            return self.plugin.name
        return self.plugin or shlex.join(self.options.command or ())

    def latest(self, loaded: Reference | None) -> "Step":
        """The same, to be loaded again: with the function that has its function's name now, or the same file."""
        step = copy.copy(self)
        if isinstance(self.plugin, Function):
            step.plugin = self.plugin.latest()
        elif loaded and loaded.path and not loaded.bundled:  # the working directory may have changed
            step.plugin = f"{loaded.path}:{loaded.attribute}" if loaded.attribute else loaded.path
        return step

    def __repr__(self) -> str:
        return f"Step({self.meta.name!r}, {self.label!r})"


_LOAD_KEYS = LoadOptions.model_fields.keys()


def _spelled(word: object) -> object:
    return os.fspath(word) if isinstance(word, os.PathLike) else word


def read(path: str | os.PathLike[str]) -> tuple[list[Step], Settings]:
    """A config file's steps and settings. Every wrong key is reported at once."""
    path = Path(path).expanduser()
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read the config {str(path)!r}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path}: this is not UTF-8 text, which TOML must be") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: this is not valid TOML: {error}") from None

    tables = document.get("step", [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ConfigError(f"{path}: each step is a [[step]] table, in double brackets, but 'step' is {show(tables)}")
    problems: list[str] = []
    settings = parse(_File, document, problems)
    for number, table in enumerate(tables, 1):
        where = f"step {table.get('name') or number!r}: "
        for key in sorted(table.keys() & Settings.model_fields.keys()):
            problems.append(f"{where}{key!r} belongs at the top of the file, above the first [[step]]")
            del table[key]
        parse(_StepTable, table, problems, where)
    if settings is None or problems:
        raise ConfigError(listed(problems), file=str(path))
    return [Step(table.pop("name"), **_anchored(table, path.absolute().parent)) for table in tables], settings


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A step's table, with the paths in it taken from `folder`."""

    def anchor(path: str) -> str:
        return os.path.join(folder, os.path.expanduser(path))

    if is_file(table.get("plugin", "")):
        table["plugin"] = anchor(table["plugin"])
    if "command" in table:
        program, *arguments = table["command"]
        # As in a shell, a program without a slash is looked up on the PATH.
        table["command"] = [anchor(program) if "/" in program else program] + [
            anchor(word) if word.startswith(("./", "../")) or os.path.isfile(anchor(word)) else word
            for word in arguments
        ]
    return table
