"""A checked input, in the units that the solvers use."""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxcluster.fairness.types import Solution


def ratio(above: jax.Array | float, below: jax.Array) -> jax.Array:
    """`above / below`, and 0 where `below` is not positive."""
    return jnp.where(below > 0, above / jnp.where(below > 0, below, 1), 0)


def over_types(values: jax.Array) -> jax.Array:
    """The sum over a short first axis, written out so that it fuses with the loop over jobs."""
    return functools.reduce(operator.add, values)


def _bits(values: jax.Array) -> jax.Array:
    """Floats as integers of the same order. XLA's arithmetic and comparisons take a subnormal float for 0."""
    return jnp.maximum(jax.lax.bitcast_convert_type(values, jnp.dtype(f"int{8 * values.dtype.itemsize}")), 0)


def _scaled(values: jax.Array, largest: jax.Array) -> jax.Array:
    """`values` times the power of two that brings the float with the bits `largest` near 1. It rounds nothing."""
    bits, form = _bits(values), jnp.finfo(values.dtype)
    exponent, top, bias = jnp.maximum(bits >> form.nmant, 1), jnp.maximum(largest >> form.nmant, 1), form.maxexp - 1
    significand = bits - ((exponent - 1) << form.nmant)
    power = jnp.clip(exponent - top - form.nmant + bias, 0, 2 * bias) << form.nmant
    return significand.astype(values.dtype) * jax.lax.bitcast_convert_type(power, values.dtype)


@struct.dataclass
class Problem:
    """Jobs are the last axis, which is the one that a CPU vectorises. Masked jobs hold harmless values."""

    throughputs: Float[Array, "types jobs"]  # 0 for a masked job
    capacity: Float[Array, " types"]
    gangs: Float[Array, " jobs"]
    weights: Float[Array, " jobs"]
    mask: Bool[Array, " jobs"]
    legal: Bool[Array, ""]  # false if a traced value was bad; then every job is masked

    @property
    def mix(self) -> jax.Array:
        """[types]: each type's part of the cluster."""
        return ratio(self.capacity, self.capacity.sum())

    @property
    def _fastest(self) -> jax.Array:
        """[jobs]: the bits of the best throughput on a type that has GPUs."""
        return functools.reduce(jnp.maximum, jnp.where(self.capacity[:, None] > 0, _bits(self.throughputs), 0))

    @property
    def runs(self) -> jax.Array:
        """[jobs]: false for a job that is masked or can run nowhere."""
        return self._fastest > 0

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
        """Throughputs [types, ..., jobs] over those on the mix of types, and 0 on a type that has no GPUs.

        Each job's are scaled first, so that their unit does not matter even at the ends of the floats' range.
        """
        fastest, usable = self._fastest, jnp.where(self.capacity[:, None] > 0, self.throughputs, 0)
        proportional = (_scaled(usable, fastest) * self.mix[:, None]).sum(0)
        present = jnp.expand_dims(self.capacity > 0, range(1, throughputs.ndim))
        return jnp.where(present, ratio(_scaled(throughputs, fastest), proportional), 0)

    def agnostic(self) -> "Problem":
        return dataclasses.replace(self, throughputs=jnp.where(self.mask, jnp.ones_like(self.throughputs), 0))

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array | bool = True) -> Solution:
        """The result for shares [types, jobs]."""
        return Solution(shares.T, (shares * self.throughputs).sum(0), objective, self.legal & converged)

    def judged(self, solution: Solution) -> Solution:
        """`solution`, but not converged if capacities, weights or gangs have taken it out of the floats' range.

        That shows in an objective of 0 though some job could run, in a mix of no types, or in NaN, which becomes 0.
        """
        solvable = ((_bits(self.throughputs) > 0) & (_bits(self.capacity) > 0)[:, None]).any()
        in_range = (solution.objective > 0) & (solution.objective < jnp.inf) & (self.mix.max() > 0)
        numbers = jax.tree.map(lambda leaf: jnp.where(jnp.isnan(leaf), 0, leaf), solution)
        return dataclasses.replace(numbers, converged=solution.converged & (in_range | ~solvable))


def least_level(normalised: jax.Array, rates: jax.Array) -> jax.Array:
    """The least level among the jobs that have a rate, and 0 if none has."""
    least = jnp.where(rates > 0, ratio(normalised, rates), jnp.inf).min()
    return jnp.where(least < jnp.inf, least, 0)
