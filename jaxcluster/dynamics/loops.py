"""Work that only some episodes of a batch need, in forms that `vmap` does not make every episode pay for.

An accelerator waits for the host at every `cond`, and at every turn of a loop whose length depends on the data. That
costs more than a little needless work, so there these check seldom or never.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from jaxcluster.core.fusion import as_one_kernel, by_platform, fusion_barrier, makes_one_kernel
from jaxcluster.core.trees import select
from jaxcluster.dynamics.arrays import count, masked_argmin
from jaxcluster.dynamics.batches import all_batched, as_one_batch, whole, with_batch_form

T = TypeVar("T")

_STRIDE = 4  # turns that a CPU gives a group of episodes at a time
_BLOCK = 8  # turns between an accelerator's checks
_LONGEST_SEARCH = 16384  # episodes. Each turn of `replace_if` passes over the flags of them all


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


def turns(number: int, body: Callable[[T], T], start: T) -> T:
    """`body` a fixed `number` of times, for which an accelerator need not ask the host."""
    return body(start) if number == 1 else jax.lax.scan(lambda carry, _: (body(carry), None), start, length=number)[0]


def repeat_in_blocks(
    unfinished: Callable[[T], jax.Array], body: Callable[[T], T], start: T, block: int, most: int
) -> T:
    """`repeat`, for a loop that ends within `most` turns, and in a wide batch usually needs about `block`.

    An accelerator checks after each `block` of turns, and not at all if one is sure to be enough.
    """
    body = jax.jit(body)

    def in_blocks(start: T) -> T:
        some = jax.jit(functools.partial(turns, min(block, most), body))
        return some(start) if most <= block else repeat(unfinished, some, some(start))

    return by_platform(start, cpu=functools.partial(repeat, unfinished, body), accelerator=in_blocks)


def skip_unless(needed: jax.Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)`, which must change nothing unless it is `needed`. A batch in which none needs it skips it."""
    return jax.lax.cond(_anywhere(needed), change, lambda same: same, value)


def if_any(needed: jax.Array, change: Callable[[T], T], value: T) -> T:
    """`skip_unless` for a `change` of a few kernels and no open loop, which an accelerator runs without asking."""
    change = jax.jit(change)
    return by_platform(value, cpu=functools.partial(skip_unless, needed, change), accelerator=change)


def _in_turn(function: Callable[[T, Any], T], batch: T, shared: Any) -> T:
    return jax.lax.map(lambda one: function(one, shared), batch)


def run_while(
    unfinished: Callable[[T], jax.Array],
    body: Callable[[T, Any], T],
    start: T,
    shared: Any,
    most: int,
    width: int,
    alone: Callable[[T, Any], T] | None = None,
) -> T:
    """`repeat` for at most `most` turns, whose number differs widely between episodes. The two functions must not
    close over traced values; `body` gets those in `shared`.

    On a CPU a batch costs the mean number of turns, and not the largest. `alone` is the whole loop for one episode,
    written for `as_one_kernel`. Without those two, a batch is served `width` episodes and a few turns at a time.
    An accelerator runs the whole batch, and checks it once in a block of turns.
    """
    stride, block = (max(n for n in range(1, limit + 1) if most % n == 0) for limit in (_STRIDE, _BLOCK))
    body, alone = jax.jit(body), alone and jax.jit(alone)

    def together(start: T, shared: Any, limit: int = most, block: int = 1) -> T:
        def step(carry: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
            return carry[0] + block, turns(block, lambda now: body(now, shared), carry[1])

        return repeat(lambda carry: (carry[0] < limit) & unfinished(carry[1]), step, (jnp.int32(0), start))[1]

    in_blocks = functools.partial(together, block=block)

    def for_one(start: T, shared: Any) -> T:
        on_cpu = functools.partial(as_one_kernel, alone) if alone and makes_one_kernel() else together
        return by_platform(start, shared, cpu=on_cpu, accelerator=in_blocks)

    def in_groups(batch: T, shared: Any) -> T:
        def serve(carry: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
            left, batch = carry
            place = jnp.cumsum(left > 0, dtype=jnp.int32)
            # A group is filled with repeats of its last member.
            wanted = jnp.minimum(jnp.arange(width, dtype=jnp.int32), place[-1] - 1)
            members = count(place <= wanted[:, None])
            group = jax.tree.map(lambda leaf: leaf.at[members].get(mode="promise_in_bounds"), batch)
            group = jax.vmap(lambda one: together(one, shared, stride))(group)
            news = jnp.where(jax.vmap(unfinished)(group), left[members] - stride, 0), group
            return jax.tree.map(lambda old, new: old.at[members].set(new, mode="promise_in_bounds"), carry, news)

        left = jnp.where(jax.vmap(unfinished)(batch), jnp.int32(most), 0)
        return jax.lax.while_loop(lambda carry: carry[0].max() > 0, serve, (left, batch))[1]

    def on_cpu(batch: T, shared: Any) -> T:
        if alone and makes_one_kernel():
            return as_one_kernel(functools.partial(_in_turn, alone), batch, shared)
        return (in_groups if len(jax.tree.leaves(batch)[0]) > width else jax.vmap(together, (0, None)))(batch, shared)

    def for_a_batch(batch: T, shared: Any) -> T:
        return by_platform(batch, shared, cpu=on_cpu, accelerator=jax.vmap(in_blocks, (0, None)))

    one, many = custom_vmap(for_one), custom_vmap(for_a_batch)

    def apart(function: Callable[..., T], size: int, batched: Any, *values: Any) -> tuple[T, Any]:
        return all_batched(jax.vmap(function)(*whole(size, tuple(batched), values)))

    @one.def_vmap
    def _batch(size: int, batched: Any, start: T, shared: Any) -> tuple[T, Any]:
        if any(jax.tree.leaves(batched[1])):
            return apart(for_one, size, batched, start, shared)
        return all_batched(many(whole(size, batched[0], start), shared))

    @many.def_vmap
    def _batch_of_batches(size: int, batched: Any, batch: T, shared: Any) -> tuple[T, Any]:
        if any(jax.tree.leaves(batched[1])):
            return apart(for_a_batch, size, batched, batch, shared)
        return as_one_batch(lambda flat: many(flat, shared), size, batched[:1], batch)

    return one(start, shared)


def only_if(needed: jax.Array, function: Callable[..., T], arguments: tuple[Any, ...], otherwise: T, width: int) -> T:
    """`function(*arguments)` if `needed`, else `otherwise`. `function` must not close over traced values.

    Under `vmap`, `lax.cond` would run it for all. This runs it for those that need it, on a CPU `width` at a time.
    """
    function = jax.jit(function)

    def one(needed: jax.Array, arguments: Any, otherwise: T) -> T:
        return jax.lax.cond(needed, lambda: function(*arguments), lambda: otherwise)

    def in_groups(group: int, needed: jax.Array, arguments: Any, otherwise: T) -> T:
        queue, total = jnp.argsort(~needed), count(needed)

        def serve(turn: jax.Array, results: T) -> T:
            # The last group is filled with repeats of its last member.
            members = queue[jnp.minimum(turn * group + jnp.arange(group, dtype=jnp.int32), total - 1)]
            found = jax.vmap(function)(*jax.tree.map(lambda leaf: leaf[members], arguments))
            return jax.tree.map(lambda old, new: old.at[members].set(new), results, found)

        return jax.lax.fori_loop(jnp.int32(0), -(-total // group), serve, otherwise)

    def many(needed: jax.Array, arguments: Any, otherwise: T) -> T:
        all_at_once = functools.partial(in_groups, len(needed))
        if len(needed) <= width:
            return all_at_once(needed, arguments, otherwise)
        return by_platform(
            needed, arguments, otherwise, cpu=functools.partial(in_groups, width), accelerator=all_at_once
        )

    return with_batch_form(one, many)(needed, arguments, otherwise)


def replace_if(needed: jax.Array, function: Callable[..., T], arguments: tuple[Any, ...], value: T) -> T:
    """`only_if` for a `function` of a few kernels that about one episode in a hundred needs, such as a reset.

    A CPU takes those one by one, and writes over them in place. An accelerator runs it for all, without asking.
    """
    function = jax.jit(function)

    def selected(needed: jax.Array, arguments: Any, value: T) -> T:
        return fusion_barrier(select(needed, function(*arguments), value))

    def one_by_one(needed: jax.Array, arguments: Any, values: T) -> T:
        def after(index: jax.Array) -> jax.Array:
            return masked_argmin(0, needed & (jnp.arange(len(needed)) > index))

        def serve(carry: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
            index, values = carry
            at = {"index": index, "axis": 0, "allow_negative_indices": False}
            own = jax.tree.map(functools.partial(jax.lax.dynamic_index_in_dim, **at, keepdims=False), arguments)
            write = functools.partial(jax.lax.dynamic_update_index_in_dim, **at)
            return after(index), jax.tree.map(write, values, function(*own))

        return jax.lax.while_loop(lambda carry: carry[0] >= 0, serve, (after(jnp.int32(-1)), values))[1]

    def many(*batch: Any) -> T:
        if len(batch[0]) > _LONGEST_SEARCH:
            return jax.vmap(selected)(*batch)
        return by_platform(*batch, cpu=one_by_one, accelerator=jax.vmap(selected))

    return with_batch_form(selected, many)(needed, arguments, value)
