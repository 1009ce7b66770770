"""How water-filling raises the jobs for as long as no GPU is short.

Each job rises until it is full: it runs all the time, as fast as it can. Its entity's weight then goes to the others.
That needs no solver. It is a piecewise linear path, with a knee wherever a job fills.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcluster.fairness.problem import Problem, ratio
from jaxcluster.fairness.types import Entities


class Rise(NamedTuple):
    at: Callable[[jax.Array], jax.Array]  # from a height of the water to each job's gain in normalised throughput
    knees: jax.Array  # [jobs]: the height at which each is full; 0 if it has no room

    @classmethod
    def of(cls, problem: Problem, entities: Entities | None, room: jax.Array) -> "Rise":
        if entities is None:
            return cls(lambda height: jnp.minimum(height * problem.rates, room), ratio(room, problem.rates))
        entity, weights, need = jnp.asarray(entities.of_job), problem.weights, room * problem.gangs
        flows = jnp.asarray(entities.weights)
        flow, fifo = flows[entity], jnp.asarray(entities.fifo)[entity]
        same, order = entity == entity[:, None], jnp.arange(entity.size)
        queued = jnp.where(same & (order[:, None] < order), need[:, None], 0).sum(0)
        shared = jnp.where(same, jnp.minimum(need[:, None], weights[:, None] * (need / weights)), 0).sum(0)
        knees = jnp.where(room > 0, jnp.where(fifo, queued + need, shared) / flow, 0)

        def in_entity(values: jax.Array) -> jax.Array:
            return jax.ops.segment_sum(values, entity, flows.size)[entity]

        def at(height: jax.Array) -> jax.Array:
            full = knees <= height
            left = height * flow - in_entity(jnp.where(full, need, 0))
            part = ratio(left * weights, in_entity(jnp.where(full, 0, weights)))
            return jnp.where(
                full, room, jnp.clip(jnp.where(fifo, height * flow - queued, part) / problem.gangs, 0, room)
            )

        return cls(at, knees)

    @property
    def first_knee(self) -> jax.Array:
        return jnp.where(self.knees > 0, self.knees, self.knees.max()).min()

    def highest(self, prices: jax.Array, budget: jax.Array) -> jax.Array:
        """The greatest height, up to the last knee, whose gains cost at most `budget`."""

        def cost(height: jax.Array) -> jax.Array:
            return (prices * self.at(height)).sum()

        def between(ends: tuple[jax.Array, jax.Array]) -> jax.Array:
            return (ends[0] < self.knees) & (self.knees < ends[1])

        def narrow(ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            inside = between(ends)
            mean = ratio(jnp.where(inside, self.knees, 0).sum(), inside.sum(dtype=budget.dtype))
            middle = self.knees[jnp.argmin(jnp.where(inside, jnp.abs(self.knees - mean), jnp.inf))]
            fits = cost(middle) <= budget
            return jnp.where(fits, middle, ends[0]), jnp.where(fits, ends[1], middle)

        low, high = jax.lax.while_loop(lambda ends: between(ends).any(), narrow, (0 * budget, self.knees.max()))
        below, above = jax.vmap(cost)(jnp.stack([low, high]))
        return jnp.where(above <= budget, high, low + (high - low) * ratio(budget - below, above - below))
