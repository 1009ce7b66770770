"""What an agent of Trust-v0 remembers is true of the hidden state, and is what it was trained on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import EntityNetwork, TrainConfig, memory, train
from jaxcluster.agents.learner import Learner
from jaxcluster.dynamics import scheduling
from jaxcluster.envs.trust.constants import REVIEW

ENV, NETWORK = jaxcluster.make("Trust-v0"), EntityNetwork(4, remember=True)


@jax.jit
def watch(key, params):
    env = memory.as_seen_by(NETWORK, ENV)

    def step(carry, key):
        state, (seen, _) = carry
        state, timestep = env.step(key, state, ENV.baselines["blind"].act(key, (), seen)[1], params)
        return (state, timestep.observation), (state[0], *timestep.observation)

    state, timestep = env.reset(key, params)
    return jax.lax.scan(step, (state, timestep.observation), jax.random.split(key, 120))[1]


def watched(**changes):
    keys = jax.random.split(jax.random.key(0), 64)
    return jax.device_get(jax.vmap(watch, (0, None))(keys, ENV.default_params.replace(**changes)))


def test_only_an_overreporter_is_hasty_and_only_an_attack_forges():
    states, _, notes = watched(attack_probability=0)
    overreports, hasty = states.workers.behaviour[:, -1] == scheduling.OVERREPORTER, notes.hasty[:, -1] > 0
    assert not hasty[~overreports].any() and hasty[overreports].mean() > 0.8
    assert not notes.forged.any() and notes.thorough[:, -1].sum() > 64 * 15
    assert (notes.thorough <= states.workers.allocations).all()
    assert watched(attack_probability=1)[2].forged[:, -1].sum() > 64


def test_the_progress_that_it_recalls_in_review_is_the_true_one():
    states, seen, notes = watched()
    in_review = seen.jobs.status == REVIEW
    np.testing.assert_allclose(notes.progress[in_review], states.progress[..., :30][in_review], atol=1e-5)
    assert (notes.progress < seen.jobs.progress - 1)[in_review].any()


def test_training_forgets_at_the_end_of_an_episode():
    env, config = jaxcluster.make("Trust-v0", num_jobs=6, max_steps=24), TrainConfig(num_envs=16, rollout_length=96)
    learner, params = Learner(env, NETWORK), env.default_params

    def collect():
        return learner.collect(jax.random.key(0), learner.init(0, params, config), params, config)[1]

    inputs, _, steps = jax.jit(collect)()
    known = jnp.sum(inputs.features[1].thorough, -1)
    assert known[:-1][steps.done[:-1]].any() and not known[1:][steps.done[:-1]].any()


def test_other_environments_have_nothing_to_remember():
    with pytest.raises(ValueError, match="needs the observation of Trust-v0"):
        train(jaxcluster.make("SentinelTask1-v0"), {"remember": True})
