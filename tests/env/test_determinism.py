from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost.env import EchoEnv, EpisodeStep, MockRewardEnv, SplitMix64, TextEnv

PUBLISHED = {
    0: [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F],
    1234567: [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431, 16408922859458223821],
}


@pytest.mark.parametrize("seed", PUBLISHED)
def test_splitmix_gives_its_published_outputs(seed):
    count = len(PUBLISHED[seed])
    assert SplitMix64(seed).take(count) == list(islice(SplitMix64(seed), count)) == PUBLISHED[seed]


@given(st.integers(), st.lists(st.integers(0, 300), max_size=4))
def test_splitmix_does_not_depend_on_how_it_is_drawn(seed, counts):
    stream = SplitMix64(seed)
    assert [number for count in counts for number in stream.take(count)] == list(islice(SplitMix64(seed), sum(counts)))


def transcript(env):
    episodes = env.reset([f"prompt {number}" for number in range(4)])
    turns = [env.step([EpisodeStep(episode.id, f"turn {turn}") for episode in episodes]) for turn in range(3)]
    return [(result.observation, result.reward, result.done, result.info) for results in turns for result in results]


@pytest.mark.parametrize("kind", [EchoEnv, MockRewardEnv])
def test_env_deterministic_replay(kind):
    first, again, other = (transcript(kind(max_turns=3, seed=seed)) for seed in (0, 0, 1))
    assert first == again
    assert len({info["nonce"] for *_, info in first + other}) == len(first + other)


@given(st.permutations([0, 1, 2, 3, 4] * 3), st.integers(0, 5), st.booleans())
def test_a_nonce_is_the_next_of_its_episodes_own_stream(order, cut, together):
    env = TextEnv(max_turns=3, seed=7)
    episodes = env.reset(["p"] * cut) + env.reset(["p"] * (5 - cut))
    nonces = {episode.id: [] for episode in episodes}
    for batch in [range(5)] * 3 if together else [[index] for index in order]:
        for result in env.step([EpisodeStep(episodes[index].id, "x") for index in batch]):
            nonces[result.episode_id].append(result.info["nonce"])
    assert list(nonces.values()) == [SplitMix64(seed).take(3) for seed in SplitMix64(7).take(5)]
