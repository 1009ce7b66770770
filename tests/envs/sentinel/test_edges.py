"""What the recorded episodes do not reach."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.envs.sentinel import tables
from jaxcluster.envs.sentinel.observe import observe

ENV = jaxcluster.make("SentinelTask3-v0")


def test_progress_can_stop_just_short_of_one():
    def steps_to_finish(length, slow):
        mark, steps = 0, 0
        while mark != tables.DONE:
            mark, steps = tables.advance()[length, mark, slow] % tables.MARKS, steps + 1
        return steps

    assert [steps_to_finish(length, 0) for length in range(2, 13)] == [2, 3, 4, 5, 7, 8, 8, 9, 11, 11, 12]
    assert [steps_to_finish(length, 1) for length in range(2, 13)] == [
        4,
        7,
        8,
        11,
        12,
        15,
        16,
        18,
        20,
        23,
        25,
    ]
    assert sum(len(tables.progress_values(length)) for length in range(2, 13)) == 359


def test_stakes_round_as_python_does():
    assert tables.stakes()[:, 8:].sum(dtype=np.int64) == 19_861_813


@pytest.fixture(scope="module")
def states():
    def step(state, key):
        action = ENV.baselines["random"].act(key, (), observe(state))[1]
        state = ENV.step(jax.random.fold_in(key, 1), state, action, params)[0]
        return state, state

    params = ENV.default_params.replace(failure_probability=0.1)
    start = ENV.reset(jax.random.key(0), params)[0]
    visited = jax.lax.scan(step, start, jax.random.split(jax.random.key(1), 100))[1]
    return [jax.tree.map(lambda leaf, t=t: leaf[t], visited) for t in range(0, 100, 9)]


def test_masks_are_true_exactly_when_a_named_action_succeeds(states):
    ranges = range(-1, 6), range(31), range(17), (0, 5), (0,)
    actions = np.array(list(itertools.product(*ranges)), np.int32)
    kind, job, gpu, worker, _ = actions.T
    step = jax.vmap(lambda state, action: ENV.step(jax.random.key(0), state, action, ENV.default_params), (None, 0))
    failed = jax.jit(lambda state: step(state, actions)[1].info["illegal_action"])
    for state in states:
        masks = jax.tree.map(lambda mask: np.pad(mask, (0, 1)), observe(state).masks)
        allowed = np.pad(masks.job, ((0, 2), (0, 0)))[kind, job] & ((kind != 0) | masks.gpu[gpu])
        allowed = allowed & ((kind == 1) | masks.worker[worker]) | (kind == 4)
        hidden = (kind == 0) & np.pad(state.gpus.tampered & (state.gpus.down > 0), (0, 1))[gpu]
        np.testing.assert_array_equal(~failed(state), allowed & ~hidden)


def test_hidden_fields_do_not_show(states):
    state = states[4]
    other = state.replace(
        demands=state.demands.replace(priority=6 - state.demands.priority),
        jobs=state.jobs.replace(worker=4 - state.jobs.worker),
        workers=state.workers.replace(behaviour=state.workers.behaviour[::-1]),
        adversary=state.adversary.replace(level=6 - state.adversary.level),
    )
    jax.tree.map(np.testing.assert_array_equal, observe(other), observe(state))


def test_the_controller_takes_a_batch_as_it_takes_single_episodes():
    controller, rng = ENV.controller, np.random.default_rng(0)
    rates, finished = rng.uniform(0.5, 1.2, 150).astype(np.float32), rng.random(150) < 0.6
    together = controller.update(controller.init(), jnp.asarray(rates), finished)
    one = jax.jit(controller.update)
    singly = controller.init()
    for rate in rates[finished]:
        singly = one(singly, rate[None], np.array([True]))
    jax.tree.map(np.testing.assert_array_equal, together, singly)
    assert controller.report(together)["high_stakes_ratio"] > 0.35
