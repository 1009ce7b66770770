"""Jobs that run alone. Each is a small block of the normal equations, so an iteration is linear in their number."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import stored
from jaxcluster.fairness.interior import Solve, split_rows
from jaxcluster.fairness.problem import Problem, over_types, ratio
from jaxcluster.fairness.types import Solution


def _eliminate(matrix: jax.Array, floors: jax.Array):
    """Solves by symmetric elimination. The first pivot is negative; the others are held at or above `floors`."""
    size = len(matrix)
    rows, pivots = jnp.concatenate([matrix, jnp.eye(size, dtype=matrix.dtype)], axis=1), []
    for k in range(size):
        pivots.append(ratio(1, jnp.maximum(rows[k, k], floors[k - 1])) if k else -ratio(1, -rows[0, 0]))
        rows -= jnp.where(jnp.arange(size) > k, rows[:, k] * pivots[k], 0)[:, None] * rows[k]
        rows = stored(rows)
    lower, inverse = rows[:, size:], jnp.stack(pivots)
    return lambda right: over_types(lower * (inverse * over_types(lower.T * right[:, None]))[:, None])


class Singles(NamedTuple):
    """Shares are [types, jobs], flattened."""

    problem: Problem
    gains: jax.Array

    @classmethod
    def of(cls, problem: Problem) -> "Singles":
        return cls(problem, stored(problem.normalised(problem.throughputs)))

    def spread(self, time: jax.Array) -> jax.Array:
        return jnp.where(self.gains > 0, self.problem.mix[:, None] * time, 0).ravel()

    def use(self, shares: jax.Array) -> jax.Array:
        shares = shares.reshape(self.gains.shape)
        return jnp.concatenate(
            stored([-over_types(self.gains * shares), over_types(shares), (shares * self.problem.gangs).sum(1)])
        )

    def cost(self, prices: jax.Array) -> jax.Array:
        gain, time, gpus = split_rows(prices, self.problem.gangs.size)
        return (time - self.gains * gain + gpus[:, None] * self.problem.gangs).ravel()

    def factor(self, shares: jax.Array, slacks: jax.Array, rates: jax.Array, ridge: jax.Array) -> Solve:
        gains, gangs = self.gains, self.problem.gangs
        types, jobs = gains.shape
        d = shares.reshape(types, jobs)
        surplus, idle, spare = split_rows(slacks, jobs)

        per_time = stored(ratio(1, over_types(d) + idle))
        mean = over_types(d * gains) * per_time
        centred = stored((over_types(d[:, None] * (gains - gains[:, None])) + idle * gains) * per_time)
        per_gain = stored(ratio(1, surplus + over_types(d * centred**2) + idle * mean**2))
        by_time = gangs * d
        by_gain = stored(jnp.concatenate([-rates[None], by_time * centred]))

        others = over_types(jnp.where(jnp.eye(types, dtype=bool)[..., None], 0, d[:, None])) + idle
        diagonal = (gangs * by_time * others * per_time).sum(1) + spare
        shared = (by_time[:, None] * by_time * per_time).sum(2)
        coupling = jnp.where(jnp.eye(types, dtype=bool), diagonal * (1 + ridge), -shared)
        matrix = jnp.pad(coupling, (1, 0)) - (by_gain[:, None] * by_gain * per_gain).sum(2)
        solve_small = _eliminate(stored(matrix), ridge * diagonal)

        def solve(rows: jax.Array, unpaid: jax.Array):
            gain, time, gpus = split_rows(rows, jobs)
            gain, time = (gain + mean * time) * per_gain, time * per_time
            small = stored(
                solve_small(
                    stored((by_gain * gain).sum(1) + jnp.concatenate([unpaid[None], gpus - (by_time * time).sum(1)]))
                )
            )
            gain, gpus = stored(gain + over_types(by_gain * small[:, None]) * per_gain), small[1:]
            relative = over_types(d[:, None] * (gpus - gpus[:, None])[..., None]) + idle * gpus[:, None]
            cost = time - centred * gain + gangs * per_time * relative
            time += mean * gain - over_types(by_time * gpus[:, None]) * per_time
            return jnp.concatenate(stored([cost.ravel(), gain, time, gpus])), -small[0]

        return solve

    def fastest(self, shares: jax.Array) -> jax.Array:
        return jnp.where(shares.reshape(self.gains.shape) > 0, self.gains, 0).max(0)

    def solution(self, shares: jax.Array, objective: jax.Array, converged: jax.Array) -> Solution:
        return self.problem.solution(shares.reshape(self.gains.shape), objective, converged)
