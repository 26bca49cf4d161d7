"""`rewardhost serve` under one-row requests: beside FastAPI, beside a model's own batches, and for a long time."""

import asyncio
import json
import os
import random
import resource
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvloop
from serving import Served

from rewardhost.pipeline import Pipeline

from .bench_trainers import users_config
from .harness import ROOT, Result, compare, read, table
from .soak import descendants


def request(target: str, body: bytes) -> bytes:
    head = f"POST {target} HTTP/1.1\r\nHost: h\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


def slime_requests(name: str, count: int, token: str) -> list[bytes]:
    rows = (read(name) * count)[:count]
    bodies = ({"prompt": row.get("prompt", ""), "response": row["completion"], "label": row["answer"]} for row in rows)
    return [request(f"/slime?token={token}", json.dumps(body).encode()) for body in bodies]


def send(port: int, requests: list[bytes], connections: int, dropped: frozenset[int] = frozenset()) -> list[Any]:
    """Each request's reward, or its status as text. A bare client, since it shares the cores with the server."""
    replies: list[Any] = [None] * len(requests)
    waiting = enumerate(requests)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, data in waiting:
            writer.write(data)
            if number in dropped:
                writer.close()
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                continue
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            replies[number] = float(body) if head[9:12] == b"200" else head[9:12].decode()
        writer.close()

    async def clients() -> None:
        await asyncio.gather(*(client() for _ in range(connections)))

    uvloop.run(clients())
    return replies


@contextmanager
def fastapi() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        command = [sys.executable, "-m", "uvicorn", "benchmarks.web_peer:app", "--log-level", "error"]
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with subprocess.Popen([*command, "--fd", "0"], stdin=listener, cwd=ROOT) as server:  # type: ignore[call-overload]
            try:
                yield listener.getsockname()[1]
            finally:
                workers = descendants(server.pid)
                server.terminate()
                for worker in workers:
                    os.kill(worker, 15)


def light_reward(folder: str) -> Iterator[Result]:
    cases = [("short", 64, 4096, 2), ("long", 64, 2048, None), ("short", 1, 512, None), ("short", 2000, 8192, None)]
    with Served(users_config(folder)) as ours, fastapi() as theirs:
        for kind, connections, rows, target in cases:
            requests = slime_requests("gsm8k_long.jsonl" if kind == "long" else "gsm8k.jsonl", rows, ours.token)
            yield compare(
                f"the server, verl's flexible scorer, one {kind} row a request, {connections:,} at once",
                "FastAPI and uvicorn over a `ProcessPoolExecutor`",
                lambda sent, connections=connections: send(ours.port, sent, connections),
                lambda sent, connections=connections: send(theirs, sent, connections),
                fresh=requests.copy,
                check=lambda mine, peers: mine == peers and set(mine) == {0, 1},
                rows=rows,
                repeats=7,
                target=target,
            )


def reward_model(folder: str) -> Iterator[Result]:
    rows, config = 256, Path(folder, "model.toml")
    plugin = f"{ROOT / 'examples' / 'reward_model.py'}:RewardModel"
    config.write_text(f'[[step]]\nname = "model"\nplugin = "{plugin}"\nworkers = 1\n')
    batch = table("gsm8k.jsonl", rows)
    with Served(config) as server, Pipeline.from_config(config) as pipeline:
        requests = slime_requests("gsm8k.jsonl", rows, server.token)
        for in_flight in (1, 32):
            yield compare(
                f"examples/reward_model.py, one copy behind the server, 8 clients with {in_flight} in flight each",
                f"one batch of {rows} rows",
                lambda _, in_flight=in_flight: send(server.port, requests, 8 * in_flight),
                lambda _: pipeline.score(batch).rewards,
                fresh=tuple,
                check=lambda mine, whole: all(abs(a - b) < 1e-3 for a, b in zip(mine, whole, strict=True)),
                rows=rows,
                repeats=3,
                target=0.8,
            )


def soak(folder: str, rounds: int = 20, size: int = 50_000) -> Iterator[str]:
    """Each row spells its own reward, so one that is wrong or misplaced shows."""
    config, chance = Path(folder, "soak.toml"), random.Random(0)
    plugin = f"{Path(__file__).with_name('rewards.py')}:faulty"
    config.write_text(f'[[step]]\nname = "faulty"\nplugin = "{plugin}"\ntimeout = 0.2\n')
    wrong, seen, sizes = 0, Counter[str](), []
    with Served(config) as server:
        target, process = f"/slime?token={server.token}", Path("/proc", str(server.process.pid))
        for start in range(0, rounds * size, size):
            kinds = ["hangs"] * 5 + ["segfaults"] * 5 + ["bad body"] * 250 + ["dropped"] * 250
            bad = dict(zip(chance.sample(range(size), len(kinds)), kinds, strict=True))
            bodies = [b'{"response": "%s"}' % bad.get(row, str(start + row)).encode() for row in range(size)]
            for row, kind in bad.items():
                bodies[row] = {"bad body": b'{"response": ', "dropped": b'{"response": "-1"}'}.get(kind, bodies[row])
            dropped = frozenset(row for row, kind in bad.items() if kind == "dropped")
            replies = send(server.port, [request(target, body) for body in bodies], 2000, dropped)
            expected = {"hangs": "500", "segfaults": "500", "bad body": "400", "dropped": None}
            wrong += sum(got != (expected[bad[row]] if row in bad else start + row) for row, got in enumerate(replies))
            seen.update(kinds)
            assert server.metric("open_rows") == 0
            pages = int((process / "statm").read_text().split()[1])
            sizes.append((pages * os.sysconf("SC_PAGESIZE") / 1e6, len(os.listdir(process / "fd"))))
    (early_mb, early), (late_mb, late) = sizes[1], sizes[-1]
    yield (
        f"\nThe soak: {rounds * size:,} requests on 2,000 connections, with {seen['hangs']} hung rows, "
        f"{seen['segfaults']} crashes, {seen['bad body']:,} bad bodies and {seen['dropped']:,} dropped clients. "
        f"{wrong} replies were wrong or misplaced. From the first tenth to the end, the server went from "
        f"{early_mb:.0f} to {late_mb:.0f} MB, and from {early} to {late} descriptors."
    )


def run() -> Iterator[Result | str]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        yield from light_reward(folder)
        yield from reward_model(folder)
        yield from soak(folder)
