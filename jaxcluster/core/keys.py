"""A counter-based hash of a JAX key: random words for a few multiplications each.

Threefry would cost more than the rest of a step. This hash is for simulation, not for secrets;
tests/core/test_keys.py holds its statistical checks.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import fusion_barrier

_GOLDEN = np.uint32(0x9E3779B9)
# The multipliers and shifts of the "lowbias32" integer hash, found by Chris Wellons.
_FIRST, _SECOND = np.uint32(0x7FEB352D), np.uint32(0x846CA68B)
_ZERO = np.uint32(0)


def _mix(word: jax.Array, salt: jax.Array | np.uint32 = _ZERO) -> jax.Array:
    word = (word ^ (word >> 16)) * _FIRST ^ salt
    word = (word ^ (word >> 15)) * _SECOND
    return word ^ (word >> 16)


def _seed(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two well-mixed words, even from neighbouring keys such as key(0) and key(1)."""
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"expected one key, not an array of shape {data.shape[:-1]}; use jax.vmap for a batch")
    left, right = data[0], data[1]
    for extra in range(2, data.shape[0]):
        left, right = right, _mix(left, data[extra])
    left = left ^ _mix(right + _GOLDEN)
    return left, right ^ _mix(left + _FIRST)


def fold_in(key: jax.Array, index: jax.Array | int) -> jax.Array:
    """A key that is independent of `key` and of those with other indices: a cheap `jax.random.fold_in`."""
    left, right = _seed(key)
    word = _mix(right + jnp.asarray(index).astype(jnp.uint32) * _GOLDEN, left)
    return jax.random.wrap_key_data(jnp.stack([word, _mix(left + _SECOND, word)]), impl="threefry2x32")


def seed_of(key: jax.Array) -> jax.Array:
    """uint32[2], for `word_at`."""
    return jnp.stack(_seed(key))


def word_at(seed: jax.Array, index: jax.Array) -> jax.Array:
    """Word `index` of `Stream(key).bits`, for a loop that counts its draws as it runs."""
    return _mix(seed[0] + index.astype(jnp.uint32) * _GOLDEN, seed[1])


class Stream:
    """Independent draws from one key. It counts while tracing, so make one inside each pure function."""

    def __init__(self, key: jax.Array) -> None:
        self._start, self._salt = fusion_barrier(_seed(key))
        self._drawn = 0

    def bits(self, *shape: int) -> jax.Array:
        size = math.prod(shape)
        counter = jnp.arange(size, dtype=jnp.uint32).reshape(shape) + np.uint32(self._drawn)
        self._drawn += size
        return _mix(self._start + counter * _GOLDEN, self._salt)

    def uniform(self, *shape: int) -> jax.Array:
        """float32 on [0, 1), in steps of 2**-24."""
        return (self.bits(*shape) >> 8).astype(jnp.int32).astype(jnp.float32) * np.float32(2.0**-24)

    def coarse_pair(self, *shape: int) -> tuple[jax.Array, jax.Array]:
        """Two uniforms for the price of one, in steps of 2**-16: enough to choose among a hundred values."""
        bits = self.bits(*shape)
        high, low = (
            (half.astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-16 for half in (bits >> 16, bits & 0xFFFF)
        )
        return high, low

    def integers(self, low: jax.Array | int, high: jax.Array | int, *shape: int) -> jax.Array:
        """int32, uniform from `low` to `high` with both ends included."""
        return between(low, high, self.uniform(*shape))


def between(low: jax.Array | int, high: jax.Array | int, uniform: jax.Array) -> jax.Array:
    """A uniform number on [0, 1) as an int32 from `low` to `high`, both included."""
    return (uniform * jnp.asarray(high - low + 1, jnp.float32)).astype(jnp.int32) + low
