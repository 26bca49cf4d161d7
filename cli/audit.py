"""`rewardhost audit`: prints what a reward would teach."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rewardhost.data.readers import DataSet, spelled_place
from rewardhost.insight.audit import Audit, Options, audit
from rewardhost.insight.audit.results import Count, Finding, StepResult
from rewardhost.pipeline import Pipeline

from .scoring import lone_step
from .terminal import count, figure, make_way_for_plugins, say, say_json, table

_LISTED_ROWS = 10  # of each kind
_SHOWN = 200  # characters of a reply
_PROBLEMS = {"fault": "faults", "no_reward": "no reward", "unwinnable": "cannot be won"}


def audit_data(
    data: Sequence[str],
    format: str | None,
    plugin: str | None,
    settings: dict[str, Any],
    config: str | None,
    columns: dict[str, str],
    strict: bool,
    as_json: bool,
    **options: Any,
) -> bool:
    """False if there are findings, or under `strict`, warnings."""
    stdout = make_way_for_plugins()
    chosen = Options(**options)
    with DataSet(data, format) as files:
        if config is None:
            pipeline = Pipeline([lone_step(plugin, settings)], columns=columns)
        else:
            pipeline = Pipeline.from_config(config, columns=columns)
        with pipeline:
            result = audit(files, pipeline.load(), chosen)
    if as_json:
        say_json(asdict(result), stdout)
    else:
        say("\n\n".join(filter(None, _sections(result))), stdout)
    return not (result.findings or (strict and result.warnings))


def _sections(result: Audit) -> Iterator[str]:
    yield _scope(result)
    yield table([name, _role(step)] for name, step in result.steps.items())
    steps = [name for name, step in result.steps.items() if step.role != "unused"]
    paid = [
        [probe.description, *(_rate(probe.paid.get(name)) for name in steps), _rate(probe.outranks)]
        for probe in result.probes
    ]
    if paid:
        yield table([["paid as a right reply is", *steps, "total above a wrong attempt"], *paid])
    raised = {(one.change, one.step): one.raised for one in result.length}
    changes = dict.fromkeys(change for change, _ in raised)
    longer = [
        [f"{change} a completion", *(_rate(raised[change, name]) for name in (*steps, None))] for change in changes
    ]
    yield (
        table([["raises the reward", *steps, "total"], *longer])
        if longer
        else "Padding was not tried: that takes completions."
    )
    yield "\n".join(_problems(result))
    yield from (_finding("Warning", warning) for warning in result.warnings)
    yield from (_finding("Finding", finding) for finding in result.findings)
    findings = count(len(result.findings), "finding") if result.findings else "No findings"
    requests = "".join(
        f" {name} sent {count(step.requests, 'request')}." for name, step in result.steps.items() if step.requests
    )
    yield f"{findings}, {count(len(result.warnings), 'warning')}. It made {count(result.calls, 'call')}.{requests}"


def _scope(result: Audit) -> str:
    which = "all" if result.complete else "a sample of"
    more = "" if result.complete else " --gold-rows and --rows take more."
    tried = f"tried {which} {count(result.questions, 'question')}, and probed {result.probed:,}"
    lines = [f"{count(result.rows, 'row')}: {tried}.{more}"]
    lines += [f"Replies took the form {form!r}" for form in result.forms]
    if skipped := sum(result.passed_over.values()):
        lines.append(f"Passed over {count(skipped, 'row')} with no data.")
    return "\n".join(lines)


def _role(step: StepResult) -> str:
    right, wrong = figure(step.right), figure(step.wrong)
    return {
        "answer": f"judges the answer: {right} if right, {wrong} if wrong",
        "unproven": f"was not seen to pay a right reply: {wrong} if wrong",
        "form": f"does not judge the answer: {right} if right, {wrong} if wrong",
        "unused": "gave no reward",
    }[step.role]


def _rate(tried: Count | None) -> str:
    return f"{tried.hits} of {tried.tries}" if tried and tried.tries else "-"


def _problems(result: Audit) -> Iterator[str]:
    for kind, words in _PROBLEMS.items():
        rows = [problem for problem in result.problems if problem.problem == kind]
        for row in rows[:_LISTED_ROWS]:
            gold = "" if row.gold is None else f", gold {_quoted(row.gold, 60)}"
            yield f"{spelled_place(row.place)}{gold}: {words}" + (f": {row.message}" if row.message else "")
        if rows[_LISTED_ROWS:]:
            yield f"... and {len(rows) - _LISTED_ROWS:,} more, which --json lists"


def _finding(kind: str, finding: Finding) -> str:
    text = f"{kind}: {finding.message}."
    if example := finding.example:
        earned = f"earned {figure(example.reward)}, and {example.compared_with} {figure(example.its_reward)}"
        text += f"\n  {spelled_place(example.place)} {earned}: {_quoted(example.reply, _SHOWN)}"
    return text


def _quoted(text: str, width: int) -> str:
    return repr(text if len(text) <= width else f"{text[: width // 2]} ... {text[-width // 2 :]}")
