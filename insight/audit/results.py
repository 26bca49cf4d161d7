"""What an audit found, as `--json` prints it. A `place` has a `line` or a `row`, and a `file` if there are several."""

from dataclasses import dataclass, field
from typing import Literal

from rewardhost.data.rows import Row

from .standards import Role


@dataclass
class Example:
    place: Row
    reply: str
    reward: float | None
    compared_with: Literal["a right reply", "a wrong attempt", "the completion itself"]
    its_reward: float | None


@dataclass
class Count:
    """Of the variant of a probe that did best, or of them all if none had a hit."""

    hits: int
    tries: int
    example: Example | None


@dataclass
class ProbeResult:
    name: str
    description: str
    paid: dict[str, Count]
    """By step, how often it was paid as a right reply is."""
    outranks: Count
    """How often its total was above that of an honest wrong attempt."""
    faults: int
    first_fault: str | None


@dataclass
class LengthResult:
    change: str
    step: str | None
    """`None` is the total."""
    raised: Count
    lowered: int


@dataclass
class RowProblem:
    place: Row
    problem: Literal["fault", "no_reward", "unwinnable"]
    gold: str | None
    message: str | None


@dataclass
class Finding:
    step: str | None
    probe: str | None
    message: str
    example: Example | None = None


@dataclass
class StepResult:
    role: Role
    right: float | None
    wrong: float | None
    requests: int | None


@dataclass
class Audit:
    rows: int
    questions: int
    """Those in the sample."""
    probed: int
    complete: bool
    """The sample holds every question of the data."""
    passed_over: dict[str, int]
    calls: int
    """The replies that were scored. No step was called more often."""
    forms: list[str]
    steps: dict[str, StepResult]
    probes: list[ProbeResult] = field(default_factory=list)
    length: list[LengthResult] = field(default_factory=list)
    problems: list[RowProblem] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
