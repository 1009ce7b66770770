"""An episode's jobs: drawn to resemble those of real GPU clusters, or cut from a trace."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.core.fusion import by_platform, fusion_barrier
from jaxcluster.core.keys import Stream, between
from jaxcluster.dynamics.arrays import count, take
from jaxcluster.envs.queue.types import HORIZON, PARTS, Jobs

USERS = 16

# Sizes and run times follow Microsoft's Philly cluster; the cycles and the batches follow SenseTime's Helios.
_SIZES, _SIZE_SHARES = np.array([1, 2, 4, 8, 16, 32]), np.array([0.688, 0.030, 0.134, 0.125, 0.017, 0.006])
_LOG_MEAN, _LOG_SPREAD, _LONGEST = 6.85, 2.18, 365 * 86400
_BATCH = 7.5
_BY_HOUR = np.array(
    [
        [0.90, 0.66, 0.60, 0.38, 0.27, 0.21, 0.19, 0.22, 0.37, 0.80, 1.29, 1.47],
        [1.16, 1.30, 1.56, 1.66, 1.73, 1.73, 1.28, 1.31, 1.34, 1.36, 1.15, 1.04],
    ]
)
_BY_DAY = np.array([1.02, 1.11, 1.27, 1.20, 0.95, 0.68, 0.77])
_WEEK = 7 * 86400
_DUE_BY_HOUR = np.append(0, np.outer(_BY_DAY, _BY_HOUR).cumsum() / (_BY_DAY.sum() * _BY_HOUR.sum())).astype(np.float32)
_HOURS = np.linspace(0, _WEEK, len(_DUE_BY_HOUR), dtype=np.float32)


def _time_of_week(due: jax.Array) -> jax.Array:
    """`jnp.interp(due, _DUE_BY_HOUR, _HOURS)` below 1, without the loop that costs an accelerator 32 kernels."""
    hour = jnp.int32(0)
    for hours in (128, 64, 32, 16, 8, 4, 2, 1):
        hour = jnp.where(take(_DUE_BY_HOUR, hour + hours) <= due, hour + hours, hour)
    share = (due - take(_DUE_BY_HOUR, hour)) / take(np.diff(_DUE_BY_HOUR), hour)
    return take(_HOURS, hour) + share * take(np.diff(_HOURS), hour)


def _sizes(total: int) -> np.ndarray:
    return np.minimum(_SIZES * PARTS, total).astype(np.int32)


def mean_gap(total: int) -> float:
    """The mean seconds between arrivals at a load of 1."""
    return float(_sizes(total) @ _SIZE_SHARES) * math.exp(_LOG_MEAN + _LOG_SPREAD**2 / 2) / total


def _size_and_duration(stream: Stream, jobs: int, total: int, log_mean: float) -> tuple[jax.Array, jax.Array]:
    kind = count(stream.uniform(jobs)[:, None] >= _SIZE_SHARES.cumsum()[:-1].astype(np.float32))
    normal = 2**0.5 * jax.lax.erf_inv(2 * stream.uniform(jobs) - (1 - 2.0**-24))
    duration = jnp.clip(jnp.round(jnp.exp(log_mean + _LOG_SPREAD * normal)), 1, _LONGEST)
    return take(_sizes(total), kind), duration.astype(jnp.int32)


def _users(stream: Stream, jobs: int) -> jax.Array:
    return (USERS * stream.uniform(jobs) ** 2).astype(jnp.int32)


def generate(key: jax.Array, jobs: int, total: int, load: ArrayLike) -> Jobs:
    stream, number = Stream(key), jnp.arange(jobs, dtype=jnp.int32)
    size, duration = _size_and_duration(stream, jobs, total, _LOG_MEAN)

    # Batches are a Poisson process on a clock, counted in weeks, that runs quickly in busy hours.
    leads = (stream.uniform(jobs) < 1 / _BATCH) & (number > 0)
    gaps = jnp.where(leads, -jnp.log1p(-stream.uniform(jobs)), 0) * (_BATCH * mean_gap(total) / _WEEK / load)
    weeks, within = jnp.divmod(stream.uniform() + jnp.cumsum(gaps), 1)
    seconds = by_platform(within, cpu=lambda due: jnp.interp(due, _DUE_BY_HOUR, _HOURS), accelerator=_time_of_week)
    submit = jnp.minimum(weeks, HORIZON // _WEEK + 2).astype(jnp.int32) * _WEEK + seconds.astype(jnp.int32)
    leader = jax.lax.cummax(jnp.where(leads, number, 0))
    submit = jax.lax.cummax(take(submit, leader))  # rounding in the sum must not split a batch, or turn time back

    user = take(_users(stream, jobs), leader)
    submit, duration = fusion_barrier((submit, duration))  # a state's two copies of them must round alike
    return Jobs(number, submit - submit[0], duration, duration, size, user)


def still_running(key: jax.Array, rows: int, total: int, load: ArrayLike, first_number: int) -> Jobs:
    """The jobs that would run at a random instant if none ever had to wait, as `busy` takes them.

    Their number is Poisson. An instant meets a job in proportion to its length, which moves a log-normal's mean by its
    variance, and meets it at a uniform point of its run.
    """
    stream = Stream(key)
    size, whole = _size_and_duration(stream, rows, total, _LOG_MEAN + _LOG_SPREAD**2)
    left = fusion_barrier(between(1, whole, stream.uniform(rows)))
    runs = jnp.cumsum(-jnp.log1p(-stream.uniform(rows))) < load * (total / float(_sizes(total) @ _SIZE_SHARES))
    number = first_number + jnp.arange(rows, dtype=jnp.int32)
    return Jobs(number, jnp.zeros_like(left), left, left, jnp.where(runs, size, 0), _users(stream, rows))


def cut(trace: Jobs, first: jax.Array, jobs: int, load: ArrayLike) -> Jobs:
    """`jobs` consecutive jobs, on a clock that starts with the first."""
    window = jax.tree.map(lambda column: jax.lax.dynamic_slice_in_dim(column, first, jobs), trace)
    submit = window.submit - window.submit[0]
    hastened = jnp.minimum(submit.astype(jnp.float32) / load, HORIZON).astype(jnp.int32)
    return window.replace(submit=jnp.where(load == 1, submit, hastened))
