import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import GraphNetwork, TrainConfig, ppo
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.families.dag import StageAndCount, StageNetwork
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.networks import MlpNetwork
from jaxcluster.envs.dag import advice
from tests.probes import Probe

EXECUTORS, SLOTS, STAGES = 6, 3, 18
ENV = jaxcluster.make("Dag-v0", num_executors=EXECUTORS, num_jobs=SLOTS)
NETWORK = GraphNetwork(12)
ACTIONS = np.array([(job, stage, n) for job in range(SLOTS) for stage in range(STAGES) for n in range(1, 7)], np.int32)


@pytest.fixture(scope="module")
def seen():
    """Observations from the course of an episode, with a choice to make in each."""
    play = jax.jit(lambda key: jaxcluster.rollout(ENV, ENV.baselines["random"], key, steps=24).observation)
    observations = jax.device_get(play(jax.random.key(3)))
    asked = observations.stages.schedulable.any((1, 2)) & (observations.offered > 0)
    assert asked.sum() > 12 and observations.offered[asked].max() > 1
    return jax.tree.map(lambda leaf: leaf[asked], observations)


def drawn_weights(network, seen):
    """Of a size at which every input matters."""
    shapes = jax.eval_shape(network.init, jax.random.key(0), jax.tree.map(lambda leaf: leaf[0], seen))
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.35, leaf.shape).astype(np.float32), shapes)


@pytest.fixture(scope="module")
def weights(seen):
    return drawn_weights(NETWORK, seen)


@jax.jit
def outputs(weights, seen):
    def one(observation):
        distribution, value = NETWORK.apply(weights, observation)
        log_probs, entropies = jax.vmap(distribution.score)(ACTIONS)
        return jnp.exp(log_probs).reshape(SLOTS, STAGES, EXECUTORS), entropies[0], value

    return jax.vmap(one)(seen)


def with_edges(seen, edges):
    words = (edges.astype(np.int32) << np.arange(edges.shape[-1], dtype=np.int32)).sum(-1, np.int32, keepdims=True)
    return seen.replace(stages=seen.stages.replace(parents=words))


def test_relabelling_permutes_the_output(weights, seen):
    stages, jobs = np.random.default_rng(1).permutation(STAGES), np.array([2, 0, 1])
    edges = np.asarray(seen.edges)[:, jobs][:, :, stages][..., stages]
    relabelled = seen.replace(
        jobs=jax.tree.map(lambda leaf: leaf[:, jobs], seen.jobs),
        stages=jax.tree.map(
            lambda leaf: leaf[:, jobs][:, :, stages] if leaf.ndim == 3 else leaf,
            seen.stages,
        ),
    )
    (before, *scalars), (after, *again) = outputs(weights, seen), outputs(weights, with_edges(relabelled, edges))
    np.testing.assert_allclose(after, before[:, jobs][:, :, stages], atol=1e-5)
    np.testing.assert_allclose(again, scalars, atol=1e-4)
    assert np.abs(outputs(weights, with_edges(seen, np.zeros_like(edges)))[0] - before).max() > 1e-2


def test_padding_changes_nothing(weights, seen):
    def padded(leaf):
        return np.pad(leaf, [(0, 0), (0, 2), (0, 5), (0, 0)][: leaf.ndim])

    larger = seen.replace(jobs=jax.tree.map(padded, seen.jobs), stages=jax.tree.map(padded, seen.stages))
    absent = larger.stages.unstarted + larger.stages.running == 0
    garbage = {
        "path": np.where(absent, 77, larger.stages.path),
        "parents": np.where(absent[..., None], 5, larger.stages.parents),
    }
    larger = larger.replace(stages=larger.stages.replace(**garbage))
    for ours, theirs in zip(outputs(weights, larger), outputs(weights, seen), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_an_illegal_action_has_no_probability(weights, seen):
    probabilities, entropy, _ = jax.device_get(outputs(weights, seen))
    most = np.minimum(seen.stages.demand, seen.offered[:, None, None])
    legal = seen.stages.schedulable[..., None] & (np.arange(1, 7) <= most[..., None])
    assert not probabilities[~legal].any() and ((entropy > 0) & (entropy < 1)).all()
    np.testing.assert_allclose(probabilities.sum((1, 2, 3)), 1, atol=1e-5)

    first = jax.tree.map(lambda leaf: leaf[0], seen)
    sample = jax.jit(jax.vmap(lambda key: NETWORK.apply(weights, first)[0].sample(key)))
    job, stage, count = np.asarray(sample(jax.random.split(jax.random.key(0), 8000))).T
    shares = np.bincount((job * STAGES + stage) * EXECUTORS + count - 1, minlength=len(ACTIONS)) / 8000
    np.testing.assert_allclose(shares, probabilities[0].ravel(), atol=0.02)
    assert legal[0].ravel()[shares > 0].all()


def test_counts_are_drawn_as_they_are_scored(seen):
    first = jax.tree.map(lambda leaf: leaf[0], seen)
    logits, log_counts = np.random.default_rng(2).normal(1, 0.6, (2, SLOTS, STAGES)).astype(np.float32)
    most = np.minimum(first.stages.demand, first.offered)
    legal = (first.stages.schedulable[..., None] & (np.arange(1, 7) <= most[..., None])).ravel()

    @jax.jit
    def drawn_and_scored(keys):
        choice = StageAndCount(first, logits, log_counts, np.float32(0.3))
        return jax.vmap(choice.sample)(keys).T, jnp.exp(jax.vmap(choice.score)(ACTIONS[legal])[0])

    (job, stage, count), probabilities = jax.device_get(drawn_and_scored(jax.random.split(jax.random.key(0), 20000)))
    shares = np.bincount((job * STAGES + stage) * EXECUTORS + count - 1, minlength=len(ACTIONS)) / 20000
    assert probabilities.sum() == pytest.approx(1, abs=1e-5) and not shares[~legal].any()
    np.testing.assert_allclose(shares[legal], probabilities, atol=0.008)


def test_a_stages_depth_is_its_longest_way_to_the_end():
    parents = np.zeros((1, 40, 2), np.int32)
    for child, parent in [(1, 0), (39, 0), (33, 1), (39, 33), (39, 31)]:
        parents[0, child, parent // 32] |= np.uint32(1 << parent % 32).view(np.int32)
    found = {stage: depth for stage, depth in enumerate(advice.depths(jnp.asarray(parents))[0].tolist()) if depth}
    assert found == {0: 3, 1: 2, 31: 1, 33: 1}


def test_an_older_run_keeps_the_graph_network():
    networks = [default_network(ENV, TrainConfig(width=12), older) for older in (False, True)]
    assert networks == [StageNetwork(12), NETWORK]


@pytest.mark.parametrize("network", [NETWORK, StageNetwork(4)])
def test_with_nothing_to_choose_the_gradient_is_finite(network, seen):
    nothing = jax.tree.map(lambda leaf: np.zeros_like(leaf[0]), seen)
    weights = drawn_weights(network, seen)

    def total(weights):
        distribution, value = network.apply(weights, nothing)
        return sum(distribution.score(action := distribution.mode())) + value, action

    gradient, action = jax.jit(jax.grad(total, has_aux=True))(weights)
    assert action[0] == -1 and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_the_baseline_from_peers_against_numbers_worked_by_hand():
    """Two peers. The first ends at time 4, and a new episode follows; the second goes on. Then two that differ."""
    elapsed = np.array([[2, 1, 1, 1], [2, 4, 1, 1], [9, 1, 1, 1]], np.float32)
    returns = np.array([[-8, -10, 1, 3], [-2, -9, 1, 3], [-99, -1, 1, 3]], np.float32)
    done, zeros = np.arange(12).reshape(3, 4) == 4, np.zeros((3, 4), np.float32)
    steps = ppo.Experience(None, None, None, None, None, elapsed, done, zeros)
    advantage, holds = ppo.against_peers(steps, returns, 2)
    assert np.argwhere(~holds).tolist() == [[2, 0]]
    np.testing.assert_allclose(advantage[:2, 0], [-8 + 9, -2 + (2 + 7) / 2])
    np.testing.assert_allclose(advantage[:, 1], [-10 + 9, -9 + (5 + 9) / 2, -1 + (0 + 1) / 2])
    np.testing.assert_allclose(advantage[:, 2:], [[-1, 1]] * 3)


def test_peers_share_their_start_and_cut_episodes_grow():
    config = TrainConfig(num_envs=256, rollout_length=8, shared_episodes=4, growing_episodes=True)
    config, env = config.replace(first_horizon=2, last_horizon=50), Probe("match", max_steps=1000)
    rollouts = []

    class Watched(Learner):
        def collect(self, *arguments):
            rollouts.append(super().collect(*arguments))
            return rollouts[-1]

    learner = Watched(env, MlpNetwork((2,), None, 4))

    @jax.jit
    def update(number):
        state = learner.init(0, env.default_params, config).replace(update=number)
        return learner.update(state, env.default_params, config, 10)[1].finished, rollouts[-1][1]

    for number, horizon in ((0, 2), (9, 50)):
        finished, (inputs, _, steps) = jax.device_get(update(np.int32(number)))
        assert steps.done.mean() == pytest.approx(1 - np.exp(-1 / horizon), rel=0.3) and finished == 0
        assert steps.bootstrap_value[steps.done].any() and not steps.bootstrap_value[~steps.done].any()
        coins = inputs.features[0, :, 0].reshape(-1, 4)
        assert (coins == coins[:, :1]).all() and len(np.unique(coins)) == 2
