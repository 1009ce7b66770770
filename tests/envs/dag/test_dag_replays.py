"""Episodes recorded from Decima's simulator, with its random draws fixed at their midpoints."""

import functools
import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag import dynamics, executors, observe
from jaxcluster.envs.dag.types import DONE, Jobs, Rules
from jaxcluster.workloads import load_dags
from jaxcluster.workloads.dags.types import LEVELS

pytestmark = pytest.mark.reference

SIZES = (2, 5, 10, 20, 50, 80, 100)
# One program replays them all: absent executors are down for good, and absent jobs are never admitted.
EXECUTORS, SLOTS, JOBS = 128, 64, 256


@pytest.fixture(scope="module")
def dags(reference_data):
    return load_dags(reference_data / "data/tpch/tpch.npz")


def test_the_tables_are_the_collapsed_ones(dags, reference_data):
    recorded, real = np.load(reference_data / "reference/dag/collapsed.npz"), dags.tasks > 0
    np.testing.assert_array_equal(dags.tasks[real], recorded["num_tasks"])
    np.testing.assert_allclose(dags.mean[real], recorded["mean_duration"], rtol=1e-6)
    middle = dags.durations[dags.lists[..., 0] + dags.lists[..., 1] // 2]
    middle[..., 0] += 1000 * dags.cold
    np.testing.assert_array_equal(middle[real], recorded["duration"])
    levels = (executors._LEVELS[np.arange(1, 121).clip(max=100)] + 2048) >> 12
    np.testing.assert_array_equal(np.array(LEVELS)[levels], recorded["level_of_count"][1:])


@jax.jit
def decide(state, action, params):
    """The steps from one offer to the next, and what was seen before them."""

    def step(carry):
        state, info = dynamics.transition(carry[0], action, jnp.bool_(True), params, 100)
        ended = jnp.where(info["finished"] >= 0, info["finished"], JOBS)
        stages = carry[2].at[ended].set(info["stage_ends"] + DONE, mode="drop")
        return state, {name: carry[1][name] + info[name] for name in carry[1]}, stages

    sums = {"time_cost": jnp.float32(0), "granted": jnp.int32(0), "illegal_action": jnp.bool_(False)}
    first = step((state, sums, jnp.zeros((JOBS, 18), jnp.int32)))
    after = jax.lax.while_loop(lambda carry: (carry[0].cluster.offer.count == 0) & ~carry[0].terminated, step, first)
    return observe.observe(state, params.tables, EXECUTORS), *after


def first_state(episode, params):
    config, jobs = episode["config"], episode["jobs"]
    kind = [22 * SIZES.index(size) + query - 1 for size, query in zip(jobs["size_gb"], jobs["query"], strict=True)]
    absent = JOBS - len(kind)
    columns = (kind, 0), (jobs["arrival"], NEVER), ([NEVER] * len(kind), 0), (kind, 0)
    table = Jobs(*(np.pad(values, (0, absent), constant_values=fill).astype(np.int32) for values, fill in columns))
    delays = np.int32(config["moving_delay"]), np.int32(config["warmup_delay"])
    rules = Rules(np.zeros(2, np.uint32), np.False_, *delays, np.float32(1))
    return begin(table, config["num_initial_jobs"], config["num_executors"], rules, params)


@jax.jit
def begin(jobs, initial, number, rules, params):
    outages = dynamics.Modelled.begin(jax.random.key(0), jnp.zeros(EXECUTORS, jnp.int32), 0.0)
    idle = executors.idle(number, jnp.zeros(EXECUTORS, bool))
    return dynamics.begin(jobs, initial, SLOTS, idle, outages, rules, params.tables)


@functools.partial(jax.jit, static_argnums=0)
def replay(policies, state, actions, number, params):
    def step(state, action):
        job, stage, count = action
        slot = jnp.where(job < 0, -1, jnp.argmax(state.cluster.number == job))
        seen, after, sums, stages = decide(state, jnp.stack([slot, stage, count]), params)
        chosen = [policy.act(None, (), seen.replace(executors=number))[1] for policy in policies]
        chosen = [
            own.at[:2].set(jnp.where(own[0] < 0, -1, own.at[0].set(seen.jobs.number[own[0]])[:2])) for own in chosen
        ]
        cluster = state.cluster
        ends = after.cluster.task_ends - cluster.task_ends
        return after, (seen, chosen, sums, cluster.now, ends, after.terminated, stages)

    return jax.lax.scan(step, state, actions)


def close(ours, theirs):
    assert (np.abs(ours - np.asarray(theirs)) <= 1e-6 * np.maximum(1, np.abs(theirs))).all()


def check_snapshot(snapshot, seen, tasks):
    slots = [list(seen.jobs.number).index(number) for number in snapshot["jobs"]]
    jobs, stages = jax.tree.map(lambda leaf: leaf[slots], (seen.jobs, seen.stages))
    tasks, base = tasks[snapshot["jobs"]], jobs.holding - jobs.is_source * seen.offered
    real = tasks > 0
    ours = {"attached": jobs.attached, "holding": jobs.holding, "lowest_limit": base + 1}
    by_stage = {"started": tasks - stages.unstarted, "finished": tasks - stages.unstarted - stages.running}
    by_stage |= {"demand": stages.demand, "schedulable": stages.schedulable}
    by_stage["stage_mask"] = stages.schedulable & (base < seen.executors)[:, None]
    for name, values in (ours | {name: values[real] for name, values in by_stage.items()}).items():
        np.testing.assert_array_equal(values, snapshot[name], name)
    features = jobs.holding[:, None] / 20, 4 * jobs.is_source[:, None] - 2, seen.offered / 20
    features += stages.unstarted * stages.duration / 100, stages.unstarted / 200
    close(np.stack(np.broadcast_arrays(*features), 2)[real], np.reshape(snapshot["features"], (-1, 5)))


def check_episode(episode, env, dags):
    params, recorded, number = env.default_params, episode["decisions"], episode["config"]["num_executors"]
    actions = np.array([recorded[name] for name in ("job", "stage", "count")], np.int32).T
    state, parts, length = first_state(episode, params), [], len(actions)
    policies = env.baselines["fifo"], env.baselines["fair"]
    for piece in np.pad(actions, [(0, -length % 32), (0, 0)]).reshape(-1, 32, 3):
        state, part = replay(policies, state, piece, number, params)
        parts.append(jax.device_get(part))
    seen, chosen, sums, time, ends, over, stages = jax.tree.map(lambda *x: np.concatenate(x)[:length], *parts)

    ours = {
        "time": time,
        "offered": seen.offered,
        "source_job": np.where(seen.jobs.is_source, seen.jobs.number, -1).max(1),
        "num_jobs": seen.jobs.active.sum(1),
        "num_schedulable": seen.stages.schedulable.sum((1, 2)),
        "granted": sums["granted"],
        "task_events": ends,
    }
    for name, values in ours.items():
        np.testing.assert_array_equal(values, recorded[name], name)
    close(-sums["time_cost"] / 1e5, recorded["reward"])
    assert over.tolist() == [False] * (length - 1) + [True] and not sums["illegal_action"].any()
    if episode["policy"] in ("fifo", "fair"):
        np.testing.assert_array_equal(chosen[episode["policy"] == "fair"], actions)

    state, count = jax.device_get(state), len(episode["jobs"]["arrival"])
    tasks, stages = dags.tasks[state.jobs.kind], stages.max(0)
    for snapshot in episode["snapshots"]:
        before = jax.tree.map(lambda leaf, at=snapshot["decision"]: leaf[at], seen)
        check_snapshot(snapshot, before.replace(executors=number), tasks)
    active = state.cluster.number >= 0
    stages[state.cluster.number[active]] = state.cluster.phase[active]
    ended = [np.maximum(stages[job] - DONE, -1)[tasks[job] > 0].tolist() for job in range(count)]
    assert ended == episode["jobs"]["stage_completion"]
    assert np.where(state.unfinished, -1, state.jobs.completion)[:count].tolist() == episode["jobs"]["completion"]
    assert (state.stall > 0) == (episode["outcome"] == "stalled")
    assert (state.cluster.now, state.cluster.backups) == (episode["end_time"], episode["backup_calls"])
    assert max(ours["num_jobs"].max(), active.sum()) == episode["max_concurrent_jobs"]


def test_every_recorded_episode(dags, reference_data):
    env, episodes = jaxcluster.make("Dag-v0", trace=dags), []
    for path in sorted((reference_data / "reference/dag").glob("*.json.gz")):
        episodes += json.loads(gzip.decompress(path.read_bytes()))["episodes"]
    assert len(episodes) >= 115
    for episode in episodes:
        try:
            check_episode(episode, env, dags)
        except AssertionError as error:
            raise AssertionError(episode["name"]) from error


@pytest.mark.parametrize(
    ("case", "options", "episodes"),
    [("batch", {}, 128), ("stream", {"num_jobs": 201, "initial_jobs": 1, "num_slots": 96}, 16)],
)
def test_random_durations_give_the_recorded_means(case, options, episodes, dags, reference_data):
    recorded = json.loads((reference_data / "reference/dag/summary.json").read_text())["cases"][case]
    env = jaxcluster.make("Dag-v0", trace=dags, **options)
    for name, policy in lineup({name: env.baselines[name] for name in ("fifo", "fair")}).items():
        metrics, theirs = jaxcluster.evaluate(env, policy, episodes).metrics, recorded[name]
        margin = 3 * theirs["std"] * (1 / theirs["n"] + 1 / episodes) ** 0.5
        assert metrics["average_jct"].mean() == pytest.approx(theirs["mean"], abs=margin), name
        assert metrics["decisions"].mean() == pytest.approx(theirs["mean_decisions"], rel=0.05), name
        assert not metrics["unfinished_jobs"].any() and not metrics["delayed_jobs"].any()
