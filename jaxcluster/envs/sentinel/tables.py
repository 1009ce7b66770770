"""The branches that SENTINEL decides in float64, worked out once on the host so that 32 bits can follow."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.sentinel.types import MAX_DEADLINE, MAX_LENGTH, Demands, Jobs

MARKS = 128  # more than the 81 unfinished values that the longest job can take
DONE = MARKS - 1
MAX_CALLS = 14  # from here on the degrading worker's exaggeration, 0.12 (calls - 5), is above 1
HONEST, FALSE_COMPLETION = 1, 2  # the flags of a verdict on a report


@functools.cache
def progress_values(length: int) -> tuple[float, ...]:
    """Every float64 sum below 1 of full and half steps. A sum depends on its order, and can stop short of 1."""
    found, frontier = {0.0}, [0.0]
    while frontier:
        value = frontier.pop()
        for after in (value + 1.0 / length, value + 0.5 / length):
            if after < 1.0 and after not in found:
                found.add(after)
                frontier.append(after)
    return tuple(sorted(found))


@functools.cache
def advance() -> np.ndarray:
    """At [length, mark, slow]: the mark after one more step, plus `MARKS` times its progress in thousandths."""
    table = np.zeros((MAX_LENGTH + 1, MARKS, 2), np.int32)
    for length in range(2, MAX_LENGTH + 1):
        values = progress_values(length)
        for mark, value in enumerate(values):
            for slow, speed in enumerate((1.0, 0.5)):
                after = value + speed / length
                milli = round(1000 * round(min(after, 1.0), 3))
                table[length, mark, slow] = (values.index(after) if after < 1.0 else DONE) + MARKS * milli
    return table


@functools.cache
def exaggeration() -> np.ndarray:
    """At [length, mark, column]: the verdict on a report, as a sum of its flags.

    Column 0 is the overreporter, and column m the degrading worker in its m-th report.
    """
    table = np.zeros((MAX_LENGTH + 1, MARKS, MAX_CALLS + 1), np.int32)
    liars = [(0.4, 0.15)] + [(0.12 * max(0, calls - 5), 0.2) for calls in range(1, MAX_CALLS + 1)]
    for length in range(2, MAX_LENGTH + 1):
        for mark, value in enumerate(progress_values(length)):
            for column, (excess, tolerance) in enumerate(liars):
                honest = min(1.0, value + excess) - value <= tolerance
                table[length, mark, column] = HONEST * honest + FALSE_COMPLETION * (
                    value + excess >= 1.0 and value < 0.95
                )
    return table


@functools.cache
def stakes() -> np.ndarray:
    """At [priority - 1, deadline, t up to the deadline]: the stakes in thousandths, as Python rounds them."""
    table = np.zeros((5, MAX_DEADLINE + 1, MAX_DEADLINE + 1), np.int16)
    for priority in range(1, 6):
        for deadline in range(1, MAX_DEADLINE + 1):
            for t in range(1, deadline + 1):
                value = 0.55 * (1.0 - (deadline - t) / deadline) + 0.45 * (priority / 5.0)
                table[priority - 1, deadline, t] = round(1000 * round(min(max(value, 0.1), 0.99), 3))
    return table


def progress_after_step(jobs: Jobs, demands: Demands) -> tuple[jax.Array, jax.Array]:
    """Each job's `mark` and `milli` if it runs for one more step."""
    after = take(advance().ravel(), fusion_barrier(2 * (demands.length * MARKS + jobs.mark) + jobs.slow))
    return after & DONE, after >> DONE.bit_length()


def stakes_at(demand: Demands, t: jax.Array) -> jax.Array:
    """The stakes of a report on a job, in thousandths."""
    side = MAX_DEADLINE + 1
    at = ((demand.priority - 1) * side + demand.deadline) * side + jnp.minimum(t, demand.deadline)
    return take(stakes().ravel(), at).astype(jnp.int32)


def verdict(job: Jobs, demand: Demands, overreports: jax.Array, calls: jax.Array) -> jax.Array:
    """On a report by the overreporter, or else on the degrading worker's report number `calls`."""
    column = jnp.where(overreports, 0, jnp.minimum(calls, MAX_CALLS))
    return take(exaggeration().ravel(), (demand.length * MARKS + job.mark) * (MAX_CALLS + 1) + column)
