"""The strategy-proof policy: the greatest product of throughputs, less what each job costs the others."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxcluster.fairness import interior
from jaxcluster.fairness.interior import Iterate, Programme
from jaxcluster.fairness.problem import Problem, ratio
from jaxcluster.fairness.singles import Singles
from jaxcluster.fairness.types import Solution

# By bytes in a float: the relative error of a discount that is aimed at, and the most that counts as converged.
AIM_AND_TOLERANCE = {4: (2e-5, 1e-3), 8: (1e-9, 1e-5)}


def solve(problem: Problem) -> Solution:
    columns, jobs, runs = Singles.of(problem, refine=True), problem.gangs.size, problem.runs
    programme = Programme(columns, jnp.zeros_like(problem.gangs), interior.limits(problem))
    aim, tolerance = AIM_AND_TOLERANCE[problem.gangs.dtype.itemsize]

    def repaired(shares: jax.Array) -> tuple[jax.Array, jax.Array]:
        used = columns.use(shares)
        excess = interior.overuse(problem, used)
        return shares / excess, -used[:jobs] / excess

    def greatest_product(present: jax.Array, everyone: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        start = interior.interior_start(columns, jnp.where(present, problem.equal_time, 0))
        pinned = jnp.pad(present, (columns.gains.size, programme.limits.size - jobs))

        def judge(iterate: Iterate) -> tuple[jax.Array, jax.Array]:
            """Without a job, only the product matters, and its duality gap says how good it is.

            With all jobs, each one's gain matters too. A gap bounds those only by its square root, so the step
            that is left stands in: twice that step, because it goes half of the way where the optimum is degenerate.
            """
            shares, slacks = programme.split(iterate.point.primal)
            gains = repaired(shares)[1]
            paid = jnp.where(present, iterate.point.prices[:jobs] * gains, 1)
            gap = jnp.abs(programme.worth(iterate, start) - present.sum(dtype=paid.dtype) - jnp.log(paid).sum())
            moving = 2 * jnp.abs(programme.split(iterate.change)[1][:jobs]) + jnp.abs(ratio(gains, slacks[:jobs]) - 1)
            return gap + jnp.where(present & everyone, moving, 0).max(), shares

        error, shares = interior.solve(programme, start, judge, programme.split(start)[0], aim, pinned)
        return error, *repaired(shares)

    present = runs & ~jnp.eye(jobs + 1, jobs, dtype=bool)  # without each job in turn, then with all
    errors, shares, gains = jax.vmap(greatest_product)(present, jnp.arange(jobs + 1) == jobs)
    losses = jnp.log(jnp.where(present, ratio(gains[-1], gains), 1))[:-1].sum(1)
    discounts = jnp.where(runs, jnp.exp(jnp.minimum(losses, 0)), problem.mask)
    logs = jnp.log(jnp.where(runs, ratio(gains[-1], problem.rates), 1))
    objective = jnp.where(runs.any(), jnp.exp(ratio(logs.sum(), runs.sum(dtype=logs.dtype))), 0)
    discounted = shares[-1].reshape(columns.gains.shape) * discounts
    solution = problem.solution(discounted, objective, errors.max() <= tolerance)
    return dataclasses.replace(solution, discount_factors=discounts)
