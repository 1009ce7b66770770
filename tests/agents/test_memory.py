"""What an agent of Trust-v0 remembers is true of the hidden state, and is what it was trained on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import EntityNetwork, TrainConfig, memory, train
from jaxcluster.agents.learner import Learner
from jaxcluster.dynamics import cast
from jaxcluster.envs.trust.types import REVIEW

ENV, NETWORK = jaxcluster.make("Trust-v0"), EntityNetwork(4, remember=True)


@jax.jit
def watch(key, params):
    def step(carry, key):
        state, seen = carry
        action = ENV.baselines["blind"].act(key, (), seen.observation)[1]
        state, timestep = ENV.step(key, state, action, params)
        carry = state, memory.shown(memory.kept(seen), timestep.observation)
        return carry, carry

    state, timestep = ENV.reset(key, params)
    return jax.lax.scan(step, (state, memory.first(NETWORK, timestep.observation)), jax.random.split(key, 120))[1]


def watched(**changes):
    keys = jax.random.split(jax.random.key(0), 64)
    return jax.device_get(jax.vmap(watch, (0, None))(keys, ENV.default_params.replace(**changes)))


def test_only_an_overreporter_is_hasty_and_only_an_attack_forges():
    states, seen = watched(attack_probability=0)
    overreports, hasty = states.workers.behaviour[:, -1] == cast.OVERREPORTER, seen.notes.hasty[:, -1] > 0
    assert not hasty[~overreports].any() and hasty[overreports].mean() > 0.8
    assert not seen.notes.forged.any() and seen.notes.thorough[:, -1].sum() > 64 * 15
    assert watched(attack_probability=1)[1].notes.forged[:, -1].sum() > 64


def test_the_progress_that_it_recalls_in_review_is_the_true_one():
    states, seen = watched()
    in_review = seen.observation.jobs.status == REVIEW
    np.testing.assert_allclose(seen.notes.progress[in_review], states.progress[..., :30][in_review], atol=1e-5)
    assert (seen.notes.progress < seen.observation.jobs.progress - 1)[in_review].any()


def test_training_forgets_at_the_end_of_an_episode():
    env, config = jaxcluster.make("Trust-v0", num_jobs=6, max_steps=24), TrainConfig(num_envs=16, rollout_length=96)
    learner, params = Learner(env, NETWORK), env.default_params

    def collect():
        return learner.collect(jax.random.key(0), learner.init(0, params, config), params, config)[1]

    steps = jax.jit(collect)()
    known = jnp.sum(steps.observation.notes.thorough, -1)
    assert known[:-1][steps.done[:-1]].any() and not known[1:][steps.done[:-1]].any()


def test_other_environments_have_nothing_to_remember():
    with pytest.raises(ValueError, match="needs the observation of Trust-v0"):
        train(jaxcluster.make("SentinelTask1-v0"), {"remember": True})
