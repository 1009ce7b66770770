"""The kinds of job as tables, on the host; and the draws that make an episode of them."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.keys import Stream
from jaxcluster.dynamics.arrays import take
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag.types import DONE, HORIZON, DagParams, Jobs, SequenceParams, StreamParams, Tables
from jaxcluster.workloads.dags.types import FRESH, Dags

_GRACE, _USEFUL_EXECUTORS = 30, 5  # behind a job's allowance, so that no fault or other job moves it


def _longest(dags: Dags) -> np.ndarray:
    """[kinds, stages]: the greatest entry in any of a stage's lists."""
    start, length = np.moveaxis(dags.lists.astype(np.int64), -1, 0)
    spans, which = np.unique(start << 32 | (start + length), return_inverse=True)
    bounds = np.stack([spans >> 32, spans & 2**32 - 1], 1).ravel()
    greatest = np.maximum.reduceat(np.pad(dags.durations, (0, 1)), bounds)[::2]
    return greatest[which].reshape(*dags.tasks.shape, -1).max(2).astype(np.float32)


def tables_of(dags: Dags) -> Tables:
    width, mean = dags.tasks.shape[1], dags.mean / 1000
    path = dags.tasks * mean
    for stage in reversed(range(width)):
        path[:, stage] += np.where(dags.edges[:, stage], path, 0).max(1)
    bits = np.pad(dags.edges.swapaxes(1, 2), [(0, 0), (0, 0), (0, -width % 32)])
    lists = dags.lists * np.array([1, 2], np.int32)
    lists[..., FRESH, 1] += dags.cold
    return Tables(
        tasks=dags.tasks,
        parents=np.ascontiguousarray(np.packbits(bits, axis=2, bitorder="little")).view("<i4"),
        children=dags.edges,
        phase=np.where(dags.tasks > 0, -dags.edges.sum(1), DONE).astype(np.int32),
        mean=mean.astype(np.float32),
        longest=_longest(dags),
        path=path.astype(np.float32),
        work=(dags.tasks * mean).sum(1).astype(np.float32),
        lists=lists.reshape(-1, 2),
        durations=dags.durations,
    )


def _arrivals(stream: Stream, jobs: int, initial: int, gap: float) -> jax.Array:
    gaps = jnp.where(jnp.arange(jobs) >= initial, -1000 * gap * jnp.log1p(-stream.uniform(jobs)), 0)
    exact = jnp.cumsum(jnp.minimum(gaps, HORIZON).astype(jnp.int32), dtype=jnp.int32)
    return jax.lax.cummax(jnp.where(jnp.cumsum(gaps) < HORIZON, exact, HORIZON))


def draw_jobs(stream: Stream, jobs: int, initial: int, executors: int, params: DagParams) -> Jobs:
    if isinstance(params, SequenceParams):
        kind, arrival = jnp.arange(jobs, dtype=jnp.int32), jnp.asarray(params.arrival[:jobs])
    else:
        kind, arrival = stream.integers(0, len(params.tables.tasks) - 1, jobs), jnp.zeros(jobs, jnp.int32)
    if isinstance(params, StreamParams):
        arrival = _arrivals(stream, jobs, initial, params.arrival_gap)
    share = min(executors / max(initial, 1), _USEFUL_EXECUTORS)
    return Jobs(kind, arrival, jnp.full(jobs, NEVER), _GRACE + take(params.tables.work, kind) / share / 2)
