"""Checks that any reward should pass, for its author's own tests. `rewardhost check` prints the same report."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .host.columns import select
from .host.description import Description
from .host.errors import ConfigError, PluginBroken, PluginContract
from .host.functions import Function
from .host.handle import Handle
from .host.options import LoadOptions
from .host.plugin_host import PluginHost
from .host.reference import Plugin, normalized, registered, resolve
from .host.schema import TEXT_KINDS, Column
from .host.scores import Batch, Columns, Scores

__all__ = ["AWKWARD_TEXTS", "Finding", "Report", "assert_sound", "check_plugin"]

AWKWARD_TEXTS: Mapping[str, str] = {
    "empty": "",
    "only white space": " \t\r\n\u00a0",
    "text with a NUL": "4\0 or 5",
    "non-ASCII text": "Réponse : İß ４ ² ½ 答案是四 \u202eאב \U0001f914",
    "text with a lone surrogate": "cut short \ud83d",
    "text with escape codes and format marks": "\x1b[2J %s%n {0} \\",
    "a megabyte of words": "so the answer is 4. " * 50_000,
    "100,000 digits": "9" * 100_000,
    "10,000 unclosed tags and boxes": "<think><answer>\\boxed{" * 10_000,
}
"""What a model writes sooner or later, by description."""

_ANY = Column("any")
_TEXT_KINDS = (*TEXT_KINDS, "any")
_MODEL_FACING = ("completion", "prompt")
_SAMPLE = {
    "prompt": ["What is 2 + 2?"] * 4,
    "completion": ["4", "5", "<think>2 + 2 = 4</think>\n<answer>4</answer>", "The answer is \\boxed{4}."],
    "answer": ["4"] * 4,
}
_STAND_INS: dict[str, Any] = {"int": 4, "float": 4.0, "bool": True, "list": [], "dict": {}}
_TIMEOUT = 10.0
_MOST_TIMEOUTS = 2  # after which the other awkward rows are not worth the wait
_MOST_SINGLE_ROWS = 32

FindingKind = Literal["breach", "raised", "timeout", "crashed", "input", "none", "repeat", "order", "backend"]


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    backend: str
    case: str
    """The row that shows it."""
    message: str
    others: int = 0
    """How many more rows show the same."""

    def __str__(self) -> str:
        others = f" (and {self.others} more)" if self.others else ""
        message = "\n    ".join(line if len(line) <= 200 else f"{line[:200]}..." for line in self.message.split("\n"))
        return f"{self.kind} on {self.backend}, {self.case}{others}:\n    {message}"


@dataclass
class Report:
    plugin: str
    findings: list[Finding] = field(default_factory=list)
    microseconds: dict[str, float] = field(default_factory=dict)
    """The time for an ordinary row, on each backend that got that far."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why a backend was not tried."""

    def __str__(self) -> str:
        lines = [f"{backend:<8} {spent:,.2f} µs a row" for backend, spent in self.microseconds.items()]
        lines += [f"{backend:<8} not tried: {reason}" for backend, reason in self.skipped.items()]
        total = len(self.findings)
        verdict = f"{self.plugin}: {total or 'no'} finding{'s' * (total != 1)}"
        return "\n\n".join(filter(None, ["\n".join(lines), *map(str, self.findings), verdict]))


def assert_sound(
    plugin: Plugin | None = None,
    batch: Batch | None = None,
    *,
    tolerance: float = 1e-6,
    **settings: Any,
) -> Report:
    """`check_plugin`, with an `AssertionError` if it finds anything."""
    __tracebackhide__ = True
    report = check_plugin(plugin, batch, tolerance=tolerance, **settings)
    if report.findings:
        raise AssertionError(f"\n{report}")
    return report


def check_plugin(
    plugin: Plugin | None = None,
    batch: Batch | None = None,
    *,
    tolerance: float = 1e-6,
    **settings: Any,
) -> Report:
    """Score `batch` and awkward rows on every backend that can run the plugin, again and in other orders.

    Without a `batch`, a few rows are made up. Rewards within `tolerance` count as equal, and `settings` are
    those of `PluginHost.load`. The sidecar goes first, and what crashes or hangs there never runs in this process.
    """
    given = normalized(plugin)
    if refused := settings.keys() & {"backend", "on_fault"}:
        raise ConfigError(f"a check chooses {' and '.join(sorted(refused))} itself")
    report = Report(given.name if isinstance(given, Function) else given or "the command")
    check = _Check(report, tolerance)
    with PluginHost() as host:
        check.run(host, given, batch, {"backend": "sidecar", "timeout": _TIMEOUT, "workers": 1, **settings})
        for backend in _in_process_backends(given):
            unhonoured = LoadOptions.parse(settings).written - registered("backends")[backend].load().settings
            if {finding.kind for finding in report.findings} & {"breach", "timeout", "crashed"}:
                report.skipped[backend] = "what went wrong in the sidecar could take this process down"
            elif not report.microseconds:
                report.skipped[backend] = "no row was scored in the sidecar"
            elif "env" in unhonoured:
                report.skipped[backend] = "'env' needs a sidecar"
            else:
                kept = {key: settings[key] for key in settings.keys() - unhonoured}
                check.run(host, given, batch, {"backend": backend, **kept})
    return report


def _in_process_backends(plugin: str | Function | None) -> list[str]:
    backends = registered("backends")
    return [
        name
        for name in sorted(backends.keys() - {"sidecar"})
        if plugin and resolve(plugin, name).language in backends[name].load().languages
    ]


def _ordinary_rows(description: Description, batch: Batch | None) -> Columns:
    if batch is not None:
        grouped = {} if description.group_by is None else {description.group_by: _ANY}
        columns, rows = select(batch, {**description.reads, **grouped}, description.reads_all)
        if not rows:
            raise ConfigError("the batch to check with has no rows")
        return columns
    columns = dict(_SAMPLE) if description.reads_all or not description.reads else {}
    for name, column in description.reads.items():
        if name in _SAMPLE and column.kind in _TEXT_KINDS:
            columns[name] = _SAMPLE[name]
        elif name in _MODEL_FACING and column.kind == "list":
            columns[name] = [_chat(name, text) for text in _SAMPLE[name]]
        elif not column.optional:
            columns[name] = [_STAND_INS.get(column.kind, "4")] * 4
    if description.group_by is not None:
        columns.setdefault(description.group_by, ["a", "a", "b", "b"])
    return columns


def _chat(name: str, value: Any) -> Any:
    role = "user" if name == "prompt" else "assistant"
    return [{"role": role, "content": value}] if isinstance(value, str) else value


def _as_wanted(handle: Handle, rows: Columns) -> tuple[Columns, Scores]:
    """A function that was written for a trainer does not say whether it wants text or messages. It raises."""
    best = rows, _score(handle, rows)
    for name in _MODEL_FACING:
        untyped = name in rows and handle.description.reads.get(name, _ANY).kind == "any"
        if untyped and any(fault.kind == "raised" for fault in best[1].faults):
            rows = {**rows, name: [_chat(name, value) for value in rows[name]]}
            if len((scores := _score(handle, rows)).faults) < len(best[1].faults):
                best = rows, scores
    return best


def _awkward_values(description: Description, columns: Columns) -> Iterator[tuple[str, str, Any]]:
    """A case's description, its column and its value."""
    for name, values in columns.items():
        kind = description.reads.get(name, _ANY).kind
        chat = name in _MODEL_FACING and kind in ("list", "any") and isinstance(values[0], list)
        if chat or (kind in _TEXT_KINDS and (kind != "any" or isinstance(values[0], str))):
            for label, text in AWKWARD_TEXTS.items():
                yield f"where {name} is {label}", name, _chat(name, text) if chat else text


def _pick(columns: Columns, rows: list[int]) -> Columns:
    return {name: [values[row] for row in rows] for name, values in columns.items()}


class _Check:
    """The first backend settles which rows are scored, and what their rewards should be."""

    def __init__(self, report: Report, tolerance: float) -> None:
        self.report = report
        self._tolerance = tolerance
        self._columns: Columns = {}
        self._cases: list[str] = []
        self._ordinary = 0  # how many of those rows come before the awkward ones
        self._expected: Scores | None = None
        self._case = ""

    def run(
        self, host: PluginHost, plugin: str | Function | None, batch: Batch | None, settings: dict[str, Any]
    ) -> None:
        self._case = "while loading"
        try:
            handle = host.load(plugin, **settings)
            self._exercise(handle, batch)
            host.unload(handle)
        except (PluginContract, PluginBroken) as error:
            self._broke(settings["backend"], error)

    def _broke(self, backend: str, error: PluginContract | PluginBroken) -> None:
        if isinstance(error, PluginBroken):
            self._find("crashed", backend, self._case, str(error))
        else:
            self._find("breach", backend, self._case, f"expected {error.expected}, but got {error.came}")

    def _find(self, kind: FindingKind, backend: str, case: str, message: str, others: int = 0) -> None:
        """Rows that fail in the same way make one finding."""
        findings = self.report.findings
        for index, old in enumerate(findings):
            if (old.kind, old.backend, _cause(old.message)) == (kind, backend, _cause(message)):
                findings[index] = Finding(kind, backend, old.case, message, old.others + others + 1)
                return
        findings.append(Finding(kind, backend, case, message, others))

    def _exercise(self, handle: Handle, batch: Batch | None) -> None:
        if self._expected is None and not self._try_rows(handle, _ordinary_rows(handle.description, batch)):
            return
        self._case = "with all rows in one batch"
        rows = list(range(len(self._cases)))
        scores = _score(handle, self._columns)
        if self._expected is None:
            self._expected = scores
            if not scores.faults and set(scores.rewards) == {None}:
                advice = "Is a `return` missing? If not, check it on rows that it applies to."
                self._find("none", handle.backend, "on every row", f"the reward is None. {advice}")
        self._compare("backend", handle, rows, scores, "on sidecar", f"on {handle.backend}")
        if self._compare("repeat", handle, rows, _score(handle, self._columns), "at first", "when scored again"):
            self._try_orders(handle, rows)
        self._time(handle)

    def _try_rows(self, handle: Handle, ordinary: Columns) -> bool:
        """Report the rows that fault, and keep the others for the comparisons. False if there are none."""
        self._case = "on ordinary rows"
        ordinary, scores = _as_wanted(handle, ordinary)
        faulted = {fault.row for fault in scores.faults}
        for kind in dict.fromkeys(fault.kind for fault in scores.faults):
            first, *others = [fault for fault in scores.faults if fault.kind == kind]
            self._find(kind, handle.backend, f"at row {first.row}", first.message, len(others))
        if not (good := [row for row in range(len(scores.rewards)) if row not in faulted]):
            return False
        self._columns, self._cases = _pick(ordinary, good), [f"at row {row}" for row in good]
        self._ordinary = len(good)

        timeouts = 0
        # Each case has a call of its own, so that it can be named even if the whole call fails.
        for self._case, name, value in _awkward_values(handle.description, _pick(ordinary, good[:1])):
            columns = _pick(ordinary, good[:4])
            columns[name][0] = value
            try:
                faults = _score(handle, columns).faults
            except PluginContract as breach:
                self._broke(handle.backend, breach)
                continue
            if not faults:
                self._cases.append(self._case)
                for column, values in columns.items():
                    self._columns[column].append(values[0])
            # Refusing a row is sound. So is raising on a gold answer, which no model wrote.
            elif (kind := faults[0].kind) != "input" and (kind != "raised" or name in _MODEL_FACING):
                self._find(kind, handle.backend, self._case, faults[0].message)
                if (timeouts := timeouts + (kind == "timeout")) == _MOST_TIMEOUTS:
                    break
        return True

    def _try_orders(self, handle: Handle, rows: list[int]) -> None:
        backwards = rows[::-1]
        scores = _score(handle, _pick(self._columns, backwards))
        if not self._compare("order", handle, backwards, scores, "in order", "with the batch reversed"):
            return
        if handle.description.splittable and handle.description.group_by is None:
            for row in rows[:: 1 + len(rows) // _MOST_SINGLE_ROWS]:
                scores = _score(handle, _pick(self._columns, [row]))
                if not self._compare("order", handle, [row], scores, "in a batch", "alone"):
                    return

    def _compare(
        self, kind: FindingKind, handle: Handle, rows: list[int], scores: Scores, before: str, after: str
    ) -> bool:
        """Whether these rows got what was expected."""
        assert self._expected
        if any(finding.kind in ("repeat", "backend") for finding in self.report.findings):
            return False  # rewards that vary anyway would only be reported over again
        expected, got = _outcomes(self._expected), _outcomes(scores)
        differing = [(row, new) for row, new in zip(rows, got, strict=True) if not self._same(expected[row], new)]
        if differing:
            row, new = differing[0]
            message = f"{_spelled(expected[row])} {before}, but {_spelled(new)} {after}"
            self._find(kind, handle.backend, self._cases[row], message, len(differing) - 1)
        return not differing

    def _same(self, old: float | str | None, new: float | str | None) -> bool:
        if isinstance(old, float) and isinstance(new, float):
            return math.isclose(old, new, rel_tol=self._tolerance, abs_tol=self._tolerance)
        return old == new

    def _time(self, handle: Handle) -> None:
        """On more and more rows, until the fixed cost of a call no longer shows."""
        for size in (self._ordinary, 64, 1024):
            columns = _pick(self._columns, [row % self._ordinary for row in range(max(size, self._ordinary))])
            began = time.perf_counter()
            rows = len(_score(handle, columns).rewards)
            spent = time.perf_counter() - began
            self.report.microseconds[handle.backend] = spent / rows * 1e6
            if spent > 0.02:
                break


def _score(handle: Handle, columns: Columns) -> Scores:
    """With its faults as they are: a check reports them itself, so none is raised, counted or logged."""
    call = handle.prepare(columns)
    call.run()
    return call.result()


def _cause(message: str) -> str:
    """A traceback without its exception's text, which often quotes the row."""
    frames, _, exception = message.rpartition("\n")
    return frames + exception.partition(":")[0] if message.startswith("Traceback") else message


def _outcomes(scores: Scores) -> list[float | str | None]:
    outcomes: list[float | str | None] = list(scores.rewards)
    for fault in scores.faults:
        outcomes[fault.row] = fault.kind
    return outcomes


def _spelled(outcome: float | str | None) -> str:
    return f"a fault ({outcome})" if isinstance(outcome, str) else f"reward {outcome}"
