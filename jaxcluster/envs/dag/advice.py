"""The rule that the agent starts from: a score for each stage, and the executors to give it.

Each part of the rule is a weighted sum of features. A feature's two weights are for other jobs, and for the job whose
executors are on offer. They come from an evolutionary search on generated jobs. Stored agents learned their
corrections to this rule, so they depend on the weights, and on the order and scale of the features.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.dynamics.scheduling import rows
from jaxcluster.envs.dag import features
from jaxcluster.envs.dag.types import Observation

_Named = dict[str, jax.Array]

# Small jobs come first, executors stay where they are, and an old job catches up.
_JOB_SCORE = {
    "one": (0, 2.2),
    "work": (-1.9, -1.9),
    "rank": (-2.2, -2.2),
    "relative_rank": (-1.7, -1.7),
    "ready_work": (-0.5, -0.5),
    "task_time": (0.2, 0.6),
    "stages": (0.2, 0.2),
    "chain": (0.2, 1.3),
    "seniority": (2.5, 2.5),
    "base": (0.4, 0.4),
    "full": (-0.8, -0.8),
    "excess": (-3.4, -3.4),
}
# Ready stages come first, and of them the farthest from the job's end, so that executors seldom wait for a parent.
_STAGE_SCORE = {
    "ready": (1.3, 3.6),
    "depth": (1.3, 2.1),
    "critical": (1.5, 1.5),
    "stage_work": (-0.3, -0.6),
    "duration": (0.3, 0.3),
}
# The logarithm of the most executors for a job. Much work can use many, and a long chain of stages cannot.
_JOB_LIMIT = {
    "one": (2.3, 4.6),
    "work": (2.2, 0.7),
    "share": (1.8, 1.8),
    "work_and_share": (0.9, 0.9),
    "ready_work": (0.3, 0.3),
    "chain": (-0.9, -0.9),
    "relative_rank": (1.5, 1.5),
    "base": (-3.3, -2.3),
    "no_base": (-1.1, -1.1),
}
# And of the most that a stage gets at once, which spreads a large offer over several.
_STAGE_LIMIT = {
    "one": (3, 3.8),
    "choices": (-0.8, -0.8),
    "offered": (0.3, -1.1),
    "work": (0.1, 0.1),
    "stage_work": (0, 0.7),
    "ready": (-0.3, 1.1),
    "critical": (0.2, 0.2),
    "running": (-0.2, -0.2),
}
_OLD_SECONDS = 100
_LARGEST_LOG_LIMIT = 20


class Advice(NamedTuple):
    """The rule's choice, and the features behind it, which are 0 for what is absent or cannot be chosen."""

    score: Float32[Array, "slots stages"]
    log_count: Float32[Array, "slots stages"]
    stages: Float32[Array, "features slots stages"]
    jobs: Float32[Array, "features slots"]
    cluster: Float32[Array, " features"]


def _log1p(amount: jax.Array) -> jax.Array:
    return jnp.log(1 + jnp.maximum(amount, 0).astype(jnp.float32))


@jax.jit
def depths(parents: jax.Array) -> jax.Array:
    """float32[slots, stages]: how many stages follow each on the longest way to its job's end."""
    stage = jnp.arange(parents.shape[1], dtype=jnp.int32)

    def tell_parents(depth: jax.Array, child: jax.Array) -> tuple[jax.Array, None]:
        words = parents[:, child]
        is_parent = (words if words.shape[1] == 1 else words[:, stage // 32]) >> stage % 32 & 1 != 0
        return jnp.where(is_parent, jnp.maximum(depth, depth[:, child, None] + 1), depth), None

    return jax.lax.scan(tell_parents, jnp.zeros(parents.shape[:2], jnp.float32), stage[:0:-1])[0]


def _of_stages(seen: Observation, choices: jax.Array) -> tuple[_Named, _Named]:
    """The features of each stage, and those of each job that are sums over its stages."""
    stages, depth = seen.stages, depths(seen.stages.parents)
    left, ready, work = stages.unstarted > 0, stages.turn >= 0, jnp.maximum(stages.demand, 0) * stages.duration
    chain, path = jnp.where(left, depth, 0).max(1), jnp.where(left, stages.path, 0)
    by_stage = {
        "ready": ready.astype(jnp.float32),
        "depth": depth - chain[:, None],
        "critical": path / jnp.maximum(path.max(1, keepdims=True), 1e-6),
        "stage_work": _log1p(work) - 3,
        "duration": jnp.log(0.02 + stages.duration) + 0.5,
        "running": _log1p(stages.running),
    }
    tasks = jnp.maximum(stages.unstarted.sum(1, dtype=jnp.float32), 1)
    by_job = {
        "ready_work": _log1p(jnp.where(choices & ready, work, 0).sum(1)) - 4,
        "task_time": jnp.log(0.02 + seen.jobs.work / tasks) + 0.5,
        "stages": jnp.log(jnp.maximum(left.sum(1, dtype=jnp.float32), 1)) - 1.5,
        "chain": _log1p(chain) - 1,
    }
    return by_stage, by_job


def _of_jobs(seen: Observation, number: jax.Array, share: jax.Array) -> _Named:
    jobs, rank, work = seen.jobs, features.smaller_jobs(seen)[0], _log1p(seen.jobs.work) - 5.5
    youngest = jnp.where(jobs.active, jobs.age, jobs.age.max()).min()
    return {
        "work": work,
        "work_and_share": work * share / 2,
        "rank": _log1p(rank),
        "relative_rank": rank / number,
        "seniority": _log1p((jobs.age - youngest) / _OLD_SECONDS),
        "base": _log1p(seen.base) - 1.5,
        "no_base": (seen.base <= 0).astype(jnp.float32),
    }


def of(seen: Observation) -> Advice:
    choices, source = seen.stages.schedulable & (seen.offered > 0), seen.jobs.is_source
    number, ways = jnp.maximum(seen.jobs.active.sum(dtype=jnp.float32), 1), choices.sum(dtype=jnp.float32)
    cluster = {
        "share": jnp.log(jnp.maximum(seen.up, 1) / number) - 1.5,
        "offered": _log1p(seen.offered - 1) - 1.5,
        "choices": _log1p(ways - 1) - 2,
    }
    stages, jobs = _of_stages(seen, choices)
    stages, jobs, cluster = fusion_barrier((stages, jobs | _of_jobs(seen, number, cluster["share"]), cluster))

    def weighted(weights: Mapping[str, tuple[float, float]]) -> jax.Array:
        known = cluster | stages | {name: values[:, None] for name, values in jobs.items()} | {"one": jnp.float32(1)}
        total = jnp.float32(0)
        for name, (other, own) in weights.items():
            total += known[name] * jnp.where(source[:, None], jnp.float32(own), jnp.float32(other))
        return total

    log_limit = jnp.minimum(weighted(_JOB_LIMIT), _LARGEST_LOG_LIMIT)
    excess = jnp.maximum(_log1p(seen.base) - log_limit[:, 0], 0)
    jobs = jobs | {"full": (excess > 0).astype(jnp.float32), "excess": excess}
    room = jnp.log(jnp.maximum(jnp.exp(log_limit) - seen.base[:, None], 1))
    # What the last choice leaves of an offer would idle. A count far above the offer would hide the noise of a draw.
    ample = _log1p(seen.offered)
    log_count = jnp.where(ways > 1, jnp.clip(jnp.minimum(room, weighted(_STAGE_LIMIT)), 0, ample), ample + 1)
    advice = Advice(
        score=weighted(_JOB_SCORE) + weighted(_STAGE_SCORE),
        log_count=log_count,
        stages=jnp.where(choices, rows(*(stages[name] for name in sorted(stages))).clip(-4, 4), 0),
        jobs=jnp.where(seen.jobs.active, rows(source, *(jobs[name] for name in sorted(jobs))).clip(-4, 4), 0),
        cluster=rows(*(cluster[name] for name in sorted(cluster))),
    )
    return fusion_barrier(advice)
