import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxcluster
from jaxcluster.agents import EntityNetwork, MlpNetwork, TrainConfig, ppo
from jaxcluster.agents.learner import Learner
from jaxcluster.core.machine import compiled_bytes
from tests.probes import Probe

SMALL = TrainConfig(num_envs=4, rollout_length=24, minibatches=2)
numbers = arrays(np.float32, 7, elements=st.floats(-2, 2, width=32))


def experience(reward, value, done, beyond, elapsed):
    return ppo.Experience(None, None, None, None, value, reward, elapsed, done, beyond)


advantages = jax.jit(lambda steps, last: ppo.advantages(steps, last, 0.9, 0.8))


@given(
    numbers,
    numbers,
    arrays(np.bool_, 7),
    numbers,
    arrays(np.float32, 7, elements=st.sampled_from([0.0, 1.0, 2.5])),
)
def test_advantages_against_a_plain_sum(reward, value, done, beyond, elapsed):
    following = np.where(done, beyond, np.append(value[1:], 1.5))
    errors, expected = reward + 0.9**elapsed * following - value, []
    for first in range(7):
        total, weight = 0.0, 1.0
        for t in range(first, 7):
            total, weight = total + weight * errors[t], weight * 0.8 * 0.9 ** elapsed[t]
            if done[t]:
                break
        expected.append(total)
    ours = advantages(experience(reward, value, done, beyond, elapsed), np.float32(1.5))
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_schedules_end_at_the_last_update():
    config = TrainConfig(learning_rate=0.1, entropy_weight=0.5, final_fraction=0.2)
    first, last = (ppo.annealed(config, np.int32(update), np.int32(50)) for update in (0, 49))
    assert (first.learning_rate, last.learning_rate, last.entropy_weight) == pytest.approx((0.1, 0.02, 0.1))


def test_the_value_scale_is_the_mean_and_variance_so_far():
    batches = np.random.default_rng(0).normal([[0], [5], [-2]], 2, (3, 50)).astype(np.float32)
    scale = ppo.ValueScale.initial()
    for batch in batches:
        scale = scale.updated(batch)
    assert (scale.mean, scale.variance) == pytest.approx((batches.mean(), batches.var()), rel=1e-4)


@pytest.mark.parametrize(("num_envs", "rollout_length", "minibatches"), [(4, 8, 4), (6, 4, 12), (5, 3, 15), (8, 6, 4)])
def test_each_epoch_uses_every_sample_once(num_envs, rollout_length, minibatches):
    config = TrainConfig(num_envs=num_envs, rollout_length=rollout_length, minibatches=minibatches, epochs=2)
    numbered = jnp.arange(config.batch_size).reshape(rollout_length, num_envs)
    draw = jax.jit(lambda key: jax.vmap(ppo.minibatch, (None, 0))(numbered, ppo.shuffled(key, config)))
    first, second = np.reshape(draw(jax.random.key(0)), (2, -1))
    assert sorted(first) == sorted(second) == list(range(config.batch_size)) and (first != second).any()


def first_samples(env, network):
    learner = Learner(env, network)
    state = learner.init(0, env.default_params, SMALL)
    state = state.replace(weights=jax.tree.map(lambda weights: 3 * weights, state.weights))
    _, steps, _ = learner.collect(jax.random.key(1), state, env.default_params, SMALL)
    samples = ppo.to_samples(steps, jnp.zeros(4), state.value_scale, SMALL)[0]
    return state.weights, ppo.flat_batch(samples), steps.done


def test_stored_and_recomputed_probabilities_agree_across_resets():
    env, network = (
        jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=3, num_workers=2, max_steps=9),
        EntityNetwork(8),
    )
    weights, samples, done = jax.jit(lambda: first_samples(env, network))()
    assert done.sum() >= 8
    score = jax.vmap(lambda seen, action: network.apply({"params": weights}, seen)[0].score(action)[0])
    np.testing.assert_allclose(jax.jit(score)(samples.observation, samples.action), samples.log_prob, atol=1e-5)


def test_a_step_without_a_decision_gives_no_policy_gradient():
    network = MlpNetwork((2,), width=4)
    weights, samples, _ = jax.jit(lambda: first_samples(Probe("match"), network))()
    gradient = jax.jit(lambda batch: jax.grad(ppo.loss, has_aux=True)(weights, network, batch, SMALL)[0])
    ignored = gradient(samples.replace(decision=jnp.zeros_like(samples.decision)))
    assert gradient(samples)["scores"]["kernel"].any()
    assert not ignored["scores"]["kernel"].any() and ignored["value"]["kernel"].any()


def test_training_can_be_vmapped_over_seeds_and_settings():
    env = Probe("match")
    learner = Learner(env, MlpNetwork((2,), width=4))

    def run(seed, rate):
        config = SMALL.replace(learning_rate=rate)
        return learner.chunk(learner.init(seed, env.default_params, config), env.default_params, config, 3, 3)[
            0
        ].weights

    seeds, rates = jnp.array([0, 0, 1]), jnp.array([1e-3, 1e-2, 1e-2])
    together, alone = jax.jit(jax.vmap(run))(seeds, rates), jax.jit(run)(seeds[1], rates[1])
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours[1], theirs, atol=1e-5), together, alone)
    assert len(np.unique(together["value"]["kernel"], axis=0)) == 3


def test_a_chunk_is_traced_once_reuses_no_key_and_holds_no_history():
    env, traces = Probe("match"), []
    learner, params = Learner(env, MlpNetwork((2,), width=4)), env.default_params
    chunk = jax.jit(lambda *arguments: traces.append(1) or learner.chunk(*arguments))
    with jax.debug_key_reuse(True):
        state = jax.jit(learner.init)(0, params, SMALL)
        for count, rate in [(1, 1e-3), (5, 1e-2)]:
            state, _ = chunk(state, params.replace(scale=count), SMALL.replace(learning_rate=rate), count, 6)
    assert (len(traces), state.update) == (1, 6)
    short, long = (
        jax.jit(lambda s, n=n: learner.chunk(s, params, SMALL, n, n)).lower(state).compile() for n in (10, 10**6)
    )
    assert 0 < compiled_bytes(long) <= compiled_bytes(short)
