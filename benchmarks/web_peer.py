"""The reward server that one would write: FastAPI, with a pool of processes so that a crash spares the server."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from fastapi import FastAPI
from pydantic import BaseModel

from .harness import verl_scorer

score = verl_scorer()
pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork"))
pool.submit(int).result()  # it forks now, before there are threads
app = FastAPI()


class Row(BaseModel):
    prompt: str
    response: str
    label: str


@app.post("/slime")
async def reward(row: Row) -> float:
    return await asyncio.get_running_loop().run_in_executor(pool, score, row.response, row.label, "flexible")
