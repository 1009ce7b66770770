"""The strategy-proof policy: the greatest product of throughputs, less what each job costs the others."""

import jax
import jax.numpy as jnp

from jaxcluster.fairness import interior
from jaxcluster.fairness.interior import Iterate, Programme
from jaxcluster.fairness.problem import Problem, ratio
from jaxcluster.fairness.singles import Singles
from jaxcluster.fairness.types import Solution


def solve(problem: Problem) -> Solution:
    columns, jobs, runs = Singles.of(problem), problem.gangs.size, problem.runs
    programme = Programme(columns, jnp.zeros_like(problem.gangs), interior.limits(problem))
    single = problem.gangs.dtype == jnp.float32
    aim, tolerance = (2e-5, 5e-4) if single else (1e-9, 1e-6)

    def greatest_product(present: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        start = interior.interior_start(columns, jnp.where(present, problem.equal_time, 0))
        pinned = jnp.pad(present, (columns.gains.size, programme.limits.size - jobs))

        def judge(iterate: Iterate) -> tuple[jax.Array, jax.Array]:
            x = iterate.point.primal
            shares, slacks = programme.split(x)
            used = columns.use(shares)
            missed = jnp.abs(ratio(-used[:jobs] / interior.overuse(problem, used) - slacks[:jobs], slacks[:jobs]))
            moving = jnp.where(pinned, jnp.abs(iterate.change), 0)
            return jnp.maximum(iterate.gap, jnp.maximum(moving.max(), missed.max())), shares

        error, shares = interior.solve(programme, start, judge, aim, pinned)
        used = columns.use(shares)
        return error, shares / interior.overuse(problem, used), -used[:jobs]

    present = runs & ~jnp.eye(jobs + 1, jobs, dtype=bool)  # without each job in turn, then with all
    errors, shares, gains = jax.vmap(greatest_product)(present)
    losses = jnp.log(jnp.where(present, ratio(gains[-1], gains), 1))[:-1].sum(1)
    discounts = jnp.where(runs, jnp.exp(jnp.minimum(losses, 0)), 1)
    logs = jnp.log(jnp.where(runs, ratio(gains[-1], problem.rates), 1))
    objective = jnp.where(runs.any(), jnp.exp(ratio(logs.sum(), runs.sum(dtype=logs.dtype))), 0)
    discounted = shares[-1].reshape(columns.gains.shape) * discounts
    return problem.solution(discounted, objective, errors.max() <= tolerance).replace(discount_factors=discounts)
