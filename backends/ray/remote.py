"""Carries slices to the nodes, and finds out whether a lost actor went down with its node.

Calls are not merged here. Each node's own host merges those that reach it, and answers each as soon as it is done.
"""

import sys
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, Fatal, PluginBroken
from rewardhost.host.job import Job, RoundTrip
from rewardhost.host.meta import Distribution
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import SLICE_BYTES, Pool, Runner
from rewardhost.host.slices import Slice
from rewardhost.host.supervisor import Supervisor

from .nodes import NodeActor, Nodes, result_of
from .shipment import Shipment

_TICK = 0.05
_WORTH_A_CALL = 0.01  # seconds of a node's time; a shorter slice costs the driver more than it saves
_MOST_BYTES = 8 * SLICE_BYTES
_SLICES_A_NODE = 4  # so that a slow node does not leave the others idle
_USUAL_WORKERS = 8


class RemoteRunner(Runner):
    """A placement, not a backend: on each node, the backend that the user chose runs the plugin."""

    def __init__(self, plugin: Reference, options: LoadOptions, backend: str, distribution: Distribution) -> None:
        shipment = Shipment.of(plugin, backend, options)
        nodes = Nodes(wire.pack(shipment), distribution, options)
        self.description, self.sources = nodes.description, shipment.files
        width = options.workers or _USUAL_WORKERS
        if self.description.asynchronous:
            width = self.description.concurrency_under(options)
        self.pool = _RemotePool(nodes, width, isolated=backend == "sidecar")


class _Flight(NamedTuple):
    actor: NodeActor
    reference: Any
    reply: Future[bytes]


class _RemotePool(Pool):
    """A node scores `width` rows at once. If it is `isolated`, its plugin runs in a sidecar and not in the actor."""

    supervisor: Supervisor[NodeActor]

    def __init__(self, nodes: Nodes, width: int, isolated: bool) -> None:
        self.supervisor = Supervisor(nodes.description, sys.maxsize, concurrency=sys.maxsize)
        self._nodes = nodes
        self._width = width
        self._isolated = isolated
        self._flights: dict[Slice, _Flight] = {}
        self._replied: SimpleQueue[Slice | None] = SimpleQueue()
        self._encoder = wire.Encoder()
        self._row_seconds = 1.0
        self._row_bytes = 1024.0

    def turn(self) -> None:
        supervisor = self.supervisor
        actors = self._nodes.refresh()
        for actor in actors:
            if actor.ready and actor not in supervisor.workers:
                supervisor.add_worker(actor)
        for actor, slice in supervisor.abandoned():
            supervisor.recall(actor, slice)
            if flight := self._flights.pop(slice, None):
                ray.cancel(flight.reference)
        self._judge_losses()
        if not (actors or supervisor.workers):
            supervisor.fault_waiting(f"no matching node is left. {self._nodes.last_loss}")
        self._hand_out()
        if supervisor.busy:
            self._collect()

    def wake(self) -> None:
        self._replied.put(None)

    def _hand_out(self) -> None:
        supervisor, backlog = self.supervisor, self.supervisor.backlog
        for actor, slice in supervisor.trials():
            self._send(actor, slice)
        # With two slices of a job, a node has the next while its reply travels. But a crash in the actor loses both.
        most = 2 if self._isolated else 1
        held = Counter((flight.actor, slice.job) for slice, flight in self._flights.items()) if backlog else Counter()
        passed_over = 0
        while passed_over < len(backlog) and (waiting := supervisor.next_in_line()):
            if free := [actor for actor in supervisor.free() if held[actor, waiting.job] < most]:
                actor = min(free, key=lambda actor: len(actor.slices))
                slice = backlog.take(self._slice_size(waiting.job), merge=False)
                held[actor, slice.job] += 1
                self._send(actor, supervisor.assign(actor, slice))
            else:
                backlog.pass_over()
                passed_over += 1

    def _slice_size(self, job: Job) -> int:
        share = -(-job.size // len(self.supervisor.workers))
        wanted = max(share / _SLICES_A_NODE, min(share, self._width), _WORTH_A_CALL / self._row_seconds)
        return int(min(wanted, _MOST_BYTES / self._row_bytes)) or 1

    def _send(self, actor: NodeActor, slice: Slice) -> None:
        try:
            with self._encoder.encode(slice.payload(), scalars=slice.is_bulk) as view:
                packed = bytes(view)
        except Exception as error:
            return self.supervisor.refused(actor, slice, error)
        self._row_bytes = len(packed) / slice.size
        if isinstance(slice.job, RoundTrip):
            reference = actor.handle.call.remote(slice.job.method, packed)
        else:
            reference = actor.handle.score.remote(packed)
        flight = self._flights[slice] = _Flight(actor, reference, reference.future())
        flight.reply.add_done_callback(lambda _: self._replied.put(slice))

    def _collect(self) -> None:
        with suppress(Empty):
            slice = self._replied.get(timeout=_TICK)
            while True:
                if slice in self._flights:
                    self._receive(slice)
                slice = self._replied.get_nowait()

    def _receive(self, slice: Any) -> None:
        actor, _, reply = self._flights.pop(slice)
        try:
            packed = reply.result()
        except RayError as error:  # it died, its node did, or Ray killed it for want of memory
            self._nodes.replace(actor, error)
            for other in actor.slices:
                self._flights.pop(other, None)
        else:
            self.supervisor.settle(actor, slice, self._result_of, actor, slice, packed)

    def _result_of(self, actor: NodeActor, slice: Slice, packed: bytes) -> Any:
        try:
            result = result_of(packed, actor.node)
        except PluginBroken as error:  # a node sees only its slice, and the rest of the job may acquit the plugin
            raise CallFailed("crashed", str(error)) from None
        if not isinstance(slice.job, RoundTrip):
            self._row_seconds = result["seconds"] / slice.size
        return result

    def _judge_losses(self) -> None:
        """Rows that were lost with their node go elsewhere. If the node lives, they may have crashed the actor."""
        for actor in self.supervisor.workers.copy():
            successor = actor.successor
            if successor is None:
                continue
            if successor.ready or successor.successor:
                # Behind a sidecar, a row can hardly have killed the actor, so it gets a second try.
                running = next(iter(actor.slices)) if len(actor.slices) == 1 and not self._isolated else None
                reason = f"the actor that ran it on node {actor.node} died: {actor.cause}"
                self.supervisor.lost_shared(actor, "crashed", reason, running=running)
            elif successor.gone:
                self.supervisor.remove(actor)

    def reset(self) -> None:
        flights, self._flights = self._flights, {}
        with suppress(Fatal):
            self._nodes.check()
            for flight in flights.values():
                ray.cancel(flight.reference)

    def close(self) -> None:
        self.reset()
        self._nodes.close()

    def after_fork(self) -> None:
        self._flights = {}  # and every call will be refused
