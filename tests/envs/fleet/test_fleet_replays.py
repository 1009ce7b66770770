"""The faithful mode against runs recorded from Gavel's simulator."""

import functools
import gzip
import json

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.envs.fleet import baselines
from jaxcluster.workloads import GavelTrace, Throughputs

pytestmark = pytest.mark.reference

SLOTS = 56  # fewer than most scenarios have jobs, so slots are used again
OURS = {"fifo_perf": "fifo_aware", "max_min_agnostic": "max_min_agnostic", "max_min_perf": "max_min"}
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


@functools.partial(jax.jit, static_argnums=0)
def reset(env, params):
    return env.reset(jax.random.key(0), params)


@functools.partial(jax.jit, static_argnums=0)
def step(env, state, action, params):
    return env.step(jax.random.key(0), state, action, params)


@jax.jit
def own_act(policy, index, memory, seen):
    return policy.act(jax.random.fold_in(jax.random.key(5), index), memory, seen)


@functools.partial(jax.jit, static_argnums=0)
def recorded_act(fifo, memory, seen, shares, type_order):
    """The mechanism with the recorded shares and order of types. Also says whether it asked for the shares."""
    asked = []

    class Recorded(baselines.MaxMin):
        def allocate(self, key, due, seen, old):
            asked.append(due)
            return jax.numpy.where(due, shares, old)

    memory, action = Recorded().act(jax.random.key(0), memory, seen)
    return memory, action.replace(type_order=type_order, eligible=(memory.shares > 0) | (not fifo)), asked[0]


def play(env, act):
    """Each round's start and the jobs on each type, each job's completion time, and the metrics."""
    params = jax.device_put(env.default_params)
    state, timestep = reset(env, params)
    memory, rounds, jct = baselines.MaxMin().init(timestep.observation), [], np.full(env.num_jobs, np.nan)
    while not (timestep.terminated.item() or timestep.truncated.item()):
        seen = timestep.observation
        memory, action = act(len(rounds), memory, seen)
        state, timestep = step(env, state, action, params)
        ran_on, finished, seconds = (np.asarray(timestep.info[name]) for name in ("ran_on", "finished", "jct"))
        numbers = np.asarray(seen.jobs.number)
        rounds.append((seen.time.item(), [set(numbers[ran_on == k].tolist()) for k in range(len(env.gpu_types))]))
        jct[finished[finished >= 0]] = seconds[finished >= 0]
    return rounds, jct, {name: value.item() for name, value in env.metrics(state).items()}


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
    allocations = {entry["round"]: entry for entry in run["allocations"]}

    def act(index, memory, seen):
        shares, numbers = np.zeros((env.num_jobs + 1, len(env.gpu_types))), np.asarray(seen.jobs.number)
        if entry := allocations.get(index):
            assert sorted(numbers[numbers >= 0]) == sorted(entry["jobs"])
            shares[entry["jobs"]] = entry["x"]
        order = np.array(run["rounds"][index]["type_order"], np.int32)
        memory, action, asked = recorded_act(run["policy"].startswith("fifo"), memory, seen, shares[numbers].T, order)
        assert asked.item() == (entry is not None), (run["name"], index)
        if entry and run["policy"] in OURS:
            check_allocation(env, run["policy"], seen, shares[numbers].T)
        return memory, action

    assert_same_run(run, jobs, *play(env, act))


def check_allocation(env, name, seen, recorded):
    policy = env.baselines[OURS[name]]
    ours = np.asarray(own_act(policy, 0, policy.init(seen), seen)[0].shares)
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
            rounds, jct, metrics = play(env, functools.partial(own_act, env.baselines[OURS[run["policy"]]]))
            averages[run["name"]] = metrics["average_jct"]
            if run["policy"] == "fifo_perf":
                assert_same_run(run, jobs, rounds, jct, metrics)
                continue
            for name, tolerance in zip(("average_jct", "makespan"), ACCEPTED[run["policy"]], strict=True):
                assert 3600 * metrics[name] == pytest.approx(run[name], rel=tolerance), (run["name"], name)
    for scenario, _ in averages:
        assert averages[scenario, "max_min_perf"] < averages[scenario, "max_min_agnostic"]
