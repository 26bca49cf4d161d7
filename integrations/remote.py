"""A pipeline on a server, as `rewardhost serve` runs one."""

import asyncio
import atexit
import os
import random
import threading
import time
from typing import Any

import msgspec

from rewardhost.host import forks, wire
from rewardhost.host.errors import ConfigError, Fatal, PluginFault
from rewardhost.host.loop_thread import LoopThread
from rewardhost.host.scores import Columns, Fault, Scores
from rewardhost.pipeline.outline import Outline
from rewardhost.pipeline.training import ABOUT, USUAL

from .protocol import MSGPACK, TOKEN_VARIABLE, URL, aiohttp, digest_of, error_in
from .source import for_steps, without_live_objects

PATIENCE = 600.0  # seconds for which a server that has been there may be away, as for a restart that loads a model
FIRST_PATIENCE = 30.0  # and for one that never has, whose URL may be wrong
_LONGEST_PAUSE = 2.0
_RETRIED = (502, 503, 504)


class Remote:
    """Safe to use from many threads and loops, and after a fork."""

    def __init__(self, url: str) -> None:
        base = URL(url)
        self._base = base.with_path(base.path.rstrip("/").removesuffix("/score"))
        self.name = f"the config of {self._base}"
        if not (token := base.query.get("token") or os.environ.get(TOKEN_VARIABLE, "").strip()):
            raise ConfigError(f"{self._base} needs its token: give the URL that it printed, or set ${TOKEN_VARIABLE}")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": MSGPACK}
        self.after_fork()
        forks.watch(self)
        try:
            self._thread().submit(self._learn(FIRST_PATIENCE)).result()
        except BaseException:
            self.close()
            raise

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._loop: LoopThread | None = None
        self._session: aiohttp.ClientSession | None = None

    def _thread(self) -> LoopThread:
        with self._lock:
            if self._loop is None:
                self._loop = LoopThread()
                atexit.register(self.close)
            return self._loop

    def score(self, batch: Columns, about: Columns) -> Scores:
        call = self._thread().submit(self._score(batch, about))
        try:
            return call.result()  # type: ignore[no-any-return]
        finally:
            call.cancel()

    async def ascore(self, batch: Columns, about: Columns) -> Scores:
        return await asyncio.wrap_future(self._thread().submit(self._score(batch, about)))  # type: ignore[no-any-return]

    async def _learn(self, patience: float) -> None:
        self.outline = msgspec.convert(await self._request("pipeline", None, patience), Outline)
        self._digest = digest_of(self.outline)

    async def _score(self, batch: Columns, about: Columns) -> Scores:
        while True:
            columns = for_steps(self.outline, batch, about)
            sent = [name for name in columns if self.outline.reads(name) or name in USUAL]
            request = {
                "columns": without_live_objects(columns, sent),
                "about": {name: about[name] for name in ABOUT if name in about},
                "pipeline": self._digest,
            }
            if not (reply := await self._request("score", wire.pack(request), PATIENCE)).get("changed"):
                break
            await self._learn(PATIENCE)  # it was reloaded, and may now read other columns
        scores = Scores(reply["rewards"], reply["columns"], [Fault(**fault) for fault in reply["faults"]])
        if "error" in reply:
            raise PluginFault(reply["error"]["message"], scores)
        return scores

    async def _request(self, route: str, body: bytes | None, patience: float) -> Any:
        if self._session is None:
            timeout = aiohttp.ClientTimeout(total=None, sock_connect=10)  # a row's time is the server's to limit
            self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout)
        failing_since, pause = None, 0.05
        while True:
            try:
                async with self._session.request(
                    "POST" if body else "GET",
                    self._base / route,
                    data=body,
                    headers=self._headers,
                    allow_redirects=False,
                ) as response:
                    content = await response.read()
                if response.status not in _RETRIED:
                    return self._decoded(response, content)
                failure = f"it answered {response.status}"
            except (aiohttp.ClientError, OSError) as error:
                failure = f"{type(error).__name__}: {error}"
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since > patience:
                kind = Fatal if body else ConfigError
                raise kind(f"{self._base} has given no reply for {patience:g} s. The last time, {failure}")
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _decoded(self, response: aiohttp.ClientResponse, content: bytes) -> Any:
        if response.content_type != MSGPACK:
            raise ConfigError(f"{self._base} is no rewardhost server: it answered {response.status} {response.reason}")
        reply = wire.unpack(content)
        if response.status != 200 and not reply.get("changed"):
            raise error_in(reply["error"]).at(file=str(self._base))
        return reply

    def close(self) -> None:
        atexit.unregister(self.close)
        loop, self._loop = self._loop, None
        session, self._session = self._session, None
        if loop:
            if session:
                loop.submit(session.close()).result()
            loop.close()
