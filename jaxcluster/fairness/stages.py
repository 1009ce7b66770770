"""Water-filling, with a programme for each shortage of GPUs and none for a job that merely fills.

Each programme heads straight for a point on the path of `Rise`. If it stops short and off the path, its prices
show how far the path can go, and that is the next point to try. Otherwise a stage is over.
Every variable that is 0 in all of the stage's optima is then dropped for good. That freezes the blocked jobs, whose
surplus is among them, and leaves the next stage an interior to start from, so no floor has to be relaxed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcluster.fairness import interior
from jaxcluster.fairness.interior import Columns, Iterate, Programme, split_rows
from jaxcluster.fairness.problem import ratio
from jaxcluster.fairness.rise import Rise
from jaxcluster.fairness.types import Entities, Solution

MOST_TRIES = 16
# By bytes in a float: a stage's error that is aimed at, what counts as 0, and the most error that counts as converged.
THRESHOLDS = {4: (1e-5, 1e-5, 1e-4), 8: (1e-10, 1e-9, 1e-6)}


class _Filling(NamedTuple):
    variables: jax.Array  # inside the face that is left, with the floors reached so far
    prices: jax.Array  # of the jobs' gains, in the last programme
    budget: jax.Array  # what the gains can cost at those prices
    tries: jax.Array  # in this stage
    objective: jax.Array  # negative until the first stage is over
    error: jax.Array  # the worst of any stage


def solve(columns: Columns, entities: Entities | None) -> Solution:
    problem = columns.problem
    jobs, zero = problem.gangs.size, jnp.zeros((), problem.gangs.dtype)
    aim, tiny, tolerance = THRESHOLDS[zero.dtype.itemsize]
    start = interior.interior_start(columns, problem.equal_time)
    whole = Programme(columns, jnp.zeros_like(problem.gangs), interior.limits(problem))
    per_unit = ratio(1, start)

    def surplus(variables: jax.Array) -> jax.Array:
        return whole.split(variables)[1][:jobs]

    def attempt(now: _Filling) -> _Filling:
        """One programme. The floors are in `limits`: each job keeps what it has, less its surplus."""
        shares, slacks = whole.split(now.variables)
        used, rising = columns.use(shares), surplus(now.variables) > 0
        limits, fastest = used + slacks, columns.fastest(shares)
        room = jnp.where(rising, jnp.maximum(fastest + limits[:jobs], slacks[:jobs]), 0)
        rise = Rise.of(problem, entities, room)

        # A stage first tries as high as the GPUs would reach if every job had its fastest type.
        gpus_per_gain = jnp.where(rising, ratio(problem.gangs, fastest), 0)
        idle, spare = split_rows(slacks, jobs)[1:]
        gpus_left = spare.sum() + (gpus_per_gain * jnp.maximum(room - idle * fastest, slacks[:jobs])).sum()
        fresh = now.tries == 0
        height = rise.highest(jnp.where(fresh, gpus_per_gain, now.prices), jnp.where(fresh, gpus_left, now.budget))
        programme = Programme(columns, rise.at(height), limits)

        def judge(iterate: Iterate) -> tuple[jax.Array, tuple[jax.Array, jax.Array, jax.Array]]:
            """Near the optimal face, a full step keeps each variable or takes it to 0. The error is how far it doesn't.

            Rounding moves the kept ones about inside the face, which does no harm, so their change counts squared.
            """
            x, z, _, level = iterate.point
            kept, level = 1 + iterate.change, level + iterate.rise
            doubt = (jnp.minimum(iterate.change**2, jnp.abs(kept)) * x * per_unit).max()
            landed = jnp.where(kept > 0.5, x * kept, 0)
            missed = jnp.abs(programme.use(landed, level) - limits) * whole.split(per_unit)[1]
            prices = jnp.where(surplus(kept) > 0.5, 0, surplus(z) * (1 - surplus(kept)))
            return jnp.where(prices.max() > 0, jnp.maximum(doubt, missed.max()), jnp.inf), (landed, prices, level)

        stuck = jnp.concatenate([shares, jnp.zeros_like(slacks)]), whole.rates, zero  # freezes all jobs where they are
        error, (landed, prices, level) = interior.solve(programme, now.variables, judge, stuck, aim)
        failed = prices.max() == 0
        on_path = ~failed & ((level >= 1 - tiny) | (height <= rise.first_knee))
        over = on_path | failed | (now.tries == MOST_TRIES)
        landed = jnp.where(landed * per_unit > tiny, landed, 0)
        first = over & (now.objective < 0)
        return _Filling(
            variables=jnp.where(over, landed, now.variables),
            prices=prices,
            budget=level * (prices * programme.rates).sum(),
            tries=jnp.where(over, 0, now.tries + 1),
            objective=jnp.where(first, jnp.minimum(level * height, rise.first_knee), now.objective),
            error=jnp.where(over, jnp.maximum(now.error, jnp.where(on_path, error, jnp.inf)), now.error),
        )

    before = _Filling(start, whole.rates, zero, jnp.int32(0), zero - 1, zero)
    after = jax.lax.while_loop(lambda now: surplus(now.variables).max() > 0, attempt, before)
    shares = whole.split(after.variables)[0]
    shares /= interior.overuse(problem, columns.use(shares))
    return columns.solution(shares, jnp.maximum(after.objective, 0), after.error <= tolerance)
