import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.wrappers import AutoReset, CustomReward, EpisodeStatistics
from tests.probes import Probe, doubled

BARE = Probe("last", max_steps=2)


def play(env, steps=6):
    return jaxcluster.rollout(env, env.baselines["random"], jax.random.key(0), steps=steps)


@pytest.mark.parametrize(
    "env",
    [
        AutoReset(BARE),
        AutoReset(AutoReset(BARE)),
        AutoReset(EpisodeStatistics(CustomReward(BARE, doubled))),
        CustomReward(AutoReset(BARE), doubled),
    ],
)
def test_every_stack_keeps_the_final_observation(env):
    played = play(env)
    assert played.terminated.tolist() == [0, 1] * 3
    assert played.observation[:, 1].tolist() == [0, 1] * 3  # a new episode has not started its first step
    np.testing.assert_array_equal(played.info["final_observation"][:, 0], played.observation[:, 0])
    assert played.info["final_observation"][:, 1].all()


def test_a_custom_reward_is_zero_past_the_end_and_goes_on_under_auto_reset():
    assert play(CustomReward(BARE, doubled), 4).reward.tolist() == [1, 3, 0, 0]
    assert play(CustomReward(AutoReset(BARE), doubled), 4).reward.tolist() == [1, 3, 1, 3]
    assert play(AutoReset(CustomReward(BARE, doubled)), 4).reward.tolist() == [1, 3, 1, 3]


def test_statistics_start_again_with_each_episode():
    episode = play(AutoReset(EpisodeStatistics(Probe(max_steps=3)))).info["episode"]
    assert episode["return"].tolist() == episode["length"].tolist() == [1, 2, 3] * 2
    assert play(EpisodeStatistics(BARE), 4).info["episode"]["length"].tolist() == [1, 2, 2, 2]


def test_statistics_outside_auto_reset_are_refused():
    with pytest.raises(ValueError, match="inside AutoReset"):
        EpisodeStatistics(AutoReset(BARE))
