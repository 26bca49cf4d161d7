"""HTTP to one server. The API key lives here alone, and is taken out of all that comes back."""

import ipaddress
import json
import os
import re
import urllib.request
from contextlib import suppress

from rewardhost import ConfigError, LoadError

from .errors import Transient, Unreachable
from .protocol import Response

try:
    import aiohttp
    from yarl import URL
except ImportError as error:
    raise LoadError(
        f"asking a server needs aiohttp ({error}). In the rewardhost checkout, run: pip install '.[http]'"
    ) from None

_LARGEST_BODY = 64 << 20
_SHORTEST_SECRET = 8  # a shorter key is a placeholder such as EMPTY, which a model may well say
_CONNECT_TIMEOUT = 8.0
_KEEP_ALIVE = 4.0  # uvicorn, which serves vLLM and SGLang, closes an idle connection after 5 s


class Transport:
    def __init__(self, url: str, api_key_env: str | None) -> None:
        base = _parse(url)
        self.name = str(base.with_query(None))
        path = base.path.rstrip("/").removesuffix("/chat/completions")
        self._urls = {
            route: base.with_path(f"{path}/{route}").with_query(base.query) for route in ("chat/completions", "models")
        }
        self._proxy = _proxy_for(base)
        self._headers = {"Content-Type": "application/json"}
        self._secrets: set[str] = set()
        if api_key_env is not None:
            key = _read_key(api_key_env)
            self._headers["Authorization"] = f"Bearer {key}"
            if len(key) >= _SHORTEST_SECRET:
                escaped = json.dumps(key)[1:-1]
                self._secrets = {key, escaped, escaped.replace("/", "\\/")}
        self._session: aiohttp.ClientSession | None = None

    async def send(self, route: str, body: bytes | None = None) -> Response:
        """A POST, or without a body a GET. aiohttp drops the key at a redirect to another origin."""
        if self._session is None:  # only now is there surely an event loop
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        method = "GET" if body is None else "POST"
        try:
            async with self._session.request(
                method, self._urls[route], data=body, headers=self._headers, proxy=self._proxy
            ) as response:
                return Response(response.status, response.headers, await self._read(response))
        except (aiohttp.ClientError, OSError) as error:
            connecting = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            failure = Unreachable if connecting else Transient
            message = f"{type(error).__name__}: {error}"
        # Raised out here, so that it does not carry aiohttp's error, which holds the request's headers.
        raise failure(self._without_key(message.encode(errors="replace")).decode())

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > _LARGEST_BODY:
                raise Transient(f"the response has more than {_LARGEST_BODY >> 20} MiB")
        return self._without_key(bytes(body))

    def _without_key(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret.encode(), b"[API key]")
        return text

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()


def _parse(url: str) -> URL:
    with suppress(ValueError):
        parsed = URL(url)
        if parsed.user or parsed.password:
            raise ConfigError("'url' should hold no credentials; put the key in a variable that 'api_key_env' names")
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed
    raise ConfigError("'url' should be an http or https URL, such as http://localhost:8000/v1")


def _read_key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        # What does not look like a variable's name may be the key itself.
        name = variable if re.fullmatch(r"[A-Z][A-Z0-9_]*", variable) else "that it names"
        raise ConfigError(
            f"'api_key_env' takes the name of an environment variable, and the variable {name} is not set"
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"the API key in {variable} has characters that a header cannot carry")
    return key


def _proxy_for(url: URL) -> str | None:
    """Looked up once: aiohttp's `trust_env` does so for each request, and would also send what is in ~/.netrc."""
    host = url.host or ""
    with suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return None
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(url.scheme)
