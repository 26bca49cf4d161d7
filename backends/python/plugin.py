"""A running Python plugin: the same object in the user's process and in a worker."""

import inspect
import os
from collections.abc import Awaitable, Callable, MutableSequence
from typing import Any

from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, Fatal, LoadError, PluginContract, show, suggest
from rewardhost.host.schema import Schema

from .faults import describe, fatal_in, is_interrupt
from .hooks import register
from .importer import FunctionImporter, Importer
from .reads import watching_reads

_DESCRIBED = (
    "name",
    "summary",
    "reads",
    "reads_all",
    "adds",
    "options",
    "independent",
    "group_by",
    "accepts_blank",
    "timeout",
    "concurrency",
)
_REPLIED = {"rewards", "columns", "faults", "gaps"}


class PythonPlugin:
    """`wait` runs an awaitable on the plugin's one event loop. `interrupts` are never made faults."""

    def __init__(
        self,
        importer: Importer | FunctionImporter,
        name: str,
        attribute: str | None,
        track_reads: bool,
        config: dict[str, Any],
        wait: Callable[[Awaitable[Any]], Any],
        interrupts: tuple[type[BaseException], ...],
        first: bool = True,
        workers: int = 1,
        timeout: float | None = None,
    ) -> None:
        self._config = config
        self._wait = wait
        self._interrupts = interrupts
        self._set_up_by = os.getpid()
        try:
            with watching_reads(track_reads) as opened:
                module = importer.load()
                manager, self.rows = register(module, attribute, config, interrupts)
                self._hooks = manager.hook
                self._finish(self._hooks.rewardhost_setup(config=config, first=first, workers=workers, timeout=timeout))
                summary = (module.__doc__ or "").strip().partition("\n\n")[0]
                self.description = {"name": name, "summary": " ".join(summary.split()), **self._describe()}
        except (Fatal, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise LoadError(f"it failed while loading:\n{describe(error)[1]}") from None
        finally:
            importer.settle()
        self.data_files = importer.data_among(opened.only_read())

    def _describe(self) -> dict[str, Any]:
        described: Any = {"reads_all": True}
        if self._hooks.rewardhost_describe.get_hookimpls():
            described = self._finish(self._hooks.rewardhost_describe(config=self._config))
        if not isinstance(described, dict):
            raise PluginContract("a dict from rewardhost_describe", show(described))
        for key in described.keys() - {*_DESCRIBED, *(("per_row", "asynchronous", "self_timed") if self.rows else ())}:
            expected = f"a description with keys among {', '.join(_DESCRIBED)}"
            raise PluginContract(expected, f"{key!r}{suggest(str(key), _DESCRIBED)}")
        described = {"reads_all": "reads" not in described, **described}
        for key in ("reads", "adds"):
            if isinstance(columns := described.get(key), list | tuple):
                columns = {name: str if name in ("completion", "prompt") else object for name in columns}
            if columns is not None:
                described[key] = Schema(columns).spelled()
        if not self._takes_config():
            described.setdefault("options", {})
        return described  # type: ignore[no-any-return]

    def _takes_config(self) -> bool:
        hooks = [hook for caller in vars(self._hooks).values() for hook in caller.get_hookimpls()]
        own = any("config" in hook.argnames for hook in hooks if hook.plugin is not self.rows)
        return own or bool(self.rows and self.rows.takes_config)

    def _finish(self, result: Any) -> Any:
        return self._wait(result) if inspect.isawaitable(result) else result

    def _begin(self, method: str, payload: Any, progress: MutableSequence[int]) -> Any:
        """Call the hook. What comes back may be awaitable."""
        if method == "score":
            return self._hooks.rewardhost_score(
                batch=payload["columns"], rows=payload["rows"], config=self._config, progress=progress
            )
        if not self._hooks.rewardhost_call.get_hookimpls():
            raise CallFailed("raised", "the plugin has no such method: it has no rewardhost_call hook")
        return self._hooks.rewardhost_call(method=method, payload=payload, config=self._config)

    def call(self, method: str, payload: Any, progress: MutableSequence[int]) -> Any:
        process = os.getpid()
        try:
            result = self._begin(method, payload, progress)
            if type(result) is not dict:
                result = self._finish(result)
        except BaseException as error:
            if os.getpid() != process:  # a child that the plugin forked is leaving
                raise
            raise self._failure(error) from None
        return self._shaped(method, result)

    async def acall(self, method: str, payload: Any) -> Any:
        """`call`, on the plugin's event loop."""
        try:
            result = self._begin(method, payload, [0, 0])
            if inspect.isawaitable(result):
                result = await result
        except BaseException as error:
            raise self._failure(error) from None
        return self._shaped(method, result)

    def _failure(self, error: BaseException) -> BaseException:
        """What to raise for an exception that left a hook."""
        if isinstance(error, CallFailed) or is_interrupt(error, self._interrupts):
            return error
        return fatal_in(error) or CallFailed(*describe(error))

    def _shaped(self, method: str, result: Any) -> Any:
        """A hook's result as the wire carries it."""
        if method != "score":
            return result
        if not isinstance(result, dict):
            return {"rewards": result}
        if not result.keys() <= _REPLIED:
            raise PluginContract("only the keys 'rewards', 'columns' and 'faults'", show(list(result)))
        return result

    def close(self) -> None:
        if os.getpid() == self._set_up_by:  # a forked child must not tear down what its parent still uses
            self._finish(self._hooks.rewardhost_shutdown())


def unsendable(result: Any, error: wire.Unsendable) -> PluginContract:
    """The breach for a result that msgpack cannot carry, with its row if it has one."""
    from rewardhost.host.columns import first_unsendable

    lists = {}
    if isinstance(result, dict):
        added = result.get("columns")
        named = {"reward": result.get("rewards"), **(added if isinstance(added, dict) else {})}
        lists = {name: values for name, values in named.items() if isinstance(values, list)}
    if found := first_unsendable(lists):
        name, row, reason = found
        return PluginContract(f"plain data as {name!r}", f"a value that is not: {reason}", row)
    return PluginContract("a result of plain data", f"one that is not: {error}")
