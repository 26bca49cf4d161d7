"""The errors of journals."""

from rewardhost.host.errors import Fatal


class JournalError(Fatal):
    """A run's journal is absent, in use, damaged, too new, or cannot be written."""


class RunChanged(JournalError):
    """A run was resumed with other inputs, settings or code than it was recorded with."""
