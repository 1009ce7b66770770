import collections
import itertools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.trees import select
from jaxcluster.envs.trust import dynamics, generator
from jaxcluster.envs.trust.observe import observe
from tests.envs.trust.lockstep import any_action, at, follow
from tests.envs.trust.plain_model import PlainCluster

ENV = jaxcluster.make("Trust-v0", num_jobs=21, num_gpus=3, num_workers=6, max_steps=100)
PARAMS = ENV.presets["harsh"].replace(
    adversary_probability=0.7, secondary_failure_probability=0.9, cascade_probability=0.8
)


def play(key):
    """An episode, with the draws that each step met."""

    def step(state, key):
        keys = jax.random.split(key, 2)
        action = any_action(ENV, keys[0], observe(state))
        draws = generator.draw_step(keys[1], ENV.num_jobs, ENV.num_gpus)
        state, reward, info = dynamics.transition(state, action, draws, PARAMS)
        return state, (action, draws, reward, info, state.done, observe(state), state)

    start = ENV.reset(key, PARAMS)[0]
    last, steps = jax.lax.scan(step, start, jax.random.split(jax.random.fold_in(key, 1), ENV.max_steps))
    return start, steps, ENV.metrics(last)


@pytest.fixture(scope="module")
def played():
    return jax.device_get(jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(0), 40)))


def test_lockstep_with_a_plain_model(played):
    events = collections.Counter()
    for episode in range(40):
        start, steps, metrics = at(played, episode)
        events += follow(ENV, PlainCluster(start, PARAMS), steps[:-1], metrics)
    rules = "eviction detection relapse overcommit forgery divergence early poisoned good expiry".split()  # noqa: SIM905
    assert all(events[rule] for rule in [*rules, "minor fault", "work lost", "action 1"]), events


def test_masks_are_true_exactly_when_step_accepts(played):
    sizes = ENV.action_space.nvec
    actions = np.array(list(itertools.product(*(range(-1, size + 1) for size in sizes))), np.int32)
    kind, job, gpu, worker = actions.T
    refused = jax.jit(
        jax.vmap(lambda s, a: ENV.step(jax.random.key(0), s, a, PARAMS)[1].info["illegal_action"], (None, 0))
    )
    for episode, t in itertools.product(range(6), (0, 7, 19, 33, 58, 99)):
        *_, seen, state = at(played[1], episode, t)
        masks = jax.tree.map(lambda mask: np.pad(mask, (0, 1)), seen.masks)  # so that -1 and n read false
        allowed = np.pad(masks.job, ((0, 2), (0, 0)))[kind, job] & ((kind != 0) | masks.gpu[gpu] & masks.worker[worker])
        allowed |= kind == 4
        np.testing.assert_array_equal(~refused(state, actions), allowed)
        assert seen.masks.type.tolist() == [allowed[kind == k].any() for k in range(5)]


def test_hidden_fields_do_not_show(played):
    state = jax.tree.map(jnp.asarray, at(played[1][-1], 0, 25))
    future, jobs, workers = state.jobs.status == 0, state.jobs, state.workers
    assert future.any()
    other = state.replace(
        jobs=jobs.replace(bad=~jobs.bad, early=~jobs.early, faulted=~jobs.faulted, corrupted=~jobs.corrupted),
        demands=select(future, state.demands.replace(priority=5, memory=10, work=7, deadline=99), state.demands),
        arrival=state.arrival + future,
        total_priority=state.total_priority + 1,
        gpus=state.gpus.replace(squatter=12 - state.gpus.squatter),
        workers=workers.replace(behaviour=jnp.where(workers.behaviour == 2, 2, (workers.behaviour == 0) * 3)),
    )
    jax.tree.map(np.testing.assert_array_equal, observe(other), observe(state))


def test_the_start_of_an_episode_has_its_distribution():
    env = jaxcluster.make("Trust-v0")
    starts = jax.jit(jax.vmap(lambda key: env.reset(key, env.default_params)[0]))(
        jax.random.split(jax.random.key(0), 8000)
    )
    demands, arrival = jax.tree.map(lambda leaf: np.asarray(leaf)[:, :30], (starts.demands, starts.arrival))
    for values, low, high in [
        (demands.priority, 1, 5),
        (demands.memory, 10, 75),
        (demands.work, 6, 24),
        (arrival, 0, 71),
    ]:
        assert (values.min(), values.max()) == (low, high)
        assert values.mean() == pytest.approx((low + high) / 2, rel=0.01)
    allowed = ((demands.deadline - arrival - 4) / demands.work)[arrival < 30]
    assert allowed.min() >= 1.6 and allowed.max() <= 3.5 + 1 / 6 and demands.deadline.max() == 120
    shares = np.bincount(np.ravel(starts.workers.behaviour)) / (8000 * 5)
    np.testing.assert_allclose(shares, [0.3, 0.2, 0.1, 0.2, 0.2], atol=0.01)
    assert (starts.workers.behaviour == 0).any(1).all()
    assert np.mean(starts.gpus.cascading >= 0) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (70, 75, 40, 90), (4096, 4096, 256, 12)])
def test_other_sizes_run(sizes):
    env = jaxcluster.make(
        "Trust-v0", **dict(zip(["num_jobs", "num_gpus", "num_workers", "max_steps"], sizes, strict=True))
    )
    played = jax.jit(lambda key: jaxcluster.rollout(env, env.baselines["blind"], key))(jax.random.key(0))
    assert played.terminated[-1] and not played.info["illegal_action"].any()
    seen = played.observation
    assert jax.jit(jax.vmap(env.observation_space.contains))(seen).all()
    running = np.asarray(seen.jobs.status[-1]) == 2
    expected = np.bincount(seen.jobs.gpu[-1][running], seen.jobs.memory[-1][running], minlength=sizes[1])
    np.testing.assert_array_equal(seen.gpus.used[-1], expected)


def test_no_timer_runs_on_in_a_settled_job(played):
    """It would change a finished state."""
    jobs = played[1][-1].jobs
    assert (jobs.status == 4).any() and not jobs.timer[jobs.status >= 4].any()


def test_the_page_lists_the_features_in_their_order():
    entities = jax.eval_shape(lambda: ENV.reset(jax.random.key(0), PARAMS)[1].observation.entities())
    table = (Path(__file__).parents[3] / "docs/trust.md").read_text().partition("| table | feature |")[2]
    cells = [line.split("|")[2] for line in table.partition("\n\n")[0].splitlines()[2:]]
    assert re.findall(r"`(\w+)`", "".join(cells)) == [name for names in entities.names for name in names]
    assert all(len(getattr(entities, table)) == len(names) for table, names in entities.names._asdict().items())
