"""An episode's metrics."""

import jax
import jax.numpy as jnp

from jaxcluster.dynamics.arrays import count, ratio, total
from jaxcluster.envs.dag.types import State


def _completion_times(state: State) -> jax.Array:
    """[jobs], in seconds. An unfinished job counts as done `state.stall` from now."""
    jobs = state.jobs
    spent = (jnp.minimum(jobs.completion, state.cluster.now) - jobs.arrival).astype(jnp.float32)
    return jnp.maximum(spent + jnp.where(state.unfinished, state.stall, 0), 0) / 1000


def prompt_jobs(state: State) -> tuple[jax.Array, jax.Array]:
    """How many jobs were done within their `allowance`, and how many there are."""
    prompt = ~state.unfinished & (_completion_times(state) <= state.jobs.allowance)
    return count(prompt), jnp.int32(len(prompt))


def metrics(state: State) -> dict[str, jax.Array]:
    times, unfinished = _completion_times(state), count(state.unfinished)
    last = jnp.minimum(state.jobs.completion.max(), state.cluster.now)
    return {
        "average_jct": ratio(total(times), count((state.jobs.arrival <= state.cluster.now) | (state.stall > 0))),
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
