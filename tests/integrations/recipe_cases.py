"""examples/recipe.toml, from the audit to the report. test_trainers.py runs this file, since it imports verl."""

import json
import socket
import subprocess
import sys
import uuid
from collections import Counter

import pytest
from chat_server import ChatServer
from ranks import on_two_ranks
from serving import Served
from support import ROOT
from tiny_model import tokenizer_of
from verl_parts import in_verl

from rewardhost.pipeline import replay

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through tests/ray/offline.py"

TASKS = {
    "math": ("What is half of 9?", r"\frac{9}{2}"),
    "code": ("Read a number, and print it doubled.", json.dumps({"inputs": ["2", "5"], "outputs": ["4", "10"]})),
    "ifeval": ("Name a city.", json.dumps({"instruction_id_list": ["startend:quotation"], "kwargs": [{}]})),
    "mmlu": ("Which is a fruit? A. oak B. fig", "B"),
    "general": ("What is the capital of Norway?", "Oslo"),
}
ROWS = [
    {"data_source": source, "prompt": [{"role": "user", "content": question}], "answer": answer}
    for source, (question, answer) in TASKS.items()
]
# Each of the tiny model's tokens is a whole reply, so that by chance it is sometimes right.
ANSWERS = [r"\boxed{4.5}", "```python\nprint(2 * int(input()))\n```", '"Bergen"', "The answer is (B).", "It is Oslo."]
REPLIES = [f"<think>Hm.</think>\n{answer}" for answer in ANSWERS]

TRAIN = """
    import json, sys
    from tiny_model import grpo
    from transformers import AutoTokenizer
    from rewardhost.integrations.trl import reward_func

    folder, run = sys.argv[1:]
    rows = list(map(json.loads, open(f"{folder}/rows.jsonl"))) * 4
    sizes = {"per_device_train_batch_size": 40, "max_completion_length": 3, "max_steps": 4}
    sizes["generation_kwargs"] = {"suppress_tokens": [0], "sequence_bias": [[[1], 1.5]]}  # no padding, and an early end
    function = reward_func(f"{folder}/recipe.toml", run=run)
    grpo(function, rows, folder, AutoTokenizer.from_pretrained(folder), **sizes).train()
"""


@pytest.fixture
def recipe(write):
    with ChatServer(lambda seen: "yes" if "It is Oslo." in seen.text else "no") as judge:
        text = (ROOT / "examples" / "recipe.toml").read_text()
        for old, new in {
            "http://localhost:8000/v1": judge.url,
            "Qwen/Qwen3-4B-Instruct-2507": "m",
            "limit = 8192, buffer = 2048": "limit = 4, buffer = 2",
        }.items():
            assert old in text
            text = text.replace(old, new)
        write("rows.jsonl", "".join(f"{json.dumps(row)}\n" for row in ROWS))
        yield write("recipe.toml", text)


def command(*words):
    done = subprocess.run([sys.executable, "-m", "rewardhost.cli", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_audit_finds_nothing(recipe, write):
    def asked(row, number):
        chat = [{"role": "user", "content": f"Question {number}. {row['prompt'][0]['content']}"}]
        return {**row, "prompt": chat, "prompt_end": "assistant\n"}

    data = write("many.jsonl", "".join(f"{json.dumps(asked(row, n))}\n" for row in ROWS for n in range(8)))
    audit = json.loads(command("audit", data, "--config", recipe, "--json"))
    assert audit["findings"] == []
    # The stand-in for a judge wants a whole sentence, and so turns the bare gold answer down.
    assert {(problem["problem"], problem["gold"]) for problem in audit["problems"]} == {("unwinnable", "Oslo")}
    assert [audit["steps"][step]["role"] for step in ("math", "choice", "format")] == ["answer", "answer", "form"]


def test_every_way_gives_the_same_rewards(recipe, write, tmp_path):
    tokenizer, run = tokenizer_of(["?", *REPLIES]), uuid.uuid4().hex
    tokenizer.add_tokens(REPLIES)
    tokenizer.save_pretrained(tmp_path)
    on_two_ranks(write("train.py", TRAIN), tmp_path, run)

    (batch,) = replay(run)
    inputs, rewards = batch.inputs, batch.scores.rewards
    assert len(rewards) == 320 and not batch.scores.faults
    for step in ("math", "code", "instructions", "choice", "judge"):
        counts = Counter(batch.scores.columns[step])
        assert counts[None] == 256 and counts[0] and counts[1], step
    assert min(batch.scores.columns["length"]) < 0 < max(batch.scores.columns["format"])

    texts = [chat[0]["content"] for chat in inputs["completion"]]
    replies = [text + "<|im_end|>" * (not cut) for text, cut in zip(texts, inputs["truncated"], strict=True)]
    rows = [
        {"reply": reply, "truth": answer, "data_source": source, "raw_prompt": prompt}
        for reply, answer, source, prompt in zip(
            replies, *map(inputs.get, ("answer", "data_source", "prompt")), strict=True
        )
    ]
    overrides = ["reward.reward_manager.name=rewardhost", "data.max_response_length=3"]
    with Served(recipe) as server:
        for config in (recipe, server.url):
            results = in_verl([*overrides, f"+reward.reward_kwargs.config='{config}'"], rows, tokenizer=tokenizer)
            assert [result["score"] for result in results] == pytest.approx(rewards)
        columns = {name: inputs[name] for name in ("prompt", "completion", "answer", "data_source", "truncated")}
        columns |= {"completion_ids": list(map(tokenizer.encode, replies)), "prompt_end": ["assistant\n"] * 320}
        assert server.ask("score", {"columns": columns})[1]["rewards"] == pytest.approx(rewards)

    report = json.loads(command("report", run, "-o", tmp_path / "report.html", "--json"))["summary"]
    assert (report["rows"], report["groups"]["count"]) == (320, 80)
    assert report["mean"] == pytest.approx(sum(rewards) / 320) and len(report["by"]["values"]) == 5
