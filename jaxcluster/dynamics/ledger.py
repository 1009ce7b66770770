"""What a scheduler has found out about its workers: counts of good and bad results, by stakes."""

import enum

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.dynamics.packed import Lanes


class LedgerColumn(enum.IntEnum):
    """The columns of a ledger, which is int32[workers, 4]: good and bad results, each at low and at high stakes."""

    GOOD_LOW = 0
    GOOD_HIGH = 1
    BAD_LOW = 2
    BAD_HIGH = 3


GOOD_LOW, GOOD_HIGH, BAD_LOW, BAD_HIGH = map(int, LedgerColumn)  # plain integers, which JAX types weakly
_COLUMNS = Lanes(6)
ENTRY_BITS = len(LedgerColumn) * _COLUMNS.width


def empty(workers: int) -> jax.Array:
    return jnp.zeros((workers, len(LedgerColumn)), jnp.int32)


def entry(bad: jax.Array, high_stakes: jax.Array) -> jax.Array:
    """One result, as a word with six bits for each column, so that results add up in a single sum."""
    at_low_stakes = jnp.where(bad, jnp.int32(1 << _COLUMNS.width * BAD_LOW), jnp.int32(1 << _COLUMNS.width * GOOD_LOW))
    return at_low_stakes << jnp.where(high_stakes, jnp.int32(_COLUMNS.width), jnp.int32(0))


def record(ledger: jax.Array, entries: jax.Array) -> jax.Array:
    """Adds each worker's sum of at most 63 `entries`. Bits from `ENTRY_BITS` up are ignored."""
    return ledger + _COLUMNS.read(entries[:, None], jnp.arange(len(LedgerColumn), dtype=jnp.int32))


def risk(ledger: jax.Array, prior: ArrayLike = 0.3, spillover: ArrayLike = 0.25) -> jax.Array:
    """Each worker's estimated chance of a bad result, float32[workers, 2]: at low stakes, then at high.

    Results at the other stakes count `spillover` times, and an unknown worker has the `prior`.
    """
    counts = ledger.astype(jnp.float32)
    good, bad = (part + spillover * part[:, ::-1] for part in (counts[:, :BAD_LOW], counts[:, BAD_LOW:]))
    return (bad + prior) / (bad + good + 1)
