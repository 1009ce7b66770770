"""Jobs that run alone. Each is a small block of the normal equations, so an iteration is linear in their number."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.fairness.interior import Solve, refined, split_rows
from jaxcluster.fairness.problem import Problem, over_types, ratio
from jaxcluster.fairness.types import Solution


def _eliminate(matrix: jax.Array, floors: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """Solves by symmetric elimination. The first pivot is negative; the others are held at or above `floors`."""
    size = len(matrix)
    rows, pivots = jnp.concatenate([matrix, jnp.eye(size, dtype=matrix.dtype)], axis=1), []
    for k in range(size):
        pivots.append(ratio(1, jnp.maximum(rows[k, k], floors[k - 1])) if k else -ratio(1, -rows[0, 0]))
        rows -= jnp.where(jnp.arange(size) > k, rows[:, k] * pivots[k], 0)[:, None] * rows[k]
        rows = fusion_barrier(rows)
    lower, inverse = rows[:, size:], jnp.stack(pivots)
    return lambda right: over_types(lower * (inverse * over_types(lower.T * right[:, None]))[:, None])


class Singles(NamedTuple):
    """Shares are [types, jobs], flattened."""

    problem: Problem
    gains: Float[Array, "types jobs"]
    refine: bool

    @classmethod
    def of(cls, problem: Problem, refine: bool = False) -> "Singles":
        return cls(problem, fusion_barrier(problem.normalised(problem.throughputs)), refine)

    def spread(self, time: jax.Array) -> jax.Array:
        return jnp.where(self.gains > 0, self.problem.mix[:, None] * time, 0).ravel()

    def use(self, shares: jax.Array) -> jax.Array:
        shares = shares.reshape(self.gains.shape)
        return jnp.concatenate(
            fusion_barrier([-over_types(self.gains * shares), over_types(shares), (shares * self.problem.gangs).sum(1)])
        )

    def cost(self, prices: jax.Array) -> jax.Array:
        gain, time, gpus = split_rows(prices, self.problem.gangs.size)
        return (time - self.gains * gain + gpus[:, None] * self.problem.gangs).ravel()

    def factor(self, shares: jax.Array, slacks: jax.Array, rates: jax.Array, ridge: jax.Array) -> Solve:
        """Eliminates each job's two rows, which leaves a system in the level and the GPUs' prices.

        Being idle counts as one more type, the last, with no gain and no price. Near an optimum the scales span many
        orders of magnitude, so all that follows is in differences of gains and of prices, where large terms never meet.
        """
        gangs, (types, jobs) = self.problem.gangs, self.gains.shape
        surplus, idle, spare = split_rows(slacks, jobs)
        gains, scales = (
            jnp.pad(self.gains, ((0, 1), (0, 0))),
            fusion_barrier(jnp.vstack([shares.reshape(types, jobs), idle])),
        )
        apart, same = gains - gains[:, None], np.eye(types + 1, dtype=bool)[..., None]  # [from, to, jobs]

        per_time = fusion_barrier(ratio(1, over_types(scales)))
        parts = scales * per_time
        centred = fusion_barrier(over_types(parts[:, None] * apart))  # each gain, less the job's mean gain
        per_gain = fusion_barrier(ratio(1, surplus + over_types(scales * centred**2)))
        slack = surplus + over_types(scales[:, None, None] * apart[:, None] * apart[:, :, None])
        # [from, to, jobs]: how readily a job trades one type for another while its gain and its time stay put
        trades = fusion_barrier(
            jnp.where(same, 0, gangs * parts[:, None] * jnp.where(per_gain > 0, slack * per_gain, 1))
        )
        by_gain = fusion_barrier(jnp.vstack([-rates, gangs * scales[:-1] * centred[:-1]]))

        flows = fusion_barrier((trades[:, :-1] * gangs * scales[:-1]).sum(2))
        diagonal = jnp.abs(over_types(flows)) + spare
        edge = (by_gain * rates * per_gain).sum(1)
        coupling = jnp.diag(diagonal * (1 + ridge)) - flows[:-1]
        solve_small = _eliminate(
            fusion_barrier(jnp.block([[edge[None]], [edge[1:, None], coupling]])), ridge * diagonal
        )

        def solve(rows: jax.Array, unpaid: jax.Array) -> tuple[jax.Array, jax.Array]:
            gain, time, gpus = split_rows(rows, jobs)
            gain = fusion_barrier((gain - centred[-1] * time) * per_gain)
            right = (by_gain * gain).sum(1) + jnp.append(unpaid, gpus - (gangs * parts[:-1] * time).sum(1))
            small = fusion_barrier(solve_small(fusion_barrier(right)))
            rise, prices = -small[0], jnp.append(small[1:], 0)
            traded = over_types(trades * (prices - prices[:, None])[..., None])
            cost = time * per_time - centred * (gain + rates * rise * per_gain) + traded
            cost, gain = fusion_barrier((cost, gain + over_types(by_gain * small[:, None]) * per_gain))
            return jnp.concatenate([cost[:-1].ravel(), gain, cost[-1], small[1:]]), rise

        return refined(self, solve, shares, slacks, rates) if self.refine else solve

    def fastest(self, shares: jax.Array) -> jax.Array:
        return jnp.where(shares.reshape(self.gains.shape) > 0, self.gains, 0).max(0)

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array) -> Solution:
        return self.problem.solution(shares.reshape(self.gains.shape), objective, converged)
