import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.errors import UsageError
from jaxcluster.core.trajectory import advance, begin
from jaxcluster.envs.fleet import admission, generator
from jaxcluster.envs.fleet.types import MOST_STEPS
from jaxcluster.workloads import GavelTrace, Throughputs
from tests.envs.fleet.plain_fleet import PlainFleet

KEY = jax.random.key(0)
TWO_TYPES = Throughputs(("new", "old"), ["a", "b", "b"], [1, 1, 2], [[4.0, 0.7, 9], [1.0, 0.35, 0]])


def trace_of(*jobs):
    """From (model, steps, size, arrival)."""
    model, steps, size, submit = zip(*jobs, strict=True)
    return GavelTrace(model, steps, size, [1] * len(jobs), submit)


def small(*jobs, **options):
    return jaxcluster.make(
        "Fleet-v0", **{"gpus": "old=1,new=2", "throughputs": TWO_TYPES, "trace": trace_of(*jobs)} | options
    )


class Whimsical(jaxcluster.Policy):
    """Few different priorities, so that ties are common, and many candidates that are not eligible."""

    def act(self, key, memory, seen):
        keys, (types, slots) = jax.random.split(key, 5), seen.jobs.throughputs.shape
        draw = functools.partial(jax.random.randint, minval=-2, maxval=3)
        eligible = jax.random.uniform(keys[0], (types, slots)) < jax.random.uniform(keys[1])
        action = seen.action(draw(keys[2], (types, slots)), eligible, draw(keys[3], (types, slots, slots)))
        if action.pair_eligible is not None:
            action = action.replace(pair_eligible=draw(keys[4], (types, slots, slots)) > 0)
        return memory, action


@pytest.mark.parametrize(("gpus", "packing"), [((5, 0, 2, 4), False), ((2, 3), True)])
def test_the_rules_agree_with_a_plain_model(gpus, packing):
    """With failures, lies, too few slots, idle gaps, Unix time stamps and a gap of 400 days."""
    rng, types, jobs = np.random.default_rng(1), len(gpus), 120
    sizes, names = [1, 1, 1, 2, 2, 3], np.array(list("abcdef"))
    alone = rng.uniform(1, 2, (types, 6)) * 2.0 ** np.arange(types)[:, None] * np.sign(gpus)[:, None]
    alone[0, 0] = 0
    paired = alone[:, :, None] * rng.uniform(0.3, 0.9, (types, 6, 6)) * (rng.random((types, 6, 6)) < 0.9)
    table = Throughputs([f"gen{k}" for k in range(types)], names, sizes, alone, paired)
    kinds, gaps = rng.integers(0, 6, jobs), rng.exponential(200, jobs) * rng.choice([0, 1, 1, 1, 1, 9], jobs)
    gaps[60] = 400 * 86400
    trace = GavelTrace(
        names[kinds], rng.integers(1, 4000, jobs), np.take(sizes, kinds), [1] * jobs, 1.7e9 + gaps.cumsum()
    )
    counts, prices = (dict(zip(table.gpu_types, values, strict=True)) for values in (gpus, range(1, types + 1)))
    if 0 in gpus:  # an empty type has no speed of its own to be ordered by
        table = Throughputs(table.gpu_types, names, sizes, np.where(np.c_[[*gpus]] > 0, alone, 3), paired)
    options = {"num_slots": 7, "max_steps": 900, "packing": packing}
    env = jaxcluster.make("Fleet-v0", gpus=counts, prices=prices, throughputs=table, trace=trace, **options)
    params = env.presets["harsh"].replace(round_seconds=250, unfairness_weight=0.5)

    def step(carry, key):
        state, seen = carry
        action = Whimsical().act(key, (), seen)[1]
        state, timestep = env.step(key, state, action, params)
        return (state, timestep.observation), (seen, action, timestep)

    @jax.jit
    def play():
        state, timestep = env.reset(KEY, params)
        (state, _), steps = jax.lax.scan(step, (state, timestep.observation), jax.random.split(KEY, env.max_steps))
        return env.metrics(state), steps

    metrics, (seen, actions, steps) = jax.device_get(play())
    plain = PlainFleet(Throughputs(table.gpu_types, names, sizes, alone, paired), trace, gpus, 7, 250)
    assert steps.terminated[-1]
    for t in range(steps.terminated.argmax() + 1):
        assert seen.time[t] == plain.time and seen.waiting[t] == len(plain.waiting)
        assert seen.jobs.number[t].tolist() == [job.number if job else -1 for job in plain.slots]
        # By what it shows, a liar's fair progress is that of an honest job with the speeds that it claims.
        shown = [
            job.fair_progress * (gpus @ claims) / (gpus @ alone[:, job.kind]) if job else 0
            for job, claims in zip(plain.slots, seen.jobs.throughputs[t].T, strict=True)
        ]
        np.testing.assert_allclose(seen.jobs.fair_progress[t], shown, rtol=1e-4, atol=1e-6)
        action = jax.tree.map(lambda leaf, t=t: leaf[t], actions)
        assert steps.info["ran_on"][t].tolist() == plain.round(action, seen.gpus.up[t], steps.observation.gpus.up[t])

    finished, hours = steps.info["finished"] >= 0, np.array(list(plain.jct.values())) / 3600
    jct = dict(zip(steps.info["finished"][finished].tolist(), steps.info["jct"][finished].tolist(), strict=True))
    assert jct == pytest.approx(plain.jct, abs=0.02) and len(jct) == jobs
    assert -steps.reward.sum() == pytest.approx(hours.mean() + 0.5 * plain.overdue / 3600 / jobs, rel=1e-4)
    best = (alone * (np.c_[[*gpus]] >= sizes)).max(0)[kinds]
    expected = {
        "prompt_rate": np.mean([plain.jct[job] <= 1.25 * trace.steps[job] / best[job] + 250 for job in range(jobs)]),
        "average_jct": hours.mean(),
        "tail_jct": np.sort(hours)[-2],
        "makespan": plain.makespan / 3600,
        "utilization_rate": plain.busy.sum() / plain.makespan / sum(gpus),
        "cost": plain.busy @ list(prices.values()) / 3600,
        "finish_time_fairness": np.mean(list(plain.fairness.values())),
        "worst_finish_time_fairness": max(plain.fairness.values()),
        "delayed_jobs": len(plain.delayed),
        "unfinished_jobs": 0,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert plain.delayed and plain.overdue and (seen.gpus.up < gpus).any()
    assert not packing or (seen.jobs.partner >= 0).sum() > 50

    # A ledger counts the rounds run, and only a liar has bad ones.
    liar = (seen.jobs.throughputs != alone.astype(np.float32)[:, kinds[seen.jobs.number]].swapaxes(0, 1)).any(1)
    caught = seen.jobs.ledger[..., 2:].sum(-1) > 0
    assert caught.any() and not (caught & ~liar).any()
    stayed = seen.jobs.active[1:] & ~seen.jobs.new[1:]
    np.testing.assert_array_equal(
        np.diff(seen.jobs.ledger.sum(-1), axis=0)[stayed], steps.info["ran_on"][:-1][stayed] >= 0
    )


def test_long_jobs_and_windows_in_32_bits():
    """Float32 holds neither this many steps nor, to the second, this much time."""
    table = Throughputs(("only",), ["a"], [1], [[99.3]])
    trace = trace_of(("a", 10, 1, 0), ("a", 2_000_000_001, 1, 0.5), ("a", 2_100_000_000, 1, 3600))
    options = {"gpus": "only=2", "warmup_jobs": 1, "measured_jobs": 1}
    env = jaxcluster.make("Fleet-v0", throughputs=table, trace=trace, **options)
    policy, params = env.baselines["random"], env.presets["calm"].replace(round_seconds=3600)
    result, seconds = jaxcluster.evaluate(env, policy, 1, params=params), 3599.5 + 2_000_000_001 / 99.3
    assert result.lengths[0] == np.ceil(seconds / 3600)
    assert 3600 * float(result.metrics["average_jct"][0]) == pytest.approx(seconds, rel=2e-7)
    assert result.metrics["cost"][0] == pytest.approx(result.lengths[0] - 1 + 2_000_000_011 / 99.3 / 3600, rel=1e-6)

    # With every GPU failing at once, the episode is cut short, and the job is charged for all the work left.
    stuck = jaxcluster.evaluate(env, policy, 1, params=params.replace(round_seconds=360, failure_probability=1))
    assert (stuck.lengths[0], stuck.metrics["unfinished_jobs"][0]) == (env.max_steps, 1)
    hours = env.max_steps / 10 + 4_100_000_001 / 99.3 / 3600
    assert stuck.metrics["average_jct"][0] == pytest.approx(hours, rel=1e-5)


def test_the_quirks_that_the_recordings_do_not_show():
    """Job 1 holds a GPU on an empty cluster, so the clock jumps to job 2's arrival; both are charged for the gap."""
    jobs = ("a", 400, 1, 10), ("a", 400, 1, 500), ("a", 400, 1, 5000), ("a", 400, 1, 5200)

    def played(**options):
        env = small(*jobs, max_steps=9, **options)
        return jax.jit(lambda: jaxcluster.rollout(env, env.baselines["max_min_agnostic"], KEY, env.presets["calm"]))()

    with jax.enable_x64():
        ours = jax.device_get(played(faithful=True, dtype="float64", gpus="new=2"))
    assert ours.observation.time.tolist() == [10, 110, 500, 5000, 5100, 5200, 5200, 5300, 5300]
    assert ours.info["jct"].sum(1).tolist() == [100, 0, 0, 4600 + 100, 0, 0, 100, 0, 0]
    assert ours.observation.gpus.credited[4].tolist() == [2 * (5100 - 110)]
    assert played(gpus="new=2").info["jct"].sum(1).tolist() == [100, 100, 100, 260, 0, 0, 0, 0, 0]


def test_the_generator_draws_gavels_distributions():
    env = jaxcluster.make("Fleet-v0", gpus="8,8,8")
    params, layout = env.default_params.replace(duration_scale=1, priority_probability=0.2), env._setup.layout

    @jax.jit
    @jax.vmap
    def draw(number):
        seed, last = generator.draw_seed(KEY), generator.first_arrival(params, layout).replace(number=number)
        return generator.job(seed, number, params, layout), generator.next_arrival(seed, last, params, layout)

    jobs, arrivals = jax.device_get(draw(jnp.arange(100_000)))
    gaps, gangs = arrivals.time - arrivals.lead, params.kinds.gang[jobs.kind]
    exponents = np.log10(jobs.steps / params.kinds.reference[jobs.kind] / 60)
    assert (gaps.mean(), gaps.std()) == pytest.approx((900, 900), rel=0.02)
    assert [(gangs == size).mean() for size in (1, 2, 4, 8)] == pytest.approx([0.7, 0.1, 0.15, 0.05], abs=0.005)
    assert np.quantile(exponents, [0, 0.4, 0.8, 0.9, 1]) == pytest.approx([1.5, 2.25, 3, 3.5, 4], abs=0.02)
    assert (10**exponents).mean() / 60 == pytest.approx(16.8, rel=0.02)
    assert ((jobs.weight == 5).mean(), jobs.liar.mean()) == pytest.approx((0.2, 0.1), abs=0.005)
    assert np.bincount(jobs.kind).min() > 200 and len(np.unique(jobs.kind)) == len(params.kinds.gang)
    assert np.abs(np.corrcoef([gaps, exponents, gangs, jobs.weight, jobs.liar]) - np.eye(5)).max() < 0.015


@pytest.fixture(scope="module")
def generated():
    """The default environment, and a function from changes of its parameters to the ends of 16 episodes."""
    env = jaxcluster.make("Fleet-v0")

    @jax.jit
    @functools.partial(jax.vmap, in_axes=(0, None, None, None))
    def play(key, params, policy, rounds):
        def step(player):
            return advance(env, policy, key, player.state.t, player, params)[0]

        start = begin(env, policy, key, params)
        last = jax.lax.while_loop(lambda player: ~player.timestep.done & (player.state.t < rounds), step, start)
        return env.metrics(last.state), [dial.signal(last.state) for dial in env.dials], last.state.t, start.timestep

    def played(rounds=env.max_steps, policy=env.baselines["shortest_remaining"], **changes):
        params = env.presets["calm"].replace(**changes)
        return jax.device_get(play(jax.random.split(KEY, 16), params, policy, np.int32(rounds)))

    return env, played


def test_each_dials_signal_falls_as_its_probability_rises(generated):
    env, played = generated
    for index, (dial, levels) in enumerate(zip(env.dials, [(0, 0.4, 0.8), (0, 0.01, 0.03)], strict=True)):
        signals = [played(200, overstatement=8, **dict.fromkeys(dial.moves, level))[1][index] for level in levels]
        rates = [successes.sum() / trials.sum() for successes, trials in signals]
        assert (np.diff(rates) < -0.03).all(), dial.name
        assert rates[0] > dial.harder_above and rates[-1] < dial.easier_below, dial.name


def test_the_default_limit_outlasts_a_policy_that_runs_long_jobs_on_slow_types(generated):
    env, played = generated
    metrics, _, lengths, _ = played(policy=env.baselines["shortest_remaining"].replace(affinity=-8))
    assert lengths.max() > 1024 and not metrics["unfinished_jobs"].any()


def test_jobs_with_too_many_steps_are_counted(generated):
    metrics, *_, start = generated[1](3, arrival_gap=0, duration_scale=100)
    cut = (start.observation.jobs.steps == MOST_STEPS).sum(1)
    assert cut.any() and metrics["shortened_jobs"].tolist() == cut.tolist()


def test_a_lie_scales_the_gain_over_the_slowest_type_that_runs_the_job():
    claims = jax.jit(jax.vmap(admission.overstated, (None, 0)))(np.float32([0, 3, 2, 6]), np.float32([0, 1, 2.5]))
    assert claims.tolist() == [[0, 2, 2, 2], [0, 3, 2, 6], [0, 4.5, 2, 12]]


def test_a_trace_is_an_argument_and_not_part_of_the_state():
    short, long = (small(*[("a", 9, 1, t) for t in range(jobs)], num_slots=4, measured_jobs=5) for jobs in (5, 5000))
    shapes = [jax.tree.leaves(jax.eval_shape(env.reset, KEY, env.default_params)) for env in (short, long)]
    assert shapes[0] == shapes[1]
    assert all(np.size(value) < 100 for value in jax.make_jaxpr(long.reset)(KEY, long.default_params).consts)
    with pytest.raises(UsageError, match="another environment"):
        long.reset(KEY, short.default_params)
    state, timestep = jax.eval_shape(short.reset, KEY, short.default_params)
    with pytest.raises(UsageError, match=r"observation\.action"):
        short.step(KEY, state, timestep.observation.jobs.throughputs, short.default_params)


def test_jobs_that_cannot_run_are_counted():
    jobs = ("c", 9, 1, 0), ("a", 9, 2, 0), ("b", 9, 2, 0), ("a", 9, 1, 1), ("a", 0, 1, 2), ("a", 2**31, 1, 3)
    env = small(*jobs, gpus="old=4,new=1")
    assert (env.num_jobs, env.gpu_types, list(env.skipped.values())) == (1, ("old", "new"), [2, 1, 1, 1])
    assert list(small(*jobs, num_jobs=1).skipped.values()) == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpus": "v100=4"}, "no throughput file"),
        ({"gpus": "4,x"}, "numbers from the slowest"),
        ({"gpus": "4,-1"}, "not negative"),
        ({"gpus": "0,0"}, "add up to between 1"),
        ({"gpus": [1.5]}, "whole numbers"),
        ({"gpus": [1] * 33}, "up to 32 types"),
        ({"gpus": "4,4", "throughputs": TWO_TYPES}, "named types, such as new=4,old=4"),
        ({"gpus": "old=1,old=2", "throughputs": TWO_TYPES}, "named types"),
        ({"gpus": "nwe=1", "throughputs": TWO_TYPES}, "did you mean 'new'"),
        ({"prices": "1,2"}, "each of the 3 types"),
        ({"throughputs": TWO_TYPES, "packing": True}, "pairs of jobs"),
        ({"throughputs": TWO_TYPES, "trace": trace_of(("c", 1, 1, 0))}, "no throughput for its model and size: 1"),
        ({"throughputs": TWO_TYPES, "trace": trace_of(("a", 1, 1, 0)), "num_jobs": 2}, "num_jobs is 2"),
        ({"throughputs": TWO_TYPES, "trace": trace_of(("a", 1, 1, 0), ("a", 1, 1, 1e9))}, "17 years"),
        ({"trace": "jobs.trace"}, "needs throughputs"),
        ({"num_slots": 0}, "num_slots must be between"),
        ({"num_slots": 300, "packing": True}, "with packing"),
        ({"warmup_jobs": 64}, "must leave some"),
        ({"measured_jobs": 65}, "ask for no more"),
        ({"packing": "no"}, "true or false"),
        ({"faithful": True}, "needs dtype float64"),
        ({"dtype": np.float64}, "JAX_ENABLE_X64"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(UsageError, match=message):
        jaxcluster.make("Fleet-v0", **options)
