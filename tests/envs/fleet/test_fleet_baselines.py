import functools

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.keys import fold_in
from jaxcluster.envs.fleet import baselines
from jaxcluster.workloads import GavelTrace, Throughputs

KEY = jax.random.key(0)
ROUNDS = 240


@pytest.fixture(scope="module")
def env():
    """Three jobs that outlast the episode, on one slow GPU and one fast one. Only the first two can share."""
    alone, paired = np.array([[1.0, 1, 1], [4, 2, 1.25]]), np.zeros((2, 3, 3))
    paired[1, 0, 1], paired[1, 1, 0] = 3.6, 1.8
    table = Throughputs(("slow", "fast"), list("abc"), [1] * 3, alone, paired)
    trace = GavelTrace(list("abc"), [10**7] * 3, [1] * 3, [1] * 3, [0] * 3)
    return jaxcluster.make(
        "Fleet-v0", gpus="slow=1,fast=1", throughputs=table, trace=trace, packing=True, max_steps=ROUNDS + 1
    )


# Compiled apart, so that all the policies share one environment's code.
reset = jax.jit(lambda env, params: env.reset(KEY, params), static_argnums=0)
step = jax.jit(lambda env, state, action, params: env.step(KEY, state, action, params), static_argnums=0)
init = jax.jit(lambda policy, seen: policy.init(seen))
act = jax.jit(lambda policy, t, memory, seen: policy.act(fold_in(KEY, t), memory, seen))


@functools.cache
def played(env, policy):
    """The steps left before each round, and each job's type in it."""
    params, rounds = jax.device_put(env.presets["calm"]), []
    state, timestep = reset(env, params)
    memory = init(policy, timestep.observation)
    for t in range(env.max_steps):
        seen = timestep.observation
        memory, action = act(policy, t, memory, seen)
        state, timestep = step(env, state, action, params)
        rounds.append((seen.jobs.steps, timestep.info["ran_on"]))
    return np.array(jax.device_get(rounds)).swapaxes(0, 1)


def speeds(env, policy):
    steps, _ = played(env, policy)
    return (steps[0] - steps[ROUNDS]) / (360 * ROUNDS)


def test_the_mechanism_delivers_the_shares(env):
    """By hand: all reach the level t, the third on the slow GPU, the first on the fast one, the second on both."""
    t = 3 / (2 * 2.5 / 4 + 1.5 + 1.125)  # the GPUs are worth 1 + 2 slow ones, at the second job's rate of exchange
    assert speeds(env, env.baselines["max_min"]) == pytest.approx(t * np.array([2.5, 1.5, 1.125]), rel=0.02)


def test_shortest_remaining_gives_the_fast_gpu_to_the_job_that_would_end_first(env):
    assert speeds(env, env.baselines["shortest_remaining"]) == pytest.approx([4, 1, 0])


def test_isolated_and_water_filling(env):
    assert speeds(env, env.baselines["isolated"]) == pytest.approx(np.array([5, 3, 2.25]) / 3, rel=0.03)
    t = 3 / (2 * 2.5 / 4 + 1.5 + 1.125)  # as for max_min, which leaves nothing over
    assert speeds(env, env.baselines["water_filling"]) == pytest.approx(t * np.array([2.5, 1.5, 1.125]), rel=0.02)


def test_a_pair_shares_a_gpu(env):
    """All three gain, which they could not if the pair took a GPU each or ran in turns."""
    packed, alone = (speeds(env, env.baselines[name]) for name in ("max_min_packing", "max_min"))
    assert (packed > 1.15 * alone).all()
    ran_on = played(env, env.baselines["max_min_packing"])[1]
    assert ((ran_on == [1, 1, 0]).all(1)).mean() > 0.4


def test_strict_holds_jobs_to_their_discounted_shares(env):
    policy = env.baselines["strategy_proof"]
    promised = jaxcluster.fairness.strategy_proof(env.default_params.kinds.alone, [1, 1]).effective_throughputs
    assert speeds(env, policy.replace(strict=True)) == pytest.approx(np.asarray(promised), rel=0.03)
    assert (speeds(env, policy) > 1.2 * promised).all()


def test_fifo_blocks_and_keeps_its_assignments():
    """The gang finds no room, so the job behind it waits though a GPU is free."""
    table = Throughputs(("slow", "fast"), ["a", "a"], [1, 2], [[1.0, 0], [2, 2]])
    trace = GavelTrace(["a"] * 4, [1440, 720, 720, 360], [2, 1, 2, 1], [1] * 4, [0] * 4)
    env = jaxcluster.make("Fleet-v0", gpus="slow=2,fast=2", throughputs=table, trace=trace, max_steps=4)
    ran_on = played(env, env.baselines["fifo"])[1]
    assert ran_on[:2].tolist() == [[1, 0, -1, -1]] * 2 and ran_on[2, 2] == 1 and ran_on[2, 3] == 0


def test_allocations_that_did_not_converge_are_counted():
    """Allocations come in rounds 0, 1 and 3, which is the last, for three jobs, two and one."""

    class FailsOnOddNumbers(baselines.Isolated):
        def solver(speeds, up, gang, weight, active):
            return jaxcluster.fairness.Solution(speeds, speeds[:, 0], 0, converged=active.sum() % 2 == 0)

    table = Throughputs(("only",), ["a"], [1], [[1.0]])
    trace = GavelTrace(["a"] * 3, [360, 1080, 1440], [1] * 3, [1] * 3, [0] * 3)
    env = jaxcluster.make("Fleet-v0", throughputs=table, trace=trace)
    counts = baselines.count_allocations(env, FailsOnOddNumbers(interval=0), 2, params=env.presets["calm"])
    assert jax.tree.map(np.ndarray.tolist, counts) == {"allocations": [3, 3], "unconverged": [2, 2]}
    with pytest.raises(UsageError, match="makes no allocations"):
        baselines.count_allocations(env, env.baselines["random"], 1)
