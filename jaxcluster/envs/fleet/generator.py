"""Every random draw of `Fleet-v0`. A job is a function of the episode's seed and its own number."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.keys import Stream, between, fold_in
from jaxcluster.dynamics.arrays import count, row, take
from jaxcluster.envs.fleet.types import (
    HORIZON,
    MOST_STEPS,
    Arrival,
    FleetParams,
    GeneratorParams,
    Job,
    Layout,
    TraceParams,
)

PRIORITY_WEIGHT = 5
_LONG_JOBS = 0.2
_GANG_TAILS = np.array([1, 2 / 3, 1 / 6], np.float32)  # of the gangs, those with at least 2, 4 and 8 GPUs


def draw_seed(key: jax.Array) -> jax.Array:
    return jax.random.key_data(fold_in(key, 0))


def draw_faults(key: jax.Array, layout: Layout) -> jax.Array:
    """All the chance in one round: a uniform number for each GPU, which fails if it is low."""
    return Stream(key).uniform(sum(layout.gpus))


def _stream(seed: jax.Array, index: jax.Array) -> Stream:
    return Stream(fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), index))


def first_arrival(params: FleetParams, layout: Layout) -> Arrival:
    if isinstance(params, TraceParams):
        return _recorded(jnp.int32(0), params)
    return Arrival(jnp.int32(0), jnp.zeros((), layout.clock), jnp.zeros((), layout.dtype))


def _recorded(number: jax.Array, params: TraceParams) -> Arrival:
    return Arrival(number, take(params.trace.time, number), take(params.trace.lead, number))


def next_arrival(seed: jax.Array, last: Arrival, params: FleetParams, layout: Layout) -> Arrival:
    number = last.number + 1
    if isinstance(params, TraceParams):
        return _recorded(number, params)
    assert isinstance(params, GeneratorParams)
    gap = (-params.arrival_gap * jnp.log1p(-_stream(seed, 2 * number).uniform())).astype(layout.dtype) - last.lead
    if layout.faithful:
        return Arrival(number, last.time + gap, last.lead)
    whole = jnp.ceil(gap)
    return Arrival(number, jnp.minimum(last.time + whole.astype(jnp.int32), HORIZON), whole - gap)


def step_bounds(params: FleetParams) -> tuple[jax.Array, jax.Array]:
    """[kinds]: the fewest and the most steps that a generated job of each kind can have."""
    assert isinstance(params, GeneratorParams)
    per_minute = 60 * params.duration_scale * params.kinds.reference
    return jnp.clip(10**1.5 * per_minute, 1, MOST_STEPS), jnp.minimum(10**4 * per_minute + 1, MOST_STEPS)


def job(seed: jax.Array, number: jax.Array, params: FleetParams, layout: Layout) -> Job:
    honesty, size, model, length, class_, weight = _stream(seed, 2 * number + 1).uniform(6)
    liar = honesty < params.lie_probability
    if isinstance(params, TraceParams):
        trace = params.trace
        return Job(*row((trace.kind, trace.steps, trace.weight), number), liar, jnp.bool_(False))
    assert isinstance(params, GeneratorParams)
    choices, gang = jnp.asarray(params.kinds.choices), count(size < params.gang_probability * _GANG_TAILS)
    kind = choices[gang, between(1, choices[gang, 0], model)]
    minutes = 10 ** jnp.where(class_ < _LONG_JOBS, 3 + length, 1.5 + 1.5 * length)
    steps = jnp.ceil(60 * minutes * params.duration_scale * take(params.kinds.reference, kind))
    weight = jnp.where(weight < params.priority_probability, PRIORITY_WEIGHT, 1).astype(layout.dtype)
    return Job(kind, jnp.clip(steps, 1, MOST_STEPS).astype(jnp.int32), weight, liar, steps > MOST_STEPS)
