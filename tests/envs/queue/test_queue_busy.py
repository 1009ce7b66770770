"""A busy start, a cooldown and the objective `long_wait`."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import episode_key
from jaxcluster.core.trajectory import begin
from jaxcluster.envs.queue import generator
from tests.envs.queue import plain_queue
from tests.envs.queue.cases import awkward_trace

JOBS, COOLDOWN, EPISODES, HOUR = 24, 6, 8, 3600
SECONDS = awkward_trace(500, seed=0, gap=35)
TRACE = dataclasses.replace(SECONDS, **{name: 120 * getattr(SECONDS, name) for name in ("submit", "duration", "limit")})
OPTIONS = {"busy_start": True, "cooldown_jobs": COOLDOWN, "objective": "long_wait", "num_jobs": JOBS}
ENV = jaxcluster.make("Queue-v0", trace=TRACE, gpus=8, window=3, gpus_per_node=2, max_steps=70, **OPTIONS)
EASY = ENV.baselines["easy"]


def plain_episode(first):
    """The jobs that run at the start, and the episode's own."""
    columns = TRACE.submit - TRACE.submit[first], TRACE.duration, TRACE.limit, 1000 * TRACE.size, TRACE.user
    jobs, earlier = [plain_queue.Job(*row) for row in zip(*columns, strict=True)], []
    for job in jobs[first - JOBS : first]:
        if job.submit + job.duration > 0:
            if job.size + sum(other.size for other in earlier) > 8000:
                break
            left = {"duration": job.submit + job.duration, "estimate": max(job.submit + job.estimate, 1)}
            earlier.append(job._replace(submit=0, **left))
    return earlier, jobs[first : first + JOBS]


def test_only_the_jobs_between_the_busy_start_and_the_cooldown_count():
    result, seen = jaxcluster.evaluate(ENV, EASY, EPISODES).columns(), {"earlier": 0, "overdue": 0}
    for episode in range(EPISODES):
        earlier, own = plain_episode(300 + episode * JOBS)
        starts = np.array(plain_queue.easy(earlier + own, 8000))
        submit, duration, _, size = np.array([job[:4] for job in earlier + own]).T
        wait, length = (column[len(earlier) : -COOLDOWN] for column in (starts - submit, duration))
        used = size @ (np.minimum(starts + duration, submit[-1]) - np.minimum(starts, submit[-1]))
        expected = {
            "return": -(wait + np.maximum(wait - 6 * HOUR, 0)).mean() / HOUR,
            "wait": wait.mean(),
            "longest_wait": wait.max(),
            "bounded_slowdown": (1 + wait / length).mean(),
            "utilization_rate": used / (8000 * submit[-1]),
            "unfinished_jobs": 0,
        }
        assert {name: result[name][episode] for name in expected} == pytest.approx(expected, rel=1e-5)
        seen = {"earlier": seen["earlier"] + len(earlier), "overdue": seen["overdue"] + (wait > 6 * HOUR).sum()}
    assert min(seen.values()) > EPISODES


def test_the_costs_of_the_steps_add_up_to_the_scores_with_faults_and_when_cut_off():
    params = ENV.default_params.replace(fault_multiplier=60, restart_cost=70)

    @jax.jit
    @jax.vmap
    def costs(index):
        def step(state, _):
            state, timestep = ENV.step(key, state, EASY.act(key, (), state)[1], params)
            return state, timestep.info

        key = episode_key(0, index)
        first = begin(ENV, EASY, key, ENV.evaluation_params(params, index)).state
        return jax.tree.map(lambda steps: steps.sum(), jax.lax.scan(step, first, length=ENV.max_steps)[1])

    summed, result = costs(np.arange(EPISODES, dtype=np.int32)), jaxcluster.evaluate(ENV, EASY, EPISODES, 0, params)
    assert 0 < np.count_nonzero(result.metrics["unfinished_jobs"]) < EPISODES < result.metrics["restarts"].sum()
    np.testing.assert_allclose(summed["long_wait_cost"], -result.returns, rtol=1e-4)
    np.testing.assert_allclose(summed["wait_cost"], result.metrics["wait"] / HOUR, rtol=1e-4)
    np.testing.assert_allclose(summed["slowdown_cost"], result.metrics["bounded_slowdown"], rtol=1e-4)


def test_a_generated_start_is_like_an_instant_of_a_long_stream():
    total, load = 40_000_000, 0.5
    drawn = jax.jit(generator.still_running, static_argnums=(1, 2))(jax.random.key(0), 10_000, total, load, 0)
    left, size = np.asarray(drawn.duration)[drawn.size > 0], np.asarray(drawn.size, float)
    assert size.sum() / total == pytest.approx(load, rel=0.05)
    whole = np.exp(np.random.default_rng(0).normal(6.85, 2.18, 1_000_000))
    for seconds in (HOUR, 24 * HOUR, 240 * HOUR):
        assert (left < seconds).mean() == pytest.approx(np.minimum(whole, seconds).sum() / whole.sum(), abs=0.03)


def test_a_cooldown_must_leave_a_job_to_score():
    with pytest.raises(UsageError, match=r"cooldown_jobs \(256\) must be below num_jobs \(256\)"):
        jaxcluster.make("Queue-v0", cooldown_jobs=256)
