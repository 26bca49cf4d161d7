"""The policy for OpenAI-compatible servers, and the example that uses it."""

import asyncio
import json
import subprocess
import sys

import pytest
from agents import Echo, Spy, calls, result, says, turn_of, within_reason
from chat_server import STALL, ChatServer, error, in_turn, said
from support import ROOT

from rewardhost import ConfigError
from rewardhost.env import arollout, rollout
from rewardhost.integrations.openai import policy

TOOLS = [{"type": "function", "function": {"name": "echo"}}]


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


def calling(arguments, name="echo", count=1):
    made = [{"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}] * count
    return said(None, "tool_calls", tool_calls=made)


def test_tool_calls_and_results_go_back_to_the_server(server, monkeypatch):
    monkeypatch.setenv("POLICY_KEY", "a-long-test-key")
    server.respond = in_turn(calling("{}"), lambda seen: said("done", tool_calls=[], refusal=None))
    player = policy(server.url, "m", tools=TOOLS, temperature=0.7, api_key_env="POLICY_KEY")
    (one,) = rollout(Echo(max_turns=3), player, ["p"])
    messages = [{"role": "user", "content": "p"}, calls("{}", ""), result("{}")]
    assert server.seen[-1].body == {"model": "m", "messages": messages, "tools": TOOLS, "temperature": 0.7}
    assert server.seen[-1].headers["Authorization"] == "Bearer a-long-test-key"
    assert one.history[-1] == says("done", finish_reason="stop")


def test_equal_prompts_are_sampled_apart_on_any_loop(server):
    server.respond = lambda seen: str(len(server.seen))
    player = policy(server.url, "m")
    played = [one for _ in range(2) for one in within_reason(arollout(Echo(), player, ["p"] * 8))]
    played += rollout(Echo(), player, ["p"] * 8)
    assert {one.turns[0].action["content"] for one in played} == set(map(str, range(1, 25)))


def test_a_500_is_retried_and_a_lasting_one_is_its_episodes_fault(server):
    flaky = in_turn(error(500), lambda seen: said("bro", "abort"), "fine")
    server.respond = lambda seen: {"flaky": flaky, "poison": lambda _: error(500)}.get(seen.text, lambda _: "ok")(seen)
    player = policy(server.url, "m", patience=2)
    played = rollout(Echo(final=Spy()), player, ["flaky", "poison", "p"], on_fault="skip")
    assert [one.reward for one in played] == [0.5, None, 0.5]
    assert played[0].turns[0].action["content"] == "fine" and played[1].fault.startswith("Unavailable")


def test_a_full_context_truncates_and_a_reply_that_ran_into_it_is_kept(server):
    server.respond = in_turn(calling("{}"), lambda seen: error(400, "maximum context length is 4096 tokens"))
    env, player = Echo(max_turns=5, final=(spy := Spy())), policy(server.url, "m")
    (filled,) = rollout(env, player, ["p"])
    server.respond = lambda seen: said("and so", "length", usage=(3000, 1096))
    (rambled,) = rollout(env, player, ["p"])
    assert (filled.truncated, filled.reward, rambled.reward) == (True, 0.5, 0.5)
    assert [batch["truncated"] for batch in spy.batches] == [[True], [True]]


def test_a_reply_is_the_assistants_whatever_it_claims(server):
    server.respond = lambda seen: said("42", role="tool")
    assert rollout(Echo(), policy(server.url, "m"), ["p"])[0].history[-1]["role"] == "assistant"


def test_a_garbled_call_does_not_fail_later_turns(server):
    server.respond = in_turn(calling('{"code": '), "done")
    (one,) = rollout(Echo(max_turns=2), policy(server.url, "m"), ["p"])
    sent, kept = (
        messages[1]["tool_calls"][0]["function"] for messages in (server.seen[-1].body["messages"], one.history)
    )
    assert (json.loads(sent["arguments"]), kept["arguments"]) == ({"unparsed": '{"code": '}, '{"code": ')


def test_wrong_settings_are_no_faults(server):
    for settings in ({"n": 8}, {"api_key": "k"}, {"tools": [print]}, {"patience": 0}):
        with pytest.raises(ConfigError):
            policy(server.url, "m", **settings)
    server.respond = lambda seen: error(401)
    with pytest.raises(ConfigError, match="401"):
        rollout(Echo(), policy(server.url, "m"), ["p", "q"], on_fault=0)
    server.stop()
    with pytest.raises(ConfigError, match="no server"):
        rollout(Echo(), policy(server.url, "m"), ["p", "q"], on_fault=0)


@pytest.mark.parametrize("episodes", [1, 8])
def test_cancelling_leaves_no_request_behind(server, episodes):
    server.respond = lambda seen: STALL

    async def main():
        before = asyncio.all_tasks()
        task = asyncio.create_task(arollout(Echo(), policy(server.url, "m"), ["p"] * episodes))
        while server.held < episodes:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        left = asyncio.all_tasks() - before
        while server.held:
            await asyncio.sleep(0.01)
        return left

    assert within_reason(main()) == set()


def test_the_example_pays_for_answers_and_not_for_what_the_tool_prints(server):
    def python(code):
        return calling(json.dumps({"code": code}), "python")

    def model(seen):
        messages = seen.body["messages"]
        problem, turn, output = messages[0]["content"], turn_of(messages), seen.text.strip()
        if "digits" in problem:
            return python("print(sum(map(int, str(2**100))))") if turn == 1 else rf"It is \boxed{{{output}}}."
        if "primes" in problem:
            return python(r"print(r'\boxed{1229}')") if turn == 1 else ""
        mistakes = [calling("{", "python"), calling("[]", "shell", 9), python("1 / 0"), python("'\ud800\0")]
        return mistakes[turn - 1] if turn <= len(mistakes) else python(r"print('x' * 9999, r'\boxed{249}')")

    server.respond = model
    command = [sys.executable, "-B", ROOT / "examples" / "python_tool.py", server.url, "m"]
    assert [line.split("? ")[1] for line in subprocess.check_output(command, text=True, timeout=60).splitlines()] == [
        "115 earns 1 after 2 turns",
        "None earns 0 after 2 turns",
        "None earns 0 after 8 turns",
    ]
    assert any("ZeroDivisionError" in seen.text for seen in server.seen)
