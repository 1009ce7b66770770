import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.lineup import lineup
from jaxcluster.core.settings import Params, param
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag import executors
from jaxcluster.envs.dag.types import DOWN, MOVING, NO_JOB, NO_SOURCE, RUNNING
from jaxcluster.workloads import load_dags
from jaxcluster.workloads.dags.synthetic import synthetic_dags

SIZES = {"num_executors": 7, "num_jobs": 6, "initial_jobs": 2, "num_slots": 3}
ENV = jaxcluster.make("Dag-v0", **SIZES)
EPISODES = 20  # more than a CPU ticks together


class Always(Params, jaxcluster.Policy):
    job: int = param(-1)

    def act(self, key, memory, observation):
        return memory, jnp.array([self.job, 0, 7])


POLICIES = lineup({**ENV.baselines, "idle": Always(), "illegal": Always(job=9)})


@jax.jit
def play(policy, params):
    def episode(key):
        def step(now, key):
            return (ENV.step(key, now[0], policy.act(key, policy.init(None), now[1].observation)[1], params),) * 2

        return jax.lax.scan(step, ENV.reset(key, params), jax.random.split(key, ENV.max_steps))[1]

    states, timesteps = jax.vmap(episode)(jax.random.split(jax.random.key(0), EPISODES))
    return states, timesteps, jax.vmap(ENV.metrics)(jax.tree.map(lambda leaf: leaf[:, -1], states))


@functools.cache
def played(name, **changes):
    return jax.device_get(play(POLICIES[name], ENV.default_params.replace(**changes)))


def test_a_chain_worked_by_hand(tmp_path):
    """Two executors move for 2 s, and each warms up for 1 s. Then come 3 tasks of 4 s, and 2 of 5 s."""
    stages = [{"name": "b", "tasks": 2, "duration": 5, "parents": ["a"]}, {"name": "a", "tasks": 3, "duration": 4}]
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": [{"arrival": 10, "stages": stages}]}))
    env = jaxcluster.make("Dag-v0", trace=tmp_path / "jobs.json", num_executors=2)
    result = jaxcluster.evaluate(env, env.baselines["fifo"], 1)
    # The executor that finds no third task idles in the job's pool, and so must warm up again.
    assert result.metrics["average_jct"][0] == 2 + 1 + 4 + 4 + 1 + 5
    assert result.returns[0] == pytest.approx(-0.17) and result.metrics["tasks"][0] == 5


@pytest.mark.optimized
@pytest.mark.parametrize("name", ["random", "fair", "sjf_cp"])
def test_under_faults_every_task_is_done_once_and_the_counts_add_up(name):
    states, timesteps, metrics = played(name, fault_multiplier=30, straggler_probability=0.3)
    assert timesteps.terminated[:, -1].all() and not timesteps.info["illegal_action"].any()
    assert not metrics["unfinished_jobs"].any() and metrics["lost_tasks"].sum() > EPISODES
    np.testing.assert_array_equal(metrics["tasks"], synthetic_dags().tasks[states.jobs.kind[:, 0]].sum((1, 2)))
    np.testing.assert_array_equal(states.cluster.draws[:, -1], metrics["tasks"] + metrics["lost_tasks"])
    np.testing.assert_allclose(timesteps.reward.sum(1), -metrics["average_jct"] * 6 / 100, rtol=1e-4)

    post, queues = states.cluster.executors.post, states.cluster.queues
    committed = np.where((queues.source != NO_SOURCE) & (queues.entry.job != NO_JOB), queues.entry.count, 0).sum(2)
    moving = ((post.status == MOVING) & (post.job != NO_JOB)).sum(2)
    inbound = np.where(np.repeat(states.cluster.number >= 0, 18, 2), states.cluster.tasks.inbound, 0).sum(2)
    np.testing.assert_array_equal(inbound, committed + moving)
    np.testing.assert_array_equal(timesteps.observation.stages.running.sum((2, 3)), (post.status == RUNNING).sum(2))
    assert (states.cluster.executors.end[post.status == DOWN] == NEVER).all() and timesteps.observation.up.min() < 6


@pytest.mark.optimized
def test_a_job_that_finds_no_slot_waits_and_is_counted():
    _, timesteps, metrics = played("fair", arrival_gap=0)
    assert (metrics["delayed_jobs"] == 3).all() and timesteps.observation.waiting[:, -1].max() == 0
    assert timesteps.observation.waiting.max() == 4  # arrivals are admitted one a step
    np.testing.assert_allclose(timesteps.reward.sum(1), -metrics["average_jct"] * 6 / 100, rtol=1e-4)
    assert not played("fair", arrival_gap=86400)[2]["delayed_jobs"].any()


@pytest.mark.optimized
@pytest.mark.parametrize("name", ["idle", "illegal"])
def test_a_stall_is_reported_and_does_not_pay(name):
    _, timesteps, metrics = played(name)
    assert metrics["stall_rate"].all() and (metrics["unfinished_jobs"] == 6).all()
    assert timesteps.info["illegal_action"].any() == (name == "illegal")
    assert (timesteps.reward.sum(1) < played("random")[1].reward.sum(1)).all()


@pytest.mark.optimized
def test_each_trouble_slows_jobs_and_lowers_its_dials_signal():
    def figures(**changes):
        states, _, metrics = played("fair", arrival_gap=200, **changes)
        prompt, jobs = jax.vmap(ENV.dials[0].signal)(jax.tree.map(lambda leaf: leaf[:, -1], states))
        return metrics["average_jct"].mean(), prompt.sum() / jobs.sum()

    calm = figures()
    for trouble in (figures(fault_multiplier=50), figures(straggler_probability=0.5)):
        assert trouble[0] > 1.1 * calm[0] and trouble[1] < calm[1] - 0.05


@pytest.mark.optimized
def test_the_bound_on_a_step_and_the_batch_change_no_result():
    env, params = jaxcluster.make("Dag-v0", ticks=1, **SIZES), ENV.default_params.replace(fault_multiplier=30)

    def last_state(key):
        def step(now):
            return env.step(key, now[0], env.baselines["fair"].act(key, (), now[1].observation)[1], params)

        return jax.lax.while_loop(lambda now: ~now[1].done, step, env.reset(key, params))[0]

    alone = jax.jit(lambda keys: jax.lax.map(last_state, keys))(jax.random.split(jax.random.key(0), EPISODES))
    together = played("fair", fault_multiplier=30)[0]
    np.testing.assert_array_equal(alone.jobs.completion, together.jobs.completion[:, -1])
    assert (alone.t > 4 * together.t[:, -1]).all()


@pytest.mark.optimized
def test_the_mask_is_true_exactly_where_the_step_accepts():
    states, timesteps, _ = played("random")
    states, seen = jax.tree.map(lambda leaf: leaf[timesteps.decision][::97], (states, timesteps.observation))
    actions = np.array([(job, stage, 2) for job in (-2, 0, 1, 2, 3) for stage in range(-1, 19)], np.int32)

    def attempt(state, action):
        return ENV.step(jax.random.key(0), state, action, ENV.default_params)[1].info

    info = jax.jit(jax.vmap(jax.vmap(attempt, (None, 0)), (0, None)))(states, actions)
    legal = np.pad(seen.stages.schedulable, [(0, 0), (1, 1), (1, 1)])
    np.testing.assert_array_equal(~info["illegal_action"].reshape(legal.shape), legal)
    granted = np.minimum(seen.stages.demand, np.minimum(seen.offered, 2)[:, None, None])
    np.testing.assert_array_equal(info["granted"].reshape(legal.shape)[legal], granted[seen.stages.schedulable])


def test_between_two_levels_the_farther_is_the_likelier():
    draws = np.arange(4096)
    for peers, shares in {1: [1], 7: [0.4, 0.6], 10: [0, 1], 11: [0, 0.1, 0.9], 19: [0, 0.9, 0.1]}.items():
        assert np.bincount((executors._LEVELS[peers] + draws) >> 12) / 4096 == pytest.approx(shares, abs=1e-3)


def test_more_than_32_stages(tmp_path):
    stages = [{"tasks": 1, "duration": 1, "parents": [i - 1] * (i > 0)} for i in range(40)]
    (tmp_path / "chain.json").write_text(json.dumps([{"stages": stages}]))
    env = jaxcluster.make("Dag-v0", trace=load_dags(tmp_path / "chain.json"), num_jobs=1)
    seen = jax.jit(env.reset)(jax.random.key(0), env.default_params)[1].observation
    np.testing.assert_array_equal(seen.edges[0], np.eye(40, k=-1, dtype=bool))
    assert np.flatnonzero(seen.stages.schedulable).tolist() == [0] and seen.stages.path[0, 0] == 40


def test_generated_jobs_are_shaped_like_tpc_h():
    dags = synthetic_dags()
    stages, work = (dags.tasks > 0).sum(1), (dags.tasks * dags.mean).sum(1) / 1000
    assert (stages.min(), stages.max()) == (2, 18) and stages.mean() == pytest.approx(9.2, rel=0.1)
    assert (dags.tasks.sum(1).mean(), np.median(work), work.mean()) == pytest.approx((1155, 500, 889), rel=0.15)
    assert (((dags.tasks > 0) & ~dags.edges.any(2)).sum(1) == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial_jobs": 21}, "at most 20"),
        ({"num_executors": 2000}, "between 1 and 1,024"),
        ({"num_jobs": 1.5}, "whole number"),
        ({"trace": synthetic_dags().sequence([0], [5]), "num_jobs": 2}, "arrivals of 1"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(UsageError, match=message):
        jaxcluster.make("Dag-v0", **options)


def test_an_empty_path_does_not_stand_for_generated_jobs():
    with pytest.raises(UsageError, match="cannot read the DAG file"):
        jaxcluster.make("Dag-v0", trace="")


def test_the_average_leaves_out_jobs_that_have_not_arrived():
    env = jaxcluster.make("Dag-v0", num_executors=2, num_jobs=4, initial_jobs=1)

    @jax.jit
    def after_a_second():
        state, _ = env.reset(jax.random.key(0), env.default_params.replace(arrival_gap=86400))
        return env.metrics(state.replace(cluster=state.cluster.replace(now=jnp.int32(1000))))

    assert after_a_second()["average_jct"] == 1
