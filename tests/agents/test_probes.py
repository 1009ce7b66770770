"""PPO on tasks whose values are known. A failure points at one part of the learner."""

import jax
import jax.numpy as jnp
import pytest

import jaxcluster
from jaxcluster.agents import MlpNetwork, TrainConfig, train
from jaxcluster.agents.learner import Learner
from tests.probes import Probe, ProbeParams

CONFIG = TrainConfig(steps=60_000, num_envs=32, rollout_length=8, minibatches=2, learning_rate=0.01, discount=0.8)
NETWORK = MlpNetwork((2,), width=16)


class EndsAtTheLimit(Probe):
    def step(self, key, state, action, params):
        state, timestep = super().step(key, state, action, params)
        return state, timestep.replace(truncated=timestep.terminated)


PROBES = [
    Probe("constant"),
    Probe("coin"),
    Probe("last", max_steps=2, elapsed=1.0),
    Probe("last", max_steps=2, elapsed=3.0),
    Probe("constant", max_steps=3, cut=True),
    EndsAtTheLimit("constant"),
]


class Choice(ProbeParams):
    index: int = 0


class AnyProbe(Probe):
    """Whichever of `PROBES` its parameters choose, so that one compile serves them all."""

    def reset(self, key, params):
        return jax.lax.switch(params.index, [probe.reset for probe in PROBES], key, params)

    def step(self, key, state, action, params):
        return jax.lax.switch(params.index, [probe.step for probe in PROBES], key, state, action, params)


LEARNER = Learner(AnyProbe(max_steps=3), NETWORK)


@jax.jit
def run(params):
    return LEARNER.chunk(LEARNER.init(0, params, CONFIG), params, CONFIG, CONFIG.updates, CONFIG.updates)[0]


def learned_value(env, scale=1.0):
    state = run(Choice(index=PROBES.index(env), scale=scale))

    def value(*observation):
        return float(
            state.value_scale.to_returns(NETWORK.apply({"params": state.weights}, jnp.float32(observation))[1])
        )

    return value


@pytest.mark.parametrize("scale", [1.0, 1e4])
def test_a_constant_reward_of_any_size(scale):
    assert learned_value(Probe("constant"), scale)(0, 0) == pytest.approx(scale, rel=0.02)


def test_a_reward_that_the_observation_tells():
    value = learned_value(Probe("coin"))
    assert (value(0, 0), value(1, 0)) == pytest.approx((0, 1), abs=0.03)


@pytest.mark.parametrize("elapsed", [1.0, 3.0])
def test_discounting_by_elapsed_time(elapsed):
    value = learned_value(Probe("last", max_steps=2, elapsed=elapsed))
    assert (value(0, 0), value(0, 1)) == pytest.approx((0.8**elapsed, 1), abs=0.03)


def test_a_time_limit_is_not_an_end():
    assert learned_value(Probe("constant", max_steps=3, cut=True))(0, 0) == pytest.approx(1 / (1 - 0.8), rel=0.03)


def test_an_end_at_the_time_limit_is_an_end():
    assert learned_value(EndsAtTheLimit("constant"))(0, 0) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("rule", ["action", "match"])
def test_the_best_action(rule):
    env = Probe(rule)
    assert jaxcluster.evaluate(env, train(env, CONFIG).policy, episodes=256).returns.mean() > 0.97
