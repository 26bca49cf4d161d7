"""Times rewardhost beside its peers. `python -m benchmarks [GROUP ...]`; see docs/performance.md."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for their servers and trainers
