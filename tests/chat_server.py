"""An OpenAI-compatible server on loopback, which misbehaves as a test tells it to."""

import asyncio
import inspect
import json
import socket
import threading
import time
from dataclasses import dataclass
from typing import Any

from aiohttp import web

DROP, STALL = object(), object()


@dataclass
class Seen:
    raw: bytes
    headers: Any
    at: float

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        return self.body["messages"][-1]["content"]


def said(content, finish_reason="stop", usage=(30, 5), **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}})


def error(status, message="no", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


def in_turn(*outcomes):
    """A `respond` that gives these, and then goes on with the last, which must be a text or a function."""
    left = list(outcomes)

    def respond(seen):
        outcome = left.pop(0) if len(left) > 1 else left[0]
        return outcome(seen) if callable(outcome) else outcome

    return respond


class ChatServer:
    """`respond(seen)` gives the model's text, a whole response, `DROP` or `STALL`. It may be `async`."""

    def __init__(self, respond=lambda seen: "yes"):
        self.respond = respond
        self.models = lambda: web.json_response({"data": [{"id": "m", "max_model_len": 4096}]})
        self.latency = 0.0
        self.capacity = None
        self.seen = []
        self.refused = self.held = self.most_held = self.port = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        """After a `stop`, on the same port."""
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_get("/v1/models", self._models)

        async def start():
            self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
            await self._runner.setup()
            await web.SockSite(self._runner, listener, backlog=1024).start()

        asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    def stop(self):
        if self._runner.server:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _models(self, request):
        return self.models()

    async def _chat(self, request):
        self.seen.append(seen := Seen(await request.read(), request.headers, time.monotonic()))
        if self.capacity is not None and self.held >= self.capacity:
            self.refused += 1
            return error(429, "Too many requests")
        self.held += 1
        self.most_held = max(self.most_held, self.held)
        try:
            outcome = self.respond(seen)
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
            if outcome is DROP:
                request.transport.abort()
            if outcome is DROP or outcome is STALL:
                await asyncio.Event().wait()
            if isinstance(outcome, str):
                await asyncio.sleep(self.latency)
                return said(outcome)
            return outcome
        finally:
            self.held -= 1
