"""Bounds what the server holds at once, and counts what it does."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rewardhost.host.scores import Scores

MOST_BYTES = 256 << 20  # in a request
MOST_ROWS = 65_536  # in a request, and in all that are open
MOST_OPEN_BYTES = 4 * MOST_BYTES


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_size(rows: int = 0, size: int = 0) -> None:
    if rows > MOST_ROWS or size > MOST_BYTES:
        raise Refusal(413, f"a request may have {MOST_ROWS:,} rows and {MOST_BYTES >> 20} MiB; send smaller batches")


class Load:
    """The rows and bytes of the open requests."""

    def __init__(self) -> None:
        self.rows = self.bytes = 0
        self._requests: Counter[tuple[str, int]] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._scored = 0
        self._faults: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def holding(self, rows: int = 0, size: int = 0) -> Iterator[None]:
        check_size(rows, size)
        if self.rows + rows > MOST_ROWS or self.bytes + size > MOST_OPEN_BYTES:
            raise Refusal(503, "the server has all the work that it can hold; try again shortly")
        self.rows, self.bytes = self.rows + rows, self.bytes + size
        try:
            yield
        finally:
            self.rows, self.bytes = self.rows - rows, self.bytes - size

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests[route, status] += 1
        self._seconds[route] += seconds

    def scored(self, scores: Scores) -> None:
        self._scored += len(scores.rewards)
        self._faults.update((fault.step or "", fault.kind) for fault in scores.faults)

    def metrics(self, step_seconds: dict[str, float]) -> str:
        """In Prometheus's text format."""
        families: dict[str, list[tuple[dict[str, Any], float]]] = {
            "requests_total": [({"route": r, "status": s}, n) for (r, s), n in self._requests.items()],
            "request_seconds_total": [({"route": route}, n) for route, n in self._seconds.items()],
            "rows_total": [({}, self._scored)],
            "faults_total": [({"step": step, "kind": kind}, n) for (step, kind), n in self._faults.items()],
            "step_seconds_total": [({"step": step}, seconds) for step, seconds in step_seconds.items()],
            "open_rows": [({}, self.rows)],
            "open_bytes": [({}, self.bytes)],
        }
        lines = []
        for name, samples in families.items():
            lines.append(f"# TYPE rewardhost_{name} {'counter' if name.endswith('_total') else 'gauge'}")
            for labels, value in samples:
                pairs = ",".join(f'{key}="{_escaped(label)}"' for key, label in labels.items())
                lines.append(f"rewardhost_{name}{f'{{{pairs}}}' if pairs else ''} {value}")
        return "\n".join(lines) + "\n"


def _escaped(label: object) -> str:
    return str(label).replace("\\", "\\\\").replace('"', '\\"')
