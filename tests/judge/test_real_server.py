"""Against `transformers serve` with a small model. That is too small to judge, so a bias picks its verdict."""

import asyncio
import socket
import subprocess
import sys

import pytest
from support import eventually

from rewardhost import ConfigError
from rewardhost.client import Client

pytestmark = pytest.mark.heavy

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = {"prompt": ["What is the capital of France?"] * 2, "completion": ["Paris", "Lyon"], "answer": ["Paris"] * 2}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("serve") / "log"
    options = ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL, *options]

    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            eventually(listening, 600)
            yield {"url": f"http://127.0.0.1:{port}/v1", "model": MODEL, "request": {"max_tokens": 8}}
        finally:
            process.kill()


def test_a_wrong_model_or_url(host, config):
    with pytest.raises(ConfigError, match="'model' is wrong"):
        host.load("builtin:judge", config={**config, "model": "another"})
    with pytest.raises(ConfigError, match="ends in /v1"):
        handle = host.load("builtin:judge", config={**config, "url": config["url"].removesuffix("/v1")})
        handle.score({"completion": ["4"], "answer": ["4"]})


def test_the_client(config):
    async def main():
        async with Client(config["url"], MODEL) as client:
            await client.check()
            messages = [{"role": "user", "content": "What is the capital of France?"}]
            return await client.ask(messages, parameters={"max_tokens": 16, "temperature": 0})

    answer = asyncio.run(main())
    assert "Paris" in answer.reply.text and answer.tokens > answer.reply.completion_tokens > 0


@pytest.mark.parametrize(("word", "expected"), [("Yes", 1), ("No", 0)])
def test_a_verdict(host, config, word, expected):
    from transformers import AutoTokenizer

    (token,) = AutoTokenizer.from_pretrained(MODEL).encode(word)
    request = {"max_tokens": 8, "logit_bias": {str(token): 100.0}, "stop": [word]}
    scores = host.load("builtin:judge", config={**config, "request": request}).score(ROWS)
    assert (
        scores.rewards == [expected] * 2 and scores.columns["tries"] == [1, 1] and min(scores.columns["tokens"]) > 100
    )


def test_a_reply_that_runs_out_of_tokens_is_a_fault(host, config):
    scores = host.load("builtin:judge", config=config, backend="python", on_fault="skip").score(ROWS)
    assert scores.rewards == [None] * 2 and all("cut off (length)" in fault.message for fault in scores.faults)
