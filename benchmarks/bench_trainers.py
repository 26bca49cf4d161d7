"""Each trainer's adapter, beside the reward function that its user would otherwise write."""

import itertools
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rewardhost.integrations import openrlhf, trl, verl

from .harness import Result, afresh, compare, table, verl_scorer, verl_scorer_path

THREADS = 16
BESIDE = "a function around verl's flexible scorer"
# The two extract answers by different rules, so each is held to the data's labels, where it has any.
AGREEMENT = 0.97


def config(folder: str, backend: str) -> str:
    path = Path(folder, f"{backend}.toml")
    path.write_text(f'[[step]]\nname = "correct"\nplugin = "builtin:numeric_answer"\nbackend = "{backend}"\n')
    return str(path)


def users_config(folder: str) -> str:
    """verl's own scorer as a user's plugin: the very function that the peer runs."""
    path = Path(folder, "user.toml")
    step = f'name = "correct"\nplugin = "{verl_scorer_path()}"\nconfig = {{ method = "flexible" }}'
    path.write_text(f"[[step]]\n{step}\n")
    return str(path)


def texts(kind: str, rows: int) -> dict[str, list[Any]]:
    data = table("gsm8k_long.jsonl" if kind == "long" else "gsm8k.jsonl", rows)
    if kind == "non-ASCII":
        data["completion"] = [f"Schön, 让我们一步一步地思考 🤔\n{text}" for text in data["completion"]]
    if kind == "chat":
        data["prompt"] = [[{"role": "user", "content": text}] for text in data["prompt"]]
        data["completion"] = [[{"role": "assistant", "content": text}] for text in data["completion"]]
    return data


def checker(data: dict[str, list[Any]]) -> Callable[[list[float], list[float]], bool]:
    def check(ours: list[float], theirs: list[float]) -> bool:
        if "label" not in data or None in data["label"]:  # long traces, of which math-verify accepts 97%
            return len(ours) == len(theirs) and sum(ours) >= max(sum(theirs), 0.9 * len(ours))
        return all(
            sum(reward == label for reward, label in zip(side, data["label"], strict=True)) >= AGREEMENT * len(side)
            for side in (ours, theirs)
        )

    return check


def counted(rows: int, kind: str) -> str:
    return f"{rows:,} {kind} {'rows' if rows > 1 else 'row'}"


def trl_cell(path: str, kind: str, rows: int, target: float | None) -> Result:
    data, score, function = texts(kind, rows), verl_scorer(), trl.reward_func(path)
    logged: dict[str, float] = {}

    def peer(completions: list[Any], answer: list[str], **unused: Any) -> list[float]:
        if kind == "chat":
            completions = [messages[-1]["content"] for messages in completions]
        return [score(text, gold, "flexible") for text, gold in zip(completions, answer, strict=True)]

    return compare(
        f"TRL adapter, {counted(rows, kind)}",
        BESIDE,
        lambda arguments: function(**arguments, log_metric=logged.__setitem__),
        lambda arguments: peer(**arguments, log_metric=logged.__setitem__),
        fresh=afresh({"prompts": data["prompt"], "completions": data["completion"], "answer": data["answer"]}),
        check=checker(data),
        rows=rows,
        calls=max(256 // rows, 1),
        target=target,
    )


def one_row_cells(path: str, kind: str, rows: int) -> Iterator[Result]:
    """verl and OpenRLHF make one call for each row, and have no chat messages."""
    data, score, function = texts(kind, rows), verl_scorer(), openrlhf.reward_func(path)

    def verl_peer(data_source: str, solution_str: str, ground_truth: str, extra_info: Any) -> dict[str, float]:
        return {"score": score(solution_str, ground_truth, "flexible")}

    def openrlhf_peer(queries: list[str], prompts: list[str], labels: list[str]) -> dict[str, float]:
        return {"rewards": score(queries[0][len(prompts[0]) :], labels[0], "flexible")}

    shared = {"check": checker(data), "rows": rows, "calls": max(64 // rows, 1), "repeats": 11}
    yield compare(
        f"verl adapter, {counted(rows, kind)}, one a call",
        BESIDE,
        lambda pairs: [verl.compute_score("gsm8k", *pair, {}, config=path)["score"] for pair in pairs],
        lambda pairs: [verl_peer("gsm8k", *pair, {})["score"] for pair in pairs],
        fresh=afresh(list(zip(data["completion"], data["answer"], strict=True))),
        **shared,
    )
    columns = zip(data["prompt"], data["completion"], data["answer"], strict=True)
    yield compare(
        f"OpenRLHF adapter, {counted(rows, kind)}, one a call",
        BESIDE,
        lambda calls: [function(*call)["rewards"] for call in calls],
        lambda calls: [openrlhf_peer(*call)["rewards"] for call in calls],
        fresh=afresh([([f"{prompt}\n{text}"], [f"{prompt}\n"], [gold]) for prompt, text, gold in columns]),
        **shared,
    )


def verl_threads(path: str, reward: str, kind: str, target: float | None) -> Result:
    rows = 1024
    data, score = texts(kind, rows), verl_scorer()
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as processes:
        processes.submit(int).result()  # it forks now, before there are threads
        with ThreadPoolExecutor(THREADS) as threads:

            def looping(one: Callable[[str, str], float]) -> Callable[[list[Any]], list[float]]:
                def side(pairs: list[Any]) -> list[float]:
                    shares = [pairs[start : start + rows // THREADS] for start in range(0, rows, rows // THREADS)]
                    return list(itertools.chain(*threads.map(lambda share: [one(*pair) for pair in share], shares)))

                return side

            return compare(
                f"verl adapter, {reward}, {kind} rows, one a call from {THREADS} threads",
                "verl's flexible scorer through ProcessPoolExecutor.submit",
                looping(lambda text, gold: verl.compute_score("gsm8k", text, gold, {}, config=path)["score"]),
                looping(lambda text, gold: processes.submit(score, text, gold, "flexible").result()),
                fresh=afresh(list(zip(data["completion"], data["answer"], strict=True))),
                check=checker(data),
                rows=rows,
                repeats=15,
                target=target,
            )


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        in_process, sidecar = config(folder, "c"), config(folder, "sidecar")
        yield verl_threads(users_config(folder), "that Python scorer in a sidecar", "short", 2)
        yield verl_threads(sidecar, "`numeric_answer` in a sidecar", "short", None)
        yield verl_threads(in_process, "`numeric_answer`", "short", None)
        yield verl_threads(in_process, "`numeric_answer`", "long", None)
        for kind in ("short", "chat", "long", "non-ASCII"):
            yield trl_cell(in_process, kind, 1024, None)
        for rows in (64, 1):
            yield trl_cell(in_process, "short", rows, None)
        for kind, rows in [("short", 1), ("short", 64), ("short", 1024), ("long", 1024), ("non-ASCII", 1024)]:
            yield from one_row_cells(in_process, kind, rows)
