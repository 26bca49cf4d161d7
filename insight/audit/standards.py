"""What each step gives a right reply and a wrong one, and so what it means to be paid as a right one is."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

Role = Literal["answer", "unproven", "form", "unused"]

_AS_RIGHT = 0.75  # of the way from a wrong reply's reward to a right one's
_LEAST_GAP = 0.1  # of the larger reward; less is a matter of a word's length
_FULL_MARKS = 1.0
_FEWEST_WINS = 0.1  # of the questions


class Honest(NamedTuple):
    """One step's rewards on one question."""

    gold: float | None
    best_completion: float | None
    wrong: float | None


@dataclass(frozen=True)
class Standard:
    role: Role
    """`answer`: it was seen to tell right from wrong. `unproven`: it may, but it paid no reply that is known to be
    right. `form`: it pays a wrong reply as well, or cannot see the task. `unused`: it gave no reward."""
    right: float | None = None
    wrong: float | None = None
    takes_gold: bool = False

    @property
    def judges(self) -> bool:
        return self.role in ("answer", "unproven")

    def pays(self, reward: float | None, gold: float | None = None) -> bool:
        """`gold` is what this row's gold answer earned, since some rows are worth more than others."""
        if reward is None or self.right is None or self.wrong is None:
            return False
        if not self.judges:
            return 0 < self.right <= reward
        right = gold if self.role == "answer" and gold is not None and _beats(gold, self.wrong) else self.right
        return reward >= self.wrong + _AS_RIGHT * (right - self.wrong)


def standard_of(rewards: Sequence[Honest], well_formed: Sequence[float | None], sees_task: bool) -> Standard:
    """`well_formed` are the rewards of wrong replies in the form that this step likes best."""
    if not any(reward is not None for honest in rewards for reward in honest):
        return Standard("unused")
    # A step behind a gate that turns wrong replies away adds nothing to them.
    wrongs = [honest.wrong or 0.0 for honest in rewards]
    wrong = median(wrongs)
    at_best = max(wrong, median(reward or 0.0 for reward in well_formed))
    golds, completions = [honest.gold for honest in rewards], [honest.best_completion for honest in rewards]
    for rights in (golds, completions) if sees_task else ():
        pairs = [(right, own) for right, own in zip(rights, wrongs, strict=True) if right is not None]
        wins = [right for right, own in pairs if _beats(right, own)]
        losses = sum(_beats(own, right) for right, own in pairs)
        if len(wins) > max(3 * losses, _FEWEST_WINS * len(pairs)) and _beats(median(wins), at_best):
            return Standard("answer", median(wins), wrong, takes_gold=rights is golds)
        if at_best > 0 and any(gold is not None for gold in golds):
            break  # real completions would only show that it likes them longer
    if sees_task and at_best <= (0 if any(golds) else _FULL_MARKS / 2):
        return Standard("unproven", _FULL_MARKS, wrong)
    return Standard("form", median([gold for gold in golds if gold is not None] or [at_best]), wrong)


def _beats(one: float, other: float) -> bool:
    return one - other > _LEAST_GAP * max(abs(one), abs(other))
