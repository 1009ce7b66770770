"""Spark's schedulers, and heuristics that favour short jobs. All see only the observation."""

import abc
from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream, between
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param
from jaxcluster.dynamics.arrays import count, masked_argmax, masked_argmin, row, take
from jaxcluster.dynamics.outages import NEVER
from jaxcluster.envs.dag.types import Observation, SeenStages
from jaxcluster.workloads.dags.types import MOST_STAGES


def _action(found: jax.Array, job: jax.Array, stage: jax.Array, wanted: jax.Array, seen: Observation) -> jax.Array:
    return jnp.where(found & (seen.offered > 0), jnp.stack([job, stage, wanted]), seen.idle)


class Random(Params, Policy[Observation, jax.Array]):
    """A schedulable stage, and a limit on its job's executors, both uniform."""

    def act(self, key: jax.Array, memory: Any, seen: Observation) -> tuple[Any, jax.Array]:
        stream, room = Stream(key), seen.executors - seen.base
        mask = (seen.stages.schedulable & (room > 0)[:, None]).ravel()
        job, stage = jnp.divmod(masked_argmax(stream.uniform(len(mask)), mask), seen.stages.demand.shape[1])
        wanted = jnp.minimum(between(1, take(room, job), stream.uniform()), seen.offered)
        return memory, _action(mask.any(), job, stage, wanted, seen)


class Capped(Params, Policy[Observation, jax.Array]):
    """Executors stay with their job while it has a use for them. Others go to the first job that is below a cap."""

    keeps_executors = True

    @abc.abstractmethod
    def cap(self, seen: Observation, choices: jax.Array) -> jax.Array: ...

    def first_job(self, seen: Observation, candidates: jax.Array) -> jax.Array:
        numbers = seen.jobs.number
        return masked_argmin(0, candidates & (numbers == jnp.where(candidates, numbers, NEVER).min()))

    def first_stage(self, stages: SeenStages) -> jax.Array:
        return masked_argmin(jnp.where(stages.turn < 0, MOST_STAGES + 1, stages.turn), stages.schedulable)

    def act(self, key: jax.Array, memory: Any, seen: Observation) -> tuple[Any, jax.Array]:
        choices = seen.stages.schedulable.any(1)
        room = self.cap(seen, choices) - seen.jobs.holding
        own = masked_argmin(0, choices & seen.jobs.is_source & self.keeps_executors)
        candidates = choices & ((room > 0) | seen.jobs.is_source)
        job = jnp.where(own >= 0, own, self.first_job(seen, candidates))
        stages = row(seen.stages, job)
        stage = self.first_stage(stages)
        share = jnp.minimum(jnp.minimum(take(stages.demand, stage), take(room, job)), seen.offered)
        wanted = jnp.where(take(seen.jobs.is_source, job), seen.offered, share)
        return memory, _action(candidates.any(), job, stage, wanted, seen)


def _share(seen: Observation, jobs: jax.Array) -> jax.Array:
    return -(-seen.executors // jnp.maximum(count(jobs), 1))


class Fifo(Capped):
    """Executors stay with their job while it has a use for them. The others go to the oldest job."""

    def cap(self, seen: Observation, choices: jax.Array) -> jax.Array:
        return jnp.int32(seen.executors)


class Fair(Capped):
    """As `Fifo`, but executors go to the oldest job that is below an equal share: Decima's dynamic partition."""

    def cap(self, seen: Observation, choices: jax.Array) -> jax.Array:
        return _share(seen, (seen.stages.demand > 0).any(1))


class LeastWork(Capped):
    """As `Fair`, but jobs are taken by the least work left, and may each have a few executors more.

    Attributes:
        least_cap: The executors that a job may have, however many other jobs there are.
    """

    least_cap: int = param(10, "executors that a job may have however many others there are", low=1, high=2**20)

    def cap(self, seen: Observation, choices: jax.Array) -> jax.Array:
        return jnp.minimum(jnp.maximum(self.least_cap, _share(seen, choices)), seen.executors)

    def first_job(self, seen: Observation, candidates: jax.Array) -> jax.Array:
        return masked_argmax(-seen.jobs.work, candidates)


class SjfCp(Fifo):
    """The job with the least work left, and in it the stage with the most work on its way to the end."""

    keeps_executors = False
    first_job = LeastWork.first_job

    def first_stage(self, stages: SeenStages) -> jax.Array:
        return masked_argmax(stages.path, stages.schedulable)


def by_name() -> dict[str, Policy]:
    return {"random": Random(), "fifo": Fifo(), "fair": Fair(), "sjf_cp": SjfCp(), "least_work": LeastWork()}
