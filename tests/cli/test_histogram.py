from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from rewardhost.insight.histogram import Bar, Histogram


def bars_of(values, batch=1000):
    histogram = Histogram()
    for start in range(0, len(values), batch):
        histogram.add(Counter(values[start : start + batch]))
    return histogram.bars()


def test_a_few_values_are_counted_one_by_one():
    assert bars_of([1.0, 0.1, 1.0]) == [Bar(0.1, 0.1, 1), Bar(1.0, 1.0, 2)]


def test_more_values_than_are_kept_still_give_exact_bars():
    bars = bars_of([index / 50_000 for index in range(50_001)])
    assert bars == [Bar(tenth / 10, (tenth + 1) / 10, 5000 + (tenth == 9)) for tenth in range(10)]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=40))
def test_every_reward_is_in_one_of_a_few_bars(values):
    bars = bars_of(values, batch=7)
    assert len(bars) <= 10
    assert sum(bar.rows for bar in bars) == len(values)
