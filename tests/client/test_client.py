"""The client, against a server that misbehaves."""

import asyncio
import itertools
import json
import logging
import random
import socket
import subprocess
import sys
import traceback

import pytest
from aiohttp import web
from chat_server import DROP, STALL, ChatServer, error, in_turn, said

from rewardhost import ConfigError
from rewardhost.client import Client, Refused, TooLong, Unavailable, Unreadable

KEY = "sk-test/0123456789abcdef"


@pytest.fixture
def server():
    with ChatServer(lambda seen: seen.text) as server:
        yield server


@pytest.fixture
def keyed(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY + "\n")
    return {"api_key_env": "JUDGE_KEY"}


def chat(text):
    return [{"role": "user", "content": str(text)}]


def using(url, work, model="m", **settings):
    async def main():
        async with Client(url, model, **settings) as client:
            return await work(client)

    return asyncio.run(main())


def ask_all(server, texts, how=None, **settings):
    """Each text's answer, or its error."""

    def work(client):
        return asyncio.gather(*(client.ask(chat(text), **how or {}) for text in texts), return_exceptions=True)

    return using(server.url, work, **settings)


def texts_of(answers):
    return [answer.reply.text for answer in answers]


def test_a_request_and_its_reply(server, keyed):
    calls = [{"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}]
    server.respond = lambda seen: said(None, "tool_calls", tool_calls=calls)
    (answer,) = ask_all(server, ["é \ud800"], {"parameters": {"tools": []}}, **keyed)
    assert server.seen[0].body == {"model": "m", "messages": chat("é ?"), "tools": []}
    assert server.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (answer.value.message["tool_calls"], answer.reply.text, answer.tries, answer.tokens) == (calls, "", 1, 35)


def test_no_key_is_sent_unless_it_is_named(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ask_all(server, ["a"])
    assert "Authorization" not in server.seen[0].headers


FAILURES = {
    **{str(status): lambda seen, status=status: error(status) for status in (408, 429, 500, 502, 503, 504)},
    "dropped": DROP,
    "stalled": STALL,
    "half a body": lambda seen: web.Response(text='{"choices": [{"mess'),
    "an error in a 200": lambda seen: error(200, "upstream failed"),
    "no choices": lambda seen: web.json_response({"choices": []}),
    "deep nesting": lambda seen: web.Response(text='{"x":' + "[" * 100_000),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_the_same_request_is_sent_again(server, failure):
    server.respond = in_turn(FAILURES[failure], FAILURES[failure], "fine")
    (answer,) = ask_all(server, ["a"], request_timeout=0.5 if failure == "stalled" else 60)
    assert (answer.reply.text, answer.tries) == ("fine", 3)
    assert len({seen.raw for seen in server.seen}) == 1


def test_an_unreadable_reply_is_asked_for_again_but_not_for_ever(server):
    def read(reply):
        if not reply.text.isdigit():
            raise Unreadable("it is no number")
        return int(reply.text)

    server.respond = in_turn("hm", "7", "hm")
    (answer,) = ask_all(server, ["a"], {"read": read})
    assert (answer.value, answer.tries, answer.tokens) == (7, 2, 70)
    (failure,) = ask_all(server, ["a"], {"read": read})
    assert isinstance(failure, Unreadable) and failure.tries == 4 and "it is no number" in str(failure)


def test_retry_after_is_kept_to(server):
    def respond(seen):
        early = seen.at < server.seen[0].at + 0.5
        return error(429, headers={"Retry-After": "0.5"}) if early else "fine"

    server.respond = respond
    assert ask_all(server, ["a"])[0].tries == 2


def test_a_retry_after_beyond_all_patience_is_neither_awaited_nor_defied(server):
    server.respond = lambda seen: error(429, headers={"Retry-After": "3600"})

    async def work(client):
        for text in "abc":
            with pytest.raises(Unavailable):
                await client.ask(chat(text))

    using(server.url, work)
    assert len(server.seen) == 1


def test_it_finds_the_capacity(server):
    server.capacity, server.latency = 8, 0.02
    assert texts_of(ask_all(server, range(400), max_in_flight=64)) == list(map(str, range(400)))
    assert server.most_held == 8 and server.refused < 200


def test_it_gets_through_a_server_that_fails_at_random(server):
    chance = random.Random(0)
    failures = [FAILURES[name] for name in ("429", "500", "503", "dropped")]
    server.respond = lambda seen: in_turn(chance.choice(failures))(seen) if chance.random() < 0.2 else seen.text
    assert texts_of(ask_all(server, range(300))) == list(map(str, range(300)))


def test_it_keeps_to_a_rate_and_waiting_uses_no_timeout(server):
    async def work(client):
        tasks = [asyncio.create_task(client.ask(chat(text))) for text in "abc"]
        await tasks[0]
        await asyncio.sleep(0.5)
        return [task.done() for task in tasks]

    assert using(server.url, work, requests_per_minute=1, request_timeout=0.3, patience=0.1) == [True, False, False]
    assert len(server.seen) == 1
    assert texts_of(ask_all(server, range(30), requests_per_minute=6000)) == list(map(str, range(30)))


def test_the_queue_inside_a_server_uses_no_timeout(server):
    one_at_a_time = asyncio.Lock()

    async def respond(seen):
        async with one_at_a_time:
            await asyncio.sleep(0.05)
        return "fine"

    server.respond = respond
    assert [answer.tries for answer in ask_all(server, range(40), request_timeout=1)] == [1] * 40


@pytest.mark.parametrize("failure", ["429", "500", "503", "dropped", "stalled", "gone"])
def test_an_outage_ends_every_request_without_trying_each_at_length(server, failure):
    if failure == "gone":
        server.stop()
    else:
        server.respond = in_turn(FAILURES[failure])
    failures = ask_all(server, range(2000), patience=0.3, request_timeout=0.2, max_in_flight=16)
    assert {type(failure) for failure in failures} == {Unavailable}
    assert server.url in str(failures[-1]) or "no reply in" in str(failures[-1])
    assert sum(failure.tries for failure in failures) < 3 * 2000


def test_it_rides_out_a_restart_and_recovers_from_an_outage(server):
    async def work(client):
        server.stop()
        asyncio.get_running_loop().call_later(0.2, server.start)
        assert (await client.ask(chat("a"))).tries > 1
        server.stop()
        with pytest.raises(Unavailable):
            await client.ask(chat("b"))
        server.start()
        assert (await client.ask(chat("c"))).tries == 1

    using(server.url, work, patience=1)


def test_a_request_that_always_fails_harms_no_other(server):
    server.respond = lambda seen: error(500, "it broke") if seen.text == "3" else seen.text
    answers = ask_all(server, range(6), patience=0.3)
    assert isinstance(answers[3], Unavailable) and "it broke" in str(answers.pop(3))
    assert texts_of(answers) == list("01245")


def test_identical_requests_in_flight_are_sent_once(server):
    assert texts_of(ask_all(server, "abab")) == list("abab") and len(server.seen) == 2
    assert texts_of(ask_all(server, "abab", {"share": False})) == list("abab") and len(server.seen) == 6


def test_a_shared_request_lasts_as_long_as_one_caller_wants_it(server):
    server.respond = lambda seen: STALL if seen.text == "stall" else seen.text

    async def work(client):
        first, second, stalled, queued = (asyncio.create_task(client.ask(chat(t))) for t in ("a", "a", "stall", "b"))
        await asyncio.sleep(0)
        first.cancel()
        assert (await second).reply.text == "a"
        queued.cancel()
        stalled.cancel()
        assert (await client.ask(chat("a"))).reply.text == "a"  # so the one place is free, and nothing is cached

    using(server.url, work, max_in_flight=1)
    assert [seen.text for seen in server.seen if seen.text != "stall"] == ["a", "a"]


@pytest.mark.parametrize("message", ["This response_format type is unavailable now", "Bad request"])
def test_an_optional_parameter_is_dropped_once_it_is_refused(server, message):
    server.respond = lambda seen: error(400, message) if "response_format" in seen.body else "fine"

    async def work(client):
        optional = {"response_format": {}, "temperature": 0}
        return [(await client.ask(chat(text), optional=optional)).tries for text in "ab"]

    assert using(server.url, work) == [2, 1]
    assert server.seen[-1].body["temperature"] == 0


def test_a_refused_request_does_not_cost_later_ones_their_optional_parameters(server):
    server.respond = lambda seen: error(400, "filtered") if seen.text == "bad" else "fine"

    async def work(client):
        with pytest.raises(Refused, match="filtered"):
            await client.ask(chat("bad"), optional={"temperature": 0})
        await client.ask(chat("good"), optional={"temperature": 0})

    using(server.url, work)
    assert "temperature" in server.seen[-1].body


def test_a_wrong_key_ends_all_that_wait(server, keyed):
    server.respond = lambda seen: error(401)
    assert {type(failure) for failure in ask_all(server, range(50), max_in_flight=1, **keyed)} == {ConfigError}
    assert len(server.seen) == 1


def test_check(server):
    using(server.url + "/chat/completions", Client.check)
    assert not server.seen
    using(server.url, Client.check, model="an alias")
    server.respond = lambda seen: error(404, "The model `n` does not exist.")
    with pytest.raises(ConfigError, match="'model' is wrong"):
        using(server.url, Client.check, model="n")

    server.models, server.respond = lambda: error(403, "Missing scopes: api.model.read"), in_turn("fine")
    using(server.url, Client.check)
    server.respond = lambda seen: error(401)
    with pytest.raises(ConfigError, match="API key"):
        using(server.url, Client.check)

    server.stop()
    with pytest.raises(ConfigError, match="is 'url' right"):
        using(server.url, Client.check)
    using(server.url, lambda client: client.check(may_be_down=True))


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        ("localhost:8000", {}, "http or https"),
        ("http://[", {}, "http or https"),
        (f"http://me:{KEY[8:]}@127.0.0.1/v1", {}, "no credentials"),
        ("http://127.0.0.1/v1", {"api_key_env": "NOT_SET_ANYWHERE"}, "NOT_SET_ANYWHERE is not set"),
        ("http://127.0.0.1/v1", {"api_key_env": KEY}, "name of an environment variable"),
        ("http://127.0.0.1/v1", {"requests_per_minute": 0}, "above 0"),
        ("http://127.0.0.1/v1", {"patience": float("nan")}, "above 0"),
    ],
)
def test_bad_settings(url, settings, message):
    with pytest.raises(ConfigError, match=message) as caught:
        Client(url, "m", **settings)
    assert KEY[8:] not in "".join(traceback.format_exception(caught.value))


def test_a_prompt_that_the_server_cuts_or_fills_its_context_with_is_too_long(server):
    async def work(client):
        await client.check()
        server.respond = lambda seen: said("yes", usage=(2048, 1))
        assert (await client.ask(chat("word " * 2000))).reply.text == "yes"
        with pytest.raises(TooLong, match="read only 2048 tokens"):
            await client.ask(chat("word " * 4000))
        server.respond = lambda seen: said("The", "length", usage=(4090, 6))
        with pytest.raises(TooLong, match="no room"):
            await client.ask(chat("a"))
        server.respond = lambda seen: said("The", "length", usage=(1096, 3000))  # the model rambled
        assert (await client.ask(chat("a"))).reply.cut_off

    using(server.url, work)


@pytest.mark.parametrize("status", [200, 400, 401, 403, 404, 500])
def test_a_key_that_the_server_echoes_is_shown_nowhere(server, keyed, caplog, status):
    caplog.set_level(logging.DEBUG)

    def respond(seen):
        echo = seen.headers["Authorization"]
        body = json.dumps({"error": {"message": echo}}).replace("/", "\\/")
        return echo if status == 200 else web.Response(status=status, text=body)

    server.respond = respond
    (result,) = ask_all(server, ["a"], patience=0.05, **keyed)
    shown = repr(result) + ("" if status == 200 else "".join(traceback.format_exception(result)))
    assert KEY[8:] not in shown + caplog.text
    assert status == 401 or "[API key]" in shown


def test_the_key_does_not_follow_a_redirect_to_another_server(server, keyed):
    with ChatServer() as other:
        server.respond = lambda seen: web.Response(status=307, headers={"Location": f"{other.url}/chat/completions"})
        assert texts_of(ask_all(server, ["a"], **keyed)) == ["yes"]
    assert "Authorization" in server.seen[0].headers and "Authorization" not in other.seen[0].headers


def test_a_server_on_this_machine_is_not_asked_through_a_proxy(server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert texts_of(ask_all(server, ["a"], request_timeout=2, patience=0.1)) == ["a"]


def test_an_endless_response_is_given_up_on(server):
    async def body():
        for chunk in itertools.repeat(b" " * 2**20):
            yield chunk
            await asyncio.sleep(0)

    server.respond = in_turn(lambda seen: web.Response(body=body()), "fine")
    assert ask_all(server, ["a"])[0].tries == 2


def test_without_aiohttp():
    code = "import sys; sys.modules['aiohttp'] = None; import rewardhost.client"
    assert (
        "pip install '.[http]'" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
