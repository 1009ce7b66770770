"""A checked input, in the units that the solvers use."""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.fairness.types import Solution


def ratio(above: jax.Array | float, below: jax.Array) -> jax.Array:
    """`above / below`, and 0 where `below` is not positive."""
    return jnp.where(below > 0, above / jnp.where(below > 0, below, 1), 0)


def over_types(values: jax.Array) -> jax.Array:
    """The sum over a short first axis, written out so that it fuses with the loop over jobs."""
    return functools.reduce(operator.add, values)


@struct.dataclass
class Problem:
    """Jobs are the last axis, which is the one that a CPU vectorises. Masked jobs hold harmless values."""

    throughputs: jax.Array  # [types, jobs]; 0 for a masked job
    capacity: jax.Array  # [types]
    gangs: jax.Array  # [jobs]
    weights: jax.Array  # [jobs]
    mask: jax.Array  # [jobs]
    legal: jax.Array  # false if a traced value was bad; then every job is masked

    @property
    def mix(self) -> jax.Array:
        """[types]: each type's part of the cluster."""
        return ratio(self.capacity, self.capacity.sum())

    @property
    def proportional(self) -> jax.Array:
        """[jobs]: the throughput on that mix of types. It is 0 for a job that is masked or can run nowhere."""
        return (self.throughputs * self.mix[:, None]).sum(0)

    @property
    def runs(self) -> jax.Array:
        return self.proportional > 0

    @property
    def rates(self) -> jax.Array:
        """[jobs]: the normalised throughput that a job needs for a level of 1."""
        return jnp.where(self.runs, self.weights / self.gangs, 0)

    @property
    def equal_time(self) -> jax.Array:
        """[jobs]: the time in which each job gets an equal part of the GPUs, as far as it can use them."""
        jobs = self.runs.sum(dtype=self.gangs.dtype)
        return jnp.where(self.runs, jnp.minimum(ratio(self.capacity.sum(), jobs * self.gangs), 1), 0)

    def normalised(self, throughputs: jax.Array) -> jax.Array:
        """Throughputs [types, ..., jobs] over the proportional ones, and 0 on a type that has no GPUs."""
        present = jnp.expand_dims(self.capacity > 0, range(1, throughputs.ndim))
        return jnp.where(present, ratio(throughputs, self.proportional), 0)

    def agnostic(self) -> "Problem":
        return dataclasses.replace(self, throughputs=jnp.where(self.mask, jnp.ones_like(self.throughputs), 0))

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array | bool = True) -> Solution:
        """The result for shares [types, jobs]."""
        return Solution(shares.T, (shares * self.throughputs).sum(0), objective, self.legal & converged)


def least_level(normalised: jax.Array, rates: jax.Array) -> jax.Array:
    """The least level among the jobs that have a rate, and 0 if none has."""
    least = jnp.where(rates > 0, ratio(normalised, rates), jnp.inf).min()
    return jnp.where(least < jnp.inf, least, 0)
