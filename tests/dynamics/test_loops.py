import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcluster.dynamics.batches import flat_map
from jaxcluster.dynamics.loops import only_if, repeat, replace_if, run_while


def test_repeat_goes_on_until_the_whole_batch_is_finished():
    def halve(x):
        return repeat(lambda x: x > 9, lambda x: jnp.where(x > 9, x // 2, x), x)

    assert jax.vmap(jax.vmap(halve))(jnp.array([[3, 100], [10, 4096]])).tolist() == [[3, 6], [5, 8]]
    assert halve(jnp.int32(100)) == 6


def test_only_if_runs_for_those_that_need_it_and_no_others():
    served = []

    def scaled(x, factor):
        jax.debug.callback(lambda x: served.append(int(x)), x)
        return {"y": x * factor}

    def some(needed, x):
        return only_if(needed, scaled, (x, 10), {"y": -x}, 3)["y"]

    x = np.arange(20, dtype=np.int32).reshape(4, 5)
    batch = jax.jit(jax.vmap(jax.vmap(some)))
    for needed in (x % 6 == 1, x < 0, x >= 0):
        served.clear()
        np.testing.assert_array_equal(batch(needed, x), np.where(needed, 10 * x, -x))
        jax.effects_barrier()
        assert set(served) == set(x[needed].tolist()) and len(served) < needed.sum() + 3
    assert (some(True, 2), some(False, 2)) == (20, -2)


def test_replace_if_runs_for_those_that_need_it_and_no_others():
    served = []

    def scaled(x, factor):
        jax.debug.callback(lambda x: served.append(int(x)), x)
        return {"y": jnp.stack([x, x * factor])}

    def some(needed, x):
        return replace_if(needed, scaled, (x, 10), {"y": jnp.stack([x, -x])})["y"][1]

    x = np.arange(20, dtype=np.int32).reshape(4, 5)
    batch = jax.jit(jax.vmap(jax.vmap(some)))
    for needed in (x % 19 == 0, x < 0, x >= 0):
        served.clear()
        np.testing.assert_array_equal(batch(needed, x), np.where(needed, 10 * x, -x))
        jax.effects_barrier()
        assert sorted(served) == x[needed].tolist()
    assert (some(True, jnp.int32(2)), some(False, jnp.int32(2))) == (20, -2)


def test_flat_map_keeps_each_entry_in_its_place():
    x, y = np.arange(24, dtype=np.int32).reshape(2, 3, 4), np.arange(4, dtype=np.int32)
    found = jax.vmap(jax.vmap(lambda row: flat_map(lambda a, b: (a - b, a > 5 * b), row, y)))(x)
    jax.tree.map(np.testing.assert_array_equal, found, (x - y, x > 5 * y))


@pytest.mark.parametrize("one_kernel", [False, True])
@pytest.mark.parametrize("shared_axis", [None, 0])
def test_run_while_gives_each_episode_its_own_turns(shared_axis, one_kernel):
    def alone(left, step):
        return left - step * jnp.minimum(-(-left // step), 12)

    def count_down(start, step):
        def body(left, step):
            return jnp.where(left > 0, left - step, left)

        return run_while(lambda left: left > 0, body, start, step, 12, 4, alone if one_kernel else None)

    starts = np.random.default_rng(0).integers(0, 40, (3, 11)).astype(np.int32)
    steps = np.int32(2) if shared_axis is None else np.array([1, 2, 3], np.int32)
    ours = jax.jit(jax.vmap(jax.vmap(count_down, (0, None)), (0, shared_axis)))(starts, steps)
    each = np.reshape(steps, (-1, 1))
    np.testing.assert_array_equal(ours, starts - each * np.minimum(-(-starts // each), 12))
