import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.envs.placement import nodes
from jaxcluster.envs.placement.flat import flat_action
from tests.envs.placement.plain_placement import PlainFgd

ENV = jaxcluster.make("Placement-v0", num_nodes=12)
HARSH, KEY = ENV.presets["harsh"], jax.random.key(3)
step = jax.jit(ENV.step)


@pytest.fixture(scope="module")
def played():
    """Each baseline's episode, cut at its end."""
    play = jax.jit(lambda policy: jaxcluster.rollout(ENV, policy, KEY, HARSH))
    episodes = {name: jax.device_get(play(policy)) for name, policy in lineup(ENV.baselines).items()}
    return {
        name: jax.tree.map(lambda leaf, whole=whole: leaf[: whole.terminated.argmax() + 1], whole)
        for name, whole in episodes.items()
    }


def at(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def test_every_baseline_places_each_pod_that_fits_and_nothing_is_overbooked(played):
    for name, episode in played.items():
        seen, info = episode.observation, episode.info
        pod, cluster = at(seen.pod, np.s_[:, None]), seen.nodes
        with_share = (cluster.gpus >= pod.share[..., None]).sum(1)
        fits = (pod.cpu <= cluster.cpu) & (pod.memory <= cluster.memory) & (with_share >= pod.gpus)
        np.testing.assert_array_equal(seen.node_mask, fits & (pod.models >> cluster.model & 1 == 1), name)
        np.testing.assert_array_equal(seen.node_mask, seen.gpu_mask.any(1))
        np.testing.assert_array_equal(info["node"] >= 0, seen.node_mask.any(1))
        assert 0 < (info["node"] < 0).sum() < len(episode.reward) and not info["illegal_action"].any()
        assert min(cluster.gpus.min(), cluster.cpu.min(), cluster.memory.min()) >= 0
        np.testing.assert_array_equal(cluster.free, cluster.gpus.sum(1))
        np.testing.assert_allclose(-np.diff(cluster.free.sum(1)), 1000 * episode.reward[:-1], rtol=1e-6)
        assert 1.25 < info["arrived"].sum() / cluster.free[0].sum() < 1.45
        np.testing.assert_array_equal(info["arrived"], played["fgd"].info["arrived"])


def test_fgd_chooses_as_the_plain_simulator_does(played):
    episode = played["fgd"]
    plain = PlainFgd(at(episode.observation, 0))
    requests = np.stack(jax.tree.leaves(episode.observation.pod), axis=1).tolist()
    np.testing.assert_array_equal([plain.place(*request) for request in requests], episode.info["node"])


def test_fgd_may_begin_in_the_middle_of_an_episode_and_its_memory_may_outlast_one(played):
    fgd, episode = ENV.baselines["fgd"], played["fgd"]
    afresh = jax.jit(jax.vmap(lambda seen: fgd.act(KEY, fgd.init(seen), seen)[1]))
    decided = episode.info["node"] >= 0
    np.testing.assert_array_equal(afresh(episode.observation)[decided], episode.action[decided])

    endless = jaxcluster.wrappers.AutoReset(ENV)
    several = jax.jit(lambda: jaxcluster.rollout(endless, fgd, KEY, HARSH, 3 * len(decided)))()
    later = at(several, np.s_[-len(decided) :])
    decided = later.info["node"] >= 0
    assert several.terminated.sum() >= 2
    np.testing.assert_array_equal(afresh(later.observation)[decided], later.action[decided])


def test_an_illegal_action_takes_the_first_node_that_fits_and_a_legal_one_its_own_gpu():
    state, timestep = jax.jit(ENV.reset)(KEY, HARSH)
    while not timestep.observation.pod.shares:
        state, timestep = step(KEY, state, jnp.array([0, 0]), HARSH)
    seen = jax.device_get(timestep.observation)
    gpu, node = np.argwhere(seen.gpu_mask)[-1]
    small = np.argmax(seen.node_mask & (seen.nodes.size < 8))
    after, result = step(KEY, state, jnp.array([node, gpu]), HARSH)
    assert np.argwhere(after.nodes.gpus != seen.nodes.gpus).tolist() == [[gpu, node]]
    assert not result.info["illegal_action"] and result.reward == np.float32(seen.pod.share) / 1000
    for action in ([-1, 0], [12, 0], [node, 8], [node, -1], [small, 7]):
        info = step(KEY, state, jnp.array(action), HARSH)[1].info
        assert info["illegal_action"] and info["node"] == seen.node_mask.argmax()

    flat = flat_action(ENV)
    legal = [flat.decode(number)[::-1].tolist() for number in np.flatnonzero(flat.mask(seen))[::5]]
    assert all(seen.gpu_mask[tuple(pair)] for pair in legal) and flat.mask(seen).sum() == seen.gpu_mask.sum()


@pytest.mark.parametrize("size", [1, 7])
def test_the_order_of_the_nodes_is_a_uniform_permutation(size):
    orders = jax.jit(jax.vmap(lambda key: nodes.shuffled(key, jnp.arange(size))))(jax.random.split(KEY, 8192))
    assert (np.sort(orders, axis=1) == np.arange(size)).all()
    pairs = np.unique(orders[:, :2], axis=0, return_counts=True)[1]
    assert len(pairs) == max(size * (size - 1), 1) and np.ptp(pairs) < 0.5 * pairs.mean()


def test_the_parameters_set_the_generated_mix():
    def fractions(key):
        workload = ENV.reset(key, HARSH.replace(variety=0))[0].workload
        counts, pods = jnp.diff(workload.totals, prepend=0), workload.pods
        given = [(pods.gpus == 0, True), (pods.shares, pods.gpus > 0), (pods.gpus > 1, pods.share == 1000)]
        given.append((pods.models < 2**30, pods.gpus > 0))
        return jnp.stack([(counts * part).sum() / (counts * whole).sum() for part, whole in given])

    found = jax.jit(jax.vmap(fractions))(jax.random.split(KEY, 256)).mean(0)
    wanted = HARSH.cpu_only_share, HARSH.sharing_share, HARSH.multi_gpu_share, HARSH.constrained_share
    np.testing.assert_allclose(found, wanted, atol=0.03)


def test_least_waste_allocates_more_than_fgd():
    env = jaxcluster.make("Placement-v0", num_nodes=32)
    pair = lineup({name: env.baselines[name] for name in ("least_waste", "fgd")})
    ours, theirs = (jaxcluster.evaluate(env, policy, 16).metrics["allocation_rate"] for policy in pair.values())
    assert (ours - theirs).mean() > 0.01
