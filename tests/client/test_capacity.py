"""The congestion window, against modelled servers."""

import itertools
import random

from rewardhost.client.capacity import Capacity

CLOCK = itertools.count(0, 0.05)


def rounds(capacity, count, admits, chance=0.0, retry_after=0.0):
    """Each round takes 50 ms, and fills the window. Returns the replies and the refusals."""
    luck = random.Random(0)
    replies = refusals = 0
    for now in itertools.islice(CLOCK, count):
        held = 0
        while held < capacity.window:
            if held < admits:
                held += 1
            else:
                refusals += 1
                capacity.refused(held, retry_after, now)
        for _ in range(held):
            replies += 1
            capacity.replied(True, now)
            while luck.random() < chance:
                capacity.refused(capacity.window - 1, retry_after, now)
    return replies, refusals


def test_it_settles_at_a_fixed_limit_and_seldom_probes():
    replies, refusals = rounds(Capacity(512), 200, admits=32)
    assert replies == 200 * 32 and refusals < replies / 50


def test_it_probes_less_where_that_costs_a_wait():
    assert rounds(Capacity(512), 200, 32, retry_after=1)[1] < rounds(Capacity(512), 200, 32)[1] / 3


def test_it_follows_the_limit_down_and_up():
    capacity = Capacity(512)
    rounds(capacity, 100, admits=64)
    rounds(capacity, 100, admits=4)
    assert capacity.window in (4, 5)
    rounds(capacity, 40, admits=1000)
    assert capacity.window == 512


def test_refusals_by_chance_do_not_close_it():
    assert rounds(Capacity(256), 200, admits=1000, chance=0.1)[0] > 0.9 * 200 * 256
    assert rounds(Capacity(256), 200, admits=1000, chance=0.3)[0] > 0.5 * 200 * 256


def test_it_opens_quickly_after_an_outage():
    capacity = Capacity(256)
    rounds(capacity, 100, admits=32, retry_after=5)
    for held in reversed(range(32)):
        capacity.refused(held, 5, next(CLOCK))
    assert capacity.window == 1
    rounds(capacity, 9, admits=1000)
    assert capacity.window == 256
