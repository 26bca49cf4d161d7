"""Which results docs/performance.md shows: those that would change a user's choice, and every missed target."""

import re

# For a group that is not here, all of them. A pattern is looked for in "work | beside".
_CHOSEN = {
    "callers": r"10 ms a call, on `sidecar`|on `sidecar`, through `score`",
    "cli": r"a million GSM8K|\.jsonl, 1,024 rows",
    "code": r"^HumanEval|^LiveCodeBench|megabyte.*prime_code|stdin rows",
    "env": r"256 episodes|^`rollout`.*short rows, 1,024",
    "host": r"short rows, 1,024|score on `sidecar`",
    "instructions": r"`sidecar`",
    "interfaces": r"^`math` through (the TRL adapter on|verl).*1,024",
    "judge": r"openai|answers 429 to",
    "math": r"math_mixed|math_groups",
    "pipeline": r"^journaling, short rows, (1|1,024) a",
    "ray": r"^a remote step|plugin, 1 short row \|",
    "report": r"^`report`, a scored|every chart",
    "rewards": r"with prompts|long traces, 1,024|rouge_l, summaries|^multiple_choice",
    "server": r"short row a request, 64|reward_model",
    "sidecar": r"trivial.*short rows, 1,024|1 ms of CPU",
    "trainers": r"that Python scorer|TRL adapter, 1,024 chat|verl adapter, 1,024 short",
    "training": r"64 at once|recording",
}


def is_shown(group: str, row: str) -> bool:
    """`row` is a result's line in its table."""
    return "**missed**" in row or bool(re.search(_CHOSEN.get(group, ""), row.removeprefix("| ")))
