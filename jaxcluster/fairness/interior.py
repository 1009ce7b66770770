"""The one solver: Mehrotra's predictor-corrector method, on a programme that every policy shares.

    maximise level + sum(log(surplus)) over the pinned jobs, with every variable at least 0, subject to
        rate * level - gain(shares) + surplus = -floor     for each job
        time(shares) + idle = 1                            for each job
        gpus(shares) + spare = capacity                    for each type

Rows are one vector, in that order. Variables are one vector too: the shares, then a slack for each row.
A variable that starts at 0 stays there, which is how padding, empty types and frozen jobs are left out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.fairness.problem import Problem, ratio
from jaxcluster.fairness.types import Solution

T = TypeVar("T")
Solve = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]

MOST_ITERATIONS = 100
PATIENCE = 3  # stalled iterations before giving up
PROGRESS = 0.7  # an error must fall below this part of the best, or the iteration has stalled
START = 0.7  # the part of its time that a job starts with
REACH = 0.99  # of the way to the boundary
LEAST_CENTRING = 1e-4
LATE_CENTRING = 0.3  # with logarithms, once the gap is closed: the gains still settle, and long steps end in rounding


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
        """Solves `A diag(scales) A' step - rates * rise = rows` and `rates . step = unpaid`.

        The scales are those of the shares and the slacks, and the diagonal is raised by the fraction `ridge`.
        The solver takes `rows` and `unpaid`, and returns `A' step` and `rise`.
        """

    def fastest(self, shares: jax.Array) -> jax.Array:
        """Each job's highest gain among the shares that are positive."""

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array) -> Solution: ...


def split_rows(rows: jax.Array, jobs: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    return rows[:jobs], rows[jobs : 2 * jobs], rows[2 * jobs :]


class Programme(NamedTuple):
    columns: Columns
    rates: Float[Array, " jobs"]
    limits: Float[Array, " rows"]

    def split(self, variables: jax.Array) -> tuple[jax.Array, jax.Array]:
        return variables[: -self.limits.size], variables[-self.limits.size :]

    def use(self, variables: jax.Array, level: jax.Array) -> jax.Array:
        shares, slacks = self.split(variables)
        return self.columns.use(shares) + slacks + level * jnp.pad(self.rates, (0, slacks.size - self.rates.size))

    def cost(self, prices: jax.Array) -> jax.Array:
        return fusion_barrier(jnp.concatenate([fusion_barrier(self.columns.cost(prices)), prices]))

    def worth(self, iterate: "Iterate", start: jax.Array) -> jax.Array:
        """At the iterate's prices, an upper bound on what any feasible shares pay for the jobs' gains."""
        shares, _ = self.split(start)
        most = self.limits.at[: self.rates.size].set(self.columns.fastest(shares))
        most = jnp.where(start > 0, jnp.concatenate([jnp.ones_like(shares), most]), 0)
        return (iterate.point.prices * self.limits).sum() + (jnp.maximum(-iterate.cost, 0) * most).sum()


class Point(NamedTuple):
    primal: Float[Array, " variables"]
    dual: Float[Array, " variables"]  # the reduced costs
    prices: Float[Array, " rows"]
    level: Float[Array, ""]


class Iterate(NamedTuple):
    """What a judge sees."""

    point: Point
    cost: Float[Array, " variables"]  # of each variable at these prices
    change: Float[Array, " variables"]  # of each variable, as a fraction of itself, in a full step towards the optimum
    rise: Float[Array, ""]  # of the level, in that step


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


def refined(columns: Columns, solve: Solve, shares: jax.Array, slacks: jax.Array, rates: jax.Array) -> Solve:
    """The result of `Columns.factor`, made to solve once more for what rounding left."""
    programme, scales = Programme(columns, rates, limits(columns.problem)), jnp.concatenate([shares, slacks])

    def twice(rows: jax.Array, unpaid: jax.Array) -> tuple[jax.Array, jax.Array]:
        def improve(_: int, guess: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            step, rise = guess
            paid = (rates * programme.split(step)[1][: rates.size]).sum()
            return jax.tree.map(
                jnp.add, guess, solve(fusion_barrier(rows - programme.use(scales * step, -rise)), unpaid - paid)
            )

        return jax.lax.fori_loop(0, 2, improve, (jnp.zeros_like(scales), jnp.zeros_like(unpaid)))

    return twice


class _Search(NamedTuple):
    point: Point
    best: Any
    error: Float[Array, ""]
    ridge: Float[Array, ""]  # grows whenever rounding breaks a factorisation
    stalls: Int32[Array, ""]  # iterations in a row that had no gap left to close, and made no progress
    iterations: Int32[Array, ""]


def solve(
    programme: Programme,
    start: jax.Array,
    judge: Callable[[Iterate], tuple[jax.Array, T]],
    fallback: T,
    aim: float,
    pinned: jax.Array | None = None,
) -> tuple[jax.Array, T]:
    """The least error that `judge` gave to an iterate, and what it returned beside it.

    The search ends once that error is within `aim`, or rounding keeps it from falling. The result is `fallback` if no
    iterate had a finite error, and also, with an error of 0, if there is nothing to maximise.
    """
    start, rates, eps = fusion_barrier(start), programme.rates, jnp.finfo(start.dtype).eps
    free = start > 0 if pinned is None else (start > 0) & ~pinned
    size = jnp.maximum(free.sum(dtype=start.dtype), 1)

    def targets(product: jax.Array | float) -> jax.Array:
        """For each variable times its dual. Holding that at 1 is what maximises a logarithm."""
        return jnp.where(free, product, jnp.zeros_like(start) if pinned is None else pinned.astype(start.dtype))

    def lengths(slopes: jax.Array, reach: float) -> jax.Array:
        """Of the primal and the dual step. With logarithms they must be equal."""
        return reach / jnp.maximum(slopes if pinned is None else jnp.full(2, slopes.max()), reach)

    def iterate(search: _Search) -> _Search:
        x, z, prices, level = search.point
        cost, products = programme.cost(prices), jnp.where(free, x * z, 0)
        residual, unpaid, gap = z - cost, 1 - (rates * prices[: rates.size]).sum(), products.sum()
        least_centring = (
            LEAST_CENTRING
            if pinned is None
            else jnp.where(gap < aim, jnp.full_like(gap, LATE_CENTRING), LEAST_CENTRING)
        )
        solve_normal = programme.columns.factor(*programme.split(x / z), rates, search.ridge)

        def direction(wanted: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, ...]]:
            """The products for a corrector, and Newton's step to those `wanted`. `dx` and `dz` are relative."""
            unpriced = (wanted + x * residual) / z
            step, rise = fusion_barrier(
                solve_normal(fusion_barrier(programme.use(unpriced, level) - programme.limits), unpaid)
            )
            dz = jnp.where(x > 0, step - residual, 0) / z
            dx, dz = fusion_barrier((jnp.where(x > 0, wanted / (x * z) - 1 - dz, 0), dz))
            slopes = -jnp.stack([dx.min(), dz.min()])
            a, b = lengths(slopes, 1)
            shrunk = (products * (1 + a * dx) * (1 + b * dz)).sum() / gap
            wanted = targets(jnp.maximum(shrunk**3, least_centring) * gap / size) - products * dx * dz
            return wanted, (dx, dz, programme.split(step)[1], rise, slopes)

        # The predictor, then the corrector. As a loop they are compiled once.
        _, (dx, dz, step, rise, slopes) = jax.lax.scan(direction, targets(0), length=2)
        error, result = judge(Iterate(search.point, cost, dx[0], rise[0]))
        a, b = lengths(slopes[1], REACH)
        sound, better = jnp.isfinite(step[1].sum() + a + b), error < search.error
        moved = Point(x + a * x * dx[1], z + b * z * dz[1], prices + b * step[1], level + a * rise[1])
        return _Search(
            point=jax.tree.map(lambda new, old: jnp.where(sound, new, old), moved, search.point),
            best=jax.tree.map(lambda new, old: jnp.where(better, new, old), result, search.best),
            error=jnp.where(better, error, search.error),
            ridge=jnp.where(sound, search.ridge, 8 * search.ridge),
            stalls=jnp.where(error < PROGRESS * search.error, 0, search.stalls + (gap < aim)),
            iterations=search.iterations + 1,
        )

    def unfinished(search: _Search) -> jax.Array:
        return (search.error > aim) & (search.stalls < PATIENCE) & (search.iterations < MOST_ITERATIONS)

    # The first products are such that the jobs' duals, times their rates, add up to 1, as they do at the optimum.
    surplus = programme.split(start)[1][: rates.size]
    product = ratio(1, ratio(rates, surplus).sum()) if pinned is None else pinned.any().astype(start.dtype)
    dual, zero = jnp.where(start > 0, ratio(targets(product), start), 1), jnp.zeros_like(eps)
    point, error = Point(start, dual, jnp.zeros_like(programme.limits), zero), jnp.where(product == 0, zero, jnp.inf)
    search = _Search(point, fallback, error, jnp.asarray(2 * eps), jnp.int32(0), jnp.int32(0))
    search = jax.lax.while_loop(unfinished, iterate, search)
    return search.error, search.best
