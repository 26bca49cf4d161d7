"""Asks a model on an OpenAI-compatible server: whether the completion agrees with `answer`, for a score by your
own template, or which criteria of a rubric it meets. From 0 to 1.
"""

import asyncio
from typing import Any

from rewardhost import BadInput, FinalText, reward
from rewardhost.client import Answer, Client, TooLong

from .fencing import has_content
from .questions import Question, columns_for, questions_for
from .rubric import share_met
from .settings import OPTIONS, Settings
from .verdicts import Reader, Verdict

ADDS = {"verdicts": "list|None", "reason": "str|None", "tokens": int, "tries": int, "unjudged": "str|None"}

settings: Settings
client: Client


async def rewardhost_setup(config: dict[str, Any], first: bool, workers: int, timeout: float | None) -> None:
    global settings, client
    settings = Settings.parse(config)
    limits = settings.client if timeout is None else {"request_timeout": timeout, **settings.client}
    if rate := limits.get("requests_per_minute"):
        limits = {**limits, "requests_per_minute": rate / workers}
    client = Client(settings.url, settings.model, **limits)
    try:
        await client.check(may_be_down=not first)
    except BaseException:
        await client.close()
        raise


async def rewardhost_shutdown() -> None:
    await client.close()


# The client keeps the time, since only it can tell a row that waits its turn from one that the server has lost.
@reward(reads=lambda config: columns_for(settings), adds=ADDS, options=OPTIONS, concurrency=256, self_timed=True)
async def judge(
    completion: FinalText, prompt: str | None = None, truncated: bool = False, **columns: Any
) -> dict[str, Any]:
    questions = questions_for(settings, {**columns, "prompt": prompt})
    if truncated:
        return _unjudged("truncated")
    if not has_content(completion, columns.get("answer")):
        return _unjudged("empty")
    if len(completion) > settings.max_chars:
        return _unjudged("too_long")
    try:
        answers = await _ask_all(questions, completion)
    except TooLong as error:
        await _ensure_room(questions)
        return _unjudged("too_long", tries=error.tries)
    verdicts = [answer.value for answer in answers]
    values = [verdict.value for verdict in verdicts]
    if settings.scale:
        low, high = settings.scale
        earned = (values[0] - low) / (high - low)
    else:
        earned = share_met([question.weight for question in questions], values)
    return {
        "reward": earned,
        "verdicts": values,
        "reason": "\n".join(verdict.reason for verdict in verdicts),
        "tokens": sum(answer.tokens for answer in answers),
        "tries": sum(answer.tries for answer in answers),
        "unjudged": None,
    }


def _unjudged(why: str, tries: int = 0) -> dict[str, Any]:
    return {"reward": 0.0, "verdicts": None, "reason": None, "tokens": 0, "tries": tries, "unjudged": why}


async def _ask(question: Question, completion: str) -> Answer[Verdict]:
    reader = Reader(settings.scale, completion)
    return await client.ask(
        [{"role": "user", "content": question.about(completion)}],
        reader,
        parameters=settings.request,
        optional={"response_format": reader.response_format, "temperature": 0},
    )


async def _ask_all(questions: list[Question], completion: str) -> list[Answer[Verdict]]:
    if len(questions) == 1:
        return [await _ask(questions[0], completion)]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(_ask(question, completion)) for question in questions]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


async def _ensure_room(questions: list[Question]) -> None:
    """A completion is to blame for its length only if a short one would have fitted."""
    longest = max((question.about("None.") for question in questions), key=len)
    try:
        await client.ask(
            [{"role": "user", "content": longest}], parameters=settings.request, optional={"max_tokens": 1}
        )
    except TooLong as error:
        raise BadInput(f"the question is too long for the judge even without the completion: {error}") from None
