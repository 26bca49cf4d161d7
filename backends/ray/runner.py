"""Decides whether a plugin goes to a Ray cluster. Ray is imported only once it does, and is never started."""

import os
import sys
from importlib import metadata

from rewardhost.host.errors import ConfigError
from rewardhost.host.meta import Distribution
from rewardhost.host.options import LoadOptions
from rewardhost.host.reference import Reference
from rewardhost.host.runner import Runner


def place(plugin: Reference, backend: str, options: LoadOptions, distribution: Distribution) -> Runner | None:
    """The plugin on the nodes that `distribution` names. None leaves it to this machine."""
    if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        if distribution.kind == "any":
            return None
        _connect(distribution)
    from .remote import RemoteRunner

    return RemoteRunner(plugin, options, backend, distribution)


def _connect(distribution: Distribution) -> None:
    try:
        metadata.version("ray")
    except metadata.PackageNotFoundError:
        raise ConfigError(
            f"running on {distribution} needs the extra 'ray': in a checkout, pip install '.[ray]'"
        ) from None
    address = os.environ.get("RAY_ADDRESS")
    if not address or address == "local":  # Ray's word for "start a new cluster"
        raise ConfigError(
            f"it is to run on {distribution}, but this process is not connected to a Ray cluster, and rewardhost "
            "never starts one. Call ray.init(address=...) first, or set RAY_ADDRESS"
        )
    import ray

    try:
        ray.init(address=address, ignore_reinit_error=True)
    except (ConnectionError, ValueError) as error:
        raise ConfigError(f"cannot connect to the Ray cluster at {address!r} (RAY_ADDRESS): {error}") from None
