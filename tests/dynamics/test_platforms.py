"""Code takes the branch of the platform that it is lowered for, and both branches give the same results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.fusion import as_on_accelerator, fusion_barrier
from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.core.trees import named_arrays
from jaxcluster.dynamics.arrays import masked_argmax, reduce_sum
from jaxcluster.dynamics.loops import only_if, replace_if, run_while

pytestmark = pytest.mark.platforms


def lowered(function, platform):
    batch = jax.ShapeDtypeStruct((11, 64), jnp.int32)
    return jax.export.export(jax.jit(jax.vmap(function)), platforms=[platform])(batch).mlir_module()


@pytest.mark.parametrize(
    ("function", "of_a_cpu"),
    [
        (fusion_barrier, "optimization_barrier"),
        (reduce_sum, "tensor<11x32xi32>"),
        (lambda x: only_if(x[0] > 0, jnp.negative, (x,), x, width=3), "tensor<3x64xi32>"),
        (lambda x: run_while(lambda x: x[0] > 0, jnp.subtract, x, 1, most=12, width=3), "tensor<3x64xi32>"),
        (lambda x: replace_if(x[0] > 0, jnp.negative, (x,), x), "dynamic_update_slice"),
    ],
    ids=["stored", "total", "only_if", "run_while", "replace_if"],
)
def test_the_branch_follows_the_platform_lowered_for(function, of_a_cpu):
    assert of_a_cpu in lowered(function, "cpu")
    assert of_a_cpu not in lowered(function, "cuda") + lowered(function, "tpu")
    with as_on_accelerator(True):
        assert of_a_cpu not in lowered(function, "cpu")


def on_both_branches(id, options, rates, steps, baseline="random", meddle=lambda key, space, action: action):
    """Every state and time step of a few episodes, with auto-reset: as on an accelerator, and as on a CPU."""
    env = jaxcluster.wrappers.AutoReset(jaxcluster.make(id, **options))
    params, policy = env.default_params.replace(**rates), env.baselines[baseline]
    keys = jax.random.wrap_key_data(np.random.default_rng(0).integers(0, 2**32, (steps + 1, 6, 2), np.uint32))
    states, first = jax.jit(jax.vmap(env.reset, (0, None)))(keys[-1], params)

    def step(now, key):
        state, seen = now
        action = meddle(
            fold_in(key, 1), env.action_space, policy.act(key, None, state if policy.privileged else seen)[1]
        )
        state, timestep = env.step(fold_in(key, 2), state, action, params)
        return (state, timestep.observation), {"state": state, "timestep": timestep}

    def play():
        return named_arrays(jax.lax.scan(jax.vmap(step), (states, first.observation), keys)[1])

    with as_on_accelerator(True):
        found = play()
    return found, play()


def assert_same(found, expected, rounding=0):
    """Sums of floats may be taken in another order."""
    assert expected["timestep.terminated"].any()
    for name, values in expected.items():
        rtol, atol = (1e-5, rounding) if values.dtype.kind == "f" else (0, 0)
        np.testing.assert_allclose(found[name], values, rtol, atol, err_msg=name)


def rises(values):
    return np.diff(values, axis=0)


def test_queue_requeues_all_victims_at_once():
    found, expected = on_both_branches("Queue-v0", {"num_jobs": 40, "gpus": 16}, {"fault_multiplier": 300.0}, 400)
    assert rises(expected["state.setbacks.count"].sum(-1)).max() > 2
    for leaves in (found, expected):
        leaves["state.running.freed"] = leaves["state.running.freed"] * (leaves["state.running.size"] > 0)
    assert_same(found, expected)


def test_fleet_goes_on_past_its_first_blocks():
    options = {"gpus": "8,8,8", "num_jobs": 60, "num_slots": 24}
    found, expected = on_both_branches("Fleet-v0", options, {"arrival_gap": 50.0, "duration_scale": 0.02}, 80)
    assert rises(expected["state.coming.number"]).max() > 8 and rises(expected["state.waiting.number"]).max() > 8
    assert (expected["timestep.info.ran_on"] >= 0).sum(-1).max() > 16
    assert (expected["timestep.info.finished"] >= 0).sum(-1).max() > 4
    assert_same(found, expected)


def test_dag_ticks_in_blocks():
    options = {"num_jobs": 3, "num_executors": 8, "ticks": 12}
    found, expected = on_both_branches("Dag-v0", options, {"fault_multiplier": 30.0}, 400)
    assert rises(expected["state.cluster.task_ends"]).max() == 4 * 12
    assert expected["state.faults"].any() and expected["state.cluster.backups"].any()
    assert_same(found, expected)


def sometimes_at_random(key, space, action):
    """Half the actions become any type, with each other field at random or at its lowest: in SENTINEL, omitted."""
    coins = Stream(key).uniform(len(action)) < 0.5
    other = space.sample(fold_in(key, 0))
    return jnp.where(coins[0], jnp.where(coins, other, space.low), action)


@pytest.mark.parametrize(("id", "rounding"), [("Trust-v0", 0), ("SentinelTask3-v0", 2e-4)])
def test_fused_steps(id, rounding):
    """SENTINEL rounds its rewards to four places, where a float's last digit can decide a tie."""
    assert_same(*on_both_branches(id, {}, {}, 300, "trust", sometimes_at_random), rounding)


def test_first_best_of_a_few_is_argmax():
    rng = np.random.default_rng(0)
    scores, masks = rng.choice([-np.inf, 0, 1, np.inf, np.nan], (500, 5)), rng.random((500, 5)) < 0.5
    with as_on_accelerator(True):
        found = jax.jit(jax.vmap(masked_argmax))(scores, masks)
    np.testing.assert_array_equal(found, np.where(masks, scores, -np.inf).argmax(1))
