"""Asks a model behind an OpenAI-compatible server, such as vLLM, whether the completion is right. Needs aiohttp.

host.load("examples/llm_judge.py", concurrency=256, config={"url": "http://localhost:8000/v1", "model": "m"})
"""

import json
import os

import aiohttp

from rewardhost import reward

INSTRUCTION = "You get a JSON object. Does its completion agree with its reference? Reply with one word: yes or no."

session: aiohttp.ClientSession


async def rewardhost_setup() -> None:
    global session
    key = os.environ.get("JUDGE_API_KEY")
    session = aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {key}"} if key else None,
        connector=aiohttp.TCPConnector(limit=0),  # `concurrency` is the limit
        raise_for_status=True,
    )


async def rewardhost_shutdown() -> None:
    await session.close()


@reward(options={"url": "the server, up to and including /v1", "model": "the judge's name there"})
async def llm_judge(completion: str, answer: str, config: dict[str, str]) -> float:
    case = json.dumps({"completion": completion, "reference": answer})
    messages = [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": case}]
    request = {"model": config["model"], "messages": messages, "temperature": 0}
    async with session.post(f"{config['url']}/chat/completions", json=request) as response:
        verdict = (await response.json())["choices"][0]["message"]["content"]
    # Any other verdict raises: a confused judge is a fault, not a 0.
    return {"yes": 1.0, "no": 0.0}[verdict.strip(" \n.").lower()]
