"""Between the nodes and their gangs: sums, look-ups and placement. A node in no gang has the gang -1."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.dynamics.arrays import as_float, as_sortable, reduce_max, reduce_or, reduce_sum, running_count, take
from jaxcluster.dynamics.packed import Lanes

FLAGS = 3
_FEW = 12  # up to this many gangs, a chain of selects beats a gather on a CPU
_DENSE = 32  # up to this many gangs, comparing every node with every gang beats a scatter


def _members(gang: jax.Array, gangs: int) -> jax.Array:
    return gang == jnp.arange(gangs, dtype=jnp.int32)[:, None]


def total(values: jax.Array, gang: jax.Array, gangs: int) -> jax.Array:
    """The sum over each gang's nodes, from [..., nodes] to [..., gangs]."""
    if gangs <= _DENSE and values.dtype == jnp.float32:
        return jnp.inner(values, _members(gang, gangs).astype(jnp.float32), precision="highest")
    if gangs <= _DENSE:
        return reduce_sum(jnp.where(_members(gang, gangs), values[..., None, :], 0))
    empty = jnp.zeros((*values.shape[:-1], gangs), values.dtype)
    return empty.at[..., gang].add(values, mode="drop", wrap_negative_indices=False)


def largest(values: jax.Array, gang: jax.Array, gangs: int) -> jax.Array:
    """The largest over each gang's nodes, of float32 values that are 0 or more."""
    if gangs > _DENSE:
        return jnp.zeros(gangs, values.dtype).at[gang].max(values, mode="drop", wrap_negative_indices=False)
    return as_float(reduce_max(jnp.where(_members(gang, gangs), fusion_barrier(as_sortable(values)), 0)))


def anywhere(flags: jax.Array, gang: jax.Array, gangs: int) -> jax.Array:
    """For each gang, the bits that any of its nodes has set. There are `FLAGS` of them."""
    if gangs > _DENSE:
        bits = jnp.arange(FLAGS, dtype=jnp.int32)[:, None]
        return ((total(flags >> bits & 1, gang, gangs) > 0) << bits).sum(0, dtype=jnp.int32)
    lanes, each, own = Lanes(FLAGS), 31 // FLAGS, jnp.arange(gangs, dtype=jnp.int32)
    words = [
        reduce_or(jnp.where((gang >= first) & (gang < first + each), lanes.word(flags, gang - first), 0))
        for first in range(0, gangs, each)
    ]
    return lanes.read(jnp.repeat(jnp.stack(words), each)[:gangs], own % each)


@jax.jit
def of_own(values: jax.Array, gang: jax.Array, otherwise: ArrayLike = 0) -> jax.Array:
    """For each node, the value of its gang."""
    none = jnp.full(gang.shape, otherwise, values.dtype)

    def gathered() -> jax.Array:
        return jnp.where(gang >= 0, take(values, gang), none)

    def selected() -> jax.Array:
        return functools.reduce(lambda own, slot: jnp.where(gang == slot, values[slot], own), range(len(values)), none)

    return gathered() if len(values) > _FEW else by_platform(cpu=selected, accelerator=gathered)


def placed(gang: jax.Array, free: jax.Array, vacancies: jax.Array, start: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each node's gang once the `free` ones from `start` on have filled the vacancies; and how many each took."""
    counted = fusion_barrier(running_count(free))
    available, passed = counted[-1], jnp.where(start > 0, take(counted, start - 1), 0)
    rank = counted - 1 - passed + jnp.where(jnp.arange(len(gang), dtype=jnp.int32) < start, available, 0)
    ends = jnp.cumsum(vacancies, dtype=jnp.int32)
    method = "compare_all" if len(ends) <= _DENSE else "scan_unrolled"
    slot = jnp.searchsorted(ends, rank, side="right", method=method).astype(jnp.int32)
    taken = jnp.clip(available - (ends - vacancies), 0, vacancies)
    return jnp.where(free & (slot < len(ends)), slot, gang), taken


def resized(sizes: jax.Array, nodes: int, extra_spares: ArrayLike) -> jax.Array:
    """The gangs with `extra_spares` fewer nodes in all, in proportion. They never grow beyond the cluster."""
    ends = jnp.cumsum(sizes, dtype=jnp.int32)
    wanted = jnp.clip(ends[-1] - extra_spares, 0, jnp.maximum(ends[-1], nodes))
    scaled = jnp.round(ends.astype(jnp.float32) * (wanted / jnp.maximum(ends[-1], 1)).astype(jnp.float32))
    return jnp.diff(scaled.astype(jnp.int32), prepend=jnp.int32(0))


def typical(sizes: jax.Array) -> jax.Array:
    """The size of the gang that the average node is in."""
    sizes = sizes.astype(jnp.float32)
    return reduce_sum(sizes * sizes) / jnp.maximum(reduce_sum(sizes), 1)
