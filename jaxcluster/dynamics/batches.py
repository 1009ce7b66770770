"""Functions of one episode that have code of their own for a batch, which `vmap` then uses."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from jaxcluster.core.fusion import by_platform, fusion_barrier

T = TypeVar("T")


def whole(size: int, batched: Any, values: Any) -> Any:
    """`values` with the batch's axis on every leaf."""
    return jax.tree.map(lambda b, x: x if b else jnp.broadcast_to(x, (size, *jnp.shape(x))), batched, values)


def all_batched(results: T) -> tuple[T, Any]:
    """`results` as a rule of `custom_vmap` returns them."""
    return results, jax.tree.map(lambda _: True, results)


def as_one_batch(function: Callable[..., T], size: int, batched: Any, *values: Any) -> tuple[T, Any]:
    """The rule for a batch of batches, given the `function` of one batch."""
    values = whole(size, tuple(batched), values)
    inner = jax.tree.leaves(values)[0].shape[1]
    results = function(*jax.tree.map(lambda leaf: leaf.reshape(size * inner, *leaf.shape[2:]), values))
    return all_batched(jax.tree.map(lambda leaf: leaf.reshape(size, inner, *leaf.shape[1:]), results))


def with_batch_form(for_one: Callable[..., T], for_a_batch: Callable[..., T]) -> Callable[..., T]:
    """`for_one`, which any number of `vmap`s turn into one call of `for_a_batch`, with an axis on every argument."""
    one, many = custom_vmap(for_one), custom_vmap(for_a_batch)
    one.def_vmap(lambda size, batched, *values: all_batched(many(*whole(size, tuple(batched), values))))
    many.def_vmap(lambda size, batched, *values: as_one_batch(many, size, batched, *values))
    return one


def flat_map(function: Callable[..., T], *rows: Any) -> T:
    """`function(*rows)`, which treats each entry alone. A CPU lays the rows of a batch end to end for it.

    LLVM unrolls a loop of a few operations over a short row, and then uses no vectors. One long loop is several times
    quicker. `function` must not close over traced values.
    """

    def end_to_end(*batch: Any) -> T:
        flat = fusion_barrier(jax.tree.map(jnp.ravel, fusion_barrier(batch)))  # or XLA undoes the reshapes
        shape = jax.tree.leaves(batch)[0].shape
        return jax.tree.map(lambda leaf: leaf.reshape(shape), fusion_barrier(function(*flat)))

    function = jax.jit(function)
    return with_batch_form(function, lambda *batch: by_platform(*batch, cpu=end_to_end, accelerator=function))(*rows)
