"""Reading and writing an episode's long tables at a cost that does not depend on their length.

That is for a CPU. An accelerator takes a whole table at once, which needs no loop, and so no wait for the host.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.fusion import by_platform
from jaxcluster.dynamics.arrays import reduce_min, reduce_sum
from jaxcluster.dynamics.loops import repeat
from jaxcluster.dynamics.outages import NEVER

T = TypeVar("T")
C = TypeVar("C")

WIDTH = 32


def fold(
    table: T,
    first: jax.Array,
    visit: Callable[[C, T, jax.Array], tuple[C, jax.Array]],
    start: C,
    needed: ArrayLike = True,
) -> C:
    """Calls `visit(carry, block, places)` on the blocks of `table` from the place `first` on.

    It gives the next carry and the place to stop at, and must leave the carry alone from there on. A block may begin
    early, with entries whose `places` are NEVER. Unless it is `needed`, a CPU may visit none.
    """
    length = len(jax.tree.leaves(table)[0])

    def block_at(begin: jax.Array, width: int) -> tuple[T, jax.Array]:
        offset = jnp.minimum(begin, length - width) if width < length else 0
        places = offset + jnp.arange(width, dtype=jnp.int32)
        cut = functools.partial(jax.lax.dynamic_slice_in_dim, allow_negative_indices=False)
        return jax.tree.map(lambda column: cut(column, offset, width), table), jnp.where(places < begin, NEVER, places)

    def at_once(start: C) -> C:
        return visit(start, *block_at(first, length))[0]

    def one_block(now: tuple[C, jax.Array, jax.Array]) -> tuple[C, jax.Array, jax.Array]:
        carry, end = visit(now[0], *block_at(now[1], WIDTH))
        return carry, now[1] + WIDTH, now[1] + WIDTH < jnp.minimum(end, length)

    def in_blocks(start: C) -> C:
        return repeat(lambda now: now[2], one_block, (start, first, jnp.bool_(needed)))[0]

    return at_once(start) if length <= WIDTH else by_platform(start, cpu=in_blocks, accelerator=at_once)


def reduce(inside: ArrayLike, least: Sequence[jax.Array] = (), sums: Sequence[jax.Array] = ()) -> tuple[Any, ...]:
    """The minimum of each int32 array in `least`, and then the sum of each in `sums`, over the entries `inside`."""
    # LLVM would turn a minimum with the largest int32 into a branch, and then use no vectors.
    minima = (reduce_min(jnp.where(inside, values, NEVER) - 1) + 1 for values in least)
    return *minima, *(reduce_sum(jnp.where(inside, values, 0)) for values in sums)


def combine(minima: int, some: Sequence[jax.Array], others: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """Two results of `reduce` as one. The first so many of their figures are `minima`."""
    pairs = enumerate(zip(some, others, strict=True))
    return tuple(jax.lax.min(*pair) if index < minima else jax.lax.add(*pair) for index, pair in pairs)
