"""`builtin:judge` on a loopback server that takes 50 ms: beside the `openai` client, and beside the ideal."""

import asyncio
import itertools
import json
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

import openai
from aiohttp import web

from rewardhost import PluginHost
from rewardhost.sample_plugins.judge.questions import questions_for
from rewardhost.sample_plugins.judge.settings import Settings
from rewardhost.sample_plugins.judge.verdicts import Reader

from .harness import Result, compare, table

LATENCY = 0.05
IN_FLIGHT = 256
ROWS = 2000
CAPACITY = 32
RIGHT = "(This one is right.)"

_serial = itertools.count()


def serve(listener: socket.socket, capacity: int, headers: dict[str, str], latency: float) -> None:
    held = 0

    async def chat(request: web.Request) -> web.Response:
        nonlocal held
        asked = await request.json()
        if held >= capacity:
            return web.json_response({"error": {"message": "Too many requests"}}, status=429, headers=headers)
        held += 1
        await asyncio.sleep(latency)
        held -= 1
        verdict = {"reason": "I compared them.", "verdict": "yes" if RIGHT in asked["messages"][0]["content"] else "no"}
        choice = {"index": 0, "message": {"role": "assistant", "content": json.dumps(verdict)}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 300, "completion_tokens": 15, "total_tokens": 315}
        return web.json_response({"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    web.run_app(app, sock=listener, backlog=1024, print=None, access_log=None)


@contextmanager
def server(
    capacity: int = 10**6, headers: dict[str, str] | None = None, latency: float = LATENCY
) -> Iterator[dict[str, str]]:
    """In a process of its own. Gives the judge's config."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=serve, args=(listener, capacity, headers or {}, latency)
        )
        process.start()
        try:
            yield {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1", "model": "m"}
        finally:
            process.kill()
            process.join()


def fresh() -> dict[str, list]:
    """No two rows are the same, so that none is saved by being sent once."""
    rows = table("gsm8k.jsonl", ROWS)
    marked = zip(rows["completion"], rows["label"], strict=True)
    completions = [f"{next(_serial)}. {text} {RIGHT * label}" for text, label in marked]
    return {"prompt": rows["prompt"], "completion": completions, "answer": rows["answer"]}


def all_right(*sides: list[float]) -> bool:
    return all(rewards == table("gsm8k.jsonl", ROWS)["label"] for rewards in sides)


def beside_openai(host: PluginHost, config: dict[str, str]) -> Result:
    """Both send the same requests. The peer's are made outside the timer, and its connections are kept."""
    handle = host.load("builtin:judge", config=config, concurrency=IN_FLIGHT)
    client = openai.AsyncOpenAI(base_url=config["url"], api_key="none")
    settings, schema = Settings.parse(config), Reader(None, "").response_format
    places = asyncio.Semaphore(IN_FLIGHT)

    def with_questions() -> tuple[dict[str, list], list[str]]:
        batch = fresh()
        rows = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
        return batch, [questions_for(settings, row)[0].about(row["completion"]) for row in rows]

    async def ask(question: str) -> float:
        async with places:
            reply = await client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": question}], response_format=schema, temperature=0
            )
        return float(json.loads(reply.choices[0].message.content)["verdict"] == "yes")

    async def gathered(questions: list[str]) -> list[float]:
        return await asyncio.gather(*map(ask, questions))

    with asyncio.Runner() as loop:
        result = compare(
            f"`builtin:judge`, {IN_FLIGHT} in flight on a server that takes {LATENCY * 1e3:g} ms",
            "the `openai` client under `asyncio.gather`",
            lambda work: handle.score(work[0]).rewards,
            lambda work: loop.run(gathered(work[1])),
            fresh=with_questions,
            check=all_right,
            rows=ROWS,
            repeats=3,
            target=2.5,
        )
        loop.run(client.close())
    return result


def beside_the_ideal(host: PluginHost, config: dict[str, str], refusal: str) -> Result:
    """Each run is a new load, which has to find the capacity. A fault would raise."""
    times = []
    for _ in range(3):
        handle, batch = host.load("builtin:judge", config=config), fresh()
        began = time.perf_counter()
        rewards = handle.score(batch).rewards
        times.append(time.perf_counter() - began)
        host.unload(handle)
        if not all_right(rewards):
            raise AssertionError("the judge gave wrong results")
    work = f"`builtin:judge`, {ROWS:,} rows on a server that admits {CAPACITY} and answers {refusal} to the rest"
    return Result(work, "the ideal time", sorted(times)[1] / ROWS * 1e6, LATENCY / CAPACITY * 1e6, at_most=1.3)


def run() -> Iterator[Result]:
    with server() as config, PluginHost() as host:
        yield beside_openai(host, config)
    for refusal, headers in (("429", {}), ("429 with `Retry-After: 1`", {"Retry-After": "1"})):
        with server(CAPACITY, headers) as config, PluginHost() as host:
            yield beside_the_ideal(host, config, refusal)
