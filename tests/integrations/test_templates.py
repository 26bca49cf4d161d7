"""The final text of what each model's own chat template renders, as TRL ships them."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from rewardhost import FinalText, reward

pytestmark = pytest.mark.heavy

FAMILIES = ("qwen2_5", "qwen3", "deepseek", "mistral", "gemma", "gptoss", "glm", "llama3", "phi4", "nemotron", "olmo3")
END = {"deepseek": "<｜end▁of▁sentence｜>", "olmo3": "<|endoftext|>", "phi4": "<|endoftext|>"}
CALL = {"type": "function", "id": "abcdefghi", "function": {"name": "calc", "arguments": {"e": "6*7"}}}
ASK = [{"role": "user", "content": "QUESTION"}]


def turn(content, thinking, **more):
    thought = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), thinking)
    return {"role": "assistant", "content": content, **thought, **more}


TOOL = [
    turn("", "PLAN", tool_calls=[CALL]),
    {"role": "tool", "name": "calc", "tool_call_id": "abcdefghi", "content": "42"},
]
CHATS = {
    "one turn": [turn("REPLY", "DRAFT")],
    "a tool": [*TOOL, turn("REPLY", "DRAFT")],
    "a second try": [turn("GUESS", "PLAN"), {"role": "user", "content": "AGAIN"}, turn("REPLY", "DRAFT")],
}


@reward(adds={"said": "str"})
def echo(completion: FinalText):
    return {"reward": 0.0, "said": completion}


def rendered(family):
    """For each template and chat that it takes: a name, the prompt and the completion."""
    from transformers.utils.chat_template_utils import render_jinja_template

    folder = Path(find_spec("trl").origin).parent / "chat_templates"
    for path in sorted(path for path in folder.glob(f"{family}*.jinja") if "training" not in path.name):
        settings = {"bos_token": "<s>", "eos_token": END.get(family, "</s>"), "enable_thinking": True, "thinking": True}
        settings["chat_template"] = path.read_text()
        prompt = render_jinja_template([ASK], add_generation_prompt=True, **settings)[0][0]
        for name, chat in CHATS.items():
            try:
                whole = render_jinja_template([ASK + chat], **settings)[0][0]
            except Exception:  # it knows no tools
                continue
            # Some leave the thinking out of a finished chat, and some add a header that no model writes.
            if whole.startswith(prompt) and not whole.endswith("<|end_header_id|>\n\n"):
                yield f"{path.stem}, {name}", prompt, whole.removeprefix(prompt)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reply_and_nothing_else(host, family):
    cases = [(name, prompt, text, "REPLY") for name, prompt, text in rendered(family)]
    assert cases
    for name, prompt, text, _ in list(cases):
        if "DRAFT" in text:
            cases.append((f"{name}, cut off", prompt, text[: text.index("DRAFT") + 5], ""))
        if "a tool" in name and "42" in text:
            cases.append((f"{name}, with no reply", prompt, text.replace("REPLY", ""), ""))
    if family == "gptoss":
        cases += [(f"{name}, skipped", "", re.sub(r"<\|\w+\|>", "", text), said) for name, _, text, said in cases]
    names, prompts, texts, expected = map(list, zip(*cases, strict=True))
    said = host.load(echo, backend="python").score({"prompt": prompts, "completion": texts}).columns["said"]
    assert dict(zip(names, map(str.strip, said), strict=True)) == dict(zip(names, expected, strict=True))
    thought = [case for case in cases if "DRAFT" in case[2] and case[3] and "try, skipped" not in case[0]]
    formats = host.load("builtin:think_format", config={"answer_tags": False})
    rewards = formats.score(
        {"prompt": [case[1] for case in thought], "completion": [case[2] for case in thought]}
    ).rewards
    assert [case[0] for case, paid in zip(thought, rewards, strict=True) if not paid] == []
