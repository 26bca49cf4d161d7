"""Deals a job's slices out to the nodes, and deals them again when a node is lost."""

import time
from collections import Counter
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError

from rewardhost.host import wire
from rewardhost.host.errors import CallFailed, Fatal, PluginBroken, PluginContract
from rewardhost.host.job import Job
from rewardhost.host.meta import Distribution
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import SLICE_BYTES, Runner

from .actor import result_of
from .fleet import Fleet, Post
from .shipment import Shipment

_TICK = 0.05
_WORTH_A_CALL = 0.01  # seconds of a node's time; a shorter slice costs the driver more than it saves
_MOST_BYTES = 8 * SLICE_BYTES
_SLICES_A_NODE = 4  # so that a slow node does not leave the others idle
_SECOND_CHANCES = 3
_USUAL_WORKERS = 8


class RemoteRunner(Runner):
    """A placement, not a backend: on each node, the backend that the user chose runs the plugin."""

    def __init__(self, plugin: Reference, options: LoadOptions, backend: str, distribution: Distribution) -> None:
        shipment = Shipment.of(plugin, backend, options)
        self.fleet = Fleet(wire.pack(shipment), distribution, options.start_timeout)
        self.description, self.sources = self.fleet.description, shipment.files
        self.isolated = backend == "sidecar"
        self._width = options.concurrency if self.description.asynchronous else options.workers or _USUAL_WORKERS
        self.capacity = self._width * len(self.fleet.posts())
        self.row_seconds = 1.0
        self.row_bytes = 1024.0

    def slice_size(self, rows: int, nodes: int) -> int:
        share = -(-rows // nodes)
        wanted = max(share / _SLICES_A_NODE, min(share, self._width), _WORTH_A_CALL / self.row_seconds)
        return int(min(wanted, _MOST_BYTES / self.row_bytes)) or 1

    def run(self, job: Job) -> None:
        _Deal(self, job).run()

    def call(self, method: str, payload: Any) -> Any:
        packed = wire.pack(payload)
        while not (post := self.fleet.take(posts := self.fleet.posts())):
            if not posts:
                raise CallFailed("crashed", _none_left(self.fleet))
            time.sleep(_TICK)
        try:
            return result_of(ray.get(post.actor.call.remote(method, packed)))
        except RayActorError as error:
            self.fleet.replace(post, error)
            raise CallFailed("crashed", f"its actor on node {post.node} was lost: {error}") from None
        finally:
            self.fleet.release(post)

    def close(self) -> None:
        self.fleet.close()


def _none_left(fleet: Fleet) -> str:
    return f"no matching node is left. {fleet.last_loss}"


class _Deal:
    """One job's way through the fleet, on the calling thread."""

    def __init__(self, runner: RemoteRunner, job: Job) -> None:
        self._runner, self._fleet, self._job = runner, runner.fleet, job
        self._rows = sum(map(len, job.pending))
        self._flights: dict[Any, tuple[Post, range]] = {}
        self._orphans: list[tuple[Post, range]] = []  # their actor is lost, and it is not yet known why
        self._lost: set[Post] = set()
        self._broken: list[PluginBroken] = []

    def run(self) -> None:
        job = self._job
        try:
            while not job.cancelled and (job.pending or self._flights or self._orphans):
                posts = self._fleet.posts()
                if self._orphans:
                    self._judge()
                if posts:
                    self._hand_out(posts)
                while job.pending and not posts:
                    self._fault(job.pending.popleft(), _none_left(self._fleet))
                self._collect()
            if self._broken and not job.proven:
                raise self._broken[-1]
        finally:
            for reference, (post, _) in self._flights.items():
                self._fleet.release(post)
                with suppress(Fatal):
                    self._fleet.check()
                    ray.cancel(reference)

    def _hand_out(self, posts: list[Post]) -> None:
        job, runner = self._job, self._runner
        held = Counter(post for post, _ in self._flights.values())
        # With two slices, a node has the next while its reply travels. But a crash in the actor would lose both.
        most = 2 if runner.isolated else 1
        while job.pending and (post := self._fleet.take(post for post in posts if held[post] < most)):
            try:
                rows = job.take(runner.slice_size(self._rows, len(posts)))
                packed = wire.pack(job.payload(rows))
                self._flights[post.actor.score.remote(packed)] = post, rows
            except BaseException:
                self._fleet.release(post)
                raise
            runner.row_bytes = len(packed) / len(rows)
            held[post] += 1

    def _collect(self) -> None:
        references = list(self._flights)
        if len(references) > 1:
            references, _ = ray.wait(references, timeout=_TICK)
        elif not references and (self._job.pending or self._orphans):
            time.sleep(_TICK)  # for an actor that is starting
        for reference in references:
            try:
                reply = ray.get(reference, timeout=_TICK)
            except GetTimeoutError:
                continue
            except RayActorError as error:
                reply = error
            post, rows = self._flights.pop(reference)
            try:
                if isinstance(reply, bytes):
                    self._accept(rows, reply)
                else:
                    self._lose(post, rows, reply)
            finally:
                self._fleet.release(post)

    def _accept(self, rows: range, reply: bytes) -> None:
        job = self._job
        try:
            result = result_of(reply)
        except PluginContract as breach:
            raise job.placed(breach, rows) from None
        except PluginBroken as error:
            # A node sees only its slice, and bad rows come in runs. The rest of the job may acquit the plugin.
            self._broken.append(error)
            if job.proven:
                job.fail(rows, "crashed", str(error))
            elif len(rows) < self._rows and len(self._broken) <= _SECOND_CHANCES:
                job.put_back(rows)
            else:
                raise
        else:
            self._runner.row_seconds = result["seconds"] / len(rows)
            job.proven = job.proven or len(result["faults"]) < len(rows)
            job.accept(rows, result)

    def _lose(self, post: Post, rows: range, error: Exception) -> None:
        self._fleet.replace(post, error)
        self._lost.add(post)
        # Behind a sidecar, a row can hardly have killed the actor. Among several calls, it is not known whose did.
        if (self._runner.isolated or post.suspects > 1) and len(self._lost) <= _SECOND_CHANCES:
            self._job.put_back(rows)
        else:
            self._orphans.append((post, rows))

    def _judge(self) -> None:
        """Rows that were lost with their node go elsewhere. If the node lives, one of them crashed the actor."""
        waiting, self._orphans = self._orphans, []
        for post, rows in waiting:
            successor = post.successor
            assert successor
            if successor.ready or successor.successor:
                self._job.fail(rows, "crashed", f"the actor that ran it on node {post.node} died")
            elif successor.gone:
                self._job.put_back(rows)
            else:
                self._orphans.append((post, rows))

    def _fault(self, rows: range, message: str) -> None:
        """Every one of the rows: narrowing down would be in vain."""
        faults = [{"row": row, "kind": "crashed", "message": message} for row in range(len(rows))]
        self._job.accept(rows, {"rewards": [None] * len(rows), "faults": faults})
