"""Writes a rollout's records to its journal."""

from collections.abc import Mapping
from typing import Any

from rewardhost.journal.errors import JournalError
from rewardhost.journal.file import Journal, pack


class Recorder:
    """Only the first effect has inputs, the `opening`. Those of a later one are the records before it."""

    def __init__(self, run: str, step: Mapping[str, Any], opening: Mapping[str, Any]) -> None:
        self._name, self._keeps = step["name"], step["journal"]
        self._opening: object = opening
        self._count = 0
        self._journal = journal = Journal(run, write=True)
        try:
            if journal.effects:
                raise JournalError(
                    f"run {run!r} exists, and a rollout is never resumed, since its policy may have changed; "
                    "use a new run id, or delete that run"
                )
            journal.begin({"kind": "rollout", "steps": [step], "episodes": len(opening["prompts"]) * self._keeps})
        except BaseException:
            journal.close()
            raise

    def append(self, source: int, record: Mapping[str, Any]) -> None:
        if self._keeps:
            inputs, results = pack(self._name, self._opening), pack(self._name, record)
            self._journal.append(source, self._count, self._count + 1, inputs, results)
            self._count, self._opening = self._count + 1, None

    def close(self) -> None:
        self._journal.close()
