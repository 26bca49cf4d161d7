"""A policy that asks a model on an OpenAI-compatible server. It needs the extra `http`."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rewardhost import ConfigError
from rewardhost.client import Client, Reply, TooLong, Unreadable
from rewardhost.env import ContextFull, Policy

Message = dict[str, Any]

_OF_THE_CLIENT = ("api_key_env", "requests_per_minute", "max_in_flight", "request_timeout", "patience")
_OWN_FIELDS = {"messages": "the rollout supplies them", "stream": "replies are read whole", "n": "repeat the prompt"}


def policy(url: str, model: str, *, tools: Sequence[Mapping[str, Any]] | None = None, **settings: Any) -> Policy:
    """An `async` policy whose actions are the model's messages. It may be used on any loop, and needs no closing.

    Args:
        url: The API's base, such as `http://localhost:8000/v1`.
        tools: Their descriptions, as the API takes them.
        settings: Those of `Client`, such as `api_key_env`. Any other is a field of each request, such as `temperature`.
    """
    if "api_key" in settings:
        raise ConfigError("put the key in an environment variable, and name that as 'api_key_env'")
    for name, advice in _OWN_FIELDS.items():
        if name in settings:
            raise ConfigError(f"a policy takes no {name!r}: {advice}")
    make_client = partial(
        Client, url, model, **{name: settings.pop(name) for name in _OF_THE_CLIENT if name in settings}
    )
    parameters = {**settings, "tools": list(tools)} if tools else settings
    try:
        json.dumps(parameters)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"tools and the fields of a request should be JSON data: {error}") from None
    return _ServedPolicy(make_client, parameters)


@dataclass
class _Connection:
    client: Client
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0


class _ServedPolicy:
    def __init__(self, make_client: Callable[[], Client], parameters: Mapping[str, Any]) -> None:
        self._make_client, self._parameters = make_client, parameters
        self._connections: dict[asyncio.AbstractEventLoop, _Connection] = {}
        self._checked = False
        make_client()  # a wrong setting is refused now

    async def __call__(self, histories: list[list[Message]]) -> list[Message | Exception]:
        connection = self._connection()
        connection.calls += 1
        try:
            async with connection.checking:
                if not self._checked:
                    # Apart, since a client that knows the context's size discards a reply that ran into it.
                    async with self._make_client() as client:
                        await client.check()
                    self._checked = True
            asked = (self._ask(connection.client, history) for history in histories)
            outcomes = await asyncio.gather(*asked, return_exceptions=True)
        finally:
            connection.calls -= 1
            if not connection.calls:  # only its sockets: what it has learnt of the server stays
                await connection.client.close()
        actions: list[Message | Exception] = []
        for outcome in outcomes:
            if isinstance(outcome, ConfigError) or not isinstance(outcome, dict | Exception):
                raise outcome
            actions.append(outcome)
        return actions

    def _connection(self) -> _Connection:
        if (loop := asyncio.get_running_loop()) not in self._connections:
            for other in list(self._connections):
                if other.is_closed():
                    self._connections.pop(other, None)
            self._connections[loop] = _Connection(self._make_client())
        return self._connections[loop]

    async def _ask(self, client: Client, history: list[Message]) -> Message:
        try:
            answer = await client.ask([*map(_sendable, history)], _action, parameters=self._parameters, share=False)
        except TooLong as error:
            raise ContextFull(str(error)) from None
        return answer.value


def _action(reply: Reply) -> Message:
    """The reply is the assistant's, whatever role it claims."""
    if reply.finish_reason in ("abort", "error"):
        raise Unreadable(f"the server broke off the reply ({reply.finish_reason})")
    action = {key: value for key, value in reply.message.items() if value not in (None, [])}
    action |= {"role": "assistant", "content": reply.text}
    if reply.finish_reason:
        action["finish_reason"] = "length" if reply.finish_reason == "model_length" else reply.finish_reason
    return action


def _sendable(message: Message) -> Message:
    sent = {key: value for key, value in message.items() if key != "finish_reason"}
    if sent.get("tool_calls"):
        sent["tool_calls"] = list(map(_sendable_call, sent["tool_calls"]))
    return sent


def _sendable_call(call: Message) -> Message:
    """Servers parse the arguments of earlier calls, so one that the model garbled would fail every later turn."""
    if "function" not in call:
        return call
    arguments = parsed = call["function"].get("arguments")
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments)
        except (ValueError, RecursionError):
            parsed = None
    if not isinstance(parsed, dict):
        arguments = {"unparsed": arguments}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {**call, "function": {**call["function"], "arguments": text}}
