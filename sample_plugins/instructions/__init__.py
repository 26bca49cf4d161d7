"""Whether the completion follows verifiable instructions, of IFEval's 25 kinds."""

from typing import Any

from rewardhost import BadInput, ConfigError, FinalText, reward

from .checks import repeats_prompt
from .specs import parse_spec
from .text import has_content, visible

OPTIONS = {
    "partial": "Pay the share of the instructions that were followed. By default, 1 only if all were.",
    "loose": "Also try the completion without its first line, its last line and its asterisks, as IFEval's loose does.",
}


def rewardhost_setup(config: dict[str, Any]) -> None:
    for name in OPTIONS:
        if type(config.get(name, False)) is not bool:
            raise ConfigError(f"config key {name!r} should be true or false")


@reward(adds={"followed": list}, options=OPTIONS)
def instructions(
    completion: FinalText,
    config: dict[str, Any],
    answer: Any = None,
    instruction_id_list: Any = None,
    kwargs: Any = None,
    truncated: bool = False,
    prompt: str | None = None,
) -> dict[str, Any]:
    if isinstance(instruction_id_list, list | str):  # IFEval and Nemotron-RL keep the spec in two columns
        answer = {"instruction_id_list": instruction_id_list, "kwargs": kwargs}
    if answer is None:
        raise BadInput("the row has no spec, in 'answer' or in 'instruction_id_list' and 'kwargs'")
    spec = parse_spec(answer)
    # What a reply would have gone on to say is not known, so one that was cut off has followed nothing.
    text, loose = "" if truncated else visible(completion), config.get("loose", False)
    readings = _readings(text, loose)
    followed = [instruction.is_followed_by(readings) for instruction in spec]
    if not loose and (asked := visible(prompt or "").strip()) and asked in text:
        # A prompt names its keywords, and shows its title and its postscript, so a copy of it would follow them all.
        own = _readings(text.replace(asked, ""), loose=False)
        may_copy = bool(own) and any(instruction.check is repeats_prompt for instruction in spec)
        followed = [whole and (may_copy or one.is_followed_by(own)) for whole, one in zip(followed, spec, strict=True)]
    share = sum(followed) / len(followed)
    return {"reward": share if config.get("partial") else float(all(followed)), "followed": followed}


def _readings(text: str, loose: bool) -> list[str]:
    """Those with content: saying nothing avoids every comma and every forbidden word."""
    readings = [text]
    if loose:
        lines = text.split("\n")
        readings += ["\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1])]
        readings += [reading.replace("*", "") for reading in readings]
    return list(filter(has_content, dict.fromkeys(readings)))
