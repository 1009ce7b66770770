"""Raising the lowest level."""

import jax
import jax.numpy as jnp

from jaxcluster.fairness import interior
from jaxcluster.fairness.interior import Columns, Iterate, Programme
from jaxcluster.fairness.problem import Problem, least_level, ratio
from jaxcluster.fairness.types import Solution
import os
GAP=float(os.environ.get("GAP",1)); MIX=float(os.environ.get("MIX",.5))

def agnostic_level(problem: Problem) -> jax.Array:
    """The highest level that jobs reach together when each runs on the cluster's mix of types."""
    rates = problem.rates
    return jnp.minimum(ratio(1, rates.max()), ratio(problem.capacity.sum(), (rates * problem.gangs).sum()))


def solve(columns: Columns) -> Solution:
    problem = columns.problem
    unit = agnostic_level(problem)
    rates, limits = problem.rates * unit, interior.limits(problem)
    programme = Programme(columns, rates, limits)
    single = rates.dtype == jnp.float32

    def judge(iterate: Iterate) -> tuple[jax.Array, jax.Array]:
        shares, prices = programme.split(iterate.point.primal)[0], iterate.point.prices
        used = columns.use(shares)
        reached = least_level(-used[: rates.size], rates) / interior.overuse(problem, used)
        paid = (rates * prices[: rates.size]).sum()
        owed = (prices * limits).sum() + (jnp.maximum(-iterate.cost, 0) * most).sum()
        return jnp.where(paid > 0, jnp.abs(owed / (paid * reached) - 1), jnp.inf), shares

    start = interior.interior_start(columns, MIX * rates + (1 - MIX) * problem.equal_time)
    shares = programme.split(start)[0]
    most = jnp.where(start > 0, jnp.concatenate([jnp.ones_like(shares), limits.at[: rates.size].set(columns.fastest(shares))]), 0)
    error, shares = interior.solve(programme, start, judge, 1e-5 if single else 1e-9)
    shares /= interior.overuse(problem, columns.use(shares))
    objective = least_level(-columns.use(shares)[: rates.size], problem.rates)
    return columns.solution(shares, objective, error <= (1e-4 if single else 1e-7))
