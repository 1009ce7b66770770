"""From an action's ranking to who gets GPUs."""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import one_hot, reduce_max, reduce_min, take
from jaxcluster.dynamics.loops import repeat_in_blocks
from jaxcluster.envs.fleet.candidates import Candidates
from jaxcluster.envs.fleet.types import Action, State

_OUT, _LAST = np.int32(-(2**31)), np.int32(2**31 - 1)
_BLOCK = 16  # candidates that an accelerator serves between checks


class Placement(NamedTuple):
    gpu_type: Int32[Array, " slots"]  # a type or -1
    partner: Int32[Array, " slots"] | None  # a slot or -1; None without packing


class _Search(NamedTuple):
    keys: Int32[Array, "types candidates"]  # _OUT for a candidate that can no longer be served
    best: Int32[Array, ""]  # their maximum
    free: Int32[Array, " types"]
    placement: Placement


def _ordered(priority: jax.Array) -> jax.Array:
    """int32 in the order of the float32, all above _OUT. The two zeros are equal, and NaN is lowest."""
    bits = jax.lax.bitcast_convert_type(priority, jnp.int32)
    return jnp.where(jnp.isnan(priority), _OUT + 1, jnp.where(bits < 0, _OUT - bits, bits))


def _highest(keys: jax.Array) -> jax.Array:
    """`keys.max()`, in a form that XLA vectorises."""
    return reduce_max(functools.reduce(jnp.maximum, keys))


def _break_tie(
    keys: jax.Array, best: jax.Array, age: jax.Array, from_last: jax.Array, index: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The row, or -1, and the column of a `best` key. Ties go to the older job, and then to the faster type.

    The age, the row counted `from_last` and the column's `index` share a word, so one `min` finds all three.
    """
    rows, size = keys.shape
    index_bits, row_bits = (size - 1).bit_length(), (rows - 1).bit_length()
    ties = jnp.where(keys == best, (age << row_bits | from_last) << index_bits | index, _LAST)
    tied = reduce_min(functools.reduce(jnp.minimum, ties))
    row = jnp.where(best > _OUT, rows - 1 - (tied >> index_bits & (1 << row_bits) - 1), -1)
    return row, tied & (1 << index_bits) - 1


def choose(state: State, action: Action, pair_speeds: jax.Array | None) -> Placement:
    """Serves candidates in falling priority, and skips those that no longer fit."""
    layout, slots = state.layout, state.slots
    candidates = Candidates(layout.slots, layout.packing)
    possible = candidates.join(slots.speeds > 0, None if pair_speeds is None else pair_speeds > 0)
    possible &= candidates.combine(jnp.logical_and, slots.status.active & ~state.done)
    possible &= candidates.join(action.eligible, action.pair_eligible)
    gang, age = candidates.first(slots.status.gang), candidates.combine(jnp.minimum, slots.order)
    keys = jnp.where(possible, _ordered(candidates.join(action.priority, action.pair_priority)), _OUT)

    nobody = jnp.full(layout.slots, -1, jnp.int32)
    placement = Placement(nobody, nobody if layout.packing else None)
    types = jnp.arange(len(layout.gpus), dtype=jnp.int32)
    if not layout.faithful:
        return _fill(candidates, types, keys, state.up, gang, age, placement, sum(layout.gpus))

    def fill_one_type(placement: Placement, index: jax.Array) -> tuple[Placement, None]:
        taken = candidates.combine(jnp.logical_or, placement.gpu_type >= 0)
        its_keys = jnp.where(taken, _OUT, take(keys, index))
        free = take(state.up, index)[None]
        return _fill(candidates, index[None], its_keys[None], free, gang, age, placement, max(layout.gpus)), None

    # Whatever the order holds, each type is filled once: those that it leaves out come last.
    named_at = jnp.where(action.type_order == types[:, None], types, 2 * len(types) - types[:, None]).min(1)
    return jax.lax.scan(fill_one_type, placement, jnp.argsort(named_at).astype(jnp.int32))[0]


def _fill(
    candidates: Candidates,
    types: jax.Array,
    keys: jax.Array,
    free: jax.Array,
    gang: jax.Array,
    age: jax.Array,
    placement: Placement,
    gpus: int,
) -> Placement:
    """One ranking over the `types` that `keys` and `free` have rows for, which have at most `gpus` in all."""
    keys, gang = fusion_barrier((jnp.where(gang <= free[:, None], keys, _OUT), gang))
    if not candidates.packing:
        # Order does not matter to a job that asks for just one type, if that type has room for all who ask.
        asks = keys > _OUT
        roomy = fusion_barrier(jnp.where(asks, gang, 0).sum(1, dtype=jnp.int32) <= free)
        certain = asks & roomy[:, None] & (functools.reduce(operator.add, asks.astype(jnp.int32)) == 1)
        gpu_type = functools.reduce(jnp.maximum, jnp.where(certain, types[:, None], -1), placement.gpu_type)
        keys, placement = jnp.where(certain, _OUT, keys), Placement(gpu_type, None)

    rows, size = keys.shape
    from_last = jnp.arange(rows, dtype=jnp.int32)[::-1, None]
    index, slot = jnp.arange(size, dtype=jnp.int32), jnp.arange(candidates.slots, dtype=jnp.int32)

    def serve(search: _Search) -> _Search:
        keys, best, free, (gpu_type, partner) = search
        row, chosen = _break_tie(keys, best, age, from_last, index)
        first = second = chosen
        if candidates.packing:
            first, second = (take(members, chosen) for members in candidates.members)
        free -= jnp.where(one_hot(row, rows), take(gang, chosen), 0)
        first, second = (jnp.where(row < 0, -1, member) for member in (first, second))
        first, second, its_type, free = fusion_barrier((first, second, take(types, row), free))
        served = (slot == first) | (slot == second)
        out = candidates.combine(jnp.logical_or, served) | (gang > free[:, None])
        keys = fusion_barrier(jnp.where(out, _OUT, keys))
        if partner is not None:
            partner = jnp.where(served & (first != second), first + second - slot, partner)
        return _Search(keys, _highest(keys), free, Placement(jnp.where(served, its_type, gpu_type), partner))

    start, most = _Search(keys, _highest(keys), free, placement), min(gpus, candidates.slots)
    return repeat_in_blocks(lambda search: search.best > _OUT, serve, start, _BLOCK, most).placement
