"""What the model finally said, as a plugin gets it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PLUGINS, columns_of, read_rows

from rewardhost import ConfigError, FinalText, PluginHost, final_text, reward
from rewardhost.host.turns import END_TOKENS
from rewardhost.pipeline import Pipeline, Step

QWEN_CALL = '<tool_call>\n{"name": "calc"}\n</tool_call>'
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"


@reward(adds={"said": "str"})
def echo(completion: FinalText):
    return {"reward": 0.0, "said": completion}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


@pytest.fixture(scope="module")
def reader():
    with PluginHost() as host:
        yield host.load(echo, backend="python")


@pytest.fixture
def said(host):
    def said(completion, settings=None, **columns):
        batch = {"completion": [completion], **{name: [value] for name, value in columns.items()}}
        return host.load(echo, backend="python", **settings or {}).score(batch).columns["said"][0]

    return said


@pytest.mark.parametrize(
    ("completion", "text"),
    [
        ("<think>a</think>\n\nb", "b"),
        ("a</think>b", "b"),
        ("<think>a", ""),
        ("<think>a</think>b<think>c", ""),
        ("<think>I could use <tool_call> here</think>b", "b"),
        ("[THINK]a[/THINK]b</s>", "b"),
        ("[THINK]a", ""),
        ("<|channel>thought\na<channel|>b<turn|>\n", "b"),
        ("<|channel>thought\na", ""),
        (f"<|channel|>analysis<|message|>a{FINAL}b<|return|>", "b"),
        ("<|channel|>analysis<|message|>a<|end|>", ""),
        ("<|channel|>final<|message|>b", "b"),
        ("analysisWe add.assistantfinal7", "7"),
        ("analysisWe add, and get 7", ""),
        ("analysis3 + 4 = 7", ""),
        (' to=functions.calccommentary json{}functions.calc to=assistantcommentary"42"assistant', ""),
        ("b<|im_end|>\n" + "<|endoftext|>" * 5000, "b"),
        ("b <pad></s>\n<pad> ", "b "),
        (f"I guess 1.{QWEN_CALL}", "I guess 1."),
        (f"I guess 1.{QWEN_CALL}user\n<tool_response>\n42\n</tool_response>\nassistant\n", ""),
        (f"{QWEN_CALL}<|im_end|>\n<|im_start|>user\n<tool_response>\n42", ""),
        (f"<think>a{QWEN_CALL}<tool_response>1</tool_response> perhaps 8", ""),
        (f"<think>a{QWEN_CALL}<tool_response>1</tool_response>so</think>b", "b"),
        (f"{QWEN_CALL}\nuser\n42", ""),
        ('{"name": "calc"}ipython\n\n42assistant\n\nb', "b"),
        ("```python\nf()\n```\n```output\n42\n```\nb", "```python\nf()\n```\nb"),
        ("<|endoftext|>b<|endoftext|>Human: what is 6 * 7? 42", "b"),
        ("analysis**Plan** maybe 8", ""),
        ("1\nuser\nTry 2.\nassistant\nb", "b"),
        ("b<|im_end|>\n<|im_start|>user\nIs it 2?<|im_end|>\n", "b"),
        ([assistant("b", reasoning_content="a")], "b"),
        ([assistant("b", reasoning="a")], "b"),
        ([assistant(None, thinking="a")], ""),
        ([assistant([{"type": "thinking", "thinking": "a"}, {"type": "text", "text": "b"}])], "b"),
        ([assistant([{"type": "reasoning", "text": "a"}])], ""),
        ([assistant("<think>a</think>b<|im_end|>")], "b"),
        ([assistant("b"), {"role": "tool", "content": "42"}], "b"),
        ([assistant("1"), {"role": "user", "content": "Again."}, assistant("")], ""),
        ([{"role": "user", "content": "42"}], ""),
    ],
)
def test_the_usual_formats(said, completion, text):
    assert said(completion) == final_text(completion) == text


@pytest.mark.parametrize(
    "text",
    [
        "analysis",
        "analysis of it",
        "analysis_result = 5",
        "finally",
        "pip install ipython\nThen ask the assistant\nDone",
        "end = '<|endoftext|>' + x",
        "    return a<b",
        "<s>old</s> new",
        "An assistant\nhelps",
    ],
)
def test_ordinary_text_stays_as_it_is(said, text):
    assert said(text) == text


def test_what_opens_the_thinking(said):
    for prompt in ("Q\n<think>\n", "Q[THINK]", "Q<|channel>thought\n"):
        assert said("a", prompt=prompt) == ""
    for prompt in ("Use <think> tags.", "<think>\n\n</think>\n\n", [{"role": "user", "content": "<think>"}], None):
        assert said("b", prompt=prompt) == "b"
    for settings in ({"thinking": {"opened": True}}, {"config": {"opened": True}}):
        assert (said("a", settings), said("a</think>b", settings)) == ("", "b")
    assert said("b", {"thinking": {"opened": False}}, prompt="<think>") == "b"


def test_a_message_without_thinking_where_the_template_opens_it(said):
    """A parser may have dropped an empty think block, or there was none to find that the thinking never ended."""
    opened = {"thinking": {"opened": True}}
    endings = (r"So $\boxed{9}$.", r"So \boxed{9} remain. Hope this helps!", "The answer is 9.", "<answer>9</answer>")
    for text in ("9", "It is 9.", *("We add.\n" * 50 + ending for ending in endings)):
        assert said([assistant(text)], opened) == text
        assert said([assistant(text)], opened, truncated=True) == ""
    for text in (
        "so far I have 9",
        r"perhaps \boxed{9}, but let me",
        r"Maybe \boxed{9} or \frac{1}{2}",
        "We add.\n" * 50 + "It may be 9.",
    ):
        assert said([assistant(text)], opened) == said([assistant(text, reasoning_content=None)], opened) == ""
        assert said([assistant(text)], opened, truncated=False) == text
        assert said([assistant(text, reasoning_content="")], opened) == text


def test_other_tags(said):
    tags = {"thinking": {"open": "# (reason", "close": "end *"}}
    assert [said(text, tags) for text in ("# (reason a end *b", "# (reason a", "<think>b")] == ["b", "", "<think>b"]
    assert said("a", tags, prompt="Q # (reason") == ""


@pytest.mark.parametrize(
    "thinking", [{"opend": True}, {"opened": 1}, {"open": ""}, {"open": "<t>", "close": "<t>"}, True]
)
def test_a_bad_setting_is_refused(host, thinking):
    with pytest.raises(ConfigError, match="thinking"):
        host.load(echo, backend="python", thinking=thinking)


def test_the_setting_is_refused_where_it_would_do_nothing(host):
    with pytest.raises(ConfigError, match="reads the final text"):
        host.load(PLUGINS / "exact_match.c", thinking={"opened": True})


@pytest.mark.parametrize(("plugin", "backend"), [("c", "c"), ("c", "sidecar"), ("py", "python"), ("py", "sidecar")])
def test_a_users_plugin_gets_it_on_every_backend(write, plugin, backend):
    sources = {
        "c": (PLUGINS / "exact_match.c").read_text().replace('"completion", "str"', '"completion", "final_text"'),
        "py": "from __future__ import annotations\nfrom rewardhost import FinalText, reward\n"
        "@reward\ndef score(completion: FinalText, answer: str) -> float:\n    return float(completion == answer)",
    }
    step = Step("same", write(f"same.{plugin}", sources[plugin]), backend=backend, columns={"prompt": "question"})
    batch = {"question": ["<think>", "<think>", ""], "completion": ["a</think>b", "b", "b</s>"], "answer": ["b"] * 3}
    with Pipeline([step]) as pipeline:
        assert pipeline.score(batch).rewards == [1, 0, 1]


def test_a_plugin_that_reads_the_prompt_gets_its_own_type(host):
    @reward(adds={"saw": "list"})
    def score(completion: FinalText, prompt: str, **others):
        return {"reward": 0.0, "saw": [completion, prompt, others]}

    batch = {"completion": ["b"], "prompt": [[{"role": "user", "content": "<think>"}]], "truncated": [False]}
    assert host.load(score, backend="python").score(batch).columns["saw"] == [["b", "<think>", {"truncated": False}]]


PIECES = [
    "<think>",
    "</think>",
    "[THINK]",
    "[/THINK]",
    "<tool_response>",
    "</tool_response>",
    "<tool_call>",
    "analysis",
]
PIECES += [
    "assistant",
    "final",
    "\n",
    "user",
    " to=",
    "functions",
    "a",
    " ",
    "<",
    "<|im_start|>",
    FINAL,
    *END_TOKENS[:9],
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=1, max_size=4))
def test_a_row_is_read_alike_alone_and_in_a_batch(reader, texts):
    assert reader.score({"completion": texts}).columns["said"] == list(map(final_text, texts))


def test_real_chats(reader, data):
    chats = columns_of(read_rows(data / "chat.jsonl"))["completion"]
    last = [[message["content"] or "" for message in chat if message["role"] == "assistant"][-1] for chat in chats]
    assert reader.score({"completion": chats}).columns["said"] == last
