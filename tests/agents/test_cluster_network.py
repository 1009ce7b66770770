import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxcluster
from jaxcluster.agents import ClusterNetwork, RecurrentClusterNetwork, models
from jaxcluster.dynamics.arrays import first_places
from jaxcluster.envs.trust import shortlist
from jaxcluster.envs.trust.constants import QUEUED, REVIEW, RUNNING
from tests.agents.test_networks import KEYS, observation, opinionated

NETWORK = ClusterNetwork(8)


@pytest.fixture(scope="module")
def crowded():
    """More jobs are visible than have a row."""
    seen = observation(jaxcluster.make("Trust-v0", num_jobs=20, num_gpus=3, num_workers=2, max_steps=9), 4)
    assert seen.masks.type.all() and seen.jobs.visible.sum() > shortlist.length(20)
    return seen, opinionated(NETWORK, seen)


places = jax.jit(lambda kinds: first_places(kinds == 0, kinds == 1, 12))


@given(st.sampled_from([12, 32, 33]).flatmap(lambda size: arrays(np.int32, size, elements=st.integers(0, 2))))
def test_first_places_is_a_stable_sort(kinds):
    assert places(kinds).tolist() == np.argsort(kinds, kind="stable")[:12].tolist()


def test_rows_grow_with_the_jobs_and_go_first_to_those_that_need_a_choice(crowded):
    assert [shortlist.length(jobs) for jobs in (5, 30, 60, 4096)] == [5, 12, 24, 1639]
    status = np.array([QUEUED] * 6 + [RUNNING] * 6 + [0, 0] + [REVIEW] * 3 + [QUEUED] * 3, np.int32)
    hopeless, checked = np.arange(20) < 5, np.isin(np.arange(20), [6, 7])
    jobs = crowded[0].jobs.replace(
        status=status, visible=status > 0, checked=checked, work=np.full(20, 9), slack=np.where(hopeless, 2, 30)
    )
    twice = jax.tree.map(lambda *leaves: np.stack(leaves), crowded[0], crowded[0].replace(jobs=jobs))
    index, short, _ = jax.tree.map(lambda leaf: leaf[..., 1], jax.jit(shortlist.of)(twice, None))
    assert index.tolist() == [5, 8, 9, 10, 11, 14, 15, 16, 17, 18, 19, 0]
    assert short.jobs.status.tolist() == status[index].tolist()


def test_probabilities_sum_to_one_over_legal_actions_and_match_the_samples(crowded):
    seen, weights = crowded
    masks = jax.device_get(seen.masks)
    legal = [(0, *at) for at in itertools.product(*map(np.flatnonzero, (masks.allocate, masks.gpu, masks.worker)))]
    legal += [(kind, job, 0, 0) for kind in (1, 2, 3) for job in np.flatnonzero(masks.job[kind])] + [(4, 0, 0, 0)]

    @jax.jit
    def judge(actions):
        distribution = NETWORK.apply(weights, seen)[0]
        return *jax.vmap(distribution.score)(actions), jax.vmap(distribution.sample)(KEYS), distribution.mode()

    log_probs, entropies, samples, mode = jax.device_get(judge(np.int32(legal)))
    chances = np.exp(log_probs)
    assert chances.sum() == pytest.approx(1, abs=1e-5) and (chances == 0).any()
    assert chances @ entropies == pytest.approx(float(-chances @ log_probs), abs=1e-4)
    counts = np.array([(samples == action).all(1).sum() for action in legal])
    assert counts.sum() == len(KEYS)
    np.testing.assert_allclose(counts / len(KEYS), chances, atol=5 * 0.5 / np.sqrt(len(KEYS)))
    assert mode[0] == np.bincount(np.array(legal)[:, 0], chances).argmax() and chances[legal.index(tuple(mode))] > 0


@pytest.mark.parametrize("network", [NETWORK, RecurrentClusterNetwork(8)])
def test_a_whole_batch_gets_what_each_observation_does(crowded, network):
    """Training takes the first way, and a policy the second."""
    jobs = crowded[0].jobs
    seen = jax.vmap(lambda shift: crowded[0].replace(jobs=jobs.replace(memory=jobs.memory + shift)))(jnp.arange(5) * 9)
    weights = opinionated(network, crowded[0])["params"]

    def act(model):
        carry = jax.vmap(lambda one: jax.tree.map(lambda leaf: leaf + 0.3, models.first_carry(network, one)))(seen)
        carry, choice = model.act(weights, model.laid_out(carry), model.features(seen), KEYS[:5])
        return model.by_episode(carry), choice.action, choice.log_prob, choice.value

    together, alone = jax.jit(lambda: (act(models.model_of(network)), act(models.Model(network))))()
    assert len(np.unique(together[3])) == 5
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=2e-3), together, alone)


def test_one_set_of_weights_serves_any_size(crowded):
    env = jaxcluster.make("Trust-v0", num_jobs=60, num_gpus=32, num_workers=10, max_steps=240)
    seen = observation(env, 30)
    actions = jax.jit(jax.vmap(lambda key: NETWORK.apply(crowded[1], seen)[0].sample(key)))(KEYS[:200])
    on_jobs = np.asarray(actions[actions[:, 0] < 4])
    assert np.asarray(seen.masks.job)[on_jobs[:, 0], on_jobs[:, 1]].all() and on_jobs[:, 1].max() >= 30


def test_sentinel_actions_omit_what_they_do_not_use():
    seen = observation(jaxcluster.make("SentinelTask2-v0"), 3)
    weights = jax.tree.map(lambda leaf: leaf / 4, opinionated(NETWORK, seen))
    samples = np.asarray(jax.jit(jax.vmap(lambda key: NETWORK.apply(weights, seen)[0].sample(key)))(KEYS))
    patterns = {(sample[0], *(sample[1:4] >= 0).tolist()) for sample in np.unique(samples, axis=0)}
    assert patterns == {(0, 1, 1, 1), (1, 1, 0, 0), (2, 1, 0, 1), (3, 1, 0, 1), (4, 0, 0, 0)}
    assert not samples[:, 4].any()


def test_gradients_are_finite_when_only_a_tick_is_legal(crowded):
    empty = jax.tree.map(jnp.zeros_like, crowded[0])
    empty = empty.replace(masks=empty.masks.replace(type=jnp.arange(5) == 4))

    def objective(weights):
        distribution, value = NETWORK.apply(weights, empty)
        action = distribution.sample(KEYS[0])
        return sum(distribution.score(action)) + value, (action, distribution.score(action))

    gradient, (action, score) = jax.jit(jax.grad(objective, has_aux=True))(crowded[1])
    assert action[0] == 4 and score == (0, 0)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_it_obeys_masks_that_a_wrapper_has_narrowed(crowded):
    seen, weights = crowded
    only = jnp.arange(20) == seen.masks.allocate.argmax()
    seen = seen.replace(masks=seen.masks.replace(allocate=only, verify=jnp.zeros(20, bool)))
    samples = np.asarray(jax.jit(jax.vmap(lambda key: NETWORK.apply(weights, seen)[0].sample(key)))(KEYS[:2000]))
    assert set(samples[samples[:, 0] == 0, 1]) == {int(only.argmax())} and 3 not in samples[:, 0]
