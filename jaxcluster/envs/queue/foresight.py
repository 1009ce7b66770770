"""What the critic knows and no scheduler can: the next arrivals, when the running jobs end, and which jobs count."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.dynamics.arrays import ratio
from jaxcluster.envs.queue import scores, waitlist
from jaxcluster.envs.queue.types import State

_AHEAD = 64  # jobs
_HORIZONS = np.array([[4], [16], [64]], np.float32)  # in mean gaps between arrivals


def of(state: State, gap: jax.Array) -> jax.Array:
    """float32[features], given the mean seconds between arrivals."""
    horizon, ahead = _HORIZONS * gap, min(_AHEAD, len(state.started))
    first = jnp.minimum(state.arrived, len(state.started) - ahead)
    jobs = jax.tree.map(lambda column: jax.lax.dynamic_slice_in_dim(column, first, ahead), state.jobs)
    rows = first + jnp.arange(ahead, dtype=jnp.int32)

    def lasting(seconds: jax.Array) -> jax.Array:
        return seconds / (seconds + horizon)

    soon = (rows >= state.arrived) * (1 - lasting(jnp.maximum(jobs.submit - state.now, 0))) ** 2
    demand = soon * ratio(jobs.size, state.total)
    held = ratio(state.running.size, state.total) * lasting(jnp.maximum(state.running.end - state.now, 0))
    sums = [
        one.sum(1) for one in (state.layout.if_scored(rows, soon) / 16, demand, demand * lasting(jobs.duration), held)
    ]
    (waiting,) = waitlist.survey(state, lambda jobs: ([], [state.layout.if_scored(jobs.row, jnp.ones_like(jobs.row))]))
    to_come = scores.scored_jobs(state) - scores.scored_so_far(state)
    counts = [ratio(waiting, 32), ratio(waiting, waiting + 8), ratio(to_come, to_come + 32)]
    return jnp.minimum(jnp.concatenate([*sums, jnp.stack(counts)]), 20)
