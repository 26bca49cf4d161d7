"""What the server and its client agree on. docs/server.md has the routes."""

import hashlib

import msgspec

from rewardhost.host.errors import ConfigError, Fatal, LoadError, PluginBroken, RewardHostError, SchemaMismatch
from rewardhost.pipeline.outline import Outline

try:
    import aiohttp as aiohttp
    import uvloop as uvloop
    from yarl import URL as URL
except ImportError as error:
    raise LoadError(
        f"a server needs aiohttp and uvloop ({error}). In the rewardhost checkout, run: pip install '.[http]'"
    ) from None

TOKEN_VARIABLE = "REWARDHOST_TOKEN"
MSGPACK = "application/msgpack"

_ERRORS = {kind.__name__: kind for kind in (SchemaMismatch, ConfigError, PluginBroken)}


def digest_of(outline: Outline) -> str:
    return hashlib.sha256(msgspec.json.encode(outline)).hexdigest()[:16]


def describe(error: Exception) -> dict[str, str]:
    name = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), type(error).__name__)
    return {"type": name, "message": str(error)}


def error_in(described: dict[str, str]) -> RewardHostError:
    return _ERRORS.get(described["type"], Fatal)(described["message"])
