"""The server as a process: its socket, its token and its signals."""

import asyncio
import gc
import logging
import os
import resource
import secrets
import signal
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

from aiohttp import web

from rewardhost.host.errors import ConfigError
from rewardhost.pipeline import Pipeline

from ..protocol import TOKEN_VARIABLE, uvloop
from ..source import Local
from .routes import Routes, log

_BACKLOG = 8192
_DRAIN_SECONDS = 600


def serve(config: str, host: str, port: int, run: str | None, announce: Callable[[str, str], object]) -> None:
    """Until SIGTERM or SIGINT. `announce` gets the base URL and the query with the token, once requests are taken."""
    # Taken out of the environment, so that no plugin inherits it.
    token = os.environ.pop(TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(24)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Pipeline.from_config(config) as pipeline:
        routes = Routes(Local(pipeline, config, owns=False), run, token)
        gc.freeze()  # the open requests set off many collections, which need not walk all that was imported
        try:
            uvloop.run(
                _serve(routes, pipeline, host, port, lambda base: announce(base, f"?token={quote(token, safe='')}"))
            )
        finally:
            routes.close()


async def _serve(routes: Routes, pipeline: Pipeline, host: str, port: int, announce: Callable[[str], object]) -> None:
    # A client that has gone cancels its handler, which drops its rows.
    server = web.Server(
        routes.handle, handler_cancellation=True, access_log=None, logger=_quiet_log(), auto_decompress=False
    )
    runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
    await runner.setup()
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGHUP, loop.run_in_executor, None, _reload, pipeline)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=_BACKLOG).start()
        except OSError as error:
            raise ConfigError(f"cannot listen on {host}, port {port}: {error.strerror or error}") from None
        announce(_base_url(host, runner.addresses[0][1]))
        await stopping.wait()
        log.warning("stopping, once the open requests are answered")
        with suppress(ValueError):
            loop.remove_signal_handler(signal.SIGINT)  # a second Ctrl-C does not wait
    finally:
        await runner.cleanup()


def _base_url(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::", ""):
        host = os.uname().nodename
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _reload(pipeline: Pipeline) -> None:
    try:
        pipeline.reload()
    except Exception as error:
        log.error("not reloaded, so the old pipeline keeps serving: %s", error)
    else:
        log.warning("reloaded")


def _quiet_log() -> logging.Logger:
    """For aiohttp, whose account of a malformed request quotes it, and with it perhaps the token."""

    def without_quotes(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        return not type(error).__module__.startswith("aiohttp")

    quiet = log.getChild("http")
    quiet.addFilter(without_quotes)
    return quiet
