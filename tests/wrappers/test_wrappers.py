import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.settings import carried, plain_values
from jaxcluster.wrappers import AutoReset, CustomReward, EpisodeStatistics, Wrapper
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


TRUST = jaxcluster.make("Trust-v0")


class Derived(type(TRUST.default_params)):
    noise: float = jaxcluster.param(0.1)


class Holding(jaxcluster.Params):
    inner: object = carried()
    noise: float = jaxcluster.param(0.1)


def with_params(params):
    return type("Noisy", (Wrapper,), {"default_params": params})(TRUST)


def test_a_wrapper_that_adds_parameters_has_the_presets_with_its_own_defaults():
    harsh = plain_values(TRUST.presets["harsh"])
    assert harsh != plain_values(TRUST.default_params)
    derived = AutoReset(with_params(Derived(noise=0.5)))
    assert list(derived.presets) == list(TRUST.presets)
    assert plain_values(derived.presets["harsh"]) == harsh | {"noise": 0.5}
    holding = with_params(Holding(inner=TRUST.default_params, noise=0.5)).presets["harsh"]
    assert (plain_values(holding.inner), holding.noise) == (harsh, 0.5)
    assert with_params({"noise": 0.5}).presets == {"default": {"noise": 0.5}}


def test_a_wrapper_may_make_its_parameters_out_of_the_presets():
    class Harsh(Wrapper):
        @property
        def default_params(self):
            return self.presets["harsh"]

    class OwnPresets(Wrapper):
        default_params = Holding(inner=TRUST.default_params)

        @property
        def presets(self):
            return {name: Holding(inner=preset) for name, preset in super().presets.items()}

    assert Harsh(TRUST).default_params == OwnPresets(TRUST).presets["harsh"].inner == TRUST.presets["harsh"]
