"""Raising the lowest level."""

import jax
import jax.numpy as jnp

from jaxcluster.fairness import interior
from jaxcluster.fairness.closed_forms import common_level
from jaxcluster.fairness.interior import Columns, Iterate, Programme
from jaxcluster.fairness.problem import least_level
from jaxcluster.fairness.types import Solution


def solve(columns: Columns) -> Solution:
    problem = columns.problem
    unit = common_level(problem)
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

    start = interior.interior_start(columns, (rates + problem.equal_time) / 2)
    shares = programme.split(start)[0]
    most = jnp.where(
        start > 0, jnp.concatenate([jnp.ones_like(shares), limits.at[: rates.size].set(columns.fastest(shares))]), 0
    )
    error, shares = interior.solve(programme, start, judge, 1e-5 if single else 1e-9)
    shares /= interior.overuse(problem, columns.use(shares))
    objective = least_level(-columns.use(shares)[: rates.size], problem.rates)
    return columns.solution(shares, objective, error <= (1e-4 if single else 1e-7))
