"""An episode's metrics."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics.arrays import count, ratio, reduce_sum
from jaxcluster.envs.dag.types import State


def _completion_times(state: State) -> jax.Array:
    """[jobs], in seconds. An unfinished job counts as done `state.stall` from now."""
    jobs, now = state.jobs, state.cluster.now
    spent = jnp.maximum(jnp.minimum(jobs.completion, now) - jobs.arrival, 0)
    to_go = jnp.maximum(state.stall - jnp.maximum(jobs.arrival - now, 0), 0)
    return (spent.astype(jnp.float32) + jnp.where(state.unfinished, to_go, 0)) / 1000


def prompt_jobs(state: State) -> tuple[jax.Array, jax.Array]:
    """How many jobs were done within their `allowance`, and how many there are."""
    prompt = ~state.unfinished & (_completion_times(state) <= state.jobs.allowance)
    return count(prompt), jnp.int32(len(prompt))


def metrics(state: State) -> dict[str, jax.Array]:
    times, unfinished = _completion_times(state), count(state.unfinished)
    last = jnp.minimum(state.jobs.completion.max(), state.cluster.now)
    counted = jnp.where(state.stall > 0, len(times), count(state.jobs.arrival <= state.cluster.now))
    return {
        "average_jct": ratio(reduce_sum(times), counted),
        "longest_jct": times.max(),
        "makespan": ratio(jnp.maximum(last - state.jobs.arrival[0] + state.stall, 0), 1000),
        "decisions": state.decisions,
        "tasks": state.cluster.task_ends,
        "faults": state.faults,
        "lost_tasks": state.lost_tasks,
        "delayed_jobs": state.delayed_jobs,
        "unfinished_jobs": unfinished,
        "stall_rate": (state.terminated & (unfinished > 0)).astype(jnp.float32),
    }
