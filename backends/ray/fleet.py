"""One actor on each node that matches a distribution, kept up as nodes come and go."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rewardhost.host.description import Description
from rewardhost.host.errors import ConfigError, Fatal, HandleClosed, LoadError, suggest
from rewardhost.host.meta import Distribution

from .actor import PluginActor, result_of

# An actor reserves no CPU, so it never queues behind a trainer that holds them all. Ray retries nothing:
# it cannot tell a lost node from a row that crashes whatever it is sent to.
_Actor = ray.remote(num_cpus=0, max_restarts=0, max_task_retries=0, enable_task_events=False)(PluginActor)

# In seconds.
_SURVEY_EVERY = 10.0
_RAY_START = 60.0  # what Ray gets to start an actor, on top of the plugin's start_timeout
_SHUTDOWN = 10.0

_NOT_TAGS = ("ray.io/node-id", "node:", "memory", "object_store_memory")


class Post:
    """One actor's life on one node: it is starting, then ready, then gone."""

    def __init__(self, node: str, shipment: Any) -> None:
        self.node = node
        self.actor = _Actor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(
            shipment, node
        )
        self.greeting = self.actor.load.remote()
        self.since = time.monotonic()
        self.ready = False
        self.gone = False
        self.calls = 0  # in flight, from all threads
        self.suspects = 0  # the calls that were in flight when it was lost
        self.successor: Post | None = None


class Fleet:
    description: Description

    def __init__(self, shipment: bytes, distribution: Distribution, start_timeout: float | None) -> None:
        self._distribution = distribution
        self._patience = _RAY_START + (start_timeout or float("inf"))
        self._process, self._connection = os.getpid(), _connection()
        self._shipment = shipment
        self._lock = threading.Lock()
        self._posts: dict[str, Post] = {}
        self._failed: set[str] = set()  # nodes on which no actor started; tried again only when no other is left
        self._closed = False
        self.last_loss = ""
        try:
            self._survey()
            if not self._posts:
                raise ConfigError(_no_node(distribution))
            while starting := [post.greeting for post in self._posts.values() if not post.ready]:
                ray.wait(starting, timeout=1.0)
                self._greet()
            if not self._posts:
                raise LoadError(f"it started on no node; is rewardhost installed there? {self.last_loss}")
        except BaseException:
            self.close()
            raise

    def posts(self) -> list[Post]:
        """Those that are ready or starting. None are left only if no matching node is."""
        self.check()
        with self._lock:
            if time.monotonic() - self._surveyed > _SURVEY_EVERY:
                self._survey()
            self._greet()
            return list(self._posts.values())

    def check(self) -> None:
        """Call this before Ray: without a connection, most of its functions start a cluster."""
        if self._closed:
            raise HandleClosed("it was unloaded during the call")
        if os.getpid() != self._process:
            raise ConfigError("Ray does not work in a forked child; start the process with 'spawn'")
        if _connection() != self._connection:
            raise HandleClosed("this process has left the Ray cluster; connect, and load the plugin again")

    def take(self, candidates: Iterable[Post]) -> Post | None:
        """The least busy of them, to be given back with `release`."""
        with self._lock:
            post = min((post for post in candidates if post.ready), key=lambda post: post.calls, default=None)
            if post:
                post.calls += 1
            return post

    def release(self, post: Post) -> None:
        with self._lock:
            post.calls -= 1

    def replace(self, post: Post, error: Exception) -> None:
        """An actor is lost. Whether its successor starts tells whether its node is too."""
        self.check()
        with self._lock:
            if not post.gone:
                post.suspects = post.calls
                self._drop(post, str(error))
                post.successor = self._posts[post.node] = Post(post.node, self._shipment)

    def _survey(self) -> None:
        self._surveyed = time.monotonic()
        if not self._posts:
            self._failed.clear()
        known = {*self._posts, *self._failed}
        for node in ray.nodes():
            if node["Alive"] and node["NodeID"] not in known and _matches(node, self._distribution):
                self._posts[node["NodeID"]] = Post(node["NodeID"], self._shipment)

    def _greet(self) -> None:
        for post in [post for post in self._posts.values() if not post.ready]:
            if not ray.wait([post.greeting], timeout=0)[0]:
                if time.monotonic() - post.since > self._patience:
                    self._drop(post, f"no actor started within {self._patience:g} s")
                continue
            try:
                description = Description.decode(result_of(ray.get(post.greeting)))
                if description != vars(self).setdefault("description", description):
                    raise LoadError(f"on node {post.node}, it describes itself differently than on the others")
            except RayError as error:
                self._drop(post, str(error))
            except Fatal as error:
                self._drop(post, str(error))
                raise
            else:
                post.ready = True

    def _drop(self, post: Post, reason: str) -> None:
        if not post.ready:
            self._failed.add(post.node)
        post.ready, post.gone = False, True
        self.last_loss = f"Node {post.node}: {reason}"
        del self._posts[post.node]
        ray.kill(post.actor)

    def close(self) -> None:
        with suppress(Fatal):  # without the connection, the actors are gone or are not ours
            self.check()
            with self._lock:
                self._closed = True
                posts, self._posts = list(self._posts.values()), {}
            try:
                if closing := [post.actor.close.remote() for post in posts if post.ready]:
                    ray.wait(closing, num_returns=len(closing), timeout=_SHUTDOWN)
            finally:
                for post in posts:
                    ray.kill(post.actor)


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
