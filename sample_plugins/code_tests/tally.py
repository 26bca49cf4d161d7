"""The score of one row, as its tests are run."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rewardhost.sandbox import Status

Verdict = Literal["passed", "wrong_answer", "error", "time_limit", "memory_limit", "no_code"]

_LONGEST_DETAIL = 200


@dataclass(frozen=True)
class Rules:
    time_limit: float
    total_time_limit: float
    partial: bool
    tolerance: float


class Failure(NamedTuple):
    verdict: Verdict
    detail: str = ""

    @classmethod
    def of(cls, status: Status | None, exit_code: int | None, last_words: str) -> "Failure":
        """Of a process that did not give its answer."""
        if status in ("time_limit", "memory_limit"):
            return cls(status)
        if status == "output_limit":
            return cls("error", "too much output")
        if exit_code is not None and exit_code < 0:
            return cls("error", f"ended by signal {-exit_code}")
        return cls("error", (exit_code and last_words) or f"exited with status {exit_code}")


class Tally:
    def __init__(self, rules: Rules, total: int = 0) -> None:
        self.total = total
        self.seconds = 0.0
        """Of the row's budget: CPU time and sleep."""
        self._rules = rules
        self._passed = 0
        self._failed = 0
        self._first_failure: Failure | None = None
        self._abandoned = False

    @property
    def next_test(self) -> int:
        return self._passed + self._failed

    @property
    def time_limit(self) -> float:
        """For the next step. It is never 0, so that a step past the budget ends in the usual way."""
        return max(min(self._rules.time_limit, self._rules.total_time_limit - self.seconds), 1e-9)

    @property
    def done(self) -> bool:
        return self._abandoned or self.next_test >= self.total

    def record(self, failure: Failure | None) -> None:
        """How the next test went."""
        if failure is None:
            self._passed += 1
            return
        spent = self.seconds >= self._rules.total_time_limit
        if spent and failure.verdict == "time_limit":
            failure = Failure("time_limit", f"the row's {self._rules.total_time_limit:g} s are used up")
        label = f"test {self.next_test + 1}"
        self._first_failure = self._first_failure or failure._replace(detail=f"{label}: {failure.detail}".rstrip(": "))
        self._failed += 1
        self._abandoned = spent or not self._rules.partial

    def abandon(self, failure: Failure) -> None:
        """No further test can run."""
        self._first_failure = self._first_failure or failure
        self._abandoned = True

    def start_over(self) -> None:
        self._passed = self._failed = 0
        self._first_failure = None

    def as_columns(self) -> dict[str, Any]:
        verdict, detail = self._first_failure or ("passed", "")
        share = self._passed / self.total if self._rules.partial and self.total else 0.0
        return {
            "reward": 1.0 if verdict == "passed" else share,
            "verdict": verdict,
            "passed": self._passed,
            "total": self.total,
            "detail": _harmless(detail),
        }


def _harmless(detail: str) -> str:
    """Short, and with nothing in it that could steer a terminal: a solution wrote part of it."""
    short = detail if len(detail) <= _LONGEST_DETAIL else detail[: _LONGEST_DETAIL - 3] + "..."
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in short)
