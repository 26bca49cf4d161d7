"""The hooks of a Python plugin, and their registration, which refuses what pluggy would pass over."""

import inspect
from collections.abc import MutableSequence
from types import ModuleType
from typing import Any

import pluggy

from rewardhost.host.authoring import MARK
from rewardhost.host.errors import LoadError, PluginContract, suggest

from .rows import RowReward

hookspec = pluggy.HookspecMarker("rewardhost")

_PREFIX = "rewardhost_"


class Hooks:
    """An implementation takes any of its hook's arguments, and may be `async def`."""

    @hookspec(firstresult=True)
    def rewardhost_setup(self, config: dict[str, Any], first: bool, workers: int, timeout: float | None) -> None:
        """Runs once in each instance, before anything else. The `first` is the one that `load` waits for.

        `workers` and `timeout` are the user's settings: 1 and None where there is none, and inf for no timeout.
        """

    @hookspec(firstresult=True)
    def rewardhost_describe(self, config: dict[str, Any]) -> Any:
        """Returns a dict of the fields of `rewardhost.Description`."""

    @hookspec(firstresult=True)
    def rewardhost_score(
        self, batch: dict[str, list[Any]], rows: int, config: dict[str, Any], progress: MutableSequence[int]
    ) -> Any:
        """Returns a list of rewards, or a dict of `rewards` and, if there are any, `columns` and `faults`."""

    @hookspec(firstresult=True)
    def rewardhost_call(self, method: str, payload: Any, config: dict[str, Any]) -> Any:
        """Answers `host.call` for methods other than `score`."""

    @hookspec(firstresult=True)
    def rewardhost_shutdown(self) -> None:
        """Runs when an instance is unloaded; not when it is killed."""


_NAMES = [name for name in vars(Hooks) if name.startswith(_PREFIX)]


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        found = inspect.getattr_static(plugin, name, None)
        if not callable(found) or inspect.isclass(found) or _is_reward(found):
            return None
        return super().parse_hookimpl_opts(plugin, name) or ({} if name.startswith(_PREFIX) else None)


def _is_reward(value: object) -> bool:
    return callable(value) and isinstance(inspect.getattr_static(value, MARK, None), dict)


def register(
    module: ModuleType, attribute: str | None, config: dict[str, Any], interrupts: tuple[type, ...]
) -> tuple[pluggy.PluginManager, RowReward | None]:
    """A manager that holds just this plugin, and its per-row reward if it is one."""
    target = module if attribute is None else _attribute(module, attribute)
    function = _only_reward(module) if target is module else target if _is_scoring_function(target) else None
    holder = module if function else target() if inspect.isclass(target) else target

    manager = _Manager("rewardhost")
    manager.add_hookspecs(Hooks)
    try:
        manager.register(holder)
    except pluggy.PluginValidationError as error:
        raise PluginContract("hooks that take the documented arguments", str(error)) from None
    for caller in manager.get_hookcallers(holder) or ():
        _check(caller)

    scores = bool(manager.hook.rewardhost_score.get_hookimpls())
    if function is None and scores:
        return manager, None
    if function is not None and (scores or manager.hook.rewardhost_describe.get_hookimpls()):
        raise PluginContract("either a @reward function, or rewardhost_score and rewardhost_describe", "both")
    hooks = _hooks_of(function, holder, config, interrupts)
    manager.register(hooks)
    return manager, hooks if isinstance(hooks, RowReward) else None


def _hooks_of(function: Any, holder: object, config: dict[str, Any], interrupts: tuple[type, ...]) -> object:
    if hasattr(function, MARK):
        return RowReward(function, getattr(function, MARK), interrupts)
    from . import foreign

    if function is None and isinstance(holder, ModuleType) and not hasattr(holder, "rewardhost_describe"):
        function = foreign.obvious(holder)
    if function is None:
        raise PluginContract(
            "a function marked @reward or a hook named rewardhost_score",
            "a module with neither. To score with an unmarked function, load FILE.py:FUNCTION",
        )
    return foreign.adapt(function, config, interrupts)


def _is_scoring_function(target: object) -> bool:
    return callable(target) and not any(name.startswith(_PREFIX) for name in dir(target))


def _attribute(module: ModuleType, path: str) -> Any:
    target: Any = module
    for name in path.split("."):
        if not hasattr(target, name):
            raise LoadError(f"the module has no {name!r}{suggest(name, dir(target))}")
        target = getattr(target, name)
    return target


def _only_reward(module: ModuleType) -> Any:
    marked = {id(value): (name, value) for name, value in vars(module).items() if _is_reward(value)}.values()
    # An imported function is the plugin only if the module has nothing of its own to score with.
    own = [(name, f) for name, f in marked if not inspect.isfunction(f) or f.__module__ == module.__name__]
    found = dict(own if own or hasattr(module, "rewardhost_score") else marked)
    if len(names := list(found)) > 1:
        raise LoadError(f"the module has several rewards ({', '.join(names)}); choose one by adding :{names[0]}")
    return found[names[0]] if found else None


def _check(caller: pluggy.HookCaller) -> None:
    if caller.name not in _NAMES:
        near = suggest(_PREFIX + caller.name.removeprefix(_PREFIX), _NAMES)
        raise PluginContract(f"only the hooks {', '.join(_NAMES)}", f"{caller.name!r}{near}")
    first, *others = caller.get_hookimpls()
    if others:
        raise PluginContract(f"one implementation of {caller.name}", str(1 + len(others)))
    for name in inspect.signature(first.function).parameters:
        if name not in first.argnames:
            raise PluginContract(
                f"plain arguments of {caller.name}, without defaults",
                f"the argument {name!r}, which pluggy would never pass",
            )
