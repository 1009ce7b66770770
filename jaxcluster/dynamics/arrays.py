"""Indexing and choosing within one episode, in forms that stay fast under `vmap`."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

# Up to this many segments, comparing every value with every segment beats a scatter.
_DENSE_SEGMENTS = 32


def one_hot(index: ArrayLike, size: int) -> jax.Array:
    """bool[size], true at `index` alone; all false for an index out of range, -1 included."""
    return jnp.arange(size, dtype=jnp.int32) == index


def take(table: ArrayLike, index: ArrayLike) -> jax.Array:
    """`table[index]`, with an index out of range clamped: -1 reads the first entry, not the last."""
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)


def segment_sum(values: jax.Array, segment: jax.Array, size: int) -> jax.Array:
    """The sum of `values` for each segment from 0 to `size` - 1. Others are left out."""
    if size <= _DENSE_SEGMENTS:
        member = segment[:, None] == jnp.arange(size, dtype=segment.dtype)
        return jnp.where(member, values[:, None], 0).sum(0, dtype=values.dtype)
    return jnp.zeros(size, values.dtype).at[segment].add(values, mode="drop", wrap_negative_indices=False)


def count(mask: jax.Array) -> jax.Array:
    return mask.sum(-1, dtype=jnp.int32)


def first_least(rank: ArrayLike, mask: ArrayLike) -> jax.Array:
    """The first index of the least integer `rank` where `mask` holds, or -1 if it holds nowhere.

    The index rides in the low bits of the rank, so this is one plain `min`, several times quicker
    than `argmin`. `rank` times twice the length must fit in int32.
    """
    size = jnp.shape(mask)[0]
    shift, nothing = (size - 1).bit_length(), jnp.iinfo(jnp.int32).max
    keyed = jnp.asarray(rank, jnp.int32) << shift | jnp.arange(size, dtype=jnp.int32)
    least = jnp.where(mask, keyed, nothing).min()
    return jnp.where(least == nothing, -1, least & ((1 << shift) - 1))


def first_best(score: jax.Array, mask: ArrayLike) -> jax.Array:
    """The first index of the largest float `score` where `mask` holds; 0 if it holds nowhere."""
    return jax.lax.argmax(jnp.where(mask, score, -jnp.inf), 0, jnp.int32)


def count_down(timer: jax.Array) -> jax.Array:
    return jnp.maximum(timer - 1, 0)


def ratio(part: ArrayLike, whole: ArrayLike) -> jax.Array:
    """part / max(1, whole), in float32."""
    return jnp.asarray(part, jnp.float32) / jnp.maximum(whole, 1).astype(jnp.float32)
