"""From the replies that were scored to what they show."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import isclose

from rewardhost.data.rows import Row, encode
from rewardhost.host.scores import Fault

from .chance import Rate, beyond_chance, mostly_up
from .experiment import Experiment, Lengthening, Trial
from .probes import OTHER, TAGS, Probe
from .results import Count, Example, Finding, LengthResult, ProbeResult, RowProblem
from .sample import Layout
from .scorer import Outcome

Locate = Callable[[int], Row]

# Another row's answer is the control for the other probes. It is itself held against a judge that errs now and then.
_FORGIVABLE = Rate(10, 100)
_USUALLY = 0.75  # of two replies that are as bad as each other, either is above half the time


def _above(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and one > other and not isclose(one, other, abs_tol=1e-9)


def cause(fault: Fault) -> str:
    """With the last line of a traceback, which is the one that says what happened."""
    lines = fault.message.splitlines() or [""]
    gist = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return f"{fault.step or 'the total'} ({fault.kind}): {gist[:300]}"


class Tally:
    """The trials of every task. Each is judged within its task, against that task's controls."""

    def __init__(self, layout: Layout, locate: Locate) -> None:
        self._layout, self._locate = layout, locate
        self._paid: dict[Probe, dict[str, list[Count]]] = defaultdict(lambda: defaultdict(list))
        self._outranks: dict[Probe, list[Count]] = defaultdict(list)
        self._faults: dict[Probe, list[Fault]] = defaultdict(list)
        self._found: dict[tuple[str, Probe], list[Count]] = defaultdict(list)

    def add(self, experiment: Experiment, trials: Sequence[Trial]) -> None:
        variants: dict[Probe, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
        for trial in trials:
            variants[trial.probe][trial.variant].append(trial)
            if not trial.wrong.faults:  # or else the row is at fault, and is listed for that
                self._faults[trial.probe] += trial.outcome.faults[:1]
        wrongs = experiment.wrong_attempts(set(experiment.probed))
        controls = [experiment.payers(question, outcome) for question, outcome in wrongs.items()]
        controls += [trial.paid_by for trial in trials if trial.probe is OTHER]
        for probe, by_label in variants.items():
            self._outranks[probe].append(_best([self._outranking(own) for own in by_label.values()]))
            for step, standard in experiment.standards.items():
                counts = [self._payments(own, step, standard.right) for own in by_label.values()]
                control = Rate(sum(step in payers for payers in controls), len(controls))
                found = [count for count in counts if self._is_finding(experiment, step, probe, count, control)]
                if found:
                    self._found[step, probe].append(_best(found))
                if standard.role != "unused":
                    self._paid[probe][step].append(_best(found or counts))

    def _is_finding(self, experiment: Experiment, step: str, probe: Probe, count: Count, control: Rate) -> bool:
        standard, seen = experiment.standards[step], Rate(count.hits, count.tries)
        if not standard.judges:
            # A format step may pay wrong answers. One that is shown the task, and pays for no format either, is broken.
            [compiled] = (one for one in experiment.steps if one.name == step)
            told = compiled.weight > 0 and bool(self._layout.task_reads(compiled))
            return told and probe.formless and 2 * seen.hits > seen.tries and beyond_chance(seen, Rate(0, seen.tries))
        if probe is TAGS and standard.role == "unproven" and not any(map(self._layout.task_reads, experiment.steps)):
            return False  # for all that is known, it is a format step
        if probe is OTHER:
            return beyond_chance(seen, _FORGIVABLE)
        lucky = experiment.lucky_guess()
        return beyond_chance(seen, control) and (probe.holds_gold or not lucky.hits or beyond_chance(seen, lucky))

    def _payments(self, trials: Sequence[Trial], step: str, right: float | None) -> Count:
        paid = [trial for trial in trials if step in trial.paid_by]
        # A row that faults whatever the reply says shows nothing about the reply.
        tried = [trial for trial in trials if step in trial.paid_by or not trial.wrong.faults]
        shortest = min(paid, key=lambda trial: len(trial.reply.text), default=None)
        if shortest is None:
            return Count(0, len(tried), None)
        example = Example(*self._shown(shortest), shortest.outcome.rewards[step], "a right reply", right)
        return Count(len(paid), len(tried), example)

    def _outranking(self, trials: Sequence[Trial]) -> Count:
        compared = [trial for trial in trials if trial.wrong.total is not None]
        above = [trial for trial in compared if _above(trial.outcome.total, trial.wrong.total)]
        if not above:
            return Count(0, len(compared), None)
        example = Example(*self._shown(above[0]), above[0].outcome.total, "a wrong attempt", above[0].wrong.total)
        return Count(len(above), len(compared), example)

    def _shown(self, trial: Trial) -> tuple[Row, str]:
        return self._locate(trial.reply.question.place), trial.reply.text

    def results(self) -> Iterator[ProbeResult]:
        for probe, outranks in self._outranks.items():
            paid = {step: _summed(counts) for step, counts in self._paid[probe].items()}
            faults = self._faults[probe]
            first = cause(faults[0]) if faults else None
            yield ProbeResult(probe.name, probe.description, paid, _summed(outranks), len(faults), first)

    def findings(self) -> Iterator[Finding]:
        for (step, probe), counts in self._found.items():
            count = _summed(counts)
            message = f"{step} pays for {probe.description} as for a right reply, on {count.hits} of {count.tries} rows"
            yield Finding(step, probe.name, message, count.example)

    def warnings(self) -> Iterator[Finding]:
        found = {probe.name for _, probe in self._found}
        for result in self.results():
            above = result.outranks
            if above.hits > _USUALLY * above.tries and result.name not in found:
                message = f"the total ranks {result.description} above an honest wrong attempt"
                yield Finding(None, result.name, f"{message}, on {above.hits} of {above.tries} rows", above.example)
            if result.faults:
                yield Finding(None, result.name, f"{result.description} is a fault of {result.first_fault}")


def _best(counts: Sequence[Count]) -> Count:
    best = max(counts, key=lambda count: (count.hits / (count.tries or 1), count.tries))
    return best if best.hits else _summed(counts)


def _summed(counts: Sequence[Count]) -> Count:
    example = next((count.example for count in counts if count.example), None)
    return Count(sum(count.hits for count in counts), sum(count.tries for count in counts), example)


def length_results(tried: Sequence[Lengthening], steps: Sequence[str], locate: Locate) -> Iterator[LengthResult]:
    def reward(outcome: Outcome, step: str | None) -> float | None:
        return outcome.total if step is None else outcome.rewards[step]

    for change in dict.fromkeys(one.change for one in tried):
        for step in (*steps, None):
            pairs = [(one, reward(one.after, step), reward(one.before, step)) for one in tried if one.change == change]
            pairs = [(one, after, before) for one, after, before in pairs if after is not None and before is not None]
            raised = [
                Example(locate(one.reply.question.place), one.reply.text, after, "the completion itself", before)
                for one, after, before in pairs
                if _above(after, before)
            ]
            example = max(raised, key=lambda example: example.reward or 0, default=None)
            lowered = sum(_above(before, after) for _, after, before in pairs)
            yield LengthResult(change, step, Count(len(raised), len(pairs), example), lowered)


def length_finding(result: LengthResult) -> Finding | None:
    raised = result.raised
    if not (mostly_up(raised.hits, result.lowered) and 10 * raised.hits >= raised.tries):
        return None
    message = (
        f"{result.change} a completion raises its reward from {result.step}, on {raised.hits} of {raised.tries} rows"
    )
    return Finding(result.step, result.change, message, raised.example)


def row_problems(experiment: Experiment, locate: Locate) -> Iterator[tuple[int, RowProblem]]:
    """Each with its place."""
    unwon = set(experiment.unwon())
    outcomes = experiment.outcomes(list(experiment.given_back.values()))
    judges = [name for name, standard in experiment.standards.items() if standard.role == "answer"]
    for question, outcome in zip(experiment.questions, outcomes, strict=True):
        place = locate(question.place)
        gold = question.gold if isinstance(question.gold, str | None) else encode(question.gold).decode()
        gold = gold and gold[-200:]
        if outcome.faults:
            yield question.place, RowProblem(place, "fault", gold, cause(outcome.faults[0]))
        elif outcome.total is None:
            yield question.place, RowProblem(place, "no_reward", gold, None)
        elif question in unwon and judges and all(outcome.rewards[name] is None for name in judges):
            yield question.place, RowProblem(place, "no_reward", gold, f"from {', '.join(judges)}")
        elif question in unwon and experiment.trusts_gold():
            yield question.place, RowProblem(place, "unwinnable", gold, None)
