"""The client: sends a chat again until it has a reply that the caller can read, or knows that none will come."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from rewardhost import ConfigError

from .endpoint import Endpoint
from .errors import Busy, RequestFailed, TooLong, Transient, Unavailable, Unreachable, Unreadable, Unsupported
from .pacing import Pacer
from .protocol import Reply, decode_models, encode
from .transport import Transport

T = TypeVar("T")

_MOST_UNREADABLE = 4
_FIRST_BACKOFF = 0.1
_LONGEST_BACKOFF = 5.0
_IDLE = 1.0  # seconds without a request, after which an earlier outage says nothing about the server
_CHECK_TIMEOUT = 10.0
_SMALLEST_CONTEXT = 1000

_random = random.SystemRandom()  # ranks that share a seed must not share their jitter


@dataclass(frozen=True, slots=True)
class Answer(Generic[T]):
    value: T
    """What `read` made of the reply."""
    reply: Reply
    tries: int
    tokens: int
    """Of prompts and replies, over all the tries."""


@dataclass(slots=True)
class _Flight:
    task: asyncio.Task[Answer[Any]]
    callers: int = 0


class Client:
    """Of one model on one server, for use on one event loop.

    Args:
        url: The API's base, such as `http://localhost:8000/v1`.
        model: The model's name on that server.
        api_key_env: The environment variable that holds the key. Without it, no key is sent.
        requests_per_minute: The most to send, retries included.
        max_in_flight: The most to have open at once. The client finds a lower capacity by itself.
        request_timeout: Seconds that the server may take, from when it has answered all earlier requests.
        patience: Seconds for which a server, or one request, may keep failing.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key_env: str | None = None,
        requests_per_minute: float | None = None,
        max_in_flight: int = 512,
        request_timeout: float = 120.0,
        patience: float = 60.0,
    ) -> None:
        limits = {"max_in_flight": max_in_flight, "request_timeout": request_timeout, "patience": patience}
        for name, value in {**limits, "requests_per_minute": requests_per_minute}.items():
            if value is not None and not value > 0:
                raise ConfigError(f"{name!r} should be above 0, but is {value}")
        self._model = model
        self._patience = patience
        self._transport = Transport(url, api_key_env)
        pacer = Pacer(max_in_flight, requests_per_minute)
        self._endpoint = Endpoint(self._transport, pacer, request_timeout, patience)
        self._check_timeout = min(request_timeout, _CHECK_TIMEOUT)
        self._context: int | None = None
        self._supports: dict[str, bool] = {}  # of optional parameters, as far as replies have shown
        self._flights: dict[object, _Flight] = {}
        self._idle_since = math.inf

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        tasks = [flight.task for flight in self._flights.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._transport.close()

    async def check(self, *, may_be_down: bool = False) -> None:
        """Raise `ConfigError` if the URL, the key or the model is wrong, and learn the size of the model's context.

        A server that cannot be reached has a wrong URL, unless it `may_be_down`.
        """
        try:
            async with asyncio.timeout(self._check_timeout):
                response = await self._transport.send("models")
                models = decode_models(response)
                if models:  # a server with one model mostly answers to any name
                    self._context = next(iter(models.values())) if len(models) == 1 else models.get(self._model)
                # A key may lack only the right to list models, and many servers answer to names that they do not list.
                if response.status in (401, 403) or (models is not None and self._model not in models):
                    greeting = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
                    await self._endpoint.send(encode({"model": self._model, **greeting}), ())
        except Unreachable as error:
            if not may_be_down:
                raise ConfigError(
                    f"no server at {self._transport.name}; is 'url' right, and is it up? {error}"
                ) from None
        except (Transient, RequestFailed, TimeoutError):
            pass  # no setting is to blame, and real requests are patient

    async def ask(
        self,
        messages: Sequence[Mapping[str, Any]],
        read: Callable[[Reply], T] = lambda reply: reply,  # type: ignore[assignment,return-value]
        *,
        parameters: Mapping[str, Any] | None = None,
        optional: Mapping[str, Any] | None = None,
        share: bool = True,
    ) -> Answer[T]:
        """Raises a `RequestFailed`, or `ConfigError`.

        Args:
            read: Makes the answer's value. If it raises `Unreadable`, the request is sent again, up to three times.
            parameters: More fields of the request, such as `tools`.
            optional: Fields that are left out once the server has refused them, such as `response_format`.
            share: Identical requests in flight, with an equal `read`, are sent once. Turn it off in order to sample.
        """
        required = {**(parameters or {}), "model": self._model, "messages": messages}
        optional = {name: value for name, value in (optional or {}).items() if name not in required}
        optional = {name: value for name, value in optional.items() if self._supports.get(name, True)}
        body = encode(required | optional)
        key = (body, read) if share else object()
        if not self._flights and time.monotonic() - self._idle_since > _IDLE:
            self._endpoint.forget_failures()
        if (flight := self._flights.get(key)) is None:
            flight = self._flights[key] = _Flight(asyncio.create_task(self._persist(required, optional, body, read)))
        flight.callers += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.callers -= 1
            if not flight.callers:
                del self._flights[key]
                flight.task.cancel()
                self._idle_since = time.monotonic()

    async def _persist(
        self, required: dict[str, Any], optional: dict[str, Any], body: bytes, read: Callable[[Reply], T]
    ) -> Answer[T]:
        tries = tokens = unreadable = 0
        kept = dict.fromkeys(optional, True)
        lost = 0.0  # seconds that this request's own failures have cost
        try:
            while True:
                tries += 1
                wait = min(_FIRST_BACKOFF * 1.5 ** min(tries - 1, 16), _LONGEST_BACKOFF, self._patience)
                wait *= _random.uniform(0.5, 1)
                try:
                    doubtful = [name for name in optional if kept[name] and not self._supports.get(name)]
                    reply = await self._endpoint.send(body, doubtful)
                    self._supports = kept | self._supports
                    tokens += reply.prompt_tokens + reply.completion_tokens
                    self._check_fit(required["messages"], reply)
                    return Answer(read(reply), reply, tries, tokens)
                except Unsupported as refusal:
                    kept[refusal.parameter] = False
                    body = encode(required | {name: optional[name] for name in optional if kept[name]})
                    continue
                except Unreadable as error:
                    if (unreadable := unreadable + 1) == _MOST_UNREADABLE:
                        raise Unreadable(f"{unreadable} replies could not be read. The last time, {error}") from None
                except Transient as failure:
                    if lost >= self._patience or failure.retry_after > self._patience:
                        raise Unavailable(f"no reply in {tries} tries. The last time, {failure}") from None
                    wait += failure.retry_after
                    # To be turned away is mostly to wait one's turn, but even that must end.
                    lost += wait / 10 if isinstance(failure, Busy) else failure.seconds + wait
                await asyncio.sleep(wait)
        except RequestFailed as error:
            raise error.at(tries=tries) from None

    def _check_fit(self, messages: Sequence[Mapping[str, Any]], reply: Reply) -> None:
        """Not every server refuses a prompt that is too long."""
        if reply.prompt_tokens < _SMALLEST_CONTEXT:
            return
        used = reply.prompt_tokens + reply.completion_tokens
        if self._context and reply.cut_off and used >= self._context - 8 and reply.prompt_tokens > used / 2:
            raise TooLong(f"a prompt of {reply.prompt_tokens} tokens left no room to reply in {self._context}")
        # Ollama cuts it and says nothing. A word is at least one token.
        words = sum(len(text.split()) for message in messages if isinstance(text := message.get("content"), str))
        if words > 1.25 * reply.prompt_tokens:
            raise TooLong(f"the server read only {reply.prompt_tokens} tokens of a prompt of {words} words")
