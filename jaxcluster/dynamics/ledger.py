"""What a scheduler has found out about its workers: counts of good and bad results, by stakes."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import segment_sum

# A ledger is int32[workers, 4], with these columns.
GOOD_LOW, GOOD_HIGH, BAD_LOW, BAD_HIGH = range(4)


def empty(workers: int) -> jax.Array:
    return jnp.zeros((workers, 4), jnp.int32)


def entry(bad: jax.Array, high_stakes: jax.Array) -> jax.Array:
    """One result, as a word with a byte for each column, so that results add up in a single sum."""
    return jnp.int32(1) << (16 * bad.astype(jnp.int32) + 8 * high_stakes.astype(jnp.int32))


def record(ledger: jax.Array, worker: jax.Array, entries: jax.Array) -> jax.Array:
    """Adds each of `entries` (0 for none) to its `worker`: at most 127 results for a worker in one call."""
    packed = segment_sum(entries, worker, len(ledger))
    return ledger + (packed[:, None] >> 8 * jnp.arange(4, dtype=jnp.int32) & 255)


def risk(ledger: jax.Array, prior: ArrayLike = 0.3, spillover: ArrayLike = 0.25) -> jax.Array:
    """Each worker's estimated chance of a bad result, float32[workers, 2]: at low stakes, then at high.

    Results at the other stakes count `spillover` times, and an unknown worker has the `prior`.
    """
    counts = ledger.astype(jnp.float32)
    good, bad = (part + spillover * part[:, ::-1] for part in (counts[:, :BAD_LOW], counts[:, BAD_LOW:]))
    return (bad + prior) / (bad + good + 1)
