"""What an executor's fault or repair does. The model is that of real nodes, with a millisecond for each second."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import add_at, count, masked_argmin, one_hot, row
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag import events, executors
from jaxcluster.envs.dag.types import DOWN, MOVING, NO_JOB, NO_SOURCE, NO_STAGE, POOLED, RUNNING, Post, State, Tasks


def happen(state: State, due: jax.Array, multiplier: ArrayLike) -> State:
    """The next fault or repair, if it is `due`. Idle executors then go on offer: first those of a job that was hit."""
    cluster, everyone = state.cluster, state.cluster.executors.post
    index = masked_argmin(0, state.outages.at == state.outages.next)
    outages, change = state.outages.advance(due, multiplier)
    post, here = row(everyone, index), one_hot(index, len(everyone)) & due
    cell, hit = post.job * cluster.width + post.stage, due & (post.job != NO_JOB)
    lost, strayed = hit & (post.status == RUNNING), hit & (post.status == MOVING)

    # The stage has one executor less to send on, so a commitment goes with it.
    queues, entry, dropped = events.pop(cluster, jnp.where(lost, cell, NO_SOURCE))
    words = add_at(cluster.tasks.word, cell, jnp.where(strayed, -Tasks.inbound.one, lost.astype(jnp.int32)))
    target = entry.job * cluster.width + entry.stage
    words = add_at(words, target, jnp.where(dropped & (entry.job != NO_JOB), -Tasks.inbound.one, 0))

    after = post.replace(job=NO_JOB, stage=NO_STAGE, status=jnp.where(change < 0, DOWN, POOLED))
    everyone = Post(jnp.where(here, after.word, everyone.word))
    changed = cluster.executors.replace(post=everyone, end=jnp.where(here, NEVER, cluster.executors.end))
    cluster = cluster.replace(tasks=Tasks(words), queues=queues, executors=changed)
    has_pool = count((everyone.job == post.job) & (everyone.status == POOLED)) > 0
    cluster = executors.offer_pool(cluster, jnp.where(lost & has_pool, post.job, NO_JOB), due)
    counts = {"faults": state.faults + (change < 0), "lost_tasks": state.lost_tasks + lost}
    return state.replace(cluster=cluster, outages=outages, **counts)
