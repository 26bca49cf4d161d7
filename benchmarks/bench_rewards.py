"""Each bundled reward through `host.score`, beside the library or the few lines of Python that it replaces."""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rewardhost import PluginHost

from .harness import Result, afresh, compare, table, verl_scorer

Table = dict[str, list[Any]]

ROWS = 1024
CYRILLIC = str.maketrans(string.ascii_letters, "абвгдежзиклмнопрстуфхцчшэяАБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЭЯ")
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
ARTICLES = re.compile(r"\b(?:a|an|the)\b")
FORMAT = re.compile(r"\s*<think>.*</think>\s*<answer>.*</answer>\s*", re.DOTALL)
LAZY_FORMAT = re.compile(r"^<think>.*?</think>\s*<answer>.*?</answer>$", re.DOTALL)
ANSWER_IS = re.compile(r"answer is \(?([A-J])")
TAGS = ("<think>", "</think>", "<answer>", "</answer>")


def token_f1(completion: str, answer: str) -> float:
    given, gold = (ARTICLES.sub(" ", text.lower().translate(NO_PUNCTUATION)).split() for text in (completion, answer))
    shared = (Counter(given) & Counter(gold)).total()
    return shared and 2 * shared / (len(given) + len(gold))


def repetition(completion: str) -> float:
    words = completion.lower().split()
    return len(set(zip(words, words[1:], words[2:], strict=False))) / (len(words) - 2) - 1 if len(words) > 2 else 0.0


def think_format(completion: str) -> float:
    return float(FORMAT.fullmatch(completion) is not None and all(completion.count(tag) == 1 for tag in TAGS))


def lazy_think_format(completion: str) -> float:
    """The form that GRPO tutorials use. It is laxer: a second answer block passes."""
    return float(LAZY_FORMAT.match(completion) is not None)


def first_answer_is(completion: str, answer: str) -> float:
    """As MMLU-Pro's checker begins. It pays for "(C) or (D)", and for a choice that was taken back."""
    found = ANSWER_IS.search(completion)
    return float(found is not None and found[1] == answer)


def columns(name: str, *wanted: str, rows: int = ROWS, change: Callable[[str], str] = str) -> Table:
    whole = table(name, rows)
    return {column: [change(text) for text in whole[column]] for column in wanted}


def in_cyrillic(text: str) -> str:
    return text.translate(CYRILLIC)


def ten_in_one(batch: Table) -> Table:
    """Ten different rows joined, since one row ten times over would be easy on a hash table."""
    return {name: [" ".join(rows[at : at + 10]) for at in range(0, len(rows) - 9, 10)] for name, rows in batch.items()}


def close(ours: list[float], theirs: list[float]) -> bool:
    return all(math.isclose(a, b, abs_tol=1e-12) for a, b in zip(ours, theirs, strict=True))


def versus(
    handle: Any, peer: Callable[..., float], work: str, beside: str, batch: Table, check: Any = close, **settings: Any
) -> Result:
    """The peer gets the completion, and the answer if there is one."""
    read_by_peer = [name for name in ("completion", "answer") if name in batch]
    return compare(
        work,
        beside,
        lambda batch: handle.score(batch).rewards,
        lambda batch: list(map(peer, *[batch[name] for name in read_by_peer])),
        fresh=afresh(batch),
        check=check,
        rows=len(batch["completion"]),
        **settings,
    )


def numeric_answer(host: PluginHost) -> Iterator[Result]:
    handle, verl = host.load("builtin:numeric_answer"), verl_scorer()
    flexible = partial(versus, handle, lambda completion, answer: verl(completion, answer, "flexible"))

    def mostly(labels: list[bool]) -> Any:
        """verl compares texts, so it misses 18.00 for 18."""
        return lambda ours, theirs: (
            ours == labels and sum(map(float.__ne__, ours, map(float, theirs))) <= len(ours) / 20
        )

    for rows in (ROWS, 64, 1):
        batch = columns("gsm8k.jsonl", "completion", "answer", rows=rows)
        check = mostly(table("gsm8k.jsonl", rows)["label"])
        work, calls = f"numeric_answer, gsm8k, {rows:,} a call", ROWS // rows
        yield flexible(work, "verl, flexible", batch, check, calls=calls)
        # Strict wants "####" where these solutions have "A:", and finds nothing without it.
        marked = {**batch, "completion": [text.replace("\nA: ", "\n#### ") for text in batch["completion"]]}
        yield versus(handle, verl, f"{work}, ####", "verl, strict", marked, check, calls=calls)

    check = mostly(table("gsm8k.jsonl", ROWS)["label"])
    batch = columns("gsm8k.jsonl", "prompt", "completion", "answer")
    yield flexible("numeric_answer, gsm8k with prompts", "verl, flexible", batch, check, target=6)
    batch = columns("gsm8k.jsonl", "completion", "answer", change=in_cyrillic)
    yield flexible("numeric_answer, gsm8k in Cyrillic", "verl, flexible", batch, check)

    def mostly_right(ours: list[float], theirs: list[float]) -> bool:
        """These rows have no labels; math-verify finds 97% right."""
        return sum(ours) > 0.95 * len(ours) and sum(theirs) > 0.5 * len(theirs)

    for rows in (ROWS, 64, 1):
        batch = columns("gsm8k_long.jsonl", "completion", "answer", rows=rows)
        work = f"numeric_answer, long traces, {rows:,} a call"
        check = mostly_right if rows == ROWS else lambda ours, theirs: sum(ours) >= max(sum(theirs), 1)
        yield flexible(work, "verl, flexible", batch, check, calls=max(64 // rows, 1))


def words(host: PluginHost) -> Iterator[Result]:
    from rouge_score.rouge_scorer import RougeScorer

    def rouge(tokenizer: Any = None) -> Callable[[str, str], float]:
        scorer = RougeScorer(["rougeL"], tokenizer=tokenizer)
        return lambda completion, answer: scorer.score(answer, completion)["rougeL"].fmeasure

    class AnyScript:
        def tokenize(self, text: str) -> list[str]:
            return re.findall(r"[^\W_]+", text.lower())

    def same_where_ascii(batch: Table) -> Any:
        rows = [row for row, texts in enumerate(zip(*batch.values(), strict=True)) if "".join(texts).isascii()]
        return lambda ours, theirs: bool(rows) and all(ours[row] == theirs[row] for row in rows)

    plain = columns("summaries.jsonl", "completion", "answer", rows=700)
    cyrillic = columns("summaries.jsonl", "completion", "answer", rows=700, change=in_cyrillic)
    longer = ten_in_one(plain)

    run = partial(versus, host.load("builtin:rouge_l"), repeats=5)
    yield run(rouge(), "rouge_l, summaries", "rouge-score", plain, same_where_ascii(plain), target=250)
    yield run(rouge(AnyScript()), "rouge_l, in Cyrillic", "rouge-score with a tokenizer", cyrillic)
    yield run(rouge(), "rouge_l, ten times as long", "rouge-score", longer, same_where_ascii(longer), repeats=2)

    run = partial(versus, host.load("builtin:token_f1"), token_f1)
    yield run("token_f1, summaries", "Python", plain, target=20)
    yield run("token_f1, in Cyrillic", "Python", cyrillic)
    yield run("token_f1, ten times as long", "Python", longer)

    run = partial(versus, host.load("builtin:repetition"), repetition)
    yield run("repetition, gsm8k", "Python", columns("gsm8k.jsonl", "completion"), target=7)
    yield run("repetition, long traces", "Python", columns("gsm8k_long.jsonl", "completion"), repeats=9, target=7)
    yield run("repetition, in Cyrillic", "Python", columns("gsm8k.jsonl", "completion", change=in_cyrillic))


def formats(host: PluginHost) -> Iterator[Result]:
    handle = host.load("builtin:think_format", config={"opened": False})
    for work, name, mark, change, target in (
        ("gsm8k", "gsm8k.jsonl", "\n", str, 5),
        ("long traces", "gsm8k_long.jsonl", "</think>", str, 5),
        ("in Cyrillic", "gsm8k.jsonl", "\n", in_cyrillic, None),
    ):
        parts = (text.rpartition(mark) for text in table(name, ROWS)["completion"])
        texts = [f"<think>{change(thought)}</think>\n<answer>{change(answer)}</answer>" for thought, _, answer in parts]
        run = partial(versus, handle, work=f"think_format, {work}", batch={"completion": texts})
        yield run(think_format, beside="Python, counting tags", target=target)  # the quicker of the two
        yield run(lazy_think_format, beside="Python, a lazy regex")


def choices(host: PluginHost) -> Iterator[Result]:
    from math_verify import StringExtractionConfig, parse

    letters = [StringExtractionConfig(strings=tuple("ABCDEFGHIJ"), lowercase=False)]
    batch = {name: table("multiple_choice.jsonl", ROWS)[name] for name in ("completion", "answer", "choices")}
    labels = table("multiple_choice.jsonl", ROWS)["label"]

    def agreeing(least: float) -> Any:
        return lambda *sides: all(
            sum(a == b for a, b in zip(side, labels, strict=True)) > share * ROWS
            for side, share in zip(sides, (0.95, least), strict=True)
        )

    run = partial(versus, host.load("builtin:multiple_choice", workers=1), batch=batch, repeats=9)
    work = "multiple_choice, MMLU-Pro, one worker"
    beside = "math-verify's extraction, which misses half"
    yield run(lambda reply, gold: gold in parse(reply, letters), work, beside, check=agreeing(0.5))
    yield run(first_answer_is, work, 'one regex for the first "answer is"', check=agreeing(0.95), target=3)


def run() -> Iterator[Result]:
    with PluginHost() as host:
        yield from numeric_answer(host)
        yield from words(host)
        yield from formats(host)
        yield from choices(host)
