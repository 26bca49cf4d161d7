import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardhost import ConfigError

TAGS = {"think_open": "<think>", "think_close": "</think>", "answer_open": "<answer>", "answer_close": "</answer>"}
OTHER_TAGS = {"think_open": "◁think▷", "think_close": "[/T]", "answer_open": "Answer:", "answer_close": "<|end|>"}


def reference(text, tags):
    pattern = r"\s*{}.*{}\s*{}.*{}\s*".format(*map(re.escape, tags))
    return all(text.count(tag) == 1 for tag in tags) and bool(re.fullmatch(pattern, text, re.DOTALL | re.ASCII))


@pytest.mark.parametrize("tags", [TAGS, OTHER_TAGS], ids=["default", "configured"])
@settings(max_examples=400)
@given(st.data(), st.booleans())
def test_it_agrees_with_a_regular_expression(judge, tags, data, opened):
    names = list(tags.values())
    filler = st.lists(st.sampled_from(["", " ", "\n", " ", "\n" * 30, "a < b", "k>", "x" * 70, *names]), max_size=2)
    gaps = ["".join(data.draw(filler)) if data.draw(st.booleans()) else "" for _ in range(5)]
    text = "".join(gap + tag for gap, tag in zip(gaps, ["" if opened else names[0], *names[1:], ""], strict=True))
    prompt = names[0] if opened else ""
    assert judge("think_format", text, prompt=prompt + "\n", **tags) == reference(prompt + text, names)


@pytest.mark.parametrize("backend", ["c", "sidecar"])
@pytest.mark.parametrize("prompts", [{}, {"prompt": [[{"role": "user", "content": "4+5?"}]] * 2}], ids=["none", "chat"])
def test_without_a_text_prompt_opened_is_required(builtin, backend, prompts):
    batch = {"completion": ["a</think><answer>9</answer>", "<think>a</think><answer>9</answer>"], **prompts}
    with pytest.raises(ConfigError, match="'opened'"):
        builtin("think_format", backend).score(batch)
    assert builtin("think_format", backend, opened=True).score(batch).rewards == [1, 0]
    assert builtin("think_format", backend, opened=False).score(batch).rewards == [0, 1]


@pytest.mark.parametrize(
    "config", [{"think_open": ""}, {"think_open": "think>"}, {"answer_close": "<answer>"}, {"opened": "yes"}]
)
def test_bad_options_are_refused(host, config):
    with pytest.raises(ConfigError, match=next(iter(config))):
        host.load("builtin:think_format", config=config)


@pytest.mark.parametrize("opened", [False, True])
def test_reasoning_that_a_parser_took_out_is_one_block_whoever_opened_it(builtin, opened):
    turns = [
        ("a", " <answer>9</answer>"),
        ("a</think>", "<answer>9</answer>"),
        ("a", "so <answer>9</answer>"),
        ("a", None),
    ]
    chats = [[{"role": "assistant", "reasoning_content": reasoning, "content": text}] for reasoning, text in turns]
    assert builtin("think_format", opened=opened).score({"completion": chats}).rewards == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "form",
    [
        "<think>a</think>{}<|im_end|>",
        "[THINK]a[/THINK]{}</s>",
        "<|channel>thought\na<channel|>{}<turn|>\n",
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
        "analysisWe add.assistantfinal{}",
        "<think>a</think><tool_call>f</tool_call>user\n<tool_response>4</tool_response>\nassistant\n<think>a</think>{}",
    ],
)
def test_it_knows_the_usual_formats(judge, form):
    texts = ["<answer>9</answer>", "9", " ", "<think>a</think>9"]
    assert [judge("think_format", form.format(text)) for text in texts] == [1, 0, 0, 0]
    assert [judge("think_format", form.format(text), answer_tags=False) for text in texts] == [1, 1, 0, 0]
    assert judge("think_format", "so " + form.format("9"), answer_tags=False) == ("tool" in form)


def test_the_setting_names_its_tags(host):
    handle = host.load("builtin:think_format", thinking={"open": "<r>", "close": "</r>", "opened": True})
    assert handle.score({"completion": ["a</r><answer>9</answer>", "a</think><answer>9</answer>"]}).rewards == [1, 0]
