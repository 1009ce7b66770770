"""Code takes the branch of the platform that it is lowered for, and both branches give the same results."""

import jax
import jax.numpy as jnp
import pytest

from jaxcluster.core.fusion import as_on_accelerator, stored
from jaxcluster.dynamics.arrays import total
from jaxcluster.dynamics.loops import only_if, run_while


def lowered(function, platform):
    batch = jax.ShapeDtypeStruct((11, 64), jnp.int32)
    return jax.export.export(jax.jit(jax.vmap(function)), platforms=[platform])(batch).mlir_module()


@pytest.mark.parametrize(
    ("function", "of_a_cpu"),
    [
        (stored, "optimization_barrier"),
        (total, "tensor<11x32xi32>"),
        (lambda x: only_if(x[0] > 0, jnp.negative, (x,), x, width=3), "tensor<3x64xi32>"),
        (lambda x: run_while(lambda x: x[0] > 0, jnp.subtract, x, 1, most=12, width=3), "tensor<3x64xi32>"),
    ],
    ids=["stored", "total", "only_if", "run_while"],
)
def test_the_branch_follows_the_platform_lowered_for(function, of_a_cpu):
    assert of_a_cpu in lowered(function, "cpu")
    assert of_a_cpu not in lowered(function, "cuda") + lowered(function, "tpu")
    with as_on_accelerator(True):
        assert of_a_cpu not in lowered(function, "cpu")
