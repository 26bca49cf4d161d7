"""The server's routes. A request brings rows, and can choose nothing else."""

import asyncio
import hmac
import json
import logging
import time
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from rewardhost.host import wire
from rewardhost.host.errors import ConfigError, PluginContract, PluginFault, RewardHostError, SchemaMismatch
from rewardhost.host.scores import Columns, Scores

from .. import openrlhf
from ..protocol import MSGPACK, describe, digest_of
from ..source import Local, Source
from .admission import Load, Refusal, check_size

log = logging.getLogger("rewardhost.server")

_Body = TypeVar("_Body")
_BODY_SECONDS = 60  # without a byte of a body


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    columns: dict[str, list[Any]]
    about: dict[str, list[Any]] = {}
    pipeline: str | None = None
    """The digest of the outline by which the client chose its columns."""


class _OpenRLHF(msgspec.Struct):
    query: list[str]
    prompts: list[str]
    labels: list[Any]


class _Slime(msgspec.Struct):
    response: str
    prompt: Any = None
    label: Any = None


class _Changed(Exception):
    pass


class Routes:
    def __init__(self, local: Local, run: str | None, token: str) -> None:
        self._pipeline = local.pipeline
        self._source = Source(local, run)
        self._token = token.encode()
        self._load = Load()
        self._handlers = {
            ("POST", "/score"): self._score,
            ("POST", "/openrlhf"): self._openrlhf,
            ("POST", "/slime"): self._slime,
            ("GET", "/pipeline"): self._outline,
            ("GET", "/health"): self._health,
            ("GET", "/metrics"): self._metrics,
        }

    def close(self) -> None:
        self._source.close()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        began, handler = time.monotonic(), self._handlers.get((request.method, request.path))
        try:
            self._authorise(request)
            if handler is None:
                raise Refusal(404, f"the routes are {', '.join(' '.join(route) for route in self._handlers)}")
            with ExitStack() as held:
                response = await handler(request, held)
        except Refusal as refusal:
            kind = "ConfigError" if refusal.status in (401, 404) else "Refused"
            response = _reply(request, {"error": {"type": kind, "message": str(refusal)}}, refusal.status)
        except _Changed:
            response = _reply(request, {"changed": True}, 409)
        except RewardHostError as error:
            if (status := _status_of(error)) == 500:
                log.error("%s: %s", request.path, error)
            response = _reply(request, {"error": describe(error)}, status)
        self._load.answered(request.path if handler else "other", response.status, time.monotonic() - began)
        return response

    def _authorise(self, request: web.BaseRequest) -> None:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        given = bearer if scheme.lower() == "bearer" else request.query.get("token", "")
        if not hmac.compare_digest(given.strip().encode(errors="replace"), self._token):
            raise Refusal(401, "the token is wrong or missing; give it as a bearer token, or as ?token= in the URL")

    async def _read(self, request: web.BaseRequest, held: ExitStack, kind: type[_Body]) -> _Body:
        """Room for a body is taken before it is read, if its size is told, and else as it comes."""
        held.enter_context(self._load.holding(size=request.content_length or 0))
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        try:
            while not request.content.at_eof():
                if not (chunk := request.content.read_nowait()):
                    chunk = await asyncio.wait_for(request.content.readany(), _BODY_SECONDS)
                body += chunk
                if request.content_length is None:
                    check_size(size=len(body))
                    held.enter_context(self._load.holding(size=len(chunk)))
            return msgspec.convert(wire.unpack(body) if request.content_type == MSGPACK else json.loads(body), kind)
        except TimeoutError:
            raise Refusal(408, f"nothing of the body has come for {_BODY_SECONDS} s") from None
        except (ValueError, RecursionError, PluginContract, msgspec.ValidationError, web.RequestPayloadError) as error:
            raise Refusal(400, f"the body does not fit {request.path}: {str(error)[:300]}") from None

    async def _scored(self, batch: Columns, about: Columns, held: ExitStack) -> Scores:
        sizes = {len(values) for values in (*batch.values(), *about.values())}
        if len(sizes) != 1:
            raise Refusal(400, "there should be one or more columns, each with one value a row")
        held.enter_context(self._load.holding(rows=sizes.pop()))
        try:
            scores = await self._source.ascore(batch, about)
        except PluginFault as fault:
            self._load.scored(fault.scores)
            raise
        self._load.scored(scores)
        return scores

    async def _score(self, request: web.BaseRequest, held: ExitStack) -> web.Response:
        body, raised = await self._read(request, held, _Batch), {}
        if body.pipeline is not None and body.pipeline != digest_of(self._source.outline):
            raise _Changed
        try:
            scores = await self._scored(body.columns, body.about, held)
        except PluginFault as fault:  # such a row's reward is null, and the others' stand
            scores, raised = fault.scores, {"error": describe(fault)}
        faults = list(map(asdict, scores.faults))
        return _reply(request, {"rewards": scores.rewards, "columns": scores.columns, "faults": faults, **raised})

    async def _openrlhf(self, request: web.BaseRequest, held: ExitStack) -> web.Response:
        self._refuse_groups("OpenRLHF")
        body = await self._read(request, held, _OpenRLHF)
        if not len(body.query) == len(body.prompts) == len(body.labels):
            raise Refusal(400, "'query', 'prompts' and 'labels' should be lists of the same length")
        scores = await self._scored(*openrlhf.batch_of(self._source, body.query, body.prompts, body.labels), held)
        return _reply(request, openrlhf.reply_to(self._source, scores))

    async def _slime(self, request: web.BaseRequest, held: ExitStack) -> web.Response:
        self._refuse_groups("slime")
        body = await self._read(request, held, _Slime)
        completion = openrlhf.without_end_token(body.response)
        scores = await self._scored(
            {"completion": [completion], "prompt": [body.prompt], "answer": [body.label]}, {}, held
        )
        return _reply(request, self._source.numbers(scores, "slime cannot mask a row")[0])

    def _refuse_groups(self, client: str) -> None:
        try:
            self._source.refuse_groups(f"{client} sends one row a request")
        except ConfigError as error:
            raise Refusal(400, str(error)) from None

    async def _outline(self, request: web.BaseRequest, held: ExitStack) -> web.Response:
        return _reply(request, msgspec.to_builtins(self._source.outline))

    async def _health(self, request: web.BaseRequest, held: ExitStack) -> web.Response:
        return _reply(request, {"status": "ok", "steps": self._source.outline.steps, "open_rows": self._load.rows})

    async def _metrics(self, request: web.BaseRequest, held: ExitStack) -> web.Response:
        return web.Response(text=self._load.metrics(self._pipeline.seconds))


def _status_of(error: RewardHostError) -> int:
    """Whether the request is to blame, or the server."""
    if isinstance(error, PluginFault):
        return 422 if all(fault.kind == "input" for fault in error.faults) else 500
    return 400 if isinstance(error, SchemaMismatch) else 500


def _reply(request: web.BaseRequest, value: Any, status: int = 200) -> web.Response:
    headers = {"Retry-After": "1"} if status == 503 else None
    if request.headers.get("Content-Type") == MSGPACK:
        response = web.Response(body=wire.pack(value), status=status, headers=headers, content_type=MSGPACK)
    else:
        response = web.json_response(text=json.dumps(value, default=repr), status=status, headers=headers)
    if not request.content.at_eof():  # or the rest of a refused body would be read, only to be dropped
        response.force_close()
    return response
