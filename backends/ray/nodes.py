"""One actor on each node that matches a distribution, kept up as nodes come and go."""

import os
import time
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rewardhost.host import wire
from rewardhost.host.description import Description
from rewardhost.host.errors import ConfigError, Fatal, HandleClosed, LoadError, suggest
from rewardhost.host.meta import Distribution
from rewardhost.host.options import LoadOptions
from rewardhost.host.supervisor import Worker

from .actor import PluginActor

# An actor reserves no CPU, so it never queues behind a trainer that holds them all. Ray retries nothing:
# it cannot tell a lost node from a row that crashes whatever it is sent to.
_Actor = ray.remote(num_cpus=0, max_restarts=0, max_task_retries=0, enable_task_events=False)(PluginActor)

# In seconds.
_SURVEY_EVERY = 10.0
_RAY_START = 60.0  # what Ray gets to start an actor, on top of the plugin's start_timeout
_SHUTDOWN = 10.0

_NOT_TAGS = ("ray.io/node-id", "node:", "memory", "object_store_memory")


def result_of(packed: bytes, node: str) -> Any:
    """An actor's result, or its error raised."""
    try:
        return wire.result_of(wire.unpack(packed))
    except Fatal as error:
        raise error.at(node=node) from None


class NodeActor(Worker):
    """One actor's life on one node: it is starting, then ready, then gone."""

    gone = False
    cause = ""
    successor: "NodeActor | None" = None

    def __init__(self, node: str, shipment: bytes) -> None:
        super().__init__()
        self.node = node
        on_node = NodeAffinitySchedulingStrategy(node, soft=False)
        self.handle = _Actor.options(scheduling_strategy=on_node).remote(shipment)
        self.greeting = self.handle.load.remote()
        self.since = time.monotonic()


class Nodes:
    """For one thread at a time."""

    description: Description

    def __init__(self, shipment: bytes, distribution: Distribution, options: LoadOptions) -> None:
        self._distribution = distribution
        self._options = options
        self._start_limit = _RAY_START + (options.start_timeout or float("inf"))
        self._process, self._connection = os.getpid(), _connection()
        self._shipment = shipment
        self._actors: dict[str, NodeActor] = {}
        self._failed: set[str] = set()  # nodes on which no actor started; tried again only when no other is left
        self.last_loss = ""
        try:
            self._survey()
            if not self._actors:
                raise ConfigError(_no_node(distribution))
            while starting := [actor.greeting for actor in self._actors.values() if not actor.ready]:
                ray.wait(starting, timeout=1.0)
                self._greet()
            if not self._actors:
                raise LoadError(f"it started on no node; is rewardhost installed there? {self.last_loss}")
        except BaseException:
            self.close()
            raise

    def refresh(self) -> list[NodeActor]:
        """The actors that are ready or starting. None are left only if no matching node is."""
        self.check()
        if time.monotonic() - self._surveyed > _SURVEY_EVERY:
            self._survey()
        self._greet()
        return list(self._actors.values())

    def check(self) -> None:
        """Call this before Ray: without a connection, most of its functions start a cluster."""
        if os.getpid() != self._process:
            raise ConfigError("Ray does not work in a forked child; start the process with 'spawn'")
        if _connection() != self._connection:
            raise HandleClosed("this process has left the Ray cluster; connect, and load the plugin again")

    def replace(self, actor: NodeActor, error: Exception) -> None:
        """An actor is lost. Whether its successor starts tells whether its node is too."""
        self.check()
        if not actor.gone:
            self._drop(actor, str(error))
            actor.successor = self._actors[actor.node] = NodeActor(actor.node, self._shipment)

    def _survey(self) -> None:
        self._surveyed = time.monotonic()
        if not self._actors:
            self._failed.clear()
        known = {*self._actors, *self._failed}
        for node in ray.nodes():
            if node["Alive"] and node["NodeID"] not in known and _matches(node, self._distribution):
                self._actors[node["NodeID"]] = NodeActor(node["NodeID"], self._shipment)

    def _greet(self) -> None:
        for actor in [actor for actor in self._actors.values() if not actor.ready]:
            if not ray.wait([actor.greeting], timeout=0)[0]:
                if time.monotonic() - actor.since > self._start_limit:
                    self._drop(actor, f"no actor started within {self._start_limit:g} s")
                continue
            try:
                description = Description.decode(result_of(ray.get(actor.greeting), actor.node), self._options)
                if description != vars(self).setdefault("description", description):
                    raise LoadError("it describes itself differently than on the other nodes", node=actor.node)
            except RayError as error:
                self._drop(actor, str(error))
            except Fatal as error:
                self._drop(actor, str(error))
                raise
            else:
                actor.ready = True

    def _drop(self, actor: NodeActor, cause: str) -> None:
        if not actor.ready:
            self._failed.add(actor.node)
        actor.ready, actor.gone, actor.cause = False, True, cause
        self.last_loss = f"Node {actor.node}: {cause}"
        del self._actors[actor.node]
        ray.kill(actor.handle)

    def close(self) -> None:
        with suppress(Fatal):  # without the connection, the actors are gone or are not ours
            self.check()
            actors, self._actors = list(self._actors.values()), {}
            try:
                if closing := [actor.handle.close.remote() for actor in actors if actor.ready]:
                    ray.wait(closing, num_returns=len(closing), timeout=_SHUTDOWN)
            finally:
                for actor in actors:
                    ray.kill(actor.handle)


def _connection() -> object:
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_job_id(), context.get_node_id()


def _tags(node: dict[str, Any]) -> set[str]:
    labels = node.get("Labels", {})
    return {*node["Resources"], *labels, *(f"{key}={value}" for key, value in labels.items())}


def _matches(node: dict[str, Any], distribution: Distribution) -> bool:
    if distribution.worker:
        return bool(node["NodeID"] == distribution.worker)
    # A node without CPUs, as a head node often is, is one that its owner wants left alone.
    return (distribution.tag or "CPU") in _tags(node)


def _no_node(distribution: Distribution) -> str:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if distribution.worker:
        known = ", ".join(f"{node['NodeID']} ({node['NodeManagerAddress']})" for node in nodes)
        return f"no live node of the Ray cluster has the id {distribution.worker!r}; the nodes are {known}"
    tag = distribution.tag or "CPU"
    tags = sorted({tag for node in nodes for tag in _tags(node) if not tag.startswith(_NOT_TAGS)})
    return f"no live node of the Ray cluster has the tag {tag!r}{suggest(tag, tags)}; the tags are {', '.join(tags)}"
