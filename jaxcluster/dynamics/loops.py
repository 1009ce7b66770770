"""Work that only some episodes of a batch need, in forms that `vmap` does not make every episode pay for."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from jaxcluster.dynamics.arrays import count

T = TypeVar("T")


@custom_vmap
def _anywhere(flag: jax.Array) -> jax.Array:
    return flag


@_anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: Any, flags: jax.Array) -> tuple[jax.Array, bool]:
    return _anywhere(flags.any()), False


def repeat(unfinished: Callable[[T], jax.Array], body: Callable[[T], T], start: T) -> T:
    """A `while_loop` whose `body` changes nothing once `unfinished` is false.

    A batch can then go round together until all are finished, with no pass to restore those that already were.
    """
    return jax.lax.while_loop(lambda carry: _anywhere(unfinished(carry)), body, start)


def if_any(needed: jax.Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)`, which must change nothing unless it is `needed`. A batch in which none needs it skips it."""
    return repeat(lambda carry: carry[0], lambda carry: (jnp.zeros_like(needed), change(carry[1])), (needed, value))[1]


def run_while(unfinished: Callable[[T], jax.Array], body: Callable[[T, Any], T], start: T, shared: Any, most: int) -> T:
    def step(carry: Any) -> Any:
        return carry[0] + 1, body(carry[1], shared)

    return repeat(lambda carry: (carry[0] < most) & unfinished(carry[1]), step, (jnp.int32(0), start))[1]


def only_if(needed: jax.Array, function: Callable[..., T], arguments: tuple[Any, ...], otherwise: T, width: int) -> T:
    """`function(*arguments)` if `needed`, else `otherwise`. `function` must not close over traced values.

    Under `vmap`, `lax.cond` would run it for all. This runs it for those that need it, on a CPU `width` at a time.
    """

    def whole(size: int, batched: Any, values: Any) -> Any:
        return jax.tree.map(lambda b, x: x if b else jnp.broadcast_to(x, (size, *jnp.shape(x))), tuple(batched), values)

    @custom_vmap
    def one(needed: jax.Array, arguments: Any, otherwise: T) -> T:
        return jax.lax.cond(needed, lambda: function(*arguments), lambda: otherwise)

    @one.def_vmap
    def _batch(size: int, batched: Any, *values: Any) -> tuple[T, Any]:
        return many(*whole(size, batched, values)), jax.tree.map(lambda _: True, otherwise)

    @custom_vmap
    def many(needed: jax.Array, arguments: Any, otherwise: T) -> T:
        group = min(width, len(needed)) if jax.default_backend() == "cpu" else len(needed)
        queue, total = jnp.argsort(~needed), count(needed)

        def serve(turn: jax.Array, results: T) -> T:
            # The last group is filled with repeats of its last member.
            members = queue[jnp.minimum(turn * group + jnp.arange(group, dtype=jnp.int32), total - 1)]
            found = jax.vmap(function)(*jax.tree.map(lambda leaf: leaf[members], arguments))
            return jax.tree.map(lambda old, new: old.at[members].set(new), results, found)

        return jax.lax.fori_loop(jnp.int32(0), -(-total // group), serve, otherwise)

    @many.def_vmap
    def _batch_of_batches(size: int, batched: Any, *values: Any) -> tuple[T, Any]:
        results = many(*jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), whole(size, batched, values)))
        results = jax.tree.map(lambda leaf: leaf.reshape(size, -1, *leaf.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    return one(needed, arguments, otherwise)
