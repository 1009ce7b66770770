"""Every random draw of `Trust-v1`. Its jobs, GPUs and faults are drawn as those of `Trust-v0` are."""

import itertools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream, between
from jaxcluster.dynamics.arrays import one_hot, padded
from jaxcluster.dynamics.scheduling import RELIABLE, SLOW
from jaxcluster.envs.trust import generator
from jaxcluster.envs.trust.v1 import types
from jaxcluster.envs.trust.v1.types import Draws, Roles, Secrets, State, TrustV1Params
from jaxcluster.envs.trust.v1.views import Prices


def draw_start(key: jax.Array, params: TrustV1Params, sizes: generator.Sizes, unscripted: ArrayLike) -> State:
    """`unscripted` is the chance that the episode meets the environment's adversary, whose memory is left empty."""
    stream = Stream(key)

    def draw_speeds() -> jax.Array:
        return jnp.where(stream.uniform(sizes.workers) < params.slow_probability, SLOW, RELIABLE).astype(jnp.int32)

    shared = generator.draw_cluster(stream, params, sizes, draw_speeds)
    return State(
        **vars(shared),
        certified=jnp.zeros_like(shared.progress),
        secrets=Secrets.of(len(shared.jobs)),
        roles=fusion_barrier(_draw_roles(stream, sizes.workers, params)),
        prices=_draw_prices(stream, params),
        scripted=stream.uniform() >= unscripted,
        memory=(),
    )


def _draw_roles(stream: Stream, workers: int, params: TrustV1Params) -> Roles:
    surely_honest = one_hot(stream.integers(0, workers - 1), workers)
    dishonest = (stream.uniform(workers) < params.adversary_probability) & ~surely_honest
    for_kind, for_patience = stream.coarse_pair(workers)
    *bounds, total = itertools.accumulate(params.weights)
    kind = types.OVERREPORTER + sum((for_kind * total >= bound).astype(jnp.int32) for bound in bounds)
    patience = between(1, types.MAX_PATIENCE, for_patience)
    return Roles.of(workers, kind=jnp.where(dishonest, kind, types.HONEST), patience=patience)


def _draw_prices(stream: Stream, params: TrustV1Params) -> Prices:
    repriced = stream.uniform() < params.repricing_probability
    factor = jnp.exp((2 * stream.uniform() - 1) * jnp.log(jnp.float32(types.REPRICING_FACTOR)))
    verify_cost = jnp.where(repriced, factor, 1) * params.verify_cost
    return Prices(verify_cost, jnp.asarray(params.info_cost), jnp.asarray(params.discovery_probability))


def draw_step(key: jax.Array, jobs: int, gpus: int) -> Draws:
    stream = Stream(key)
    return Draws(**vars(generator.draw_events(stream, jobs, gpus)), lapse=stream.uniform(padded(jobs)))
