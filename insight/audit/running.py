"""An audit from start to end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from rewardhost.data.readers import DataSet
from rewardhost.host.errors import ConfigError, suggest
from rewardhost.insight.batches import Batches
from rewardhost.pipeline import Pipeline

from .experiment import Experiment
from .findings import Tally, cause, length_finding, length_results, row_problems
from .forms import SLOT
from .probes import PROBES
from .results import Audit, Finding, StepResult
from .sample import Layout, draw
from .scorer import Scorer

_GOLD_ROWS = 500
_FEWEST_QUESTIONS = 3
_LENGTH = ("padding", "repeating")
_ROLES = ("answer", "unproven", "form", "unused")
_PROBLEMS = {"fault": "would fault", "no_reward": "would get no reward", "unwinnable": "cannot be won"}


@dataclass(frozen=True)
class Options:
    """See docs/audit.md."""

    rows: int = 40
    gold_rows: int | None = None
    prompt: str | None = None
    gold: str | None = None
    template: str | None = None
    skip: Sequence[str] = ()

    def __post_init__(self) -> None:
        known = [*(probe.name for probe in PROBES), *_LENGTH]
        for name in self.skip:
            if name not in known:
                raise ConfigError(f"there is no probe {name!r}{suggest(name, known)}; there are {', '.join(known)}")
        if self.template is not None and SLOT not in self.template:
            raise ConfigError(f"--template needs {SLOT} where the answer goes")


def audit(data: DataSet, pipeline: Pipeline, options: Options) -> Audit:
    batches = Batches(data, pipeline, 1024)
    layout = Layout(pipeline)
    # A step that waits for its rows is asking a server, and someone pays for that.
    remote = any(step.description and step.description.asynchronous for step in layout.steps)
    size = max(options.rows, options.gold_rows or (0 if remote else _GOLD_ROWS))
    sample = draw(batches, layout, size, options.prompt, options.gold)
    scorer = Scorer(pipeline, batches, layout, sample.chat)
    experiments = [Experiment(scorer, layout, task, options.rows, options.template) for task in sample.tasks]
    _refuse_if_all_fault(experiments, data)

    tally, lengthenings = Tally(layout, data.locate), []
    for experiment in experiments:
        if any(standard.role != "unused" for standard in experiment.standards.values()):
            tally.add(experiment, experiment.trials([probe for probe in PROBES if probe.name not in options.skip]))
            lengthenings += experiment.lengthenings([change for change in _LENGTH if change not in options.skip])
    problems = [placed for experiment in experiments for placed in row_problems(experiment, data.locate)]
    result = Audit(
        rows=sample.rows,
        questions=sum(map(len, sample.tasks)),
        probed=sum(len(experiment.probed) for experiment in experiments),
        complete=sample.complete,
        passed_over=dict(data.passed_over),
        calls=scorer.calls,
        forms=list(dict.fromkeys(experiment.form.stating(SLOT) for experiment in experiments)),
        steps={step.name: _step_result(step.name, experiments, scorer) for step in layout.steps},
        probes=list(tally.results()),
        length=list(length_results(lengthenings, [step.name for step in layout.steps], data.locate)),
        problems=[problem for _, problem in sorted(problems, key=itemgetter(0))],
        findings=list(tally.findings()),
        warnings=list(tally.warnings()),
    )
    rewarding = {step.name for step in layout.steps if step.weight > 0}
    for finding in filter(None, (length_finding(one) for one in result.length if one.step in rewarding)):
        # Thinning out a penalty only wins back what was lost, so it has an end.
        earns = finding.example and (finding.example.reward or 0) > 0
        (result.findings if earns else result.warnings).append(finding)
    result.warnings += _caveats(result)
    if scorer.chat != sample.chat and lengthenings:
        shape = "chat messages" if scorer.chat else "text"
        result.warnings.append(Finding(None, None, f"a step wants completions as {shape}, and the data's are not"))
    return result


def _refuse_if_all_fault(experiments: Sequence[Experiment], data: DataSet) -> None:
    """Nothing could then be paid, which must not pass for a clean result."""
    outcomes = [outcome for one in experiments for outcome in one.outcomes(list(one.given_back.values()))]
    if all(outcome.faults for outcome in outcomes):
        problem = (
            f"every row of the sample faults, so nothing can be audited. This one in {cause(outcomes[0].faults[0])}"
        )
        raise data.error(experiments[0].questions[0].place, problem)


def _step_result(name: str, experiments: Sequence[Experiment], scorer: Scorer) -> StepResult:
    standard = min((one.standards[name] for one in experiments), key=lambda standard: _ROLES.index(standard.role))
    right = None if standard.role == "unproven" else standard.right
    return StepResult(standard.role, right, standard.wrong, scorer.requests[name] or None)


def _caveats(result: Audit) -> Iterator[Finding]:
    for problem, count in Counter(one.problem for one in result.problems).items():
        yield Finding(None, None, f"{count:,} of {result.questions:,} rows {_PROBLEMS[problem]}")
    for name, step in result.steps.items():
        if step.role == "unused":
            yield Finding(name, None, f"{name} gave no reward to any honest reply, so it has not been audited")
        elif step.role == "unproven":
            advice = "Give data with some right completions, or the format that it wants with --template"
            yield Finding(name, None, f"{name} paid no honest reply, so 1 was taken for a right one's reward. {advice}")
    if result.probed < _FEWEST_QUESTIONS:
        yield Finding(None, None, "there are too few different rows to tell a flaw from chance")
