import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.dynamics.loops import only_if, repeat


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
