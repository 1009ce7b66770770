"""What an episode that stalls or is cut off is charged for the jobs that it leaves."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics import outages
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.dag.types import HORIZON, RUNNING, DagParams, State

_MARGIN = 2  # so that leaving work is dearer than doing it even on one executor


def time_to_go(state: State, params: DagParams) -> jax.Array:
    """The milliseconds from now at which the unfinished jobs count as done: later than any working scheduler is.

    After the last arrival and an allowance for faults, one executor runs all the tasks that are left, each at its
    slowest and after a move. The allowance is for the whole episode, so that it is the same for every policy.
    """
    cluster, jobs, tables = state.cluster, state.jobs, params.tables
    rules, post = cluster.rules, cluster.executors.post
    slowdown = jnp.where(post.slow.any(), rules.straggler_slowdown, 1)
    task = (tables.longest + rules.warmup_delay) * slowdown + rules.moving_delay
    later = jnp.arange(len(jobs.kind)) >= state.admitted
    work = (cluster.tasks.unstarted.reshape(cluster.phase.shape) * take(task, cluster.kind)).sum()
    work += (take((tables.tasks * task).sum(1), jobs.kind) * later).sum()

    lost = take((tables.tasks * outages.time_lost(task, params.fault_multiplier)).sum(1), jobs.kind).sum()
    allowance = _MARGIN * lost + outages.LONG_REPAIR * (params.fault_multiplier > 0)
    last = jnp.where(state.unfinished, jobs.arrival, 0).max()
    ready = jnp.minimum(last - cluster.now + allowance, HORIZON - cluster.now)
    running = jnp.where(post.status == RUNNING, cluster.executors.end - cluster.now, 0).max()
    return (jnp.maximum(jnp.maximum(ready, running), 0) + _MARGIN * work).astype(jnp.float32)
