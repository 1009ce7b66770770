"""Raising the lowest level."""

import jax
import jax.numpy as jnp

from jaxcluster.fairness import interior
from jaxcluster.fairness.closed_forms import common_level
from jaxcluster.fairness.interior import Columns, Iterate, Programme
from jaxcluster.fairness.problem import least_level
from jaxcluster.fairness.types import Solution

# Relative duality gaps, by bytes in a float: what is aimed at, and the most that counts as converged.
AIM = {4: 1e-5, 8: 1e-9}
TOLERANCE = {4: 1e-4, 8: 1e-7}
PACKING_TOLERANCE = {4: 1e-3, 8: 1e-6}


def solve(columns: Columns, tolerances: dict[int, float]) -> Solution:
    problem = columns.problem
    unit = common_level(problem)
    rates, limits = problem.rates * unit, interior.limits(problem)
    programme = Programme(columns, rates, limits)
    aim, tolerance = AIM[rates.dtype.itemsize], tolerances[rates.dtype.itemsize]

    def judge(iterate: Iterate) -> tuple[jax.Array, jax.Array]:
        shares, prices = programme.split(iterate.point.primal)[0], iterate.point.prices
        used = columns.use(shares)
        reached = least_level(-used[: rates.size], rates) / interior.overuse(problem, used)
        paid = (rates * prices[: rates.size]).sum()
        return jnp.where(paid > 0, jnp.abs(programme.worth(iterate, start) / (paid * reached) - 1), jnp.inf), shares

    start = interior.interior_start(columns, (rates + problem.equal_time) / 2)
    error, shares = interior.solve(programme, start, judge, programme.split(start)[0], aim)
    shares /= interior.overuse(problem, columns.use(shares))
    objective = least_level(-columns.use(shares)[: rates.size], problem.rates)
    return columns.solution(shares, objective, error <= tolerance)
