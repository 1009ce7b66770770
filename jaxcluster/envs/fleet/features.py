"""An observation as a network reads it. Stored agents depend on the order and scale of these features."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics import ledger
from jaxcluster.dynamics.arrays import count, ratio
from jaxcluster.dynamics.scheduling import rows
from jaxcluster.envs.fleet.types import Observation


class Features(NamedTuple):
    """float32, each near the unit range at any cluster size."""

    jobs: Float32[Array, "features slots"]
    shown: Float32[Array, " slots"]  # 1 for an active job
    fits: list[Float32[Array, "types slots"]]  # how a job suits a type
    pair_fits: (
        Float32[Array, "types slots slots"] | None
    )  # two jobs' speeds together, each as a part of its speed alone
    cluster: Float32[Array, " features"]


def _speeds(seen: Observation) -> jax.Array:
    return jnp.maximum(seen.jobs.throughputs.astype(jnp.float32), 1e-9)


def fit_and_rounds(seen: Observation) -> tuple[Float32[Array, "types slots"], Float32[Array, " slots"]]:
    """A job's speed on each type as a part of its best, and the rounds that it has left at its best."""
    speeds = _speeds(seen)
    best = functools.reduce(jnp.maximum, speeds)
    rounds = seen.jobs.steps.astype(jnp.float32) / (best * seen.round_seconds.astype(jnp.float32))
    return fusion_barrier((speeds / best * seen.jobs.active.astype(jnp.float32), rounds))


def on_mix(seen: Observation, fit: jax.Array) -> Float32[Array, " slots"]:
    """A job's mean `fit` over the cluster's GPUs."""
    return functools.reduce(jnp.add, fit * ratio(seen.gpus.total, seen.gpus.total.sum())[:, None])


def of(seen: Observation) -> Features:
    jobs, gpus = seen.jobs, seen.gpus
    shown, gang = jobs.active.astype(jnp.float32), jnp.maximum(jobs.gang, 1).astype(jnp.float32)
    (fit, rounds), active = fit_and_rounds(seen), count(jobs.active)
    usual = ratio(fit.sum(1), active)[:, None]
    risk = ledger.risk(jobs.ledger, prior=0.0, spillover=1.0)[:, 0]

    length, up, demand = fusion_barrier(jnp.log1p(rounds)), gpus.up.sum(), jobs.gang.sum()
    usual_length = ratio((length * shown).sum(), active)
    ahead = fusion_barrier(ratio(jnp.where(rounds[:, None] < rounds, jobs.gang[:, None], 0).sum(0), up))
    by_job = fusion_barrier(
        shown
        * rows(
            length / 1.5 - 2,
            1 / (1 + rounds / 2),
            2 * rounds / (rounds + 64),
            jnp.log2(gang) / 1.5,
            4 * on_mix(seen, fit) - 2.5,
            jnp.log(jnp.maximum(jobs.weight.astype(jnp.float32), 1e-6)),
            jnp.minimum(jobs.fair_progress, 2) - 0.5,
            risk,
            length - usual_length,
            2 * jnp.log1p(ahead) - 1,
        )
    )
    cluster = rows(
        jnp.log(ratio(demand, up) + 0.25),
        2 * jnp.minimum(ratio(demand, up), 1) - 1,
        4 * ratio(up, gpus.total.sum()) - 4,
        usual_length - 3,
        jnp.log1p(ratio(seen.waiting, up)),
        2 * ratio(seen.upcoming, seen.upcoming + up) - 1,
    )
    together = None
    if jobs.pair_throughputs is not None:
        kept = jobs.pair_throughputs.astype(jnp.float32) / _speeds(seen)[:, :, None]
        together = 4 * (kept + kept.mT - 1.25)
    fits = [4 * fit - 3, 8 * (fit - usual), 3 * fusion_barrier(jnp.log(jnp.maximum(fit, 1 / 32))) + 1]
    return Features(by_job, shown, fits, together, fusion_barrier(cluster))
