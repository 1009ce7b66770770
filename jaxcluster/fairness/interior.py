"""The one solver: Mehrotra's predictor-corrector method, on a programme that every policy shares.

    maximise level + sum(log(surplus)) over the pinned jobs, with every variable at least 0, subject to
        rate * level - gain(shares) + surplus = -floor     for each job
        time(shares) + idle = 1                            for each job
        gpus(shares) + spare = capacity                    for each type

Rows are one vector, in that order. Variables are one vector too: the shares, a slack for each row, the level.
A variable that starts at 0 stays there, which is how padding, empty types and frozen jobs are left out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import stored
from jaxcluster.fairness.problem import Problem, ratio
from jaxcluster.fairness.types import Solution

T = TypeVar("T")
Solve = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]

MOST_ITERATIONS = 100
PATIENCE = 3
START = 0.7
REACH = 0.99
RIDGE = 2
STALL = 0.1
GAP = 1.0


class Columns(Protocol):
    """The ways in which jobs can run: the shares' part of the constraint matrix, which is never formed."""

    @property
    def problem(self) -> Problem: ...

    def spread(self, time: jax.Array) -> jax.Array:
        """Shares that are positive wherever they are of use, and take at most `time` of each job."""

    def use(self, shares: jax.Array) -> jax.Array:
        """The matrix times `shares`."""

    def cost(self, prices: jax.Array) -> jax.Array:
        """Its transpose times `prices`."""

    def factor(self, shares: jax.Array, slacks: jax.Array, rates: jax.Array, ridge: jax.Array) -> Solve:
        """A solver for A diag(scales) A', with the diagonal raised by the fraction `ridge`."""

    def fastest(self, shares: jax.Array) -> jax.Array:
        """Each job's highest gain among the shares that are positive."""

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array) -> Solution: ...


def split_rows(rows: jax.Array, jobs: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    return rows[:jobs], rows[jobs : 2 * jobs], rows[2 * jobs :]


class Programme(NamedTuple):
    columns: Columns
    rates: jax.Array
    limits: jax.Array

    def split(self, variables: jax.Array) -> tuple[jax.Array, jax.Array]:
        return variables[: -self.limits.size], variables[-self.limits.size :]

    def use(self, variables: jax.Array, level: jax.Array) -> jax.Array:
        shares, slacks = self.split(variables)
        return self.columns.use(shares) + slacks + level * jnp.pad(self.rates, (0, slacks.size - self.rates.size))

    def cost(self, prices: jax.Array) -> jax.Array:
        return stored(jnp.concatenate([stored(self.columns.cost(prices)), prices]))


class Point(NamedTuple):
    primal: jax.Array  # by variable
    dual: jax.Array  # by variable: the reduced costs
    prices: jax.Array  # by row
    level: jax.Array


class Iterate(NamedTuple):
    """What a judge sees."""

    point: Point
    cost: jax.Array  # of each variable at these prices
    gap: jax.Array  # the complementarity that is still to go
    change: jax.Array  # of each variable, as a fraction of itself, in a full step towards the optimum
    rise: jax.Array  # of the level, in that step


def limits(problem: Problem) -> jax.Array:
    """The right-hand side, with no floors."""
    return jnp.concatenate([jnp.zeros_like(problem.gangs), jnp.ones_like(problem.gangs), problem.capacity])


def interior_start(columns: Columns, time: jax.Array) -> jax.Array:
    """Variables well inside the constraints, given a time for each job that fits the cluster."""
    shares = columns.spread(START * time)
    return jnp.concatenate([shares, limits(columns.problem) - columns.use(shares)])


def overuse(problem: Problem, used: jax.Array) -> jax.Array:
    """What to divide shares by, so that rounding leaves no job or type over its limit."""
    _, time, gpus = split_rows(used, problem.gangs.size)
    return jnp.maximum(jnp.maximum(time.max(), ratio(gpus, problem.capacity).max()), 1)


class _Search(NamedTuple):
    point: Point
    best: Any
    error: jax.Array
    ridge: jax.Array
    stalls: jax.Array
    count: jax.Array


def solve(
    programme: Programme,
    primal: jax.Array,
    judge: Callable[[Iterate], tuple[jax.Array, T]],
    aim: float,
    pinned: jax.Array | None = None,
) -> tuple[jax.Array, T]:
    """The least error that `judge` gave to an iterate, and what it returned beside it."""
    primal = stored(primal)
    eps = jnp.finfo(primal.dtype).eps
    free = primal > 0 if pinned is None else (primal > 0) & ~pinned
    size = jnp.maximum(free.sum(dtype=primal.dtype), 1)

    def targets(value: jax.Array | float) -> jax.Array:
        return jnp.where(free, value, jnp.zeros_like(primal) if pinned is None else pinned.astype(primal.dtype))

    def iterate(search: _Search) -> _Search:
        x, z, prices, level = search.point
        cost, scales = programme.cost(prices), x / z
        residual = z - cost
        unpaid = 1 - (programme.rates * prices[: programme.rates.size]).sum()
        solve_normal = programme.columns.factor(*programme.split(scales), programme.rates, search.ridge)

        def direction(products: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            unpriced = (products + x * residual) / z
            step, rise = stored(solve_normal(stored(programme.use(unpriced, level) - programme.limits), unpaid))
            dz = jnp.where(x > 0, step - residual, 0) / z
            dx = jnp.where(x > 0, products / (x * z) - 1 - dz, 0)
            return *stored((dx, dz)), step, rise

        def lengths(dx: jax.Array, dz: jax.Array, reach: float) -> tuple[jax.Array, jax.Array]:
            a, b = (reach / jnp.maximum(-change.min(), reach) for change in (dx, dz))
            return (a, b) if pinned is None else (jnp.minimum(a, b),) * 2

        products = jnp.where(free, x * z, 0)
        gap = products.sum()
        dx, dz, _, rise = direction(targets(0))
        error, result = judge(Iterate(search.point, cost, gap, dx, rise))
        a, b = lengths(dx, dz, 1)
        predicted = (products * (1 + a * dx) * (1 + b * dz)).sum()
        centre = jnp.maximum((predicted / gap) ** 3, 1e-4) * gap / size
        dx, dz, step, rise = direction(targets(centre) - products * dx * dz)
        a, b = lengths(dx, dz, REACH)
        sound = jnp.isfinite(step.sum() + a + b)
        moved = Point(x + a * x * dx, z + b * z * dz, prices + b * programme.split(step)[1], level + a * rise)
        better = error < search.error
        return _Search(
            point=jax.tree.map(lambda new, old: jnp.where(sound, new, old), moved, search.point),
            best=jax.tree.map(lambda new, old: jnp.where(better, new, old), result, search.best),
            error=jnp.where(better, error, search.error),
            ridge=jnp.where(sound, search.ridge, 8 * search.ridge),
            stalls=search.stalls + (gap < aim * STALL),
            count=search.count + 1,
        )

    def unfinished(search: _Search) -> jax.Array:
        return (search.error > aim) & (search.stalls < PATIENCE) & (search.count < MOST_ITERATIONS)

    rates = programme.rates
    product = ratio(GAP, ratio(rates, programme.split(primal)[1][: rates.size]).sum()) if pinned is None else GAP
    dual = jnp.where(primal > 0, ratio(targets(product), primal), 1)
    point, zero = Point(primal, dual, jnp.zeros_like(programme.limits), jnp.zeros_like(eps)), jnp.int32(0)
    _, first = judge(Iterate(point, jnp.zeros_like(primal), point.level, jnp.zeros_like(primal), point.level))
    error = jnp.where(programme.split(primal)[0].max() > 0, jnp.inf, jnp.zeros_like(eps))
    search = jax.lax.while_loop(unfinished, iterate, _Search(point, first, error, jnp.asarray(RIDGE * eps), zero, zero))
    return search.error, search.best
