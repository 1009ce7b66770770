import itertools
import json

import jax
import numpy as np
import pytest
from scipy import stats

import jaxcluster
from jaxcluster.agents import Ranking, RankingNetwork, TrainConfig, load_policy
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.families.fleet import Assignment, AssignmentNetwork
from jaxcluster.envs.fleet.assignment import assign

KEY = jax.random.key(0)


def test_the_distribution_scores_only_what_can_run():
    space = jaxcluster.make("Fleet-v0", num_slots=5, gpus="2,1", packing=True).observation_space
    seen = jax.tree.map(lambda box: np.ones(box.shape, box.dtype), space.spaces)
    speeds = np.array([[1, 0, 1, 1, 0], [1, 1, 0, 1, 0]], np.float32)
    beside = np.zeros((2, 5, 5), np.float32)
    beside[0, 0, 2] = beside[0, 2, 0] = 1
    seen = seen.replace(
        jobs=seen.jobs.replace(throughputs=speeds, pair_throughputs=beside, gang=np.array([1, 1, 1, 2, 0]))
    )
    means = np.arange(10, dtype=np.float32).reshape(2, 5)

    @jax.jit
    @jax.vmap
    def draw(key):
        ranking = Ranking(seen, means, 3 + 0 * beside, np.log(np.float32(0.5)))
        action = ranking.sample(key)
        return action, ranking.score(action)

    actions, (log_probs, entropies) = jax.device_get(draw(jax.random.split(KEY, 2000)))
    noise = np.c_[(actions.priority - means)[:, [0, 0, 1, 1], [0, 2, 0, 1]], actions.pair_priority[:, 0, 0, 2] - 3]
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.5).cdf).pvalue > 0.001
    np.testing.assert_allclose(log_probs, stats.norm(0, 0.5).logpdf(noise).sum(1), rtol=1e-4)
    assert entropies[0] == pytest.approx(stats.norm(0, 0.5).entropy())


def test_a_plan_fits_the_cluster_and_is_nearly_the_best():
    rng, jobs = np.random.default_rng(0), 6
    worth = np.float32(rng.random((200, 3, jobs)) * (rng.random((200, 3, jobs)) < 0.9))
    gang, free = np.int32(rng.choice([1, 1, 2, 4], (200, jobs))), np.int32(rng.integers(0, 5, (200, 3)))
    plans = np.asarray(jax.vmap(assign)(worth, gang, free))[:, None] == np.arange(3)[:, None]
    assert ((plans * gang[:, None]).sum(2) <= free).all() and (worth[plans] > 0).all()
    every = np.array(list(itertools.product(range(-1, 3), repeat=jobs)))[:, None] == np.arange(3)[:, None]
    fits = (np.einsum("ptj,ej->ept", every, gang) <= free[:, None]).all(2)
    best = (np.einsum("ptj,etj->ep", every, worth) * fits).max(1)
    assert (plans * worth).sum() > 0.99 * best.sum()


def test_an_assignment_scores_one_draw_for_each_job_that_can_run():
    space = jaxcluster.make("Fleet-v0", num_slots=3, gpus="1,1").observation_space
    seen = jax.tree.map(lambda box: np.ones(box.shape, box.dtype), space.spaces)
    seen, means = seen.replace(jobs=seen.jobs.replace(gang=np.int32([1, 1, 2]))), np.float32([0, 0.5, 9])

    @jax.jit
    def draw():
        assignment = Assignment(seen, np.float32([[0.9, 0.1, 1], [1, 1, 1]]), means, np.log(np.float32(0.1)))
        return (action := assignment.sample(KEY)), assignment.score(action)[0]

    action, log_prob = jax.device_get(draw())
    assert action.eligible.tolist() == [[True, False, False], [False, True, False]]
    assert log_prob == pytest.approx(stats.norm(means, 0.1).logpdf(action.priority[0])[:2].sum(), rel=1e-4)


def test_packing_and_older_runs_get_the_network_that_ranks():
    plain, packing, config = (
        jaxcluster.make("Fleet-v0"),
        jaxcluster.make("Fleet-v0", packing=True),
        TrainConfig(width=5),
    )
    assert default_network(plain, config) == AssignmentNetwork(5)
    assert default_network(packing, config) == default_network(plain, config, older=True) == RankingNetwork(5)


@pytest.mark.parametrize("network", [AssignmentNetwork(), RankingNetwork()])
def test_the_network_acts_in_every_mode(network):
    with jax.enable_x64():
        env = jaxcluster.make("Fleet-v0", packing=True, faithful=True, dtype="float64")
        seen = jax.eval_shape(env.observation_space.sample, KEY)
        action = jax.eval_shape(lambda seen: network.init_with_output(KEY, seen)[0][0].sample(KEY), seen)
        assert action == jax.eval_shape(env.action_space.sample, KEY)


@pytest.mark.slow
def test_an_agent_learns_to_use_the_fast_type_and_runs_at_any_size(command, tmp_path):
    sizes = "--gpus 1,1 --num-slots 2 --num-jobs 2 --arrival-gap 1e5 --duration-scale 0.01 --num-envs 32 --width 8"
    command(f"train Fleet-v0 {sizes} --packing true --steps 40000 --seed 7 --eval-episodes 0 --out {tmp_path}/run")
    config = json.loads((tmp_path / "run" / "config.json").read_text())["config"]
    assert (config["gae_lambda"], config["num_envs"]) == (0.5, 32)

    space = jaxcluster.make("Fleet-v0", gpus="1,1,1", num_jobs=9, num_slots=9).observation_space
    seen = jax.tree.map(lambda box: np.ones(box.shape, box.dtype), space.spaces)
    active, speeds = np.arange(9) == 0, np.repeat(np.float32([[1], [2], [6]]), 9, axis=1)
    jobs = seen.jobs.replace(active=active, gang=np.int32(active), throughputs=speeds, steps=8000 * seen.jobs.steps)
    seen = seen.replace(jobs=jobs.replace(ledger=0 * jobs.ledger), round_seconds=np.int32(360), waiting=np.int32(0))
    agent = load_policy(tmp_path / "run")
    draw = jax.jit(jax.vmap(lambda key: agent.act(key, (), seen)[1].priority[:, 0].argmax()))
    assert (draw(jax.random.split(KEY, 200)) == 2).mean() > 0.7  # a third, before training
