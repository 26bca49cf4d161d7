"""What responses mean. The errors have the shapes and the telling words of those of real servers."""

import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import ConfigError
from rewardhost.client import Refused, Reply, TooLong
from rewardhost.client.errors import Busy, Transient, Unsupported
from rewardhost.client.protocol import Response, decode_models, decode_reply, retry_after


def meaning(status, body, answered_before=False, optional=(), headers=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        return decode_reply(Response(status, headers or {}, data), optional, answered_before)
    except (ConfigError, Refused, Transient, Unsupported) as error:
        return error


def nested(message, **fields):
    return {"error": {"message": message, **fields}}


def flat(message):
    """As SGLang and earlier releases of vLLM send it."""
    return {"object": "error", "message": message, "type": "BadRequestError", "param": None, "code": 400}


ERRORS = {
    "OpenAI, context": (400, nested("Too much.", code="context_length_exceeded", param="messages"), TooLong),
    "OpenAI, over the tokens of a minute": (429, nested("Request too large for m on tokens per min"), TooLong),
    "OpenAI, rate": (429, nested("Rate limit reached for requests", code="rate_limit_exceeded"), Busy),
    "OpenAI, quota": (429, nested("You exceeded your current quota", code="insufficient_quota"), ConfigError),
    "OpenAI, key": (401, nested("Incorrect API key provided", code="invalid_api_key"), ConfigError),
    "OpenAI, model": (404, nested("No.", code="model_not_found"), ConfigError),
    "OpenAI, region": (403, nested("Country, region, or territory not supported"), ConfigError),
    "OpenAI, overloaded": (503, nested("Later.", code="server_is_overloaded"), Busy),
    "vLLM, context": (400, nested("This model's maximum context length is 4096 tokens."), TooLong),
    "vLLM, no room left": (400, flat("max_tokens must be at least 1, got -186."), TooLong),
    "vLLM, model": (404, nested("The model `m` does not exist.", type="NotFoundError", param="model"), ConfigError),
    "vLLM, key": (401, {"error": "Unauthorized"}, ConfigError),
    "vLLM, no /v1": (404, {"detail": "Not Found"}, ConfigError),
    "SGLang, context": (
        400,
        flat("The input (9 tokens) is longer than the model's context length (8 tokens)."),
        TooLong,
    ),
    "SGLang, input": (400, flat("Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."), TooLong),
    "llama.cpp, context": (400, nested("request (9 tokens) exceeds the available context size (8 tokens)"), TooLong),
    "a proxy, size": (413, b"<html>Request Entity Too Large</html>", TooLong),
    "a proxy, no upstream": (502, b"<html>Bad Gateway</html>", Transient),
    "a content filter": (400, nested("The prompt was filtered", code="content_filter"), Refused),
    "moderation": (403, nested("Your input was flagged"), Refused),
}


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name):
    status, body, expected = ERRORS[name]
    assert type(meaning(status, body)) is expected


def test_a_server_that_has_answered_is_not_misconfigured():
    assert type(meaning(404, b"no healthy upstream", answered_before=True)) is Transient
    assert type(meaning(403, b"blocked by the firewall", answered_before=True)) is Refused
    assert type(meaning(200, b"<html>", headers={"Content-Type": "text/html"})) is ConfigError


def test_the_refused_parameter_is_the_one_that_is_named():
    body = nested("Only the default value is supported.", param="temperature", code="unsupported_value")
    assert meaning(400, body, optional=["response_format", "temperature"]).parameter == "temperature"


@pytest.mark.parametrize("planted", ["insufficient_quota", "the model does not exist", "context length"])
def test_an_echo_of_the_request_does_not_decide_the_meaning(planted):
    assert type(meaning(422, {"detail": [{"msg": "Bad value", "input": planted}]})) is Refused
    assert type(meaning(400, flat(str([{"msg": "Bad value", "input": planted}])))) is Refused


def test_replies():
    parts = [{"type": "thinking", "text": "no"}, {"type": "text", "text": "yes"}]
    reply = meaning(200, {"choices": [{"message": {"content": parts}}], "usage": None})
    assert (reply.text, reply.cut_off, reply.prompt_tokens) == ("yes", False, 0)
    assert meaning(200, {"choices": [{"message": {}, "finish_reason": "abort"}]}).cut_off


def test_retry_after():
    assert retry_after({"Retry-After": "2"}) == 2
    assert retry_after({"Retry-After": "2", "retry-after-ms": "1500"}) == 1.5
    assert retry_after({"Retry-After": formatdate(time.time() + 10**6, usegmt=True)}) == pytest.approx(10**6, rel=0.01)
    assert [retry_after({"Retry-After": value}) for value in ("-1", "nan", "inf", "soon", "", formatdate(0))] == [0] * 6


KEYS = st.sampled_from(["choices", "message", "content", "usage", "prompt_tokens", "error", "detail", "data", "id"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(st.sampled_from([200, 204, 302, 400, 404, 429, 500]), VALUES | st.binary(), st.text())
def test_any_response_has_a_meaning(status, body, wait):
    found = meaning(status, body, headers={"Retry-After": wait})
    assert isinstance(found.text, str) if isinstance(found, Reply) else str(found)
    models = decode_models(Response(status, {}, body if isinstance(body, bytes) else json.dumps(body).encode()))
    assert models is None or all(isinstance(name, str) for name in models)
