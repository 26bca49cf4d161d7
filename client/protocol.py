"""The chat completions API, with no I/O: what a response means, in the dialects of the servers that speak it."""

import json
import math
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import msgspec

from rewardhost import ConfigError

from .errors import Busy, Refused, TooLong, Transient, Unsupported

# In turn: OpenAI and vLLM, llama.cpp, SGLang, TGI, and hosted servers with words of their own.
_TOO_LONG = re.compile(
    r"context[ _](?:length|window)|maximum model length|max_tokens must be at least 1, got -|request too large"
    r"|context[ _]size"
    r"|exceeds the maximum allowed (?:input )?length"
    r"|`inputs` (?:tokens \+|must have less than)"
    r"|(?:prompt|input|string) (?:is )?too long|input token count|reduce the length",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|(?:invalid|unknown|no such) model|server is pinned to"
    r"|\bmodel\b.{0,200}?(?:not found|does not exist|not a valid)",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance_exhausted")
_OTHER_NAMES = {"response_format": r"|json[ _]?schema|structured[ _]output|guided[ _]|grammar"}
_QUOTED = 500  # characters of a server's error


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class Reply:
    """What the model said."""

    message: dict[str, Any]
    """As the server sent it, with any tool calls and reasoning."""
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def text(self) -> str:
        """The message's content. Reasoning that the server keeps apart is not in it."""
        content = self.message.get("content")
        if isinstance(content, list):
            parts = (part.get("text") for part in content if isinstance(part, dict) and part.get("type") == "text")
            return "".join(part for part in parts if isinstance(part, str))
        return content if isinstance(content, str) else ""

    @property
    def cut_off(self) -> bool:
        """Something other than the model ended it."""
        return self.finish_reason in ("length", "model_length", "content_filter", "abort", "error")


class _Choice(msgspec.Struct):
    message: dict[str, Any]
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class _Meta(msgspec.Struct):
    n_ctx: int | None = None


class _Model(msgspec.Struct):
    id: str
    max_model_len: int | None = None  # vLLM and SGLang
    meta: _Meta | None = None  # llama.cpp


class _Models(msgspec.Struct):
    data: list[_Model]


_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


def encode(request: Mapping[str, Any]) -> bytes:
    """A lone surrogate becomes "?", since a server's tokenizer would fail on it."""
    return json.dumps(request, ensure_ascii=False).encode(errors="replace")


def decode_models(response: Response) -> dict[str, int | None] | None:
    """Each model that a server lists, with its context in tokens if it says. None if this is no such list."""
    with suppress(*_MALFORMED):
        models = msgspec.json.decode(response.body, type=_Models).data
        return {model.id: model.max_model_len or (model.meta or _Meta()).n_ctx for model in models}
    return None


def decode_reply(response: Response, optional: Collection[str], answered_before: bool) -> Reply:
    """The reply in a response. Otherwise raises the error that says what to do next.

    Args:
        optional: The parameters that the request can do without, and that the server may not know.
        answered_before: This server has given a reply, so the URL and the model are right.
    """
    if response.status == 200:
        with suppress(*_MALFORMED, IndexError):
            completion = msgspec.json.decode(response.body, type=_Completion)
            choice, usage = completion.choices[0], completion.usage or _Usage()
            return Reply(choice.message, choice.finish_reason, usage.prompt_tokens or 0, usage.completion_tokens or 0)
    raise _failure(response, optional, answered_before)


def _failure(response: Response, optional: Collection[str], answered_before: bool) -> Exception:
    status, text = response.status, _error_text(response.body)
    said = f"the server answered {status}: {text}"
    if status == 401:  # its text may show a part of the key
        return ConfigError("the server answered 401: it wants an API key, or another one (see 'api_key_env')")
    if status == 402 or _NO_CREDIT.search(text):
        return ConfigError(f"the account has no credit left; {said}")
    if status == 413 or (status in (400, 422, 429) and _TOO_LONG.search(text)):
        return TooLong(said)
    if status in (429, 503, 529):
        return Busy(said, retry_after(response.headers))
    if status in (400, 422, 500, 501):
        for name in optional:
            if re.search(re.escape(name) + _OTHER_NAMES.get(name, ""), text, re.IGNORECASE):
                return Unsupported(name)
    if not answered_before:
        if _NO_SUCH_MODEL.search(text):
            return ConfigError(f"'model' is wrong; {said}")
        if status == 403 and not re.search("moderation|flagged", text):
            return ConfigError(f"the API key may not use this model or server; {said}")
        if status in (404, 405, 410, 501) or (status == 200 and "html" in response.headers.get("Content-Type", "")):
            return ConfigError(f"'url' should be that of an OpenAI-compatible API, and mostly ends in /v1; {said}")
    # A gateway may say 404 while the server behind it restarts, or put an error in a 200.
    if status in (200, 404, 408, 409, 425) or status >= 500:
        return Transient(said, retry_after(response.headers))
    if status in (400, 422) and optional:  # not every server says what it dislikes
        return Unsupported(next(iter(optional)))
    return Refused(said)


def _error_text(body: bytes) -> str:
    """What the server itself says. Some echo the request too, whose text must not decide what the error means."""
    text = body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        text = "; ".join(_own_words(json.loads(text))) or "no reason, and no reply"
    return " ".join(re.split(r"""['"]input['"]: |input_value=""", text)[0][:_QUOTED].split())


def _own_words(error: object) -> list[str]:
    if isinstance(error, dict):
        keys = ("error", "detail", "code", "param", "loc", "message", "msg")
        return [words for key in keys for words in _own_words(error.get(key))]
    if isinstance(error, list):
        return [words for item in error for words in _own_words(item)]
    return [error] if isinstance(error, str) and error else []


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait, or 0."""
    for name, unit in (("retry-after-ms", 0.001), ("Retry-After", 1.0)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time(), 0.0)
    return 0.0
