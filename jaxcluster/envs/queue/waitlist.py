"""The waiting jobs. They lie side by side in `state.queued`, so that a step reads them and no others."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import count, put_in_place, row, set_at
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.queue import blocks
from jaxcluster.envs.queue.types import Queued, State

C = TypeVar("C")
_Terms = tuple[Sequence[jax.Array], Sequence[jax.Array]]


def fold(state: State, visit: Callable[[C, Queued, jax.Array], C], start: C) -> C:
    """Calls `visit(carry, jobs, waiting)` on blocks of jobs, which between them hold each waiting job once."""

    def with_end(carry: C, jobs: Queued, places: jax.Array) -> tuple[C, jax.Array]:
        return visit(carry, jobs, places < state.arrived), state.arrived

    return blocks.fold(state.queued, state.front, with_end, start)


def survey(state: State, terms: Callable[[Queued], _Terms]) -> tuple[Any, ...]:
    """`blocks.reduce` over the waiting jobs, of the arrays that `terms` gives for `least` and for `sums`."""
    least, sums = jax.eval_shape(terms, state.queued)

    def visit(so_far: tuple[Any, ...], jobs: Queued, waiting: jax.Array) -> tuple[Any, ...]:
        return blocks.combine(len(least), so_far, blocks.reduce(waiting, *terms(jobs)))

    return fold(state, visit, (*(jnp.int32(NEVER) for _ in least), *(jnp.zeros((), one.dtype) for one in sums)))


def oldest(state: State, suits: Callable[[Queued], jax.Array]) -> jax.Array:
    """The first row whose job waits and `suits`, or -1."""
    (found,) = survey(state, lambda jobs: ([jnp.where(suits(jobs), jobs.row, NEVER)], []))
    return jnp.where(found == NEVER, -1, found)


def lowest(state: State, key: Callable[[Queued], jax.Array]) -> jax.Array:
    """The first row among the waiting jobs with the lowest int32 `key`, or -1. A key of NEVER rules a job out."""

    def visit(best: tuple[Any, Any], jobs: Queued, waiting: jax.Array) -> tuple[Any, Any]:
        keys = fusion_barrier(jnp.where(waiting, key(jobs), NEVER))
        least = jnp.minimum(best[0], *blocks.reduce(True, [keys]))
        (found,) = blocks.reduce(keys == least, [jobs.row])
        return least, jnp.where(least < best[0], found, jnp.minimum(found, best[1]))

    return fold(state, visit, (jnp.int32(NEVER), jnp.int32(-1)))[1]


def remove(state: State, at: jax.Array) -> State:
    """Without the job of this row, whose place goes to the one at the front. -1 changes nothing."""

    def visit(so_far: Any, jobs: Queued, places: jax.Array) -> tuple[Any, jax.Array]:
        terms = jnp.where(jobs.row == at, places, NEVER), jnp.where(jobs.row == at, NEVER, jobs.size)
        return blocks.combine(2, so_far, blocks.reduce(places < state.arrived, terms)), state.arrived

    place, smallest = blocks.fold(state.queued, state.front, visit, (jnp.int32(NEVER), jnp.int32(NEVER)), at >= 0)
    smallest = jnp.where(at >= 0, smallest, state.smallest)
    place, moved = fusion_barrier((place, row(state.queued, state.front)))
    queued = put_in_place(state.queued, place, moved)
    return state.replace(queued=queued, front=state.front + (at >= 0), smallest=smallest)


def give_back(state: State, rows: jax.Array) -> State:
    """With the jobs of these rows waiting again. Entries of -1 are left out."""
    back, jobs = rows >= 0, Queued.of(row(state.jobs, rows), rows)
    places = jnp.where(back, state.front - jnp.cumsum(back, dtype=jnp.int32), -1)
    return state.replace(
        queued=jax.tree.map(lambda column, new: set_at(column, places, new), state.queued, jobs),
        front=state.front - count(back),
        smallest=jnp.minimum(state.smallest, *blocks.reduce(back, [jobs.size])),
    )
