"""An observation as a network reads it. Stored agents depend on the order and scale of these features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import one_hot
from jaxcluster.dynamics.scheduling import rows
from jaxcluster.envs.queue.types import SHORT, Observation


class Features(NamedTuple):
    """float32, each near the unit range at any cluster size."""

    jobs: Float32[Array, "features window"]
    cluster: Float32[Array, " features"]
    outlook: Float32[Array, " features"]  # for the critic alone: the cost in sight, and how much of the episode is left


def _span(seconds: jax.Array) -> jax.Array:
    return jnp.log(1 + seconds / 60) / 4


def of(seen: Observation) -> Features:
    jobs, cluster, queue = jax.tree.map(lambda leaf: leaf.astype(jnp.float32), (seen.jobs, seen.cluster, seen.queue))
    length = jnp.maximum(jobs.estimate, SHORT)
    urgency, share = jobs.present / length, jobs.size / cluster.total
    fits = jobs.present * (jobs.size <= cluster.free)

    # What starting a job now would add to the slowdown of the others in the window, and to the wait of a newcomer.
    others = ~jnp.eye(len(length), dtype=bool) & (jobs.size > jobs.spare[:, None])
    harm = jnp.where(others, jnp.maximum(jobs.estimate - jobs.ready_in[:, None], 0) * urgency[:, None], 0).sum(0)
    delays = jnp.where(jobs.size > cluster.spare[:, None], jnp.maximum(jobs.estimate - cluster.ready_in[:, None], 0), 0)
    harm, urgency = fusion_barrier((harm, urgency))
    own = rows(
        jnp.log(length) / 3 - 2,
        jnp.log(share + 1e-4) / 2 + 1.5,
        2 * share,
        fits,
        fits * jnp.log((jnp.maximum(cluster.free - jobs.size, 0) + 0.5) / (cluster.free + 0.5)) / 2,
        2 * urgency / jnp.maximum(queue.urgency, 1e-12),
        jnp.log(1 + jobs.age / length) / 3,
        jnp.log(1 + harm) / 3,
        jnp.log(0.01 + cluster.next_due / length) / 4,
        one_hot(0, len(length)),
    )
    by_job = fusion_barrier(jobs.present * jnp.concatenate([own, _span(delays)]))

    foreseen = (jnp.minimum(jobs.ready_in, 30 * 86400) * urgency).sum()
    overall = rows(
        2 * cluster.free / cluster.total - 1,
        jnp.log((cluster.free + 0.5) / cluster.total) / 2 + 1,
        4 * cluster.up / cluster.total - 4,
        jnp.log(1 + queue.jobs) / 2 - 1,
        jnp.log(1 + queue.size / cluster.total) - 1,
        _span(queue.work / cluster.total) - 1,
        jnp.log(1 + 3600 * queue.urgency) / 3,
        _span(cluster.committed / cluster.total) - 1,
        _span(cluster.next_due),
        jnp.log(1 + foreseen) / 4,
    )
    upcoming = seen.upcoming.astype(jnp.float32)
    outlook = rows(
        jnp.minimum(foreseen / 1000, 20),
        jnp.minimum(queue.urgency * cluster.next_due / 1000, 20),
        upcoming / (upcoming + 16),
        upcoming / (upcoming + 128),
    )
    return Features(by_job, *fusion_barrier((jnp.concatenate([overall, _span(cluster.ready_in)]), outlook)))
