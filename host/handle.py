"""A loaded plugin."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from . import wire
from .call import Call, Version
from .description import Description
from .dispatcher import Dispatcher
from .errors import ConfigError, Fatal, HandleClosed, PluginFault, suggest
from .fault_watch import FaultWatch
from .functions import Function
from .job import RoundTrip
from .meta import Distribution
from .options import LoadOptions
from .reference import Reference, choose, registered
from .runner import Runner
from .scores import Batch, Fault, Scores


class Handle:
    """What `PluginHost.load` returns. It is a `Scorer`, and safe to use from many threads."""

    reference: Reference
    backend: str
    description: Description
    sources: Mapping[str, bytes]
    """The plugin's file and the local files that it imports or includes, as they were when loaded."""
    data_files: Sequence[str]
    """With `track_reads`, the other files beside it that it read while it loaded."""

    def __init__(
        self, plugin: str | Function | None, options: LoadOptions, place: Distribution, *, track_reads: bool = False
    ) -> None:
        self.options = options
        self.distribution = place
        reference, self.backend = choose(plugin, options.command, options.backend, options.written)
        try:
            self._config = wire.pack(options.config)
        except wire.Unsendable as error:
            raise ConfigError(f"config should hold plain data: {error}") from None
        self._dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()  # of this code, and of what it replaced
        self._closed = False
        self._load(reference._replace(track_reads=track_reads))
        self._faults = FaultWatch(options.max_fault_share, plugin=self.name)

    @property
    def name(self) -> str:
        return self.description.name

    def __repr__(self) -> str:
        return f"<Handle {self.name!r} on {self.backend!r}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Handle cannot be pickled; load the plugin in the process that uses it")

    def prepare(self, batch: Batch, *, converted: bool = False) -> Call:
        """A call that has not begun, for whoever applies `on_fault` themselves. See `Job` for `converted`."""
        return Call(self._current(), batch, converted)

    def score(self, batch: Batch) -> Scores:
        call = self.prepare(batch)
        call.run()
        return self._apply_policy(call.result())

    async def ascore(self, batch: Batch) -> Scores:
        """`score`, without blocking the event loop. Cancelling it stops the work."""
        call = self.prepare(batch)
        await call.arun()
        return self._apply_policy(call.result())

    def _apply_policy(self, scores: Scores) -> Scores:
        raising: list[Fault] = []
        passing: list[Fault] = []
        for fault in scores.faults:
            action = self.options.action(fault.kind)
            (raising if action == "raise" else passing).append(fault)
            if not isinstance(action, str):
                scores.rewards[fault.row] = action
        if broken := self._faults.note(range(len(scores.rewards)), passing):
            raise broken.at(plugin=self.name, backend=self.backend, scores=scores)
        if raising:
            kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(fault.kind for fault in raising).items())
            problem = (
                f"faulted on {len(raising)} of {len(scores.rewards)} rows ({kinds}). The other rows' results are in "
                f"this error's .scores; on_fault lets faults pass. Row {raising[0].row}: {raising[0].message}"
            )
            raise PluginFault(problem, scores).at(plugin=self.name, backend=self.backend, row=raising[0].row)
        return scores

    def call(self, method: str, payload: Any = None) -> Any:
        """One round trip to one instance of the plugin."""
        if not (method and method.isascii() and method.isprintable() and len(method) <= 200):
            raise ConfigError("a method's name should be 1 to 200 printable ASCII characters")
        call = Call(self._current(), RoundTrip(method, payload))
        call.run()
        scores = call.result()
        if scores.faults:
            problem = f"failed in {method!r}: {scores.faults[0].message}"
            raise PluginFault(problem, scores).at(plugin=self.name, backend=self.backend)
        return scores.columns["result"][0]

    def _current(self) -> Version:
        if self._closed:
            raise HandleClosed("it was unloaded; load it again", plugin=self.name, backend=self.backend)
        return self._version

    def _load(self, reference: Reference) -> None:
        options = self.options.model_copy(update={"config": wire.unpack(self._config)})
        try:
            version = Version(self._start(reference, options), self.backend)
            try:
                _check_settings(version.description, options)
            except ConfigError:
                version.dispatcher.close()
                raise
        except Fatal as error:
            raise error.at(plugin=reference.name, backend=self.backend) from None
        self._dispatchers.add(version.dispatcher)
        self.reference, self.description = reference, version.description
        self.sources, self.data_files = version.runner.sources, version.runner.data_files
        self._version = version
        if self._closed:
            version.dispatcher.close()

    def _start(self, reference: Reference, options: LoadOptions) -> Runner:
        runner: Runner | None = None
        if self.distribution.kind != "local":
            for placement in registered("placements").values():
                # A placement gives None where it leaves the plugin to this machine.
                runner = runner or placement.load()(reference, self.backend, options, self.distribution)
            if runner is None and self.distribution.kind == "remote":
                raise ConfigError(f"nothing that is installed can place it on {self.distribution}")
        return runner or registered("backends")[self.backend].load()(reference, options)

    def reload(self) -> None:
        self._current()
        function = self.reference.function
        self._load(self.reference._replace(function=function and function.latest()))

    def close(self) -> None:
        self._closed = True
        self._faults.report()
        for dispatcher in list(self._dispatchers):
            dispatcher.close()


def _check_settings(description: Description, options: LoadOptions) -> None:
    if not description.asynchronous and ("concurrency" in options.written or description.concurrency):
        raise ConfigError("'concurrency' is for an async def reward, and this is not one; see 'workers'")
    if (known := description.options) is not None:
        known = known | ({"opened": ""} if description.replies else {})  # the host reads that one
        for key in options.config.keys() - known.keys():
            raise ConfigError(
                f"unknown config key {key!r}{suggest(key, known)}; it takes {', '.join(known) or 'no config'}"
            )
