"""Nodes that fail and are repaired on a clock of whole seconds: at the rates of a real cluster, or as a log says.

Each source of outages knows when its `next` event is due, and `advance` gives the capacity that the event adds.
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Int32, UInt32

from jaxcluster.core.keys import Stream, fold_in
from jaxcluster.dynamics.arrays import AnyArray, masked_argmin, one_hot, take

NEVER = np.int32(2**31 - 1)
_LONGEST = 2**30 - 1  # of a gap between two events, so that adding it to a time cannot overflow
_DAY = 86400.0

# Fitted to the InfiniteHBD trace of 400 servers. Hazards are per day.
_USUAL_HAZARD = 0.0027
_RELAPSE_DAYS, _RELAPSE_HAZARDS = (1, 6, 23), (0.276, 0.0204, 0.0086)  # in turn, from the end of a repair
_REPAIR_SECONDS, _REPAIR_SHAPE = 50.7 * 3600, 0.45  # Weibull
_MEAN_REPAIR = _REPAIR_SECONDS * math.gamma(1 + 1 / _REPAIR_SHAPE)
_WITH_RELAPSES = 2  # faults for each one at the usual hazard, rounded up
LONG_REPAIR = _REPAIR_SECONDS * math.log(1000) ** (1 / _REPAIR_SHAPE)  # one in a thousand takes longer


def _exponential(uniform: jax.Array) -> jax.Array:
    return -jnp.log1p(-uniform)


def _after(now: ArrayLike, seconds: jax.Array) -> jax.Array:
    whole = jnp.clip(jnp.round(seconds), 1, _LONGEST).astype(jnp.int32)
    return jnp.where(seconds < _LONGEST, now + whole, NEVER)


def _seconds_up(uniform: jax.Array, multiplier: ArrayLike, repaired: bool) -> jax.Array:
    """The time to a node's next fault, by inverting its cumulative hazard."""
    left, days, usual = _exponential(uniform), jnp.float32(0), multiplier * np.float32(_USUAL_HAZARD)
    for length, measured in zip(_RELAPSE_DAYS, _RELAPSE_HAZARDS, strict=True) if repaired else ():
        hazard = usual + (measured - _USUAL_HAZARD)
        days, left = days + jnp.minimum(left / hazard, length), jnp.maximum(left - hazard * length, 0)
    return jnp.where(usual > 0, (days + left / jnp.maximum(usual, 1e-30)) * _DAY, np.float32(np.inf))


def hazard(hours_since_repair: jax.Array, multiplier: ArrayLike) -> jax.Array:
    """A working node's faults per day. The multiplier leaves the relapses after a repair alone."""
    relapse = jnp.zeros_like(hours_since_repair)
    for day, measured in reversed(list(zip(itertools.accumulate(_RELAPSE_DAYS), _RELAPSE_HAZARDS, strict=True))):
        relapse = jnp.where(hours_since_repair < 24 * day, measured - _USUAL_HAZARD, relapse)
    return relapse + multiplier * np.float32(_USUAL_HAZARD)


def repair_hours(uniform: jax.Array) -> jax.Array:
    """For many nodes at once: a CPU has vector code for `exp` and `log`, and none for a power."""
    return _REPAIR_SECONDS / 3600 * jnp.exp(jnp.log(-jnp.log(1 - uniform)) / _REPAIR_SHAPE)


def time_lost(seconds: jax.Array, multiplier: ArrayLike) -> jax.Array:
    """About what faults add, at most, to the mean time of work that has one node and starts again after each."""
    faults = jnp.expm1(jnp.minimum(seconds * multiplier * np.float32(_USUAL_HAZARD / _DAY), 20))
    return _WITH_RELAPSES * faults * (seconds + _MEAN_REPAIR)


class Modelled(struct.PyTreeNode):
    """The draws depend on the seed and the number of events alone, so every policy meets the same faults."""

    seed: UInt32[Array, "2"]  # raw key data
    events: Int32[Array, ""]
    next: Int32[Array, ""]
    at: Int32[Array, " nodes"]  # each one's next event
    change: Int32[Array, " nodes"]  # the capacity that it will add: negative for a fault

    @classmethod
    def begin(cls, key: jax.Array, sizes: jax.Array, multiplier: ArrayLike) -> "Modelled":
        """All nodes are up, and long past any repair. One of size 0 is padding."""
        at = _after(0, _seconds_up(Stream(fold_in(key, 0)).uniform(len(sizes)), multiplier, repaired=False))
        at = jnp.where(sizes > 0, at, NEVER)
        return cls(jax.random.key_data(fold_in(key, 1)), jnp.int32(0), at.min(), at, -sizes)

    def advance(self, due: jax.Array, multiplier: ArrayLike) -> tuple["Modelled", jax.Array]:
        node = masked_argmin(0, self.at == self.next)
        change = take(self.change, node)
        uniform = Stream(fold_in(jax.random.wrap_key_data(self.seed, impl="threefry2x32"), self.events)).uniform()
        repair = _REPAIR_SECONDS * _exponential(uniform) ** (1 / _REPAIR_SHAPE)
        gap = jnp.where(change < 0, repair, _seconds_up(uniform, multiplier, repaired=True))
        here = one_hot(node, len(self.at)) & due
        at = jnp.where(here, _after(self.next, gap), self.at)
        after = Modelled(self.seed, self.events + due, at.min(), at, jnp.where(here, -change, self.change))
        return after, jnp.where(due, change, 0)


class Log(struct.PyTreeNode):
    """Events in order of time. The last is at NEVER."""

    time: Int32[AnyArray, " events"]
    down: Int32[AnyArray, " events"]  # the capacity that is out of service just before each


class Logged(struct.PyTreeNode):
    start: Int32[Array, ""]  # the log's time at which our clock shows 0
    events: Int32[Array, ""]
    next: Int32[Array, ""]

    @classmethod
    def begin(cls, log: Log, start: jax.Array) -> tuple["Logged", jax.Array]:
        """Also the capacity that is already down."""
        events = jnp.searchsorted(log.time, start, side="right").astype(jnp.int32)
        return cls._at(log, start, events), take(log.down, events)

    @classmethod
    def _at(cls, log: Log, start: jax.Array, events: jax.Array) -> "Logged":
        time = take(log.time, events)
        return cls(start, events, jnp.where(time == NEVER, NEVER, time - start))

    def advance(self, due: jax.Array, log: Log) -> tuple["Logged", jax.Array]:
        events = self.events + due
        return self._at(log, self.start, events), take(log.down, self.events) - take(log.down, events)
