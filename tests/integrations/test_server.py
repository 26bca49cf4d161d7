"""`rewardhost serve`, and the adapters as its clients."""

import asyncio
import json
import pickle
import signal
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from serving import Served
from support import eventually

from rewardhost import ConfigError, PluginFault, SchemaMismatch
from rewardhost.integrations import openrlhf, trl, verl
from rewardhost.pipeline import replay

WAITS = """
    import asyncio, pathlib
    from rewardhost import reward

    @reward(concurrency=4096)
    async def score(completion: str, answer: str):
        while completion == "wait" and not pathlib.Path(answer).exists():
            await asyncio.sleep(0.02)
        return float(completion == answer)
"""


def rows(*completions, answer="4"):
    return {"columns": {"completion": list(completions), "answer": [answer] * len(completions)}}


def raw(server, request):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(request)
        return connection.recv(65536).decode()


def test_the_three_routes(config):
    with Served(config(risky='on_fault = "skip"')) as server:
        assert server.base.startswith("http://127.0.0.1:") and server.route("slime") in server.printed
        status, reply = server.ask("score", rows("4", "crash", "5"))
        assert (status, reply["rewards"], reply["columns"]["correct"]) == (200, [1, None, 0], [1, 0, 0])
        assert [(fault["row"], fault["kind"], fault["step"]) for fault in reply["faults"]] == [(1, "crashed", "risky")]
        status, reply = server.ask("openrlhf", {"query": ["Q 4?So 4</s>"], "prompts": ["Q 4?"], "labels": [4]})
        assert (status, reply["rewards"], reply["scores"], reply["extra_logs"]["reward/correct"]) == (200, 1, 1, 1)
        chat = [{"role": "user", "content": "?"}]
        assert server.ask("slime", {"prompt": chat, "response": "So 4<|im_end|>", "label": "4"}) == (200, 1)
        assert server.ask("health")[1]["status"] == "ok"
        assert server.metric("rows_total") == 5 and server.metric('faults_total{step="risky",kind="crashed"}') == 1
        assert server.metric('requests_total{route="/slime",status="200"}') == 1


@pytest.mark.parametrize("policy", ["", 'on_fault = "skip"'])
def test_a_fault_is_never_a_number(config, policy):
    with Served(config(risky=policy)) as server:
        status, reply = server.ask("slime", {"response": "crash", "label": "4"})
        assert status == 500 and "crashed" in reply["error"]["message"]
        assert server.ask("openrlhf", {"query": ["?crash"], "prompts": ["?"], "labels": ["4"]})[0] == 500
        assert server.ask("slime", {"response": "4", "label": None})[0] == 422
        reply = server.ask("score", rows("crash", "4"))[1]
        assert reply["rewards"] == [None, 1] and ("error" in reply) == (not policy)


def test_every_route_needs_the_token_and_no_log_has_it(config):
    with Served(config(), token="") as server:
        assert len(server.token) >= 32
        for route, body in [
            ("score", rows("4")),
            ("slime", {}),
            ("health", None),
            ("metrics", None),
            ("pipeline", None),
        ]:
            for url in (f"{server.base}/{route}", f"{server.base}/{route}?token=é".replace("é", "%C3%A9")):
                assert server.ask(route, body, url)[0] == 401
        bearer = {"Authorization": f"Bearer {server.token}"}
        assert server.ask("score", rows("crash"), f"{server.base}/score", bearer)[0] == 200
        server.ask("slime", {"response": "crash", "label": "4"})
        assert " 400 " in raw(server, f"GET /health?token={server.token} \x01 HTTP/9\r\n\r\n".encode())
        assert "crashed" in server.logged() and server.token not in server.logged()


def test_no_plugin_inherits_the_token(single):
    path = single("import os\ndef compute_score(solution_str):\n    return 'REWARDHOST_TOKEN' in os.environ")
    with Served(path) as server:
        assert server.ask("slime", {"response": "4"}) == (200, 0)


def test_a_bad_request_is_refused_and_harms_no_other(config):
    bad = {
        b"{": "does not fit",
        b"\xff\xfe\xfd": "does not fit",
        b"[" * 100_000: "does not fit",
        b'{"columns": {"answer": [' + b"7" * 5000 + b"]}}": "does not fit",
        json.dumps({**rows("4"), "plugin": "other.py"}).encode(): "unknown field `plugin`",
        json.dumps({"columns": {"completion": ["4"], "answer": []}}).encode(): "one value a row",
        json.dumps({"columns": {"completion": ["4"]}}).encode(): "answer",
        json.dumps(rows({"not": "text"})).encode(): "completion",
    }
    with Served(config()) as server:
        for body, words in bad.items():
            status, reply = server.ask("score", body)
            assert status == 400 and words in reply["error"]["message"], reply
        assert server.ask("openrlhf", {"query": ["a"], "prompts": [], "labels": []})[0] == 400
        assert server.ask("nothing")[0] == server.ask("score")[0] == 404
        assert server.ask("score", rows(*["4"] * 70_000))[0] == 413
        head = f"POST /score?token={server.token} HTTP/1.1\r\nHost: h\r\nContent-Length: {10**10}\r\n\r\n"
        assert " 413 " in raw(server, head.encode())
        assert server.ask("score", rows("4", "\ud800 4"))[1]["rewards"] == [1, 1]
        assert server.metric("open_bytes") == server.metric("open_rows") == 0


def test_one_row_routes_refuse_groups(single):
    path = single("def f(completions, prompts):\n    return [len(prompts)] * len(prompts)", 'group_by = "prompt"')
    with Served(path) as server:
        status, reply = server.ask("slime", {"prompt": "?", "response": "4"})
        assert status == 400 and "group_by" in reply["error"]["message"]
        assert server.ask("score", {"columns": {"prompt": ["?"] * 2, "completion": ["4"] * 2}})[1]["rewards"] == [2, 2]


def test_one_row_requests_are_merged_and_each_gets_its_own_reward(single):
    source = """
        import time

        def f(completions):
            time.sleep(0.05)
            return [1000 * int(c) + len(completions) for c in completions]
    """

    async def ask_all(url):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

            async def ask(number):
                async with session.post(url, json={"response": str(number)}) as reply:
                    return await reply.json()

            return await asyncio.gather(*map(ask, range(500)))

    with Served(single(source, "independent = true")) as server:
        rewards = asyncio.run(ask_all(server.route("slime")))
    assert [reward // 1000 for reward in rewards] == list(range(500))
    assert max(reward % 1000 for reward in rewards) > 10


def test_overload_says_to_retry_and_work_for_a_client_that_has_gone_is_dropped(single, tmp_path):
    body = json.dumps(rows(*["wait"] * 60_000, answer=str(tmp_path / "go"))).encode()
    with Served(single(WAITS.replace("4096", "8"))) as server:
        with socket.create_connection(("127.0.0.1", server.port)) as hog:
            hog.sendall(
                f"POST /score?token={server.token} HTTP/1.1\r\nHost: h\r\nContent-Length: {len(body)}\r\n\r\n".encode()
                + body
            )
            eventually(lambda: server.metric("open_rows") == 60_000)
            status, reply = server.ask("score", rows(*["4"] * 6000))
            assert status == 503 and "try again" in reply["error"]["message"]
        eventually(lambda: server.metric("open_rows") == 0)
        assert server.ask("score", rows("4"))[1]["rewards"] == [1]


def test_sigterm_finishes_what_is_in_flight(single, tmp_path):
    with Served(single(WAITS)) as server, ThreadPoolExecutor() as threads:
        reply = threads.submit(server.ask, "score", rows("wait", answer=str(tmp_path / "go")))
        eventually(lambda: server.metric("open_rows") == 1)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "stopping" in server.logged())
        (tmp_path / "go").touch()
        assert reply.result()[1]["rewards"] == [0]
        assert server.process.wait(20) == 0


def test_sighup_reloads_and_a_client_follows(single):
    with Served(single("def compute_score(solution_str):\n    return 1")) as server:
        function, row = trl.reward_func(server.url), {"prompts": ["?"], "completions": ["4"], "level": [3]}
        assert function(**row) == [1]
        single("def compute_score(")
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: "not reloaded" in server.logged())
        assert function(**row) == [1]
        single("def compute_score(solution_str, level):\n    return level")
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: ": reloaded" in server.logged())
        assert function(**row) == [3]


def test_a_client_rides_out_a_restart(config):
    with Served(config()) as server:
        function = trl.reward_func(server.url)
        function.load()
    with ThreadPoolExecutor() as threads:
        rewards = threads.submit(function, prompts=["?"], completions=["4"], answer=["4"])
        with Served(config(), port=server.port):
            assert rewards.result(20) == [1]


def test_each_adapter_takes_its_url_and_the_server_records(config, monkeypatch):
    run = uuid.uuid4().hex
    with Served(config('export = { pred = "risky.seen" }'), "--run", run) as server:
        function, metrics = pickle.loads(pickle.dumps(trl.reward_func(server.url))), {}
        row = {"prompts": ["?"], "answer": [4], "level": [1], "image": [object()], "completion_ids": [[1, 2]]}
        assert function(completions=["4"], log_metric=metrics.__setitem__, **row) == [1.5]
        assert metrics["reward/risky"] == 0.5 and server.token not in repr(function)
        with pytest.raises(PluginFault, match="crashed") as raised:
            function(completions=["crash"], **row)
        assert raised.value.faults[0].step == "risky"
        with pytest.raises(SchemaMismatch, match="answer"):
            function(prompts=["?"], completions=["4"])
        assert asyncio.run(verl.acompute_score("gsm8k", "4", "4", config=server.url))["pred"] == "4"
        with pytest.raises(ConfigError, match="needs its token"):
            trl.reward_func(server.base).load()
        with pytest.raises(ConfigError, match="token is wrong"):
            trl.reward_func(f"{server.base}?token=wrong").load()
        monkeypatch.setenv("REWARDHOST_TOKEN", server.token)
        assert openrlhf.reward_func(server.base)(["?5"], ["?"], ["4"])["rewards"] == 0
    (batch,) = replay(run)
    assert (batch.scores.rewards, batch.inputs["completion_length"]) == ([1.5, None, 1, 0], [2, 2, None, None])


def test_a_port_that_is_taken(config):
    with Served(config()) as server:
        command = [sys.executable, "-m", "rewardhost.cli", "serve", "--config", config(), "--port", str(server.port)]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "cannot listen on 127.0.0.1" in done.stderr
