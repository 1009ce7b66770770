"""The faithful mode against runs recorded from Gavel's simulator."""

import functools
import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.trees import select
from jaxcluster.envs.fleet import baselines
from jaxcluster.workloads import GavelTrace, Throughputs

pytestmark = pytest.mark.reference

SLOTS = 56  # fewer than most scenarios have jobs, so slots are used again
MOST_ROUNDS, LOGGED = 12_000, ("ran_on", "finished", "jct")
OURS = {
    "fifo_perf": baselines.FifoAware,
    "max_min_agnostic": baselines.MaxMinAgnostic,
    "max_min_perf": baselines.MaxMin,
}
ACCEPTED = {"max_min_perf": (0.05, 0.05), "max_min_agnostic": (0.12, 0.2)}


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="module")
def runs(reference_data):
    """Each recorded run, with the environment of its scenario."""
    found = []
    for path in sorted((reference_data / "reference" / "fleet").glob("*.json.gz")):
        scenario = json.loads(gzip.decompress(path.read_bytes()))
        jobs = {field: [job[field] for job in scenario["jobs"]] for field in scenario["jobs"][0]}
        names, sizes = list(map(str, range(len(scenario["jobs"])))), jobs["scale_factor"]
        with jax.enable_x64():
            env = jaxcluster.make(
                "Fleet-v0",
                gpus=dict(zip(scenario["worker_types"], scenario["cluster"], strict=True)),
                throughputs=Throughputs(scenario["worker_types"], names, sizes, np.transpose(jobs["throughputs"])),
                trace=GavelTrace(names, jobs["total_steps"], sizes, jobs["weight"], jobs["arrival"]),
                num_slots=max(SLOTS, *(run["max_active_jobs"] for run in scenario["runs"])),
                faithful=True,
                dtype="float64",
            )
        assert list(env.gpu_types) == scenario["worker_types"]
        found += [(env, run | {"name": (scenario["name"], run["policy"])}, jobs) for run in scenario["runs"]]
    assert len(found) >= 20
    return found


def act(branch, key, memory, seen, shares):
    """One of our policies, given the shares for its next allocation. Also says whether it took them."""

    def with_shares(kind):
        took = []

        class Given(kind):
            def allocate(self, key, due, seen, old):
                took.append(due)
                return jnp.where(due, shares, old), False

        return *Given().act(key, memory, seen), took[0]

    return jax.lax.switch(branch, [functools.partial(with_shares, kind) for kind in OURS.values()])


@functools.partial(jax.jit, static_argnums=0, donate_argnums=3)
def until_next_allocation(env, params, now, log, branch, shares, script):
    """Plays on with these shares, and stops before the round that asks for others.

    A `script` that is used gives each round's order of types, and says whether jobs run only where they have a share.
    """

    def play_round(carry):
        (state, seen, memory), log, fresh, _ = carry
        key = jax.random.fold_in(jax.random.key(5), state.t)
        memory, action, took = act(branch, key, memory, seen, shares)
        used, orders, strict = script
        scripted = action.replace(type_order=orders[state.t], eligible=(memory.shares > 0) | ~strict)
        after, timestep = env.step(key, state, select(used, scripted, action), params)
        row = {"time": seen.time, "numbers": seen.jobs.number} | {name: timestep.info[name] for name in LOGGED}
        stop = took & ~fresh
        log = {name: log[name].at[state.t].set(row[name]) for name in log}
        now = select(stop, carry[0], (after, timestep.observation, memory))
        return now, log, False, stop | timestep.done | (after.t == MOST_ROUNDS)

    return jax.lax.while_loop(lambda carry: ~carry[3], play_round, (now, log, True, False))[:2]


@jax.jit
def allocate(policy, seen):
    return policy.allocate(jax.random.key(0), jnp.bool_(True), seen, policy.init(seen).shares).shares


reset = jax.jit(lambda env, params: env.reset(jax.random.key(0), params), static_argnums=0)
measure = jax.jit(lambda env, state: env.metrics(state), static_argnums=0)
open_accounts = jax.jit(baselines.MaxMin().init)


def play(env, name, shares_for, orders=None, strict=False):
    """Each round's start and the jobs on each type, each job's completion time, and the metrics."""
    params, types = jax.device_put(env.default_params), len(env.gpu_types)
    state, timestep = reset(env, params)
    row = {"time": timestep.observation.time, "numbers": timestep.observation.jobs.number}
    row |= {field: timestep.info[field] for field in LOGGED}
    log = {field: np.zeros((MOST_ROUNDS, *value.shape), value.dtype) for field, value in row.items()}
    log = jax.device_put(log, may_alias=False)
    now = state, timestep.observation, open_accounts(timestep.observation)
    table = np.resize(np.array(orders or 0, np.int32), (MOST_ROUNDS, types))
    script = jax.device_put((np.bool_(orders is not None), table, np.bool_(strict)))
    while not (state := jax.device_get(now[0])).done:
        assert state.t < MOST_ROUNDS
        now, log = until_next_allocation(
            env, params, now, log, list(OURS).index(name), shares_for(int(state.t), now[1]), script
        )

    log = {field: np.asarray(values)[: state.t] for field, values in log.items()}
    ran = [
        [set(jobs[on == k].tolist()) for k in range(types)]
        for jobs, on in zip(log["numbers"], log["ran_on"], strict=True)
    ]
    jct, finished = np.full(env.num_jobs, np.nan), log["finished"] >= 0
    jct[log["finished"][finished]] = log["jct"][finished]
    return list(zip(log["time"], ran, strict=True)), jct, {field: float(x) for field, x in measure(env, state).items()}


def assert_same_run(run, jobs, rounds, jct, metrics):
    recorded = run["rounds"][:-1]
    for index, ((time, ran), theirs) in enumerate(zip(rounds, recorded, strict=True)):
        assert ran == list(map(set, theirs["run"])), (run["name"], index)
        assert abs(time - theirs["time"]) <= 1e-9 * theirs["time"], (run["name"], index)
    np.testing.assert_allclose(jct + jobs["arrival"], np.array(run["completion_times"], float), rtol=1e-9)
    ours = 3600 * metrics["average_jct"], 3600 * metrics["makespan"], metrics["utilization_rate"]
    assert ours == pytest.approx((run["average_jct"], run["makespan"], run["utilization"]), rel=1e-9), run["name"]
    assert (metrics["dropped_jobs"], metrics["delayed_jobs"]) == (run["jct"].count(None), 0)


def replay(env, run, jobs):
    allocations = iter(run["allocations"])

    def recorded(index, seen):
        entry, numbers = next(allocations), np.asarray(seen.jobs.number)
        assert (index, sorted(numbers[numbers >= 0])) == (entry["round"], sorted(entry["jobs"])), run["name"]
        shares = np.zeros((env.num_jobs + 1, len(env.gpu_types)))
        shares[entry["jobs"]] = entry["x"]
        if run["policy"] in OURS:
            check_allocation(run["policy"], seen, shares[numbers].T)
        return shares[numbers].T

    orders = [entry["type_order"] for entry in run["rounds"][:-1]]
    assert_same_run(run, jobs, *play(env, "max_min_perf", recorded, orders, run["policy"].startswith("fifo")))
    assert not any(entry["jobs"] for entry in allocations)


def check_allocation(name, seen, recorded):
    ours = np.asarray(allocate(OURS[name](), seen))
    if name == "fifo_perf":
        np.testing.assert_array_equal(ours, recorded)
        return
    jobs, gpus = jax.device_get((seen.jobs, seen.gpus.total))
    assert ours.min() >= 0 and ours.sum(0).max() <= 1 + 1e-9 and (ours @ jobs.gang <= gpus + 1e-9).all()
    speeds = (jobs.throughputs if name == "max_min_perf" else np.ones_like(ours))[:, jobs.active]
    scale = jobs.gang[jobs.active] / jobs.weight[jobs.active] / (gpus / gpus.sum() @ speeds)
    least, theirs = (((shares[:, jobs.active] * speeds).sum(0) * scale).min() for shares in (ours, recorded))
    assert least >= theirs * (1 - 1e-4)


def test_every_run_replays_and_our_policies_match_each_allocation(runs):
    for env, run, jobs in runs:
        replay(env, run, jobs)
    assert any(None in run["jct"] for _, run, _ in runs)


def test_closed_loop(runs):
    averages = {}
    for env, run, jobs in runs:
        if run["policy"] in OURS:
            policy = OURS[run["policy"]]()
            assert policy in env.baselines.values()
            rounds, jct, metrics = play(
                env, run["policy"], lambda _, seen, policy=policy: np.asarray(allocate(policy, seen))
            )
            averages[run["name"]] = metrics["average_jct"]
            if run["policy"] == "fifo_perf":
                assert_same_run(run, jobs, rounds, jct, metrics)
                continue
            for name, tolerance in zip(("average_jct", "makespan"), ACCEPTED[run["policy"]], strict=True):
                assert 3600 * metrics[name] == pytest.approx(run[name], rel=tolerance), (run["name"], name)
    for scenario, _ in averages:
        assert averages[scenario, "max_min_perf"] < averages[scenario, "max_min_agnostic"]
