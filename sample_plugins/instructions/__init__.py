"""Whether the completion follows verifiable instructions, of IFEval's 25 kinds."""

from typing import Any

from rewardhost import BadInput, ConfigError, FinalText, reward

from .checks import Check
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
) -> dict[str, Any]:
    if isinstance(instruction_id_list, list | str):  # IFEval and Nemotron-RL keep the spec in two columns
        answer = {"instruction_id_list": instruction_id_list, "kwargs": kwargs}
    if answer is None:
        raise BadInput("the row has no spec, in 'answer' or in 'instruction_id_list' and 'kwargs'")
    checks = parse_spec(answer)
    # What a reply would have gone on to say is not known, so one that was cut off has followed nothing.
    readings = [] if truncated else _readings(visible(completion), config.get("loose", False))
    followed = [_follows(readings, check) for check in checks]
    share = sum(followed) / len(followed)
    return {"reward": share if config.get("partial") else float(all(followed)), "followed": followed}


def _follows(readings: list[str], check: Check) -> bool:
    return any(map(check, readings))


def _readings(text: str, loose: bool) -> list[str]:
    """Those with content: saying nothing avoids every comma and every forbidden word."""
    readings = [text]
    if loose:
        lines = text.split("\n")
        readings += ["\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1])]
        readings += [reading.replace("*", "") for reading in readings]
    return list(filter(has_content, dict.fromkeys(readings)))
