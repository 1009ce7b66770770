"""Jobs that may share GPUs in pairs. Pairs couple the jobs, so the normal equations are dense."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.fairness import dense
from jaxcluster.fairness.interior import Solve, split_rows
from jaxcluster.fairness.problem import Problem, over_types
from jaxcluster.fairness.types import Solution


class Pairs(NamedTuple):
    """Shares are [types, i <= j], flattened; a job that runs alone is paired with itself."""

    problem: Problem
    throughputs: Float[Array, "types partners jobs"]
    gains: Float[Array, "types partners jobs"]  # the same, normalised

    @classmethod
    def of(cls, problem: Problem, beside: jax.Array) -> "Pairs":
        """`beside` is [job, partner, types]."""
        runs, gangs = problem.runs, problem.gangs
        shared = jnp.where(runs & runs[:, None] & (gangs == gangs[:, None]), beside.T, 0)
        throughputs = jnp.where(jnp.eye(gangs.size, dtype=bool), problem.throughputs[:, None], shared)
        return cls(problem, throughputs, fusion_barrier(problem.normalised(throughputs)))

    @property
    def alone(self) -> jax.Array:
        return jnp.eye(self.problem.gangs.size, dtype=bool)

    def square(self, shares: jax.Array) -> jax.Array:
        """Shares as a symmetric [types, jobs, jobs]."""
        types, jobs, _ = self.gains.shape
        first, second = np.triu_indices(jobs)
        place = np.empty((jobs, jobs), np.int32)
        place[first, second] = place[second, first] = np.arange(first.size)
        return fusion_barrier(_take(shares.reshape(types, -1), place))

    def members(self, square: jax.Array) -> tuple[jax.Array, jax.Array]:
        """From [types, partner, job], the values of each share's two jobs."""
        types, jobs, _ = square.shape
        first, second = np.triu_indices(jobs)
        flat = fusion_barrier(square).reshape(types, -1)
        return _take(flat, first * jobs + second).ravel(), _take(flat, second * jobs + first).ravel()

    @property
    def gpus(self) -> jax.Array:
        """[partner, job]: the GPUs that a job answers for."""
        return jnp.where(self.alone, self.problem.gangs, self.problem.gangs / 2)

    def spread(self, time: jax.Array) -> jax.Array:
        useful = self.gains + self.gains.mT > 0
        partners = jnp.maximum((useful.any(0) & ~self.alone).sum(0, dtype=time.dtype), 1)
        each = jnp.where(self.alone, time, time / partners) / 2
        return jnp.minimum(*self.members(jnp.where(useful, self.problem.mix[:, None, None] * each, 0)))

    def use(self, shares: jax.Array) -> jax.Array:
        square = self.square(shares)
        return jnp.concatenate(
            [-over_types(square * self.gains).sum(0), over_types(square).sum(0), (square * self.gpus).sum((1, 2))]
        )

    def cost(self, prices: jax.Array) -> jax.Array:
        gain, time, gpus = split_rows(prices, self.problem.gangs.size)
        each = time - self.gains * gain + gpus[:, None, None] * self.gpus
        return jnp.add(*self.members(jnp.where(self.alone, each / 2, each)))

    def centred(self, means: jax.Array) -> "Pairs":
        return self._replace(gains=fusion_barrier(dense.less(self.gains, means)))

    def normal(self, shares: jax.Array) -> jax.Array:
        d, gangs = self.square(shares), self.problem.gangs
        gained = -d * self.gains

        def block(between: jax.Array, own: jax.Array) -> jax.Array:
            return jnp.where(self.alone, own.sum(0), between)

        time, mixed = over_types(d), over_types(gained)
        gain = block(-over_types(gained * self.gains.mT), -over_types(gained * self.gains))
        time, mixed = block(time, time), block(mixed, mixed)
        by_gain, by_time = gained.sum(1) * gangs, d.sum(1) * gangs
        by_gpus = jnp.diag((d * self.gpus * gangs).sum((1, 2)))
        return jnp.block(
            fusion_barrier([[gain, mixed.T, by_gain.T], [mixed, time, by_time.T], [by_gain, by_time, by_gpus]])
        )

    def factor(self, shares: jax.Array, slacks: jax.Array, rates: jax.Array, ridge: jax.Array) -> Solve:
        return dense.factor(self, shares, slacks, rates, ridge)

    def fastest(self, shares: jax.Array) -> jax.Array:
        return jnp.where(self.square(shares) > 0, self.gains, 0).max((0, 1))

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array) -> Solution:
        square = self.square(shares)
        return dataclasses.replace(
            self.problem.solution(jnp.diagonal(square, axis1=1, axis2=2), objective, converged),
            effective_throughputs=(square * self.throughputs).sum((0, 1)),
            pair_allocation=jnp.where(self.alone, 0, square).T,
        )


def _take(rows: jax.Array, places: np.ndarray) -> jax.Array:
    return rows.at[:, places.astype(np.int32)].get(mode="promise_in_bounds", wrap_negative_indices=False)
