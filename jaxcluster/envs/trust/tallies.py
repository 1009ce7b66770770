"""Summaries of all the jobs, each packed so that it takes one reduction.

A reduction costs about the same whatever it adds up, so these put several counts in the bits of one word.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger, scheduling
from jaxcluster.dynamics.arrays import reduce_sum
from jaxcluster.envs.trust.constants import ACCEPTED, QUEUED, REVIEW, RUNNING

StatusSet = Int32[Array, ""]  # with bit s set if status s is in the set

_HALF = 16  # bits of a word


def status_set(status: Int32[Array, " jobs"]) -> StatusSet:
    return jnp.bitwise_or.reduce(1 << status)


def status_set_and_sum(status: Int32[Array, " jobs"], values: Int32[Array, " jobs"]) -> tuple[StatusSet, Array]:
    zeros = np.int32(0), np.int32(0)
    return jax.lax.reduce((1 << status, values), zeros, lambda a, b: (a[0] | b[0], a[1] + b[1]), (0,))


def subjects(kind: Array) -> StatusSet:
    """The statuses of the jobs that this type of action, which is not a tick, applies to."""
    started = jnp.where(kind == scheduling.VERIFY, 1 << RUNNING | 1 << REVIEW, 1 << RUNNING)
    return jnp.where(kind == scheduling.ALLOCATE, 1 << QUEUED, started).astype(jnp.int32)


def contains(statuses: StatusSet, status: Array) -> Array:
    return statuses >> status & 1 == 1


def overlap(some: StatusSet, others: StatusSet) -> Array:
    return some & others != 0


def all_settled(statuses: StatusSet) -> Array:
    return statuses & ((1 << ACCEPTED) - 1) == 0


def value_word(accepted: Bool[Array, " jobs"], priority: Int32[Array, " jobs"], bad: Bool[Array, " jobs"]) -> Array:
    """The priority of the accepted jobs, for `good_and_poisoned`."""
    return jnp.where(accepted, priority << jnp.where(bad, _HALF, 0), 0).sum(dtype=jnp.int32)


def good_and_poisoned(word: Array) -> tuple[Array, Array]:
    return word & (1 << _HALF) - 1, word >> _HALF


def running_or_entry(running: Bool[Array, " jobs"], entry: Int32[Array, " jobs"]) -> Int32[Array, " jobs"]:
    """A running job has no ledger entry, so one sum by worker gives both the entries and `running_count`."""
    return jnp.where(running, 1 << ledger.ENTRY_BITS, entry)


def running_count(by_worker: Int32[Array, " workers"]) -> Int32[Array, " workers"]:
    return by_worker >> ledger.ENTRY_BITS


def fixed_point_sum(values: Float32[Array, " jobs"]) -> Float32[Array, ""]:
    """The sum of small values, each cut to 16 binary places, because integers add up quicker."""
    return (values * 2**_HALF).astype(jnp.int32).sum(dtype=jnp.int32).astype(jnp.float32) / 2**_HALF


def sums_where(masks: Sequence[Bool[Array, " jobs"]], values: Int32[Array, " jobs"]) -> Int32[Array, " masks"]:
    """The sum of `values` under each mask. Only a word for each job is stored, and never a [masks, jobs]."""
    word = fusion_barrier(sum(mask.astype(jnp.int32) << place for place, mask in enumerate(masks)))
    places = jnp.arange(len(masks), dtype=jnp.int32)
    return fusion_barrier(reduce_sum((word >> places[:, None] & 1) * values))
