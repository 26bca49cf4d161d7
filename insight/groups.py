"""How replies rank within their groups, which is all that GRPO learns from."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from rewardhost.data.rows import Row

from .partition import Flags, Floats, Partition, average, exceeds, known, ratio

OUTCOMES = ("all_right", "mixed", "all_wrong")
LENGTH_RANKS = ("shortest", "shorter", "middle", "longer", "longest")


class Groups:
    """Arrays have a value for each group, unless they say "row". A row without a reward has no part in a ranking.

    Args:
        checked: The reward of the step that checks each row's answer.
        right: 1 for a right row and 0 for a wrong one.
    """

    def __init__(
        self,
        members: Partition,
        total: Floats,
        steps: Mapping[str, Floats],
        weights: Mapping[str, float],
        checked: Floats,
        right: Floats,
        lengths: Floats,
    ) -> None:
        self.members = members
        self._total, self._steps, self._weights, self._lengths = total, steps, weights, lengths
        self.rows, self.rewarded = members.count(), members.count(known(total))
        self.ranked = members.varies(total)
        self.flat = (self.rewarded > 0) & ~self.ranked
        if self.rewarded.any():  # a run that does not journal a step has no totals, and still has right and wrong rows
            checked, right = (np.where(known(total), values, np.nan) for values in (checked, right))
        self.hidden_flat = self.ranked & (members.count(known(checked)) == self.rewarded) & ~members.varies(checked)
        """Flat by the step that checks the answer, and ranked all the same."""

        rights, wrongs = members.count(right == 1) > 0, members.count(right == 0) > 0
        self.outcomes = Partition.of_cases(rights & ~wrongs, rights & wrongs, wrongs)
        worst_right = members.min(np.where(right == 1, total, np.nan))
        best_wrong = members.max(np.where(right == 0, total, np.nan))
        self.inverted = exceeds(best_wrong, worst_right)
        self.outranking_rows = (right == 0) & exceeds(total, members.spread(worst_right))
        self.outranked_rows = (right == 1) & exceeds(members.spread(best_wrong), total)

    @cached_property
    def deciders(self) -> Partition:
        """By the step that accounts for most of the total's variance, and so of the advantages.

        That variance is the sum of each weighted step's covariance with the total.
        """
        members, advantages = self.members, self.row_advantages
        return self._leading_step(self.ranked, lambda paid: members.sum(members.centred(paid) * advantages))

    @cached_property
    def inverters(self) -> Partition:
        """By the step that does most to lift wrong replies above right ones."""

        def lift(paid: Floats) -> Floats:
            above = self.members.mean(np.where(self.outranking_rows, paid, np.nan))
            return above - self.members.mean(np.where(self.outranked_rows, paid, np.nan))

        return self._leading_step(self.inverted, lift)

    def _leading_step(self, among: Flags, measure: Callable[[Floats], Floats]) -> Partition:
        """`measure` takes what a step adds to each row's total, and gives a number for each group."""
        most, leader = np.zeros(self.members.size), np.full(self.members.size, len(self._steps), np.int16)
        for code, (name, rewards) in enumerate(self._steps.items()):
            measured = measure(np.where(known(self._total), np.nan_to_num(rewards) * self._weights[name], np.nan))
            ahead = among & exceeds(measured, most)
            most[ahead], leader[ahead] = measured[ahead], code
        return Partition(leader, len(self._steps))

    @cached_property
    def row_advantages(self) -> Floats:
        """As GRPO has them: the distance from the group's mean, in standard deviations."""
        in_flat = self.members.spread(self.flat, False) & known(self._total)
        return np.where(in_flat, 0, self.members.standardised(self._total))

    @cached_property
    def length_correlations(self) -> Floats:
        """Pearson's, of advantage with length. NaN where either is flat."""
        both = known(self._total) & known(self._lengths)
        products = self.members.standardised(np.where(both, self._total, np.nan))
        products *= self.members.standardised(np.where(both, self._lengths, np.nan))
        return ratio(self.members.sum(products), self.members.count(known(products)) - 1)

    def row_length_ranks(self) -> Partition:
        """The rows of ranked groups, by `LENGTH_RANKS`."""
        lengths = np.where(known(self._total) & self.members.spread(self.ranked, False), self._lengths, np.nan)
        places = ratio(self.members.ranks(lengths), self.members.spread(self.members.count(known(lengths)) - 1, 0))
        size = len(LENGTH_RANKS)
        return Partition(np.nan_to_num(np.round(places * (size - 1)), nan=size).astype(np.int16), size)

    def rows_of(self, parts: Partition) -> Partition:
        """A partition of the groups as one of their rows."""
        return Partition(self.members.spread(parts.codes, parts.size), parts.size)

    def flat_in(self, rewards: Floats) -> Flags:
        return (self.members.count(known(rewards)) > 0) & ~self.members.varies(rewards)

    def total_figures(self) -> Row:
        return {
            **self._flatness(self._total),
            **self._by_outcome(None),
            "single": int((self.rewarded == 1).sum()),
            "hidden_flat": int(self.hidden_flat.sum()),
            "inverted": int(self.inverted.sum()),
            "length_correlation": average(self.length_correlations),
        }

    def step_figures(self, name: str) -> Row:
        code = list(self._steps).index(name)
        decided = self.deciders.codes == code
        return {
            **self._flatness(self._steps[name]),
            "decided": int(decided.sum()),
            "decided_hidden_flat": int((decided & self.hidden_flat).sum()),
            "inverted": int(self.inverters.count()[code]),
            "length_correlation": average(self.length_correlations[decided]),
        }

    def _flatness(self, rewards: Floats) -> Row:
        flat = self.flat_in(rewards)
        count, equal = int(np.count_nonzero(self.members.count(known(rewards)))), int(flat.sum())
        share = equal / count if count else None
        return {"count": count, "all_equal": equal, "all_equal_share": share, "flat": self._by_outcome(flat)}

    def _by_outcome(self, where: Flags | None) -> Row:
        return dict(zip(OUTCOMES, self.outcomes.count(where).tolist(), strict=True))
