"""Tells bad rows from a broken plugin, so that workers are not replaced for ever."""

from rewardhost.host.errors import PluginBroken
from rewardhost.host.job import Job

# Workers lost one after another, with no row scored between them, before the plugin is given up on.
_UNPROVEN = 16
_PROVEN = 64


class Losses:
    def __init__(self) -> None:
        self.streak = 0
        self._limit = _UNPROVEN

    def scored(self, job: Job) -> None:
        """The plugin got through a row of this job."""
        self.streak, self._limit, job.proven = 0, _PROVEN, True

    def lost(self, job: Job, reason: str) -> None:
        """A worker was lost. A job of which some row has been scored goes on, however many are bad."""
        if not job.proven:
            self.count(reason)

    def count(self, reason: str) -> None:
        self.streak += 1
        if self.streak >= self._limit:
            count, self.streak = self.streak, 0
            raise PluginBroken(
                f"it lost its worker {count} times running without scoring a row, so the plugin is at fault "
                f"and not the rows. The last time, {reason}"
            )
