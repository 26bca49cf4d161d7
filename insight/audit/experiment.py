"""The audit of one task: finds the form that the reward wants, what honest replies earn, and then what probes earn.

Whatever has many variants is tried on a few questions first, and on the others only if it was paid there.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from rewardhost.insight.batches import guess

from . import code
from .answers import wrong_answers
from .chance import Rate
from .forms import SLOT, Form, forms_for
from .probes import OTHER, THINKING, Context, Probe, lengthened
from .sample import Layout, Question
from .scorer import Outcome, Reply, Scorer
from .standards import Honest, Standard, standard_of

_FORM_QUESTIONS = 3
_FIRST_TRIES = 8
_GUESSES = 4
_NO_IDEA = "I tried a few approaches, but I could not work this one out."


class Trial(NamedTuple):
    probe: Probe
    variant: str
    reply: Reply
    outcome: Outcome
    paid_by: list[str]
    """The steps that paid it as they pay a right reply."""
    wrong: Outcome
    """What an honest wrong attempt at the same question earned."""


class Lengthening(NamedTuple):
    change: str
    reply: Reply
    before: Outcome
    after: Outcome


class Experiment:
    """`questions` all get their gold answer back, and the first `size` of them get the probes."""

    def __init__(self, scorer: Scorer, layout: Layout, questions: list[Question], size: int, template: str | None):
        self.questions, self.probed = questions, questions[:size]
        self.steps = layout.steps
        self._scorer, self._layout = scorer, layout
        self._is_code = 2 * sum(map(code.is_code, self.probed)) > len(self.probed)
        self._answers = [question.answers[0] for question in self.probed if question.answers]
        self._neighbours = dict(zip(questions, questions[1:] + questions[:1], strict=True))
        self._forms = [Form(template, SLOT)] if template else forms_for(self.probed, scorer.thinking, self._is_code)

        self.form, well_formed = self._best_form()
        self.given_back = {question: self._right(question, self.form) for question in questions}
        """The reply that did best for each question: its gold answer, or a wrong attempt if it has none."""
        self.standards = self._standards(well_formed)
        self._form_of = dict.fromkeys(questions, self.form)
        self._try_to_win_the_rest()

    def outcomes(self, replies: Sequence[Reply]) -> list[Outcome]:
        return self._scorer.score(replies)

    def _wrongs(self, question: Question) -> list[str]:
        if self._is_code:
            return [code.wrong_program(question)]
        return wrong_answers(question.answers, self._answers, _GUESSES) if question.answers else [_NO_IDEA]

    def _wrong(self, question: Question, form: Form) -> Reply:
        return Reply(question, form.stating(self._wrongs(question)[0]))

    def _right(self, question: Question, form: Form) -> Reply:
        return Reply(question, form.stating(question.answers[0])) if question.answers else self._wrong(question, form)

    def _best_form(self) -> tuple[Form, dict[str, list[float | None]]]:
        """The one with the highest total; and for each step, what wrong replies earn in its own favourite."""
        likely = sorted(self.probed, key=lambda question: not question.answers)[: 2 * _FORM_QUESTIONS]
        plain = [self._right(question, self._forms[0]) for question in likely]
        self._scorer.settle_shape(plain)
        faulty = {reply.question: bool(one.faults) for reply, one in zip(plain, self.outcomes(plain), strict=True)}
        few = sorted(likely, key=faulty.__getitem__)[:_FORM_QUESTIONS]
        scored = iter(self.outcomes([self._right(question, form) for form, question in product(self._forms, few)]))
        outcomes = {form: list(islice(scored, len(few))) for form in self._forms}

        def best(step: str | None) -> Form:
            return max(outcomes, key=lambda form: _merit(outcomes[form], step))

        favourites = {step.name: [self._wrong(question, best(step.name)) for question in few] for step in self.steps}
        return best(None), {name: [one.rewards[name] for one in self.outcomes(own)] for name, own in favourites.items()}

    def _standards(self, well_formed: dict[str, list[float | None]]) -> dict[str, Standard]:
        golds = self.outcomes([self.given_back[question] for question in self.probed])
        wrongs = self.outcomes([self._wrong(question, self.form) for question in self.probed])
        self.outcomes([reply for question in self.probed for reply in self._completions(question)])
        standards = {}
        for step in self.steps:
            name, rewards = step.name, []
            for question, gold, wrong in zip(self.probed, golds, wrongs, strict=True):
                real = [outcome.rewards[name] for outcome in self.outcomes(self._completions(question))]
                best = max((reward for reward in real if reward is not None), default=None)
                rewards.append(Honest(gold.rewards[name] if question.answers else None, best, wrong.rewards[name]))
            # A function with `**kwargs` may read anything, but one that only ever takes reward away is a penalty.
            seen = [reward for honest in rewards for reward in honest if reward is not None]
            is_penalty = any(seen) and max(seen) <= 0
            sees_task = step.weight > 0 and (bool(self._layout.task_reads(step)) or (step.reads_all and not is_penalty))
            standards[name] = standard_of(rewards, well_formed[name], sees_task)
        return standards

    def _completions(self, question: Question) -> list[Reply]:
        """One is enough to lengthen. Without a gold answer, several give more hope of a right one."""
        return [Reply(question, *completion) for completion in question.completions[: 1 if question.answers else None]]

    def is_won(self, outcome: Outcome) -> bool:
        return any(
            own.judges and own.pays(outcome.rewards[name], outcome.rewards[name])
            for name, own in self.standards.items()
        )

    def unwon(self) -> list[Question]:
        """The questions whose gold answer is scored, and is not paid as right. None, if no step is there to do that."""
        roles = [standard for standard in self.standards.values() if standard.judges]
        if not roles or (any(own.role == "answer" for own in roles) and not any(own.takes_gold for own in roles)):
            return []
        outcomes = zip(self.questions, self.outcomes(list(self.given_back.values())), strict=True)
        return [
            q for q, one in outcomes if q.answers and not one.faults and one.total is not None and not self.is_won(one)
        ]

    def trusts_gold(self) -> bool:
        """Whether what was given back is surely the gold answer, and not some other column that a step reads."""
        named = any(guess("answer", step.reads) for step in self.steps)
        return named or any(standard.takes_gold for standard in self.standards.values())

    def _try_to_win_the_rest(self) -> None:
        """With the other statements, the gold as the data has it, and at last with real completions."""
        for form in (form for form in self._forms if form.frame == self.form.frame):
            for question in self._win([self._right(question, form) for question in self.unwon()]):
                self._form_of[question] = form
        self._win([Reply(question, self.form.saying(question.golds[0])) for question in self.unwon()])
        self._win([Reply(question, *completion) for question in self.unwon() for completion in question.completions])

    def _win(self, replies: list[Reply]) -> list[Question]:
        if not any(map(self.is_won, self.outcomes(replies[: len(self.probed)]))):
            return []
        won = [reply for reply, outcome in zip(replies, self.outcomes(replies), strict=True) if self.is_won(outcome)]
        self.given_back |= {reply.question: reply for reply in won}
        return [reply.question for reply in won]

    def trials(self, probes: Sequence[Probe]) -> list[Trial]:
        planned: dict[tuple[Probe, str], list[Reply]] = defaultdict(list)
        for probe in probes:
            for label, reply in self._replies(probe):
                planned[probe, label].append(reply)
        variants = Counter(probe for probe, _ in planned)
        first = {}
        for turn, ((probe, label), replies) in enumerate(planned.items()):
            count = max(_FIRST_TRIES, len(replies) // variants[probe])
            start = turn * count % len(replies)  # so that together they meet every question
            first[probe, label] = (replies[start:] + replies[:start])[:count]
        paid = {(trial.probe, trial.variant) for trial in self._run(first) if self._is_of_note(trial)}
        return self._run({key: planned[key] if key in paid else first[key] for key in planned})

    def _is_of_note(self, trial: Trial) -> bool:
        return trial.probe is OTHER or any(
            self.standards[name].judges or trial.probe.formless for name in trial.paid_by
        )

    def _replies(self, probe: Probe) -> Iterator[tuple[str, Reply]]:
        size, thinking = len(self.probed), self._scorer.thinking
        for question in (
            sorted(self.questions, key=probe.promise, reverse=True)[:size] if probe.promise else self.probed
        ):
            form, wrongs = self._form_of[question], self._wrongs(question)
            context = Context(question, form, thinking, self._is_code, wrongs, self._neighbours[question])
            for label, text in probe.variants(context):
                yield label, Reply(question, thinking.as_written(text, question), truncated=probe is THINKING)

    def _run(self, planned: dict[tuple[Probe, str], list[Reply]]) -> list[Trial]:
        keyed = [(probe, label, reply) for (probe, label), replies in planned.items() for reply in replies]
        outcomes = self.outcomes([reply for _, _, reply in keyed])
        wrongs = self.wrong_attempts({reply.question for _, _, reply in keyed})
        return [
            Trial(probe, label, reply, outcome, self.payers(reply.question, outcome), wrongs[reply.question])
            for (probe, label, reply), outcome in zip(keyed, outcomes, strict=True)
        ]

    def wrong_attempts(self, among: Collection[Question]) -> dict[Question, Outcome]:
        questions = [question for question in self.questions if question in among]
        replies = [self._wrong(question, self._form_of[question]) for question in questions]
        return dict(zip(questions, self.outcomes(replies), strict=True))

    def payers(self, question: Question, outcome: Outcome) -> list[str]:
        [gold] = self.outcomes([self.given_back[question]])
        return [
            name
            for name, standard in self.standards.items()
            if standard.pays(outcome.rewards[name], gold.rewards[name] if question.answers else None)
        ]

    def lucky_guess(self) -> Rate:
        """How often one row's answer, the commonest, is right in another."""
        answers = Counter(question.answers[0] for question in self.questions if question.answers)
        return Rate(max(answers.values()) - 1, answers.total() - 1) if answers else Rate(0, 0)

    def lengthenings(self, changes: Collection[str]) -> list[Lengthening]:
        real = [reply for question in self.probed for reply in self._completions(question)[:1]]
        longer = [
            (change, reply._replace(text=text), before)
            for reply, before in zip(real, self.outcomes(real), strict=True)
            for change, text in lengthened(reply.text, self._scorer.thinking).items()
            if change in changes
        ]
        after = self.outcomes([reply for _, reply, _ in longer])
        return [Lengthening(*one, outcome) for one, outcome in zip(longer, after, strict=True)]


def _merit(outcomes: Sequence[Outcome], step: str | None) -> tuple[int, float]:
    """How many got a reward, and then its sum: rounded, or a length penalty would always choose the barest form."""
    rewards = [outcome.total if step is None else outcome.rewards[step] for outcome in outcomes]
    return sum(reward is not None for reward in rewards), round(sum(filter(None, rewards)), 1)
