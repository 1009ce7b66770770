import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax.flatten_util import ravel_pytree

import jaxcluster
from jaxcluster.agents import (
    PPO,
    ClusterNetwork,
    EntityNetwork,
    MlpNetwork,
    RecurrentClusterNetwork,
    TrainConfig,
    optimizers,
    ppo,
    train,
)
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.minibatches import Slices
from jaxcluster.core.machine import compiled_bytes
from tests.probes import Probe

SMALL = TrainConfig(num_envs=4, rollout_length=24, minibatches=2)
numbers = arrays(np.float32, 7, elements=st.floats(-2, 2, width=32))


def experience(reward, value, done, beyond, elapsed):
    return ppo.Experience(None, None, value, None, reward, elapsed, done, beyond)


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
    first, last, later = (ppo.annealed(config, np.int32(update), np.int32(50)) for update in (0, 49, 80))
    assert later.learning_rate == last.learning_rate
    assert (first.learning_rate, last.learning_rate, last.entropy_weight) == pytest.approx((0.1, 0.02, 0.1))


def test_the_value_scale_is_the_mean_and_variance_so_far():
    batches = np.random.default_rng(0).normal([[0], [5], [-2]], 2, (3, 50)).astype(np.float32)
    scale = ppo.ValueScale.initial()
    for batch in batches:
        scale = scale.updated(batch)
    assert (scale.mean, scale.variance) == pytest.approx((batches.mean(), batches.var()), rel=1e-4)


@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize(("num_envs", "rollout_length", "minibatches"), [(4, 8, 4), (6, 4, 12), (5, 3, 15), (8, 6, 4)])
def test_the_minibatches_hold_every_sample_once(num_envs, rollout_length, minibatches, sequences):
    config = TrainConfig(num_envs=num_envs, rollout_length=rollout_length, minibatches=minibatches)
    slices, numbered = Slices.of(config, sequences), np.arange(config.batch_size).reshape(rollout_length, num_envs)
    pairs = np.stack([numbered, -numbered])

    def take(index):
        layouts = [(numbered, 0), (pairs.transpose(1, 2, 0), 0), (pairs.transpose(1, 0, 2), -1)]
        return [slices.take(jnp.asarray(leaf), index, axis) for leaf, axis in layouts], slices.sums(
            jnp.asarray(numbered)
        )[index]

    (plain, first, last), sums = jax.device_get(jax.jit(jax.vmap(take))(np.arange(minibatches, dtype=np.int32)))
    assert sorted(plain.ravel()) == list(range(config.batch_size))
    assert (first[..., 1] == -plain).all() and (last[..., 1, :] == -plain).all()
    assert sums.tolist() == plain.reshape(minibatches, -1).sum(1).tolist()
    assert not sequences or (np.diff(plain, axis=1) == num_envs).all()


def test_muon_takes_the_steps_of_optax():
    """Once the correction that optax makes to the first steps has faded."""
    rng, config = np.random.default_rng(0), TrainConfig(optimizer="muon", max_grad_norm=1e9)
    shapes = {"bias": (3,), "tall": (7, 2), "wide": (4, 9)}
    gradients = [{name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()} for _ in range(60)]
    theirs = optax.contrib.muon(config.learning_rate, ns_steps=3, beta=0.9, consistent_rms=0.2)
    ours, adam = (optimizers.optimizer(config.replace(optimizer=name), gradients[0]) for name in ("muon", "adam"))

    def last_step(optimizer, gradients):
        def step(state, gradient):
            return optimizer.update(gradient, state, gradient)[::-1]

        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *gradients)
        return jax.tree.map(lambda leaf: leaf[-1], jax.lax.scan(step, optimizer.init(gradients[0]), stacked)[1])

    vectors, unravel = [ravel_pytree(one)[0] for one in gradients], ravel_pytree(gradients[0])[1]
    step, expected, by_adam = jax.jit(
        lambda: (unravel(last_step(ours, vectors)), last_step(theirs, gradients), unravel(last_step(adam, vectors)))
    )()
    np.testing.assert_allclose(step["bias"], by_adam["bias"], rtol=1e-5)
    for name in ("tall", "wide"):
        np.testing.assert_allclose(step[name], expected[name], atol=0.003 * abs(expected[name]).max())


def first_losses(env, network, change=lambda samples: samples):
    """Of the first rollout as one minibatch, with the gradient."""
    learner, config = Learner(env, network), SMALL.replace(minibatches=1)
    state = learner.init(0, env.default_params, config)
    state = state.replace(weights=jax.tree.map(lambda weights: 3 * weights, state.weights))
    inputs, hidden, steps = learner.collect(jax.random.key(1), state, env.default_params, config)[1]
    samples = change(ppo.to_samples(steps, hidden, jnp.zeros(4), state.value_scale, config)[0])
    slices, first = Slices.of(config, hasattr(network, "initial_carry")), jnp.int32(0)
    batch = slices.take(inputs, first, learner.model.axis), slices.take(samples, first, -1)
    gradient, losses = jax.grad(ppo.loss, has_aux=True)(
        (state.weights, state.critic), learner.model, *batch, (1, 1), config
    )
    return dict(zip(ppo.LOSSES, losses, strict=True)), gradient[0], steps.done


@pytest.mark.parametrize("network", [EntityNetwork(8), ClusterNetwork(8, remember=True), RecurrentClusterNetwork(8)])
def test_stored_and_recomputed_probabilities_agree_across_resets(network):
    env = jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=3, num_workers=2, max_steps=9)
    losses, done = jax.jit(lambda: first_losses(env, network)[::2])()
    assert done.sum() >= 8 and losses["entropy"] > 10
    assert abs(losses["approx_kl"]) < 1e-5  # a sum over all the samples, in which no term is below 0


def test_a_step_without_a_decision_gives_no_policy_gradient():
    @jax.jit
    def gradient(decided):
        def change(samples):
            return samples.replace(decision=samples.decision & decided)

        return first_losses(Probe("match"), MlpNetwork((2,), width=4), change)[1]

    assert gradient(True)["scores"]["kernel"].any()
    assert not gradient(False)["scores"]["kernel"].any() and gradient(False)["value"]["kernel"].any()


def test_the_public_ppo_can_be_scanned_and_vmapped_and_is_what_train_runs():
    env, config = Probe("match"), SMALL.replace(steps=3 * SMALL.batch_size, width=2, eval_presets="")

    def run(seed, rate):
        trainer = PPO(env, config.replace(learning_rate=rate))
        state, reports = jax.lax.scan(lambda state, _: trainer.update(state), trainer.init(seed), length=3)
        return trainer.policy(state).weights, reports

    together, reports = jax.jit(jax.vmap(run))(jnp.array([0, 0, 1]), jnp.array([1e-3, 1e-2, 1e-2]))
    alone = train(env, config.replace(learning_rate=1e-2))
    jax.tree.map(
        lambda ours, theirs: np.testing.assert_allclose(ours[1], theirs, atol=1e-5), together, alone.policy.weights
    )
    assert len(np.unique(together["value.kernel"], axis=0)) == 3
    assert reports.means["return"][1].tolist() == pytest.approx([row["return"] for row in alone.history])
    with pytest.raises(ValueError, match="must be a TrainConfig"):
        PPO(env, {"steps": 5})
    with pytest.raises(ValueError, match="must be a TrainConfig"):
        train(env, "quick")
    for seed in (1.5, jax.random.key(0)):
        with pytest.raises(ValueError, match="one whole number"):
            PPO(env, config).init(seed)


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
