import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import Categorical, EntityNetwork, MlpNetwork, TrainConfig
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.models import initial_weights
from tests.probes import Probe

NETWORK = EntityNetwork(8)
KEYS = jax.random.split(jax.random.key(0), 40_000)


def observation(env, t):
    played = jax.jit(lambda: jaxcluster.rollout(env, env.baselines["blind"], jax.random.key(2), steps=t + 1))()
    return jax.tree.map(lambda leaf: leaf[t], played.observation)


def opinionated(network, seen):
    weights = jax.jit(lambda: initial_weights(network, jax.random.key(0), seen))()
    rng = np.random.default_rng(0)
    return {"params": jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape).astype(np.float32), weights)}


@pytest.fixture(scope="module")
def small():
    env = jaxcluster.make("Trust-v0", num_jobs=9, num_gpus=3, num_workers=2, max_steps=12)
    seen = observation(env, 4)
    assert seen.masks.type.all()
    return seen, opinionated(NETWORK, seen)


def test_probabilities_sum_to_one_over_legal_actions_and_match_the_samples(small):
    seen, weights = small
    masks = jax.device_get(seen.masks)
    legal = [
        (0, *where) for where in itertools.product(*map(np.flatnonzero, (masks.allocate, masks.gpu, masks.worker)))
    ]
    legal += [(kind, job, 0, 0) for kind in (1, 2, 3) for job in np.flatnonzero(masks.job[kind])] + [(4, 0, 0, 0)]
    log_probs, entropies = jax.jit(jax.vmap(lambda action: NETWORK.apply(weights, seen)[0].score(action)))(
        np.int32(legal)
    )
    chances = np.exp(log_probs)
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    assert chances @ entropies == pytest.approx(float(-chances @ log_probs), abs=1e-4)

    samples = np.asarray(jax.jit(jax.vmap(lambda key: NETWORK.apply(weights, seen)[0].sample(key)))(KEYS))
    counts = np.array([(samples == action).all(1).sum() for action in legal])
    assert counts.sum() == len(KEYS)
    np.testing.assert_allclose(counts / len(KEYS), chances, atol=5 * 0.5 / np.sqrt(len(KEYS)))


def test_relabelling_jobs_relabels_the_probabilities(small):
    seen, weights = small
    masks = {name: getattr(seen.masks, name)[::-1] for name in ("allocate", "preempt", "request_info", "verify")}
    flipped = seen.replace(jobs=jax.tree.map(lambda leaf: leaf[::-1], seen.jobs), masks=seen.masks.replace(**masks))

    @jax.jit
    def judge(seen, job):
        distribution, value = NETWORK.apply(weights, seen)
        return distribution.score(jnp.array([0, job, seen.masks.gpu.argmax(), seen.masks.worker.argmax()]))[0], value

    job = int(seen.masks.allocate.argmax())
    np.testing.assert_allclose(judge(seen, job), judge(flipped, 8 - job), atol=1e-5)


def test_one_set_of_weights_serves_any_size(small):
    env = jaxcluster.make("Trust-v0", num_jobs=60, num_gpus=32, num_workers=10, max_steps=240)
    action = jax.jit(lambda seen: NETWORK.apply(small[1], seen)[0].mode())(observation(env, 30))
    assert env.action_space.contains(action)


def test_sentinel_actions_omit_what_they_do_not_use():
    seen = observation(jaxcluster.make("SentinelTask2-v0"), 3)
    weights = opinionated(NETWORK, seen)
    samples = np.asarray(jax.jit(jax.vmap(lambda key: NETWORK.apply(weights, seen)[0].sample(key)))(KEYS))
    patterns = {
        (kind, *(rest >= 0).tolist()) for kind, rest in zip(samples[:, 0].tolist(), samples[:, 1:4], strict=True)
    }
    assert patterns == {(0, 1, 1, 1), (1, 1, 0, 0), (2, 1, 0, 1), (3, 1, 0, 1), (4, 0, 0, 0)}
    assert not samples[:, 4].any()


def test_gradients_are_finite_when_only_a_tick_is_legal(small):
    seen, weights = small
    empty = jax.tree.map(jnp.zeros_like, seen)
    empty = empty.replace(masks=empty.masks.replace(type=jnp.arange(5) == 4))

    def objective(weights):
        distribution, value = NETWORK.apply(weights, empty)
        action = distribution.sample(KEYS[0])
        return sum(distribution.score(action)) + value, (action, distribution.score(action))

    gradient, (action, score) = jax.jit(jax.grad(objective, has_aux=True))(weights)
    assert action[0] == 4 and score == (0, 0)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("mask", [[False, True, False], [False, False, False]])
def test_a_categorical_stays_finite_with_one_choice_or_none(mask):
    value, gradient = jax.value_and_grad(lambda logits: sum(Categorical(logits, jnp.array(mask)).score(1)))(
        jnp.arange(3.0)
    )
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_the_mlp_obeys_a_mask_and_covers_a_multi_discrete_space():
    def drawn(network, seen):
        weights = opinionated(network, seen)
        return np.unique(jax.jit(jax.vmap(lambda key: network.apply(weights, seen)[0].sample(key)))(KEYS[:500]), axis=0)

    assert drawn(MlpNetwork((3,)), {"x": jnp.zeros(2), "action_mask": jnp.array([True, False, True])}).tolist() == [
        0,
        2,
    ]
    assert drawn(MlpNetwork((2, 2), (0, -1)), jnp.zeros(2)).tolist() == [[0, -1], [0, 0], [1, -1], [1, 0]]


def test_continuous_actions_need_a_network_of_ones_own():
    env = type("Continuous", (Probe,), {"action_space": jaxcluster.spaces.Box(0, 1, (2,))})()
    with pytest.raises(ValueError, match="network of your own"):
        default_network(env, TrainConfig())
