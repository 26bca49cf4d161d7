"""Finds the model's last turn: in chat messages, or in text that a chat template has flattened."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

END_TOKENS = (
    *("<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "</s>", "<eos>"),
    *("<end_of_turn>", "<turn|>", "<|end|>", "<|return|>", "<|call|>", "<｜end▁of▁sentence｜>"),
    *("<|END_RESPONSE|>", "<|END_OF_TURN_TOKEN|>", "<|end▁of▁sentence|>"),
    *("<pad>", "<PAD>", "[PAD]", "<|pad|>", "<｜▁pad▁｜>", "<|finetune_right_pad_id|>", "<|vision_pad|>", "<unk>"),
)

_MODEL_SPEAKS = re.compile(
    r"""
    <\|im_start\|>assistant(?:<\|im_sep\|>)? | <\|start_header_id\|>assistant<\|end_header_id\|>
    | <start_of_turn>model | <\|turn>model | <｜Assistant｜> | <\|assistant\|> | \[/INST\]
    | </tool_response> | <tool_response\|> | \[/TOOL_RESULTS\] | <｜tool▁outputs?▁end｜>
    # gpt-oss repeats its header within a turn, so there it is a message *to* the model that starts a new one.
    | \ to=assistant(?=commentary|analysis|<\|channel)
      .*? (?:(?=assistant(?:analysis|final|commentary|\ to=|<\|channel)) | \Z)
    | <\|start\|>(?:user|developer|system)<\|message\|> (?:[^<]++ | <(?!\|start\|>))*+ <\|start\|>assistant
    """,
    re.VERBOSE | re.DOTALL,
)
_ANOTHER_SPEAKS = re.compile(
    r"""
    <\|im_start\|> | <\|start_header_id\|> | <start_of_turn> | <\|turn> | <\|start\|>(?!assistant) | \[INST\]
    | <｜User｜> | <\|(?:user|observation|tool)\|> | <\|?tool_response> | \[TOOL_RESULTS\] | <｜tool▁output
    | </tool_call>\n?(?:user|tool)\n
    # What a base model writes after its end token is no part of its reply. One in quotes is only mentioned.
    | <(?<!['"`]<) (?:\|(?:endoftext|end_of_text|im_end|eot_id)\| | ｜end▁of▁sentence｜ | end_of_turn | turn\|) >
    """,
    re.VERBOSE,
)
_TOOL_CALL = re.compile(
    r"""
    (?:<\|?tool_call> | \[TOOL_CALLS\] | <｜tool▁calls▁begin｜> | <｜DSML｜ | <\|(?:python_tag|tool_call_start)\|>)
    (?:[^<]++ | <(?!/tool_call>|tool_call\|>))*+ (?:</tool_call> | <tool_call\|>)?
    """,
    re.VERBOSE,
)
_CODE_OUTPUT = re.compile(r"```\s{1,9}+```output\n(?:[^`]++|`(?!``))*+(?:```)?")
# With special tokens skipped, all that is left of a header is its role and a line break.
_BARE_ROLE = re.compile(r"(?:\nuser|>user|\ntool|\nenvironment|\}ipython)\n")
_BARE_MODEL = "assistant\n"

_THINKING_KEYS = ("reasoning_content", "reasoning", "thinking")
_THINKING_PARTS = ("thinking", "reasoning")


class Message(NamedTuple):
    text: str
    thinking: str | None = None
    """What a parser took out of the text, if one did."""


def last_turn(text: str) -> tuple[str, str]:
    """Flattened text as what came before the model's last turn, and that turn."""
    turn = _MODEL_SPEAKS.split(text)[-1]
    before, header, rest = turn.rpartition(_BARE_MODEL)
    if header and (_BARE_ROLE.search(before) or (len(turn) < len(text) and not before.strip())):
        turn = rest
    earlier = text[: len(text) - len(turn)]
    if stop := _ANOTHER_SPEAKS.search(turn):
        turn = turn[: stop.start()]
    return earlier, turn.lstrip("\n") if earlier else turn


def without_tools(turn: str) -> str:
    """Without calls of tools, which are no part of a message's content either, and the output under code."""
    return _CODE_OUTPUT.sub("```", _TOOL_CALL.sub("", turn))


def last_message(messages: Sequence[Any], role: str | None) -> Any:
    """The last message of that role, or of any. TypeError if these are no chat messages.

    The assistant's counts even if it is empty, or an earlier guess would stand in for it. Others are passed over then.
    """
    try:
        for message in reversed(messages):
            if message["role"] == role == "assistant":
                return message
            if role in (None, message["role"]) and (message.get("reasoning_content") or joined(message.get("content"))):
                return message
    except (LookupError, AttributeError):
        raise TypeError from None
    return {}


def read_message(message: Any) -> Message:
    """Its thinking may be in a field of its own, or among the parts of its content."""
    content = message.get("content")
    thoughts = [joined(message[key]) for key in _THINKING_KEYS if message.get(key) is not None]
    if content is None or isinstance(content, str):
        return Message(content or "", max(thoughts, key=len, default=None))
    said = []
    for part in _parts(content):
        if not isinstance(part, str) and part.get("type") in _THINKING_PARTS:
            thoughts.append(joined(part.get(part["type"]) or part.get("text")))
        else:
            said.append(part)
    return Message(joined(said), max(thoughts, key=len, default=None))


def joined(content: Any) -> str:
    """A message's content, where it is null or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part if isinstance(part, str) else part.get("text") or "" for part in _parts(content))


def _parts(content: Any) -> list[Any]:
    parts = list(content)
    if hasattr(content, "keys") or not all(isinstance(part, str) or hasattr(part, "get") for part in parts):
        raise TypeError
    return parts
