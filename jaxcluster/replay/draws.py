"""A replay's random numbers, for simulations on the host. They are those that the device would draw."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.keys import Stream, fold_in, seed_of
from jaxcluster.dynamics.outages import NEVER, Log, Modelled

FAULTS, CHOICES = range(2)  # what a key is for
_EVENTS, _DECISIONS = 256, 2**13  # drawn at a time


class Outage(NamedTuple):
    """A node fails or is repaired."""

    time: int
    change: int  # in capacity: negative for a fault
    node: int  # or -1 if it is not known
    luck: float  # uniform; it chooses the victims where jobs are on no particular node


NO_OUTAGE = Outage(int(NEVER), 0, -1, 0.0)


def key_of(seed: Any, pool: Any, purpose: int) -> jax.Array:
    return fold_in(fold_in(jax.random.key(seed), pool), purpose)


@jax.jit
def _decision_seeds(seed: jax.Array, pool: jax.Array, first: jax.Array) -> jax.Array:
    key = key_of(seed, pool, CHOICES)
    return jax.vmap(lambda decision: seed_of(fold_in(key, decision)))(first + jnp.arange(_DECISIONS))


def decision_seeds(seed: int, pool: int) -> Iterator[np.ndarray]:
    """For each decision, the seed with which `word_at` gives the first word of `fold_in(key, index)`."""
    for first in itertools.count(0, _DECISIONS):
        yield from np.asarray(_decision_seeds(np.uint32(seed), pool, first))[:, ::-1]


@jax.jit
@jax.vmap
def _luck(time: jax.Array, event: jax.Array) -> jax.Array:
    return Stream(fold_in(fold_in(jax.random.key(0, impl="threefry2x32"), time), event)).uniform()


@jax.jit
def _begin(seed: jax.Array, pool: jax.Array, sizes: jax.Array, multiplier: jax.Array) -> Modelled:
    return Modelled.begin(key_of(seed, pool, FAULTS), sizes, multiplier)


@jax.jit
def _advance(source: Modelled, multiplier: jax.Array) -> tuple[Modelled, tuple[jax.Array, ...]]:
    def event(source: Modelled, _: None) -> tuple[Modelled, tuple[jax.Array, ...]]:
        after, change = source.advance(jnp.bool_(True), multiplier)
        return after, (source.next, change, source.at.argmin(), source.events)

    source, (time, change, node, events) = jax.lax.scan(event, source, length=_EVENTS)
    return source, (time, change, node, _luck(time, events))


def modelled_outages(seed: int, pool: int, sizes: np.ndarray, multiplier: float) -> Iterator[Outage]:
    """For nodes of these sizes, without end. A caller stops at the horizon, after which they mean nothing."""
    if not multiplier:
        return
    padded = np.zeros(max(64, 1 << (len(sizes) - 1).bit_length()), np.int32)  # so that few sizes are compiled for
    padded[: len(sizes)] = sizes
    source = _begin(np.uint32(seed), pool, padded, np.float32(multiplier))
    while True:
        source, columns = _advance(source, np.float32(multiplier))
        yield from map(Outage, *(column.tolist() for column in columns))


def logged_outages(log: Log) -> tuple[int, Iterator[Outage]]:
    """The capacity that is down at first, and the later events."""
    first = int(np.searchsorted(log.time, 0, side="right"))
    luck = _luck(np.int32(log.time), np.arange(len(log.time), dtype=np.int32))[first:].tolist()
    times, changes = log.time[first:].tolist(), (-np.diff(log.down[first:])).tolist()
    return int(log.down[first]), map(Outage, times, changes, itertools.repeat(-1), luck)
