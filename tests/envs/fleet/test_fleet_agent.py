import jax
import numpy as np
import pytest
from scipy import stats

import jaxcluster
from jaxcluster.agents import Ranking, RankingNetwork, load_policy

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


def test_the_network_acts_in_every_mode():
    with jax.enable_x64():
        env = jaxcluster.make("Fleet-v0", packing=True, faithful=True, dtype="float64")
        seen = jax.eval_shape(env.observation_space.sample, KEY)
        action = jax.eval_shape(lambda seen: RankingNetwork().init_with_output(KEY, seen)[0][0].sample(KEY), seen)
        assert action == jax.eval_shape(env.action_space.sample, KEY)


@pytest.mark.slow
def test_train_gives_an_agent_that_runs_at_any_size(command, tmp_path):
    sizes = "--gpus 2,1 --num-slots 8 --num-jobs 8 --duration-scale 0.01 --num-envs 32 --width 8"
    command(f"train Fleet-v0 {sizes} --steps 30000 --eval-episodes 0 --out {tmp_path}/run")
    config = jaxcluster.agents.runs.RunFolder(tmp_path / "run").read_recipe()["config"]
    assert (config["gae_lambda"], config["num_envs"]) == (0.5, 32)

    agent, env = load_policy(tmp_path / "run", greedy=True), jaxcluster.make("Fleet-v0", gpus="3,3,3,3", num_slots=12)
    assert agent.network == RankingNetwork(8)
    trained, untrained = (
        jaxcluster.evaluate(env, policy, 8, params=env.default_params.replace(arrival_gap=200)).returns
        for policy in (agent, agent.replace(weights=jax.tree.map(np.zeros_like, agent.weights)))
    )
    # With zero weights every priority is the same, and the oldest job comes first.
    assert trained.mean() > 0.9 * untrained.mean()
