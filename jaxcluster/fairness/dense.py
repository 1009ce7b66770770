"""The normal equations as one matrix, for shares that couple the jobs. The cost is cubic in their number."""

from typing import Protocol

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.fairness.interior import Columns, Solve, refined, split_rows
from jaxcluster.fairness.problem import ratio


class Coupled(Columns, Protocol):
    def centred(self, means: jax.Array) -> "Coupled":
        """The same columns, with each job's gains lowered by its mean."""

    def normal(self, scales: jax.Array) -> jax.Array:
        """`A diag(scales) A'` for the shares alone."""


def less(gains: jax.Array, means: jax.Array) -> jax.Array:
    """`gains - means`, and 0 where that is only rounding, so that a row which says nothing is exactly empty."""
    return jnp.where(jnp.abs(gains - means) > 8 * jnp.finfo(means.dtype).eps * means, gains - means, 0)


def factor(columns: Coupled, shares: jax.Array, slacks: jax.Array, rates: jax.Array, ridge: jax.Array) -> Solve:
    """`Columns.factor`, by Cholesky's method.

    A job that ends up running in one way only has two parallel rows, and what tells them apart would be lost to
    rounding. So each job's time, times its mean gain, is first added to the row of its gain.
    """
    jobs = rates.size
    (gained, time, _), (_, idle, _) = split_rows(columns.use(shares), jobs), split_rows(slacks, jobs)
    means = fusion_barrier(ratio(-gained, time + idle))
    original, columns = columns, columns.centred(means)
    rates, means = (jnp.pad(values, (0, slacks.size - jobs)) for values in (rates, means))

    mixed, own = means * jnp.roll(slacks, -jobs), jnp.eye(slacks.size, dtype=bool)
    normal = columns.normal(shares) + jnp.where(jnp.eye(slacks.size, k=-jobs, dtype=bool), mixed, 0)
    diagonal = fusion_barrier(jnp.diagonal(normal) + slacks + means * mixed)
    normal = jnp.where(own, jnp.where(diagonal > 0, diagonal * (1 + ridge), 1), normal)
    lower = jax.lax.linalg.cholesky(normal, symmetrize_input=False)  # only the lower triangle is right

    def inverse(rows: jax.Array) -> jax.Array:
        return jax.scipy.linalg.cho_solve((lower, True), jnp.where(diagonal > 0, rows, 0))

    per_rise = inverse(rates)

    def solve(rows: jax.Array, unpaid: jax.Array) -> tuple[jax.Array, jax.Array]:
        step = inverse(rows + means * jnp.roll(rows, -jobs))
        rise = ratio(unpaid - (rates * step).sum(), (rates * per_rise).sum())
        step = fusion_barrier(step + rise * per_rise)
        return jnp.concatenate([columns.cost(step), step + jnp.roll(means * step, jobs)]), rise

    return refined(original, solve, shares, slacks, rates[:jobs])
