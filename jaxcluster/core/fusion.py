"""Control over how XLA compiles a step for a CPU. Results, and other backends, are not affected."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


def _zeros(tree: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, tree)


def _same(tree: T) -> T:
    return tree


def _barrier(tree: T) -> T:
    if jax.__version_info__ < (0, 12):  # these drop barriers before they fuse, but never fuse across a loop
        return jax.lax.while_loop(lambda _: jax.lax.optimization_barrier(False), _zeros, tree)
    return jax.lax.optimization_barrier(tree)


@jax.jit
def stored(tree: T) -> T:
    """`tree` unchanged, but computed once and kept in memory.

    XLA gives each output its own loop, and repeats in it all the cheap operations that lead there.
    In a step with dozens of outputs, that multiplies the work.
    """
    return jax.lax.platform_dependent(tree, cpu=_barrier, default=_same)
