import pytest

from rewardhost import ConfigError


def test_the_penalty_grows_over_the_buffer(builtin):
    batch = {"completion_ids": [[7] * tokens for tokens in (0, 80, 85, 100, 101)]}
    assert builtin("overlong", limit=100, buffer=20).score(batch).rewards == [0, 0, -0.25, -1, -1]
    assert builtin("overlong", limit=100, buffer=0).score(batch).rewards == [0, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({}, "limit"),
        ({"limit": 9}, "buffer"),
        ({"limit": 9.5, "buffer": 1}, "limit"),
        ({"limit": 9, "buffer": 10}, "buffer"),
    ],
)
def test_bad_options_are_refused(host, config, key):
    with pytest.raises(ConfigError, match=key):
        host.load("builtin:overlong", backend="python", config=config)


@pytest.mark.heavy
@pytest.mark.parametrize(("limit", "buffer"), [(100, 20), (100, 0), (37, 37), (99, 7)])
def test_it_equals_trls_own(builtin, limit, buffer):
    from trl.rewards import get_soft_overlong_punishment

    ids = [[1] * tokens for tokens in range(120)]
    rewards = builtin("overlong", limit=limit, buffer=buffer).score({"completion_ids": ids}).rewards
    assert rewards == get_soft_overlong_punishment(limit, buffer)(ids)
