"""What speaks for and against starting each job now. Stored agents depend on the order and scale of these features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import one_hot
from jaxcluster.dynamics.scheduling import rows
from jaxcluster.envs.queue import features
from jaxcluster.envs.queue.scores import HOUR, PATIENCE
from jaxcluster.envs.queue.types import SHORT, Cluster, Observation, Window

# The weight of each term in the rule that a new agent starts as. That starts the job with the highest sum, if it is
# above 0. The weights are from an evolutionary search on generated jobs, and are rounded.
RULE = {
    "one": 1.9,
    "length": -0.5,
    "size": -0.9,
    "age": 0.3,
    "slowdown": 0.95,
    "harm_to_blocked": -1.8,
    "harm_to_rivals": -0.8,
    "length_by_room": 0.4,
    "idle_cluster": 10.0,
    "too_large": -4.0,
}
_DOUBLING = 30 * HOUR  # the age at which a job's delay weighs twice a newcomer's
_LEAST_STAY = 600  # seconds


class Tradeoffs(NamedTuple):
    jobs: Float32[Array, "features window"]  # the terms of `RULE` come first
    cluster: Float32[Array, " features"]
    outlook: Float32[Array, " features"]  # for the critic alone
    mask: Bool[Array, " window+1"]


def _harm(jobs: Window, length: jax.Array, fits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """What starting each job costs the others in the window: those that do not fit now, and those that do.

    It delays one that cannot run beside it. The delay is measured against how long the job would have to stand back
    instead, until that one has started and ended. Of two that both fit, one must wait, so only the excess counts.
    """
    weight, ready_in = 1 + jobs.age / _DOUBLING, jobs.ready_in[:, None]
    pressure = jobs.present * weight / (jobs.ready_in + jobs.estimate + _LEAST_STAY)
    pressure, patience = fusion_barrier((pressure, 1 / weight))
    displaced = ~jnp.eye(len(length), dtype=bool) & (jobs.size > jobs.spare[:, None])
    harm = jnp.where(displaced, jnp.maximum(length - ready_in, 0) * pressure[:, None] * patience, 0)
    blocked, rivals = jnp.where(fits[:, None], 0, harm), jnp.where(fits[:, None], jnp.maximum(harm - 1, 0), 0)
    return fusion_barrier((blocked.sum(0), rivals.sum(0)))


def _by_job(jobs: Window, cluster: Cluster) -> jax.Array:
    length, fits = jnp.maximum(jobs.estimate, SHORT), jobs.size <= cluster.free
    blocked, rivals = _harm(jobs, length, fits)
    hours = jnp.log(length / HOUR) / 2
    room = jnp.log(jnp.maximum(cluster.free - jobs.size, 0) / cluster.total + 0.03) + 1.5
    terms = {
        "one": jobs.present,
        "length": hours,
        "size": jnp.log(16 * jobs.size / cluster.total + 0.01),
        "age": jnp.log(1 + jobs.age / HOUR),
        "slowdown": jnp.log(1 + jobs.age / length),
        "harm_to_blocked": jnp.log(1 + blocked),
        "harm_to_rivals": jnp.log(1 + rivals),
        "length_by_room": hours * room,
        "idle_cluster": jobs.present * (cluster.running == 0),
        "too_large": ~fits,
    }
    others = room, jnp.log(0.01 + cluster.next_due / length) / 4, one_hot(0, len(length))
    # How long it would hold up a newcomer that needs a half, a quarter or a sixteenth of the cluster.
    spare, ready_in = cluster.spare[1:4, None], cluster.ready_in[1:4, None]
    delays = jnp.log(1 + jnp.where(jobs.size > spare, jnp.maximum(length - ready_in, 0), 0) / HOUR) / 2
    return jobs.present * jnp.concatenate([rows(*(terms[name] for name in RULE), *others), delays])


def of(seen: Observation) -> Tradeoffs:
    jobs, cluster, queue = jax.tree.map(lambda leaf: leaf.astype(jnp.float32), (seen.jobs, seen.cluster, seen.queue))
    plain = features.of(seen)
    waits = rows(
        jnp.minimum(queue.jobs / 32, 20),
        (jobs.ready_in / (jobs.ready_in + PATIENCE)).mean() * 2,
        (jobs.age / (jobs.age + PATIENCE)).mean() * 2,
    )
    by_job, outlook = fusion_barrier((_by_job(jobs, cluster), jnp.concatenate([plain.outlook, waits])))
    return Tradeoffs(by_job, plain.cluster, outlook, seen.action_mask)
