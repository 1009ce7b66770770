"""Packing with partners named by job type.

Any balanced shares of two different types can be split among their jobs' pairs, so those stay plain pairs.
The form differs only within a type, whose jobs must all spend the same time beside each other.
That is one more share for each group of like jobs, on each type of GPU.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcluster.fairness import dense
from jaxcluster.fairness.interior import Solve, split_rows
from jaxcluster.fairness.pairs import Pairs
from jaxcluster.fairness.problem import Problem, over_types, ratio
from jaxcluster.fairness.types import Solution


class JobTypes(NamedTuple):
    """Shares are those of `Pairs`, then [types, jobs] for the groups, each kept at the place of its first job."""

    pairs: Pairs
    alike: Bool[Array, "jobs jobs"]  # two different jobs of one group
    members: jax.Array  # [group, job]
    gains: Float[Array, "types jobs"]  # normalised, beside a like job

    @classmethod
    def of(cls, problem: Problem, job_types: jax.Array, beside: jax.Array) -> "JobTypes":
        """`beside` is [job type, partner's type, types]."""
        runs, gangs = problem.runs, problem.gangs
        alike = (job_types == job_types[:, None]) & (gangs == gangs[:, None]) & runs & runs[:, None]
        leads = ~jnp.tril(alike, -1).any(1) & jnp.triu(alike, 1).any(1)
        members = alike & leads[:, None]
        pairs = Pairs.of(problem, beside[job_types[:, None], job_types])
        return cls(pairs, alike & ~pairs.alone, members, problem.normalised(beside[job_types, job_types].T))

    @property
    def matrix(self) -> jax.Array:
        """[the groups' shares, rows]."""
        types, time = len(self.gains), self.members.astype(self.gains.dtype)
        gpus = jnp.eye(types, dtype=time.dtype)[:, None] * (time * self.problem.gangs / 2).sum(1, keepdims=True)
        rows = [-self.gains[:, None] * time, jnp.broadcast_to(time, (types, *time.shape)), gpus]
        return jnp.concatenate(rows, axis=2).reshape(self.gains.size, -1)

    @property
    def problem(self) -> Problem:
        return self.pairs.problem

    def split(self, shares: jax.Array) -> tuple[jax.Array, jax.Array]:
        return shares[: -self.gains.size], shares[-self.gains.size :]

    def of_members(self, groups: jax.Array) -> jax.Array:
        """[types, jobs]: the share of each job's group."""
        return jnp.where(self.members, groups.reshape(self.gains.shape)[..., None], 0).sum(1)

    def spread(self, time: jax.Array) -> jax.Array:
        least = jnp.where(self.members, time, 1).min(1)
        useful = (self.members & (self.gains[:, None] > 0)).any(2)
        groups = jnp.where(useful, self.problem.mix[:, None] * least / 4, 0)
        unlike = self.pairs._replace(gains=jnp.where(self.alike, 0, self.pairs.gains))
        return jnp.concatenate([unlike.spread(time * 3 / 4), groups.ravel()])

    def use(self, shares: jax.Array) -> jax.Array:
        pairs, groups = self.split(shares)
        each = self.of_members(groups)
        own = [-over_types(each * self.gains), over_types(each), (each * self.problem.gangs / 2).sum(1)]
        return self.pairs.use(pairs) + jnp.concatenate(own)

    def cost(self, prices: jax.Array) -> jax.Array:
        gain, time, gpus = split_rows(prices, self.problem.gangs.size)
        each = time - self.gains * gain + gpus[:, None] * self.problem.gangs / 2
        return jnp.concatenate([self.pairs.cost(prices), jnp.where(self.members, each[:, None], 0).sum(2).ravel()])

    def centred(self, means: jax.Array) -> "JobTypes":
        return self._replace(pairs=self.pairs.centred(means), gains=dense.less(self.gains, means))

    def normal(self, shares: jax.Array) -> jax.Array:
        pairs, groups = self.split(shares)
        return self.pairs.normal(pairs) + jnp.matmul(self.matrix.T * groups, self.matrix, precision="highest")

    def factor(self, shares: jax.Array, slacks: jax.Array, rates: jax.Array, ridge: jax.Array) -> Solve:
        return dense.factor(self, shares, slacks, rates, ridge)

    def fastest(self, shares: jax.Array) -> jax.Array:
        pairs, groups = self.split(shares)
        return jnp.maximum(self.pairs.fastest(pairs), jnp.where(self.of_members(groups) > 0, self.gains, 0).max(0))

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array) -> Solution:
        pairs, groups = self.split(shares)
        partners = self.alike.sum(0, dtype=shares.dtype)
        each = jnp.where(self.alike, ratio(self.of_members(groups), partners)[:, None], 0)
        return self.pairs.solution(pairs + self.pairs.members(each)[0], objective, converged)
