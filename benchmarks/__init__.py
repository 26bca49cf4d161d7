"""Times rewardhost beside its peers. `python -m benchmarks [GROUP ...]`; see docs/performance.md."""
