"""A pipeline's steps with their plugins: one load of them all."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from rewardhost.host.description import Description
from rewardhost.host.fault_watch import FaultWatch
from rewardhost.host.handle import Handle
from rewardhost.host.meta import Distribution
from rewardhost.host.paths import Source

from .compiler import compile_steps
from .config import Settings, Step
from .plan import Plan
from .routes import Routes
from .unseen import UnseenPaths


class LoadedSteps:
    """Each call in flight holds it, so after a reload its plugins end with the last of those."""

    def __init__(
        self,
        steps: Sequence[Step],
        settings: Settings,
        columns: Mapping[str, Source],
        file: str | None,
        journaled: bool,
    ) -> None:
        self.steps = steps
        self.settings = settings
        self._columns, self._file, self._journaled = columns, file, journaled
        self._handles: dict[Step, Handle] = {}
        self.handles: list[Handle] = []
        """One for each step, once all are loaded."""
        self.faults: list[FaultWatch] = []
        self.unseen = UnseenPaths()
        self.routes: Routes | None = None
        try:
            self.plan = self._compile(load_all=False)
        except BaseException:
            self.close()
            raise

    def load_all(self) -> None:
        self.plan = self._compile(load_all=True)
        self.routes = None if self.settings.require else Routes(self.plan)
        self.faults = [
            FaultWatch(step.options.max_fault_share, step=step.name, private=not step.meta.journal)
            for step in self.plan.steps
        ]
        self.handles = [self._handles[step] for step in self.steps]

    def _compile(self, load_all: bool) -> Plan:
        return compile_steps(
            self.steps,
            self.settings,
            self._columns,
            self._describe,
            load_all=load_all,
            journaled=self._journaled,
            where=self._file,
        )

    def _describe(self, step: Step) -> Description:
        if step not in self._handles:
            place = step.meta.distribution if step.meta.journal else Distribution.local()
            track_reads = self._journaled and step.meta.journal
            self._handles[step] = Handle(step.plugin, step.options, place, track_reads=track_reads)
        return self._handles[step].description

    def latest_steps(self) -> list[Step]:
        references = {step: handle.reference for step, handle in self._handles.items()}
        return [step.latest(references.get(step)) for step in self.steps]

    def report(self) -> None:
        """Log what has been held back."""
        self.unseen.report()
        for watch in self.faults:
            watch.report()

    def close(self) -> None:
        self.report()
        with ExitStack() as stack:
            for handle in list(self._handles.values()):
                stack.callback(handle.close)
